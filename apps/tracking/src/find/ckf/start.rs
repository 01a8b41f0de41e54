//! Where the filter starts: at a seed's inner point, or on the way back at a candidate's outermost hit.

use super::branch::Branch;
use super::route::Route;
use super::track::TrackState;
use super::trail::List;
use super::{Ckf, SPARE, WAVE};
use crate::detector::NO_BENDING;
use crate::find::seeding::seeds::Seed;
use crate::find::seeding::triplets::Helix;
use crate::find::space_points::Corner;
use crate::find::{Finder, odds};
use crate::kalman::state::{Covariance, State, each_parameter};
use crate::simd::{Lanewise, Real, SINGLE_LANES, Single, SingleRow};

/// A seed's errors are widened by this, since the filter takes in its hits again.
const INFLATION: f64 = 3.0;
/// What is added to the errors of its position, in mm, and of its curvature, as a share.
const POSITION_SLACK: f64 = 0.5;
const CURVATURE_SLACK: f64 = 0.02;
/// The error of the slope of a seed without z.
const UNKNOWN_SLOPE: f64 = 1.5;
/// The way back in starts with errors this many times as large. With much larger ones, two close hits would give
/// the filter a wild direction.
const TURNING_INFLATION: f64 = 3.0;

/// A track from which the filter starts, with independent errors.
#[derive(Clone, Copy)]
pub struct Start<R> {
    pub state: State<R>,
    pub variances: [R; 5],
    pub bending: R,
    directed_pt: R,
}

impl<R: Real> Start<R> {
    /// The track at a seed's inner point, before it has taken in any hit.
    #[inline(always)]
    fn of_seed(finder: &Finder, helix: &Helix<R>, inner: &Corner<R>) -> Self {
        let Helix { curvature, length, kink_variances, pt, bending, direction, slope, .. } = *helix;
        let (turn, dip) = (kink_variances[0] * INFLATION.powi(2), kink_variances[1] * INFLATION.powi(2));
        let across = inner.variances[0].sqrt() * INFLATION + POSITION_SLACK;
        let along =
            (inner.variances[1].sqrt() * INFLATION + POSITION_SLACK) * (slope.abs() * inner.on_disc + 1.0);
        let (bends, per_bending) = (bending.abs().above(NO_BENDING), bending.inverse());
        let error = (turn.sqrt() * 2.0 / length + curvature.abs() * CURVATURE_SLACK) * per_bending;
        let ([x, y, z], beam) = (inner.position, finder.beam.centre);
        let position = [x + beam[0], y + beam[1], z + beam[2]];
        Self {
            state: State { position, direction, slope, kappa: (curvature * per_bending).only_if(bends) },
            variances: [
                across.squared(),
                along.squared(),
                turn,
                dip,
                R::select(bends, error.squared(), x.constant(1.0)),
            ],
            bending,
            directed_pt: pt,
        }
    }

    /// Leaves z open over a layer of wires with this middle, half length and sine of their stereo angle.
    #[inline(always)]
    fn forget_z(&mut self, r: R, [middle, half_length, stereo]: [R; 3]) {
        // Stereo wires turn the circle as a whole.
        let (twist, [across, _, turn, _, kappa]) = (half_length * stereo.abs(), self.variances);
        self.state.position[2] = middle;
        self.variances = [
            (across.sqrt() + twist).squared(),
            half_length.squared(),
            (turn.sqrt() + twist / r).squared(),
            r.constant(UNKNOWN_SLOPE * UNKNOWN_SLOPE),
            kappa,
        ];
    }

    /// The start of the way back from this track.
    #[inline(always)]
    pub fn turned(&TrackState { state, covariance, directed_pt, bending }: &TrackState<R>) -> Self {
        let variances = each_parameter!(i => covariance[(i, i)] * TURNING_INFLATION.powi(2));
        Self { state, variances, bending, directed_pt: -directed_pt }
    }

    #[inline(always)]
    pub fn track(&self) -> TrackState<R> {
        let Self { state, variances, bending, directed_pt } = *self;
        TrackState { state, covariance: Covariance::diagonal(variances), directed_pt, bending }
    }

    /// In an event that is expected to have so many `tracks` left.
    #[inline(always)]
    pub fn evidence(&self, finder: &Finder, tracks: R) -> R {
        odds::start(self.variances, 1.0 / finder.strategy.cuts.min_pt, tracks)
    }
}

impl Ckf<'_> {
    /// Fills the wave with branches for the next seeds.
    #[inline(always)]
    pub(super) fn start_seeds<R: Real>(&mut self, zero: R) {
        let (finder, all) = (self.finder, self.seeds);
        while self.started < all.len() && self.wave.len() + SINGLE_LANES <= WAVE {
            let seeds = &all[self.started..all.len().min(self.started + R::WIDTH)];
            let (mut helices, mut tracks) = (Helix::<SingleRow>::default(), SingleRow::default());
            let mut corners = [&[0.0; 8]; SINGLE_LANES];
            for lane in 0..R::WIDTH {
                let Seed { source, helix } = seeds[lane.min(seeds.len() - 1)];
                helices.write::<Single>(helix, lane);
                corners[lane] = &self.points.points[source.points[0] as usize].octet;
                tracks.0[lane] = odds::expected_tracks(self.index.events[source.event as usize].free_hits);
            }
            let (helix, inner) = (helices.read(zero, 0), Corner::from(zero.gather(&corners)));
            let mut start = Start::of_seed(finder, &helix, &inner);
            let (lanes, rising) = ((1 << seeds.len()) - 1, R::bits(helix.slope.above(0.0)));
            let mut wanted = [lanes & !rising, lanes & rising];
            if self.without_z {
                start.forget_z(inner.r, self.wires(seeds).read(zero, 0));
                wanted = [lanes; 2];
            }
            finder.navigator.plan(&start, wanted, self.started, &mut self.routes);

            let (mut evidence, mut slots) = (SingleRow::default(), [SPARE; SINGLE_LANES]);
            evidence.write(&(start.evidence(finder, tracks.read(zero, 0)) + helix.ln_density), 0);
            for (lane, seed) in seeds.iter().enumerate().take(R::WIDTH) {
                let route = Route { seed: (self.started + lane) as u32, rising: rising >> lane & 1 == 1 };
                let branch = self.first_branch(seed, route, evidence.0[lane]);
                slots[lane] = self.admit(&branch);
            }
            start.track().scatter(&mut self.tracks, &slots);
            self.started += seeds.len();
        }
    }

    /// What [`Start::forget_z`] needs of the layer of each seed's inner point.
    fn wires(&self, seeds: &[&Seed]) -> [SingleRow; 3] {
        let mut rows = [SingleRow::default(); 3];
        for (lane, seed) in seeds.iter().enumerate() {
            let hit = self.points.points[seed.source.points[0] as usize].hits[0];
            let layer = &self.finder.layers()[usize::from(self.index.tags[hit as usize].layer)];
            rows.set_lane(lane, &[layer.shell.middle(), layer.shell.half_length(), layer.stereo[1]]);
        }
        rows
    }

    #[inline(always)]
    fn first_branch(&mut self, seed: &Seed, route: Route, evidence: f32) -> Branch {
        let (navigator, mut known) = (&self.finder.navigator, List::EMPTY);
        for &point in seed.source.points.iter().rev() {
            let hits = self.points.points[point as usize].hits;
            for &hit in hits[..1 + usize::from(hits[1] != hits[0])].iter().rev() {
                let layer = self.index.tags[hit as usize].layer.into();
                known = self.trail.extended(known, hit, layer, 0.0);
                navigator.include(&mut self.routes, route.seed, layer);
            }
        }
        let surface = self.trail.latest(known).layer;
        let inner_layers = navigator.layers_before(&self.routes, route, surface);
        Branch::new(self.pass, &seed.source, route, (known, surface), inner_layers, evidence)
    }
}

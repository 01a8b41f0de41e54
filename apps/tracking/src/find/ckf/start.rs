//! Where the filter starts: at a seed's inner point, or on the way back at a candidate's outermost hit.

use super::Follower;
use super::trail::{List, Trail};
use crate::detector::{NO_BENDING, Shape};
use crate::find::index::HitIndex;
use crate::find::seeding::seeds::{Seed, Source};
use crate::find::seeding::triplets::Helix;
use crate::find::space_points::{Corner, SpacePoints};
use crate::find::{Finder, odds};
use crate::kalman::state::{State, each_parameter};
use crate::navigator::NavigationState;
use crate::simd::{Real, Single};

/// A seed's errors are widened by this, since the filter takes in its hits again.
const INFLATION: f64 = 3.0;
/// What is added to the errors of its position, in mm, and of its curvature, as a share.
const POSITION_SLACK: f64 = 0.5;
const CURVATURE_SLACK: f64 = 0.02;
/// The error of the slope of a seed without z.
const UNKNOWN_SLOPE: f64 = 1.5;
/// The way back in starts with errors this many times as large.
const TURNING_INFLATION: f64 = 10.0;

/// A track from which the filter starts, with independent errors.
#[derive(Clone, Copy, Default)]
pub struct Restart {
    pub state: State<Single>,
    pub variances: [Single; 5],
    pub assumed_pt: Single,
    pub bending: Single,
}

impl Restart {
    /// The start of the way back from this track.
    #[inline(always)]
    pub fn of(&Follower { state, covariance, assumed_pt, bending, .. }: &Follower<Single>) -> Self {
        let variances = each_parameter!(i => covariance[(i, i)] * TURNING_INFLATION.powi(2));
        Self { state, variances, assumed_pt, bending }
    }

    #[inline(always)]
    pub fn evidence(&self, finder: &Finder, index: &HitIndex, event: u32) -> f32 {
        let variances = each_parameter!(i => self.variances[i].0.into());
        odds::start(variances, 1.0 / finder.strategy.cuts.min_pt, index.events[event as usize].free_hits)
    }
}

/// A seed, ready for a lane.
pub struct Start {
    pub source: Source,
    pub track: Restart,
    pub navigation: NavigationState,
    /// Its hits, the innermost first.
    pub known: List,
    pub evidence: f32,
}

impl Start {
    #[inline]
    pub fn new(
        finder: &Finder,
        index: &HitIndex,
        points: &SpacePoints,
        seed: &Seed,
        trail: &mut Trail,
    ) -> Self {
        let track = seed.track(finder, index, points);
        let mut known = List::EMPTY;
        for &point in seed.source.points.iter().rev() {
            let [first, second] = points.points[point as usize].hits;
            if second != first {
                known = trail.extended(known, second, index.tags[second as usize].layer, 0.0);
            }
            known = trail.extended(known, first, index.tags[first as usize].layer, 0.0);
        }
        // It starts just before the layer of its first hit.
        let (shell, [x, y, z]) =
            (&finder.layers()[trail.latest(known).layer as usize].shell, track.state.position);
        let navigation = match shell.shape {
            Shape::Cylinder => finder.navigator.state_at(shell.position, z.0.into()),
            Shape::Disc => {
                let z = shell.position as f32;
                let before = if track.state.slope.0 > 0.0 { z } else { z.next_up() };
                finder.navigator.state_at((x * x + y * y).sqrt().0.into(), before.into())
            }
        };
        let evidence = track.evidence(finder, index, seed.source.event) + seed.helix.ln_density.0;
        Self { source: seed.source, track, navigation, known, evidence }
    }
}

impl Seed {
    /// The track at the inner point, before it has taken in any hit.
    #[inline(always)]
    fn track(&self, finder: &Finder, index: &HitIndex, points: &SpacePoints) -> Restart {
        let point = &points.points[self.source.points[0] as usize];
        let (inner, beam) = (Corner::from(point.octet.map(Single)), finder.beam.centre);
        let Helix { curvature, length, kink_variances, pt, bending, direction, slope, .. } = self.helix;
        let [turn, dip] = kink_variances.map(|variance| variance * INFLATION.powi(2));
        let [across, along] =
            inner.variances.map(|variance| (variance.sqrt() * INFLATION + POSITION_SLACK).squared());
        let (kappa, kappa_variance) = if bending.abs().above(NO_BENDING) {
            let error = turn.sqrt() * 2.0 / length + curvature.abs() * CURVATURE_SLACK;
            (curvature / bending, (error / bending).squared())
        } else {
            (Single(0.0), Single(1.0))
        };
        let mut state =
            State { position: [0, 1, 2].map(|i| inner.position[i] + beam[i]), direction, slope, kappa };
        let mut variances =
            [across, along * (slope.abs() * inner.on_disc + 1.0).squared(), turn, dip, kappa_variance];
        if self.source.without_z {
            // Stereo wires turn the circle as a whole.
            let layer = &finder.layers()[usize::from(index.tags[point.hits[0] as usize].layer)];
            let half_length = pt.constant(layer.shell.half_length());
            let twist = half_length * layer.stereo[1].abs();
            state.position[2] = pt.constant(layer.shell.middle());
            let errors = [
                across.sqrt() + twist,
                half_length,
                turn.sqrt() + twist / inner.r,
                pt.constant(UNKNOWN_SLOPE),
            ];
            variances[..4].copy_from_slice(&errors.map(Real::squared));
        }
        Restart { state, variances, assumed_pt: pt, bending }
    }
}

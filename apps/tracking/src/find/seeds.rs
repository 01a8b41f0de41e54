//! Seeds: the best few triplets around each middle space point.

use super::doublets::{Budget, Doublets, Middle, Pairing};
use super::index::{EventIndex, SpacePoint};
use super::strategy::{Neighbours, Pass};
use super::triplets::{Corner, Helix, Surroundings, Triplet, TripletFit};
use super::{Finder, odds};
use crate::circle::Chord;
use crate::detector::{Field, NO_BENDING};
use crate::event_flags;
use crate::kalman::state::{Covariance, State, Track};
use crate::simd::{LANES, Lanewise, Row};
use crate::vector::moved;

/// A seed's errors are widened by this, since the filter takes in its hits again.
const INFLATION: f64 = 3.0;
/// What is added to the errors of its position, in mm, and of its curvature, as a share.
const POSITION_SLACK: f64 = 0.5;
const CURVATURE_SLACK: f64 = 0.02;
/// The error of the slope of a seed without z.
const UNKNOWN_SLOPE: f64 = 1.5;
/// Two seeds with a common point are one track within this χ², in the bend and in the slope.
const TWIN_CHI2: f64 = 4.0;
/// How many seeds a middle point keeps, with z and without.
const SEEDS_A_POINT: [usize; 2] = [3, 6];
/// One round of one event makes about this many doublets and triplets at most, however many points share them.
const ROUND_BUDGET: Budget = Budget { doublets: 20_000_000, triplets: 6_000_000 };
/// Nor does any one middle point make more than this, with z and without.
const POINT_BUDGETS: [Budget; 2] =
    [Budget { doublets: 1000, triplets: 300 }, Budget { doublets: 1000, triplets: 5000 }];
/// Around a point that is over its budget, only faster tracks are looked for: these factors on the least pT.
const RETREATS: [f64; 3] = [1.0, 3.0, 9.0];
/// The share by which the curvature is taken to vary along any track, and the part of a map's change that adds to it.
const FIELD_VARIATION: [f64; 2] = [0.005, 0.3];

/// Which triplet a seed is made of.
#[derive(Clone, Copy, Default)]
pub struct Source {
    /// Which event of the batch it is in.
    pub event: u32,
    /// The places of its points among the event's, inside out.
    pub points: [u32; 3],
    pub without_z: bool,
}

/// Three space points and the helix through them.
#[derive(Clone, Copy)]
pub struct Seed {
    pub source: Source,
    pub helix: Helix<f64>,
    /// The curvature at q/pT = 1/GeV.
    pub bending: f64,
}

impl Seed {
    /// Whether both can be the same track, given that they share a point.
    fn resembles(&self, other: &Self) -> bool {
        let (own, other) = (&self.helix, &other.helix);
        let bend = 0.5 * (own.curvature - other.curvature) * own.length;
        bend * bend < TWIN_CHI2 * own.kink_variances[0]
            && (own.origin.slope - other.origin.slope).powi(2) < TWIN_CHI2 * own.kink_variances[1]
    }

    /// The track at the inner point, before it has taken in any hit.
    pub fn track(&self, finder: &Finder, pass: &Pass, points: &[SpacePoint]) -> Track<f64> {
        let [a, b, _] = self.source.points.map(|place| &points[place as usize]);
        let (Helix { curvature, length, kink_variances, pt, origin, .. }, bending) =
            (self.helix, self.bending);
        let [turn, dip] = kink_variances.map(|variance| INFLATION * variance.sqrt());
        let [across, along] =
            a.variances.map(|variance| INFLATION * f64::from(variance).sqrt() + POSITION_SLACK);
        let (kappa, kappa_error) = if bending.abs() > NO_BENDING {
            (curvature / bending, (2.0 * turn / length + CURVATURE_SLACK * curvature.abs()) / bending.abs())
        } else {
            (0.0, 1.0)
        };
        let direction = Chord::new(a.position, b.position, curvature).start_direction();
        let position = moved(a.position, 1.0, finder.beam.centre);
        let mut state = State { position, direction, slope: origin.slope, kappa };
        let mut errors =
            [across, along * if a.on_disc { 1.0 + origin.slope.abs() } else { 1.0 }, turn, dip, kappa_error];
        if self.source.without_z {
            // Stereo wires turn the circle as a whole.
            let layer = finder.layer(a);
            let twist = layer.stereo[1].abs() * layer.shell.half_length();
            state.position[2] = layer.shell.middle();
            errors =
                [across + twist, layer.shell.half_length(), turn + twist / a.r, UNKNOWN_SLOPE, kappa_error];
        }
        Track {
            scattering_scale: pass.scattering_scale,
            ..Track::new(state, Covariance::from_errors(errors), pt, 1.0)
        }
    }
}

/// Makes the seeds of one round.
pub struct Seeder<'a> {
    finder: &'a Finder,
    pass: &'a Pass,
    doublets: Doublets,
    /// The triplets that wait for a full vector.
    triplets: Triplet<Row>,
    sources: [Source; LANES],
    waiting: usize,
    helices: Helix<Row>,
    seeds: Vec<Seed>,
}

impl<'a> Seeder<'a> {
    pub fn new(finder: &'a Finder, pass: &'a Pass) -> Self {
        let (doublets, triplets, sources, helices) = Default::default();
        Self { finder, pass, doublets, triplets, sources, waiting: 0, helices, seeds: Vec::new() }
    }

    /// Whether the last point had too many neighbours to look for any track.
    pub fn is_overwhelmed(&self) -> bool {
        self.doublets.overwhelmed
    }

    /// Looks for seeds around the point at `place`, which is one of `middles` in its event and round.
    pub fn add(&mut self, event: u32, index: &EventIndex, place: u32, middles: usize, around: &Neighbours) {
        let (finder, points) = (self.finder, &index.points);
        let point = &points.grid.items()[place as usize];
        let most = POINT_BUDGETS[usize::from(around.without_z)];
        let budget = Budget {
            doublets: most.doublets.min(ROUND_BUDGET.doublets / middles),
            triplets: most.triplets.min(ROUND_BUDGET.triplets / middles),
        };
        let middle =
            &Middle { point, surroundings: finder.surroundings(self.pass, index, point, around.without_z) };
        for factor in RETREATS {
            let (pass, doublets) = (
                &Pass { min_pt: factor * self.pass.min_pt, max_d0: middle.surroundings.max_d0, ..*self.pass },
                &mut self.doublets,
            );
            finder.filter.instruction_set.run(Pairing {
                finder,
                pass,
                points,
                around,
                middle,
                budget,
                doublets,
            });
            if !self.doublets.overwhelmed {
                break;
            }
            index.meet_limit(event_flags::SEEDING_LIMIT);
        }
        for pair in 0..self.doublets.pairs.len() {
            let [inner, outer] = self.doublets.pairs[pair];
            let corner = |place: u32| Corner::from(&points.grid.items()[place as usize]);
            let corners = [corner(inner), point.into(), corner(outer)];
            self.triplets.set_lane(self.waiting, &Triplet { corners, surroundings: middle.surroundings });
            self.sources[self.waiting] =
                Source { event, points: [inner, place, outer], without_z: around.without_z };
            self.waiting += 1;
            if self.waiting == LANES {
                self.fit_waiting();
            }
        }
    }

    /// The seeds, in the order of their middle points.
    pub fn finish(mut self) -> Vec<Seed> {
        self.fit_waiting();
        self.seeds
    }

    fn fit_waiting(&mut self) {
        let Self { finder, pass, ref triplets, ref mut helices, .. } = *self;
        let (count, mut accepted) = (std::mem::take(&mut self.waiting), 0);
        finder.filter.instruction_set.run(TripletFit {
            finder,
            pass,
            triplets,
            count,
            helices,
            accepted: &mut accepted,
        });
        for lane in (0..count).filter(|lane| accepted >> lane & 1 == 1) {
            let bending = triplets.surroundings.bending.lane(lane);
            keep_best(
                &mut self.seeds,
                Seed { source: self.sources[lane], helix: helices.lane(lane), bending },
            );
        }
    }
}

/// Keeps the best few seeds of a middle point, which are the last, and only the better of two that are one track.
fn keep_best(seeds: &mut Vec<Seed>, seed: Seed) {
    let middle = |Seed { source, .. }: &Seed| (source.event, source.points[1], source.without_z);
    let first = seeds.iter().rposition(|other| middle(other) != middle(&seed)).map_or(0, |before| before + 1);
    let own = &mut seeds[first..];
    let full = own.len() >= SEEDS_A_POINT[usize::from(seed.source.without_z)];
    let twin = own.iter().position(|other| seed.resembles(other));
    let worst = || {
        (0..own.len())
            .max_by(|&a, &b| own[b].helix.evidence.total_cmp(&own[a].helix.evidence))
            .filter(|_| full)
    };
    match twin.or_else(worst) {
        Some(rival) if seed.helix.evidence > own[rival].helix.evidence => own[rival] = seed,
        Some(_) => {}
        None => seeds.push(seed),
    }
}

impl Finder {
    #[inline]
    fn surroundings(
        &self,
        pass: &Pass,
        index: &EventIndex,
        point: &SpacePoint,
        without_z: bool,
    ) -> Surroundings<f64> {
        let field = self.filter.detector.field();
        let (bending, change) = if let Field::Constant(_) = field {
            (field.bending(point.position), 0.0)
        } else {
            let bending_at =
                |share| field.bending_along(moved(self.beam.centre, share, point.position), point.position);
            let (bending, half_way) = (bending_at(1.0), bending_at(0.5));
            (bending, ((bending - half_way).abs() / bending.abs().max(NO_BENDING)).min(1.0))
        };
        let reach_in_z = pass.max_z0 + self.beam.centre[2].abs();
        Surroundings {
            bending,
            field_variation: FIELD_VARIATION[0] + FIELD_VARIATION[1] * change,
            scatterer: self.scatterers[usize::from(point.station)],
            without_z: without_z.into(),
            twist: if without_z { self.layer(point).stereo[1].abs() * reach_in_z } else { 0.0 },
            max_d0: pass.max_d0.min(pass.max_d0_share * point.r),
            tracks: odds::expected_tracks(index.free_hits),
        }
    }
}

/// Drops each seed that repeats an earlier one through another of two overlapping modules.
pub fn drop_twins(seeds: &mut Vec<Seed>, point_count: impl Fn(usize) -> usize) {
    let (mut kept, mut event, mut latest) = (0, u32::MAX, Vec::new());
    for next in 0..seeds.len() {
        let seed = &seeds[next];
        if seed.source.event != event {
            event = seed.source.event;
            latest.clear();
            latest.resize(point_count(event as usize), usize::MAX);
        }
        let ends = [seed.source.points[0] as usize, seed.source.points[2] as usize];
        let twin = ends
            .into_iter()
            .map(|point| latest[point])
            .find(|&other| other < kept && seed.resembles(&seeds[other]));
        let place = twin.unwrap_or(kept);
        if twin.is_none() || seed.helix.evidence > seeds[place].helix.evidence {
            seeds[place] = seeds[next];
        }
        ends.into_iter().for_each(|point| latest[point] = place);
        kept += usize::from(twin.is_none());
    }
    seeds.truncate(kept);
}

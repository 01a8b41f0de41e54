//! Seeds: three points that lie on one helix.

use std::f64::consts::TAU;

use super::index::{EventIndex, Point};
use super::links::{Budget, Links, Middle, Pairing};
use super::odds::{self, Origin};
use super::strategy::{Neighbours, Pass};
use super::{Finder, Round};
use crate::circle::{Chord, arc_per_chord};
use crate::detector::{Field, NO_BENDING, PT_WITHOUT_FIELD};
use crate::event_flags;
use crate::kalman::material::Matter;
use crate::kalman::state::{Covariance, State, Track};
use crate::simd::Real;
use crate::simd::math::quick_ln;
use crate::vector::{minus, moved, scaled};

/// A seed's errors are widened by this, since the filter takes in its hits again.
const INFLATION: f64 = 3.0;
const SEEDS_A_POINT: usize = 3;
/// One round of one event makes about this many links and pairs at most, however many points share them.
const ROUND_BUDGET: Budget = Budget { links: 20_000_000, pairs: 6_000_000 };
/// Nor does any one middle point make more than this, with z and without.
const POINT_BUDGETS: [Budget; 2] = [Budget { links: 1000, pairs: 300 }, Budget { links: 1000, pairs: 5000 }];
/// Around a point that is over its budget, only faster tracks are looked for: these factors on the least pT.
const RETREATS: [f64; 3] = [1.0, 3.0, 9.0];

/// Three points and the helix through them.
#[derive(Clone, Copy)]
pub struct Seed {
    /// Which event of the batch it is in.
    pub event: usize,
    /// Their places among its points.
    pub points: [u32; 3],
    pub origin: Origin,
    pub blind: bool,
    /// See [`super::odds`]. That of a blind seed only serves to compare it with others.
    evidence: f64,
    curvature: f64,
    /// The curvature at q/pT = 1/GeV.
    pub bending: f64,
    /// The variances of the bend at the middle point, in azimuth and in slope.
    kink_variances: [f64; 2],
    length: f64,
}

impl Seed {
    /// Whether both can be the same track, given that they share a point.
    pub fn resembles(&self, other: &Self) -> bool {
        let bend = 0.5 * (self.curvature - other.curvature) * self.length;
        bend * bend < 4.0 * self.kink_variances[0]
            && (self.origin.slope - other.origin.slope).powi(2) < 4.0 * self.kink_variances[1]
    }

    /// The track at the inner point, before it has taken in any hit.
    pub fn track(&self, finder: &Finder, pass: &Pass, points: &[Point]) -> Track<f64> {
        let [a, b, _] = self.points.map(|place| &points[place as usize]);
        let (bending, slope) = (self.bending, self.origin.slope);
        let [turn, dip] = self.kink_variances.map(|variance| INFLATION * variance.sqrt());
        let [across, along] = a.variances.map(|variance| INFLATION * f64::from(variance).sqrt() + 0.5);
        let (kappa, kappa_error) = if bending.abs() > NO_BENDING {
            (
                self.curvature / bending,
                (2.0 * turn / self.length + 0.02 * self.curvature.abs()) / bending.abs(),
            )
        } else {
            (0.0, 1.0)
        };
        let direction = Chord::new(a.position, b.position, self.curvature).start_direction();
        let mut state =
            State { position: moved(a.position, 1.0, finder.beam.centre), direction, slope, kappa };
        let mut errors =
            [across, along * if a.on_disc { 1.0 + slope.abs() } else { 1.0 }, turn, dip, kappa_error];
        if self.blind {
            // Stereo wires turn the circle as a whole.
            let shell = finder.shell(a);
            let twist = finder.layer(a).stereo[1].abs() * shell.half_length();
            state.position[2] = shell.middle();
            errors = [across + twist, shell.half_length(), turn + twist / a.r, 1.5, kappa_error];
        }
        let assumed_pt = finder.pt_of(self.curvature, bending);
        Track {
            scattering_scale: pass.scattering_scale,
            ..Track::new(state, Covariance::from_errors(errors), assumed_pt, 1.0)
        }
    }
}

/// Makes the seeds of one round.
pub struct Seeder<'a> {
    finder: &'a Finder,
    pass: &'a Pass,
    links: Links,
}

impl<'a> Seeder<'a> {
    pub fn new(finder: &'a Finder, round: &'a Round) -> Self {
        Self { finder, pass: &round.pass, links: Links::default() }
    }

    /// Whether the last point had too many neighbours to look for any track.
    pub fn is_overwhelmed(&self) -> bool {
        self.links.overwhelmed
    }

    /// Adds the best few seeds around the point at `place`, which is one of `middles` in its event and round.
    pub fn add(
        &mut self,
        event: usize,
        index: &EventIndex,
        place: u32,
        middles: usize,
        around: &Neighbours,
        seeds: &mut Vec<Seed>,
    ) {
        let Self { finder, pass, ref mut links } = *self;
        let points = &index.points;
        let (all, first) = (points.grid.items(), seeds.len());
        let middle = &finder.middle(&all[place as usize]);
        let most = POINT_BUDGETS[usize::from(around.blind)];
        let budget = Budget {
            links: most.links.min(ROUND_BUDGET.links / middles),
            pairs: most.pairs.min(ROUND_BUDGET.pairs / middles),
        };
        for factor in RETREATS {
            let pass = &Pass { min_pt: factor * pass.min_pt, ..*pass };
            finder.filter.instruction_set.run(Pairing {
                finder,
                pass,
                points,
                around,
                middle,
                budget,
                links,
            });
            if !links.overwhelmed {
                break;
            }
            index.meet_limit(event_flags::SEEDING_LIMIT);
        }
        for &[inner, outer] in &links.pairs {
            let sides = [
                Side::new(&all[inner as usize], middle.point, -1.0),
                Side::new(&all[outer as usize], middle.point, 1.0),
            ];
            if let Some(seed) =
                triple(finder, pass, &sides, middle, around.blind, odds::expected_tracks(index.free_hits))
            {
                keep_best(seeds, first, Seed { event, points: [inner, place, outer], ..seed });
            }
        }
    }
}

/// The chord between a middle point and another, in the direction of flight.
struct Side<'a> {
    point: &'a Point,
    direction: [f64; 2],
    length: f64,
    per_length: f64,
    slope: f64,
}

impl<'a> Side<'a> {
    #[inline]
    fn new(point: &'a Point, middle: &Point, sense: f64) -> Self {
        let [dx, dy, dz] = scaled(minus(point.position, middle.position), sense);
        let length = (dx * dx + dy * dy).sqrt().max(1e-6);
        let per_length = 1.0 / length;
        Self {
            point,
            direction: [dx * per_length, dy * per_length],
            length,
            per_length,
            slope: dz * per_length,
        }
    }

    /// The slope of a helix between its ends.
    #[inline]
    fn along_arc(&self, curvature: f64) -> f64 {
        self.slope / arc_per_chord((0.5 * curvature * self.length).abs().min(1.0))
    }
}

#[inline]
fn z_variance(point: &Point, slope: f64) -> f64 {
    f64::from(point.variances[1]) * if point.on_disc { slope * slope } else { 1.0 }
}

/// The seed of two chords, if they continue each other.
#[inline]
fn triple(
    finder: &Finder,
    pass: &Pass,
    [a, c]: &[Side; 2],
    &Middle { point: middle, bending, field_variation }: &Middle,
    blind: bool,
    tracks: f64,
) -> Option<Seed> {
    let sin = a.direction[0] * c.direction[1] - a.direction[1] * c.direction[0];
    let cos = a.direction[0] * c.direction[0] + a.direction[1] * c.direction[1];
    let span = (a.length * a.length + c.length * c.length + 2.0 * a.length * c.length * cos).sqrt();
    let (curvature, length) = (2.0 * sin / span, a.length + c.length);
    let lever = a.per_length + c.per_length;
    let across = |point: &Point| f64::from(point.variances[0]);
    let turn_variance = across(a.point) * a.per_length.powi(2)
        + across(middle) * lever * lever
        + across(c.point) * c.per_length.powi(2);
    let excess = 0.5 * length * (curvature.abs() - 1.1 * finder.strongest_bending / pass.min_pt) - 0.02;
    if cos <= 0.0 || (excess > 0.0 && excess * excess > pass.seed_errors.powi(2) * turn_variance) {
        return None;
    }

    let slopes =
        [a.along_arc(curvature), c.along_arc(curvature)].map(|slope| if blind { 0.0 } else { slope });
    let slope = (slopes[0] * a.length + slopes[1] * c.length) / length;
    let secant2 = 1.0 + slope * slope;
    let scattering =
        finder.turn_variance(middle, 1.0 / finder.pt_of(curvature, bending), slope) * pass.scattering_scale;
    let mut kink_variances = [turn_variance + scattering, scattering * secant2];
    kink_variances[1] += z_variance(a.point, slope) * a.per_length.powi(2)
        + z_variance(middle, slope) * lever * lever
        + z_variance(c.point, slope) * c.per_length.powi(2);
    // On an inclined track, an error along the track is an error across it too.
    let b = middle.position;
    let tilt2 = ((b[0] * a.direction[1] - b[1] * a.direction[0]) / middle.r).powi(2);
    kink_variances[1] += slope * slope * tilt2 * kink_variances[0];
    if middle.on_disc || c.point.on_disc {
        let along = |point: &Point| f64::from(point.variances[1]) * f64::from(point.on_disc);
        kink_variances[0] += tilt2 * (along(a.point).max(along(middle)).max(along(c.point)) * lever * lever);
    }
    let chi2 = if blind { 0.0 } else { (slopes[0] - slopes[1]).powi(2) / kink_variances[1] };
    if chi2 > pass.seed_errors.powi(2) {
        return None;
    }

    let [x, y] = Chord::new(a.point.position, b, curvature).end_direction();
    let twice = 2.0 * (b[1] * x - b[0] * y) + curvature * middle.r * middle.r;
    let d0 = twice / (1.0 + (1.0 + curvature * twice).max(0.0).sqrt());
    let d0_variance = kink_variances[0] * ((a.point.r * middle.r / length).powi(2) + a.point.r.powi(2))
        + across(a.point)
        + (field_variation * curvature * a.point.r * middle.r).powi(2);
    let twist = if blind { finder.twist(middle, pass) } else { 0.0 };
    if d0.abs() - twist > pass.max_d0 + pass.seed_errors * d0_variance.sqrt() {
        return None;
    }
    let chord = ((middle.r * middle.r - d0 * d0) / (1.0 + curvature * d0).max(0.1)).max(0.0).sqrt();
    let path = chord * arc_per_chord((0.5 * curvature * chord).abs().min(1.0));
    let (z0, z0_variance) =
        if blind { (0.0, 0.0) } else { (b[2] - slope * path, kink_variances[1] * path * path) };
    let origin = Origin { d0, d0_variance: d0_variance + twist * twist, z0, z0_variance, slope };
    let evidence = if blind {
        let spread = d0_variance + (0.25 * (pass.max_d0 + twist)).powi(2);
        -0.5 * (d0 * d0 / spread + quick_ln(kink_variances[1] * (d0_variance + pass.max_d0.powi(2)) + 1e-30))
    } else {
        // Tracks a unit of the five parameters become tracks a unit of five of the points' six coordinates.
        let sweep = bending.abs() * c.length * length / finder.strategy.cuts.min_pt;
        let per_area =
            |point: &Point| if point.on_disc { slope.abs() } else { 1.0 } / f64::from(point.density);
        let odds = tracks
            * per_area(a.point)
            * per_area(middle)
            * per_area(c.point)
            * a.per_length.powi(2)
            * c.per_length;
        let odds = odds / (sweep + c.length * (TAU * kink_variances[0]).sqrt());
        origin.ln_density(&finder.beam, 0.0)
            + 0.5 * (quick_ln(odds * odds / (TAU * kink_variances[1]) + 1e-300) - 0.8 * chi2)
    };
    (blind || evidence > pass.min_seed_evidence).then_some(Seed {
        event: 0,
        points: [0; 3],
        origin,
        bending,
        blind,
        evidence,
        curvature,
        kink_variances,
        length,
    })
}

/// Keeps the best few of the seeds from `first` on, and only the better of two that are one track.
fn keep_best(seeds: &mut Vec<Seed>, first: usize, seed: Seed) {
    let own = &mut seeds[first..];
    let limit = if seed.blind { 2 * SEEDS_A_POINT } else { SEEDS_A_POINT };
    let full = own.len() >= limit;
    let twin = own.iter().position(|other| seed.resembles(other));
    let worst =
        || (0..own.len()).max_by(|&a, &b| own[b].evidence.total_cmp(&own[a].evidence)).filter(|_| full);
    match twin.or_else(worst) {
        Some(rival) if seed.evidence > own[rival].evidence => own[rival] = seed,
        Some(_) => {}
        None => seeds.push(seed),
    }
}

impl Finder {
    /// The pT at which material acts on a seed.
    #[inline]
    fn pt_of(&self, curvature: f64, bending: f64) -> f64 {
        if bending.abs() > NO_BENDING {
            (bending / curvature).abs().clamp(0.005, 100.0)
        } else {
            PT_WITHOUT_FIELD
        }
    }

    /// The variance of the change of azimuth of a track that scatters around a middle point.
    #[inline(always)]
    pub(super) fn turn_variance<R: Real>(&self, middle: &Point, kappa: R, slope: R) -> R {
        let secant2 = slope.squared() + 1.0;
        let secant = secant2.sqrt();
        let stretch =
            if middle.on_disc { secant / slope.abs().at_least(slope.constant(0.3)) } else { secant };
        let matter: &Matter<f64> = &self.station_matter[usize::from(middle.station)];
        matter.rough_angle_variance(stretch, kappa.squared() / secant2, self.filter.species.mass) * secant2
    }

    /// How far beside the axis a track seems to start, if it is seen along stereo wires.
    #[inline]
    pub(super) fn twist(&self, middle: &Point, pass: &Pass) -> f64 {
        self.layer(middle).stereo[1].abs() * (pass.max_z0 + self.beam.centre[2].abs())
    }

    #[inline]
    fn middle<'a>(&self, point: &'a Point) -> Middle<'a> {
        let field = self.filter.detector.field();
        if let Field::Constant(_) = field {
            return Middle { point, bending: field.bending(point.position), field_variation: 0.005 };
        }
        let bending_at =
            |share| field.bending_along(moved(self.beam.centre, share, point.position), point.position);
        let (bending, half_way) = (bending_at(1.0), bending_at(0.5));
        let change = (bending - half_way).abs() / bending.abs().max(NO_BENDING);
        Middle { point, bending, field_variation: 0.005 + 0.3 * change.min(1.0) }
    }
}

/// Drops each seed that repeats an earlier one through another of two overlapping modules.
pub fn drop_twins(seeds: &mut Vec<Seed>, point_count: impl Fn(usize) -> usize) {
    let (mut kept, mut event, mut latest) = (0, usize::MAX, Vec::new());
    for next in 0..seeds.len() {
        let seed = &seeds[next];
        if seed.event != event {
            event = seed.event;
            latest.clear();
            latest.resize(point_count(event), usize::MAX);
        }
        let ends = [seed.points[0] as usize, seed.points[2] as usize];
        let twin = ends
            .into_iter()
            .map(|point| latest[point])
            .find(|&other| other < kept && seed.resembles(&seeds[other]));
        let place = twin.unwrap_or(kept);
        if twin.is_none() || seed.evidence > seeds[place].evidence {
            seeds[place] = seeds[next];
        }
        ends.into_iter().for_each(|point| latest[point] = place);
        kept += usize::from(twin.is_none());
    }
    seeds.truncate(kept);
}

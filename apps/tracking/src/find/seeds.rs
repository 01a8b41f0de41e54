//! Seeds: three points that lie on one helix.

use super::grid::{Grid, apart};
use super::index::Point;
use super::strategy::{Neighbours, Pass};
use super::{Finder, Round};
use crate::circle::{Chord, arc_per_chord};
use crate::detector::{Shape, Shell};
use crate::fit::seed::PT_WITHOUT_FIELD;
use crate::kalman::material::Matter;
use crate::kalman::state::{Covariance, State, Track};
use crate::vector::minus;

/// How many errors a seed's points may be off.
const ERRORS: f64 = 4.5;
/// A seed's errors are widened by this, since the filter takes in its hits again.
const INFLATION: f64 = 3.0;
const SEEDS_A_POINT: usize = 3;
/// Bounds on the work for one middle point, where hits are too dense for a pass: the points in a window,
/// for prompt and for displaced tracks, and the triples tried.
const MAX_WINDOW: [f64; 2] = [2000.0, 100.0];
const MAX_TRIPLES: f64 = 5000.0;
/// With more free points than this, all passes but the first tighten those bounds, so that time grows no further.
const CROWD: usize = 10_000;

/// Three points and the helix through them.
#[derive(Clone, Copy)]
pub struct Seed {
    /// Which event of the batch it is in.
    pub event: usize,
    pub points: [Point; 3],
    pub blind: bool,
    /// The lower, the likelier.
    pub chi2: f64,
    curvature: f64,
    slope: f64,
    /// The variances of the bend at the middle point, in azimuth and in slope.
    kink_variances: [f64; 2],
    length: f64,
}

impl Seed {
    /// Whether both can be the same track, given that they share a point.
    pub fn resembles(&self, other: &Self) -> bool {
        let bend = 0.5 * (self.curvature - other.curvature) * self.length;
        bend * bend < 4.0 * self.kink_variances[0]
            && (self.slope - other.slope).powi(2) < 4.0 * self.kink_variances[1]
    }

    /// The track at the inner point, before it has taken in any hit.
    pub fn track(&self, finder: &Finder, pass: &Pass) -> Track<f64> {
        let [a, b, _] = &self.points;
        let bending = finder.filter.detector.field().bending(b.position);
        let [turn, dip] = self.kink_variances.map(|variance| INFLATION * variance.sqrt());
        let [across, along] = a.variances.map(|variance| INFLATION * f64::from(variance).sqrt() + 0.5);
        let (kappa, kappa_error) = if bending.abs() > 1e-7 {
            (
                self.curvature / bending,
                (2.0 * turn / self.length + 0.02 * self.curvature.abs()) / bending.abs(),
            )
        } else {
            (0.0, 1.0)
        };
        let direction = Chord::new(a.position, b.position, self.curvature).start_direction();
        let mut state = State { position: a.position, direction, slope: self.slope, kappa };
        let mut errors =
            [across, along * if a.on_disc { 1.0 + self.slope.abs() } else { 1.0 }, turn, dip, kappa_error];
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

/// A middle point joined to another, in the direction of flight.
#[derive(Clone, Copy)]
struct Link<'a> {
    point: &'a Point,
    direction: [f64; 2],
    length: f64,
    per_length: f64,
    slope: f64,
    /// The other point's variance in z at a given r.
    z_variance: f64,
}

/// Makes the seeds of one round.
pub struct Seeder<'a> {
    finder: &'a Finder,
    pass: &'a Pass,
    links: [Vec<Link<'a>>; 2],
    /// The share of the usual bounds on work that holds for the present event.
    effort: f64,
    /// Whether a bound has cut the work short since this was last cleared.
    pub overwhelmed: bool,
}

impl<'a> Seeder<'a> {
    pub fn new(finder: &'a Finder, round: &'a Round) -> Self {
        Self { finder, pass: &round.pass, links: Default::default(), effort: 1.0, overwhelmed: false }
    }

    /// Adds the best few seeds around a middle point.
    pub fn add(
        &mut self,
        event: usize,
        points: &'a Grid<Point>,
        middle: &Point,
        around: &Neighbours,
        seeds: &mut Vec<Seed>,
    ) {
        let bending = self.finder.filter.detector.field().bending(middle.position);
        self.effort =
            if self.pass.first { 1.0 } else { (CROWD as f64 / points.items().len() as f64).min(1.0) };
        let max_curvature = self.finder.strongest_bending / self.pass.min_pt;
        for (side, stations) in [&around.inner, &around.outer].into_iter().enumerate() {
            self.links[side].clear();
            for &station in stations.iter().filter(|&&station| !points.row(station).is_empty()) {
                self.link(points, station, middle, side, max_curvature, around.blind);
            }
            if self.links[side].is_empty() {
                return;
            }
        }
        let [inner, outer] = &mut self.links;
        outer.sort_unstable_by(|a, b| a.slope.total_cmp(&b.slope));
        let widest = |of: &dyn Fn(&Link) -> f64| outer.iter().map(of).fold(0.0, f64::max);
        let (per_length, length) = (widest(&|link| link.per_length), widest(&|link| link.length));
        let outer_variance = widest(&|link| link.z_variance * link.per_length.powi(2));

        let (mut triples, first) = (0, seeds.len());
        let worst_scattering =
            self.finder.scattering(middle, self.pass.min_pt, 0.0) * self.pass.scattering_scale;
        for a in inner.iter() {
            // Slopes along chords differ by errors, by scattering, and because arcs are longer than chords.
            let variance = a.z_variance * a.per_length.powi(2)
                + z_variance(middle, a.slope) * (a.per_length + per_length).powi(2)
                + outer_variance
                + worst_scattering * (1.0 + a.slope * a.slope);
            let stretch = arc_per_chord((0.5 * max_curvature * length.max(a.length)).min(1.0)) - 1.0;
            let window =
                if around.blind { f64::INFINITY } else { ERRORS * variance.sqrt() + a.slope.abs() * stretch };
            let start = outer.partition_point(|c| c.slope < a.slope - window);
            for c in outer[start..].iter().take_while(|c| c.slope <= a.slope + window) {
                triples += 1;
                if let Some(seed) = triple(self.finder, self.pass, [a, c], middle, bending, around.blind) {
                    keep_best(seeds, first, Seed { event, ..seed });
                }
            }
            if f64::from(triples) > self.effort * MAX_TRIPLES {
                self.overwhelmed = true;
                break;
            }
        }
    }

    /// Adds the links from `middle` to the points of a station inside it (`side` 0) or outside it (1).
    #[inline]
    fn link(
        &mut self,
        points: &'a Grid<Point>,
        station: usize,
        middle: &Point,
        side: usize,
        max_curvature: f64,
        blind: bool,
    ) {
        let (pass, sense) = (self.pass, if side == 0 { -1.0 } else { 1.0 });
        let layer = &self.finder.filter.detector.layers()[self.finder.strategy.stations[station].layer];
        let max_z0 = self.finder.strategy.cuts.max_z0 + if pass.displaced { 2.0 * pass.max_d0 } else { 0.0 };
        let r = furthest_radius(&layer.shell, layer.depth, middle, max_z0, sense);
        let asin = |x: f64| x.min(1.0) * arc_per_chord(x.min(1.0));
        let error = ERRORS * (f64::from(middle.variances[0]) + layer.resolution[0].powi(2)).sqrt();
        let half_width = (asin(0.5 * max_curvature * r) - asin(0.5 * max_curvature * middle.r)).abs()
            + (asin(pass.max_d0 / r) - asin(pass.max_d0 / middle.r)).abs()
            + (error + 0.02 * (r - middle.r).abs()) / r.min(middle.r);
        let runs = points.near(station, middle.phi.into(), half_width);
        if (runs[0].len() + runs[1].len()) as f64 > self.effort * MAX_WINDOW[usize::from(pass.displaced)] {
            self.overwhelmed = true;
            return;
        }

        let (b, both_discs) = (middle.position, middle.on_disc && layer.shell.shape == Shape::Disc);
        for point in runs.into_iter().flatten() {
            let ([dx, dy, dz], dr) =
                (minus(point.position, b).map(|x| sense * x), sense * (point.r - middle.r));
            if (dr <= 0.0 && !both_discs) || apart(point.phi.into(), middle.phi.into()) > half_width {
                continue;
            }
            let length = (dx * dx + dy * dy).sqrt().max(1e-6);
            let (per_length, mut slope) = (1.0 / length, 0.0);
            let direction = [dx * per_length, dy * per_length];
            if !blind {
                slope = dz * per_length;
                // The circle through the axis and both points gives the path back to the beam.
                let sin = ((b[0] * direction[1] - b[1] * direction[0]).abs() / point.r).min(1.0);
                let (path, slack) = if pass.displaced {
                    (b[0] * direction[0] + b[1] * direction[1], 0.3 * middle.r * slope.abs())
                } else {
                    let path =
                        middle.r * arc_per_chord(sin) / arc_per_chord((sin * length / middle.r).min(1.0));
                    (path, 0.05 * middle.r * slope.abs())
                };
                let excess = (b[2] - slope * path).abs() - max_z0 - slack;
                let variance = (z_variance(point, slope) + z_variance(middle, slope))
                    * (1.0 + path * per_length).powi(2);
                if excess > 0.0 && excess * excess > ERRORS * ERRORS * variance {
                    continue;
                }
            }
            self.links[side].push(Link {
                point,
                direction,
                length,
                per_length,
                slope,
                z_variance: z_variance(point, slope),
            });
        }
    }
}

#[inline]
fn z_variance(point: &Point, slope: f64) -> f64 {
    f64::from(point.variances[1]) * if point.on_disc { slope * slope } else { 1.0 }
}

/// The radius on a shell, inwards or outwards, that lies furthest from `middle` on a track from the beam.
#[inline]
fn furthest_radius(shell: &Shell, depth: f64, middle: &Point, max_z0: f64, sense: f64) -> f64 {
    let r = if shell.shape == Shape::Cylinder {
        shell.position + sense * depth
    } else {
        let rise = middle.position[2] * shell.position.signum() - max_z0;
        let scaled = if rise > 0.0 {
            middle.r * (shell.position.abs() + sense * depth - max_z0) / rise
        } else {
            sense * f64::MAX
        };
        scaled.clamp(shell.range[0], shell.range[1])
    };
    r.max(1.0)
}

/// The seed of two links, if they continue each other.
#[inline]
fn triple(
    finder: &Finder,
    pass: &Pass,
    [a, c]: [&Link; 2],
    middle: &Point,
    bending: f64,
    blind: bool,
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
    if cos <= 0.0 || (excess > 0.0 && excess * excess > ERRORS * ERRORS * turn_variance) {
        return None;
    }

    let slopes =
        [a, c].map(|link| link.slope / arc_per_chord((0.5 * curvature * link.length).abs().min(1.0)));
    let slope = (slopes[0] * a.length + slopes[1] * c.length) / length;
    let secant2 = 1.0 + slope * slope;
    let scattering =
        finder.scattering(middle, finder.pt_of(curvature, bending), slope) * pass.scattering_scale;
    let mut kink_variances = [turn_variance + scattering * secant2, scattering * secant2 * secant2];
    kink_variances[1] += a.z_variance * a.per_length.powi(2)
        + z_variance(middle, slope) * lever * lever
        + c.z_variance * c.per_length.powi(2);
    // On an inclined track, an error along the track is an error across it too.
    let b = middle.position;
    let tilt2 = ((b[0] * a.direction[1] - b[1] * a.direction[0]) / middle.r).powi(2);
    kink_variances[1] += slope * slope * tilt2 * kink_variances[0];
    if middle.on_disc || c.point.on_disc {
        let along = |point: &Point| f64::from(point.variances[1]) * f64::from(point.on_disc);
        kink_variances[0] += tilt2 * (along(a.point).max(along(middle)).max(along(c.point)) * lever * lever);
    }
    let mut chi2 = if blind { 0.0 } else { (slopes[0] - slopes[1]).powi(2) / kink_variances[1] };
    if chi2 > ERRORS * ERRORS {
        return None;
    }

    let [x, y] = Chord::new(a.point.position, b, curvature).end_direction();
    let twice = 2.0 * (b[1] * x - b[0] * y) + curvature * middle.r * middle.r;
    let d0 = twice / (1.0 + (1.0 + curvature * twice).max(0.0).sqrt());
    let d0_variance = kink_variances[0] * ((a.point.r * middle.r / length).powi(2) + a.point.r.powi(2))
        + across(a.point)
        + (finder.field_variation * curvature * a.point.r * middle.r).powi(2);
    // A track that stays on one circle of stereo wires seems to start beside the axis.
    let twist = if blind { finder.layer(middle).stereo[1].abs() * finder.strategy.cuts.max_z0 } else { 0.0 };
    if d0.abs() - twist > pass.max_d0 + ERRORS * d0_variance.sqrt() {
        return None;
    }
    chi2 += d0 * d0 / (d0_variance + (0.25 * (pass.max_d0 + twist)).powi(2));
    // Wide errors make anything fit, so they count against a seed as they do in a likelihood.
    chi2 += crate::simd::math::rough_ln(
        kink_variances[1] * (d0_variance + pass.max_d0.powi(2)) / (secant2 * secant2) + 1e-30,
    );
    Some(Seed {
        event: 0,
        points: [*a.point, *middle, *c.point],
        blind,
        chi2,
        curvature,
        slope,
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
    let worst = || (0..own.len()).max_by(|&a, &b| own[a].chi2.total_cmp(&own[b].chi2)).filter(|_| full);
    match twin.or_else(worst) {
        Some(rival) if seed.chi2 < own[rival].chi2 => own[rival] = seed,
        Some(_) => {}
        None => seeds.push(seed),
    }
}

impl Finder {
    /// The pT at which material acts on a seed.
    #[inline]
    fn pt_of(&self, curvature: f64, bending: f64) -> f64 {
        if bending.abs() > 1e-7 { (bending / curvature).abs().clamp(0.005, 100.0) } else { PT_WITHOUT_FIELD }
    }

    /// The variance of the angle by which a track scatters around a middle point.
    #[inline]
    fn scattering(&self, middle: &Point, pt: f64, slope: f64) -> f64 {
        let secant = (1.0 + slope * slope).sqrt();
        let stretch = if middle.on_disc { secant / slope.abs().max(0.3) } else { secant };
        let matter: &Matter<f64> = &self.station_matter[usize::from(middle.station)];
        matter.rough_angle_variance(stretch, pt * secant, self.filter.species.mass)
    }
}

/// Drops each seed that repeats an earlier one through another of two overlapping modules.
pub fn drop_twins(seeds: &mut Vec<Seed>, hit_count: impl Fn(usize) -> usize) {
    let (mut kept, mut event, mut latest) = (0, usize::MAX, Vec::new());
    for next in 0..seeds.len() {
        let seed = &seeds[next];
        if seed.event != event {
            event = seed.event;
            latest.clear();
            latest.resize(hit_count(event), usize::MAX);
        }
        let ends = [seed.points[0].hits[0] as usize, seed.points[2].hits[0] as usize];
        let twin = ends
            .into_iter()
            .map(|hit| latest[hit])
            .find(|&other| other < kept && seed.resembles(&seeds[other]));
        let place = twin.unwrap_or(kept);
        if twin.is_none() || seed.chi2 < seeds[place].chi2 {
            seeds[place] = seeds[next];
        }
        ends.into_iter().for_each(|hit| latest[hit] = place);
        kept += usize::from(twin.is_none());
    }
    seeds.truncate(kept);
}

//! Displaced pairs of opposite charge, such as the pions of a K0S.

use super::{Line, VertexFinder, VertexFit};
use crate::beam::Beam;
use crate::circle::Chord;
use crate::fit::Fitted;
use crate::kalman::state::{D, Estimate, KAPPA, PHI, SLOPE, Z, each_parameter};
use crate::vector::{Vector, dot, inverse, length, minus, moved, product, radius, scaled};
use crate::{V0, Vertex, event_flags, parallel};

/// The largest χ² of a pair's common vertex, which has one degree of freedom. Scattering has long tails, and a
/// proton scatters more than it was fitted to, so it rises by one for each sigma of flight, up to the second value.
const MAX_VERTEX_CHI2: [f64; 2] = [9.0, 25.0];
/// The largest χ² with which its momentum points back to a primary vertex, which has two degrees of
/// freedom. It rises in the same way.
const MAX_POINTING_CHI2: [f64; 2] = [12.0, 40.0];
/// Only daughters whose angular momenta about the beam cancel within this χ² are fitted.
const MAX_IMBALANCE_CHI2: f64 = 64.0;
/// The variance of a pair's direction is widened by this factor, for a proton and for the tails of scattering.
const DIRECTION_INFLATION: f64 = 3.0;
/// A pair must have flown this far, in mm, and this many sigma.
///
/// In a gas detector one K0S in seven decays within three sigma of the beam, so the cut is loose. The
/// result gives the number of sigma, to cut harder on.
const MIN_FLIGHT: f64 = 1.0;
const MIN_FLIGHT_SIGMAS: f64 = 1.3;
/// Among more pairs than this, the square of that number grows by this much with each factor of e.
const FEW_PAIRS: f64 = 4.0;
const CHI2_A_LOG: f64 = 2.5;
/// Where a pair's flight needs a χ² above this, each track must miss the beam by the excess.
const BUSY_CHI2: f64 = 16.0;
/// Of each charge, only this many tracks are paired: those that miss the beam most.
const MAX_DAUGHTERS: usize = 500;
/// A pair loses a track to one that has flown this many times as many sigma.
const OUTRANKING: f64 = 2.0;
/// A pair is compared with this many primary vertices on either side of where it points.
const NEAR_VERTICES: usize = 3;
const DAUGHTERS_A_THREAD: usize = 32;
/// Two tracks may meet where they pass within this many sigma, plus this share of the radius there.
const MEETING_SIGMAS: f64 = 5.0;
const MEETING_SLACK: f64 = 0.002;
/// A pair is fitted up to this many times the radius of either track's third hit, and kept up to this many sigma beyond it.
const MAX_OVERSHOOT: f64 = 1.5;
const BEFORE_HITS_SIGMAS: f64 = 3.0;
/// The vertex fit ends after this many steps, or one shorter than this, in mm.
const ITERATIONS: usize = 3;
const SETTLED: f64 = 0.3;

/// A track with a sound momentum.
struct Daughter<'a> {
    number: u32,
    track: &'a Fitted,
    /// See [`miss_chi2`].
    miss_chi2: f64,
    angular_momentum: AngularMomentum,
    /// Its circle at its first hit. The radius is positive if it turns anticlockwise.
    centre: Vector,
    signed_radius: f64,
}

/// The pairs, and the flag of the limit if it was met.
pub fn find(finder: &VertexFinder, beam: &Beam, tracks: &[&Fitted], vertices: &[Vertex]) -> (Vec<V0>, u32) {
    let sound =
        || tracks.iter().zip(0..).filter(|(track, _)| track.fit.flags == 0 && track.fit.perigee.qop != 0.0);
    let is_negative = |track: &Fitted| usize::from(track.fit.perigee.qop < 0.0);
    let (all, negatives) =
        sound().fold((0, 0), |(all, some), (track, _)| (all + 1, some + is_negative(track)));
    let positives = all - negatives;
    if positives * negatives == 0 {
        return (Vec::new(), 0);
    }
    // The more pairs there are, the further the most unlucky prompt pair seems to fly.
    let pairs = (positives * negatives) as f64;
    let needed = MIN_FLIGHT_SIGMAS.powi(2) + CHI2_A_LOG * libm::log((pairs / FEW_PAIRS).max(1.0));
    let (mut flags, mut by_charge) = (0, [Vec::new(), Vec::new()]);
    for (&track, number) in sound() {
        // In a busy event, each track must miss the beam by itself. That leaves few pairs to fit.
        let miss_chi2 = miss_chi2(track, beam, vertices);
        if miss_chi2 >= needed - BUSY_CHI2 {
            let first = &track.at_first_hit.state;
            let signed_radius = 1.0 / (finder.detector.field().bending(first.position) * first.kappa);
            let centre = moved(first.position, signed_radius, [-first.direction[1], first.direction[0], 0.0]);
            let angular_momentum = angular_momentum(track, beam);
            let daughter = Daughter { number, track, miss_chi2, angular_momentum, centre, signed_radius };
            by_charge[is_negative(track)].push(daughter);
        }
    }
    for daughters in by_charge.iter_mut().filter(|daughters| daughters.len() > MAX_DAUGHTERS) {
        daughters.sort_by(|a, b| b.miss_chi2.total_cmp(&a.miss_chi2));
        daughters.truncate(MAX_DAUGHTERS);
        flags = event_flags::V0_LIMIT;
    }
    let [positives, negatives] = by_charge;

    let decay = |positive: &Daughter, negative: &Daughter| {
        let pair = [positive, negative];
        let fits = meetings(pair).into_iter().flatten().filter_map(|start| fit(finder, pair, start));
        let flown = fits.map(|(v0, errors)| V0 {
            flight_significance: flight_significance(&v0, &errors, beam, vertices),
            ..v0
        });
        let is_decay = |v0: &V0| {
            v0.flight_significance > needed.sqrt()
                && v0.chi2 < allowed(MAX_VERTEX_CHI2, v0.flight_significance)
        };
        flown.filter(is_decay).min_by(|a, b| a.chi2.total_cmp(&b.chi2))
    };
    let decays = parallel::in_pieces(&positives, DAUGHTERS_A_THREAD, |positives| {
        let mut decays = Vec::new();
        for positive in positives {
            let partners = negatives.iter().filter(|negative| {
                let (a, b) = (positive.angular_momentum, negative.angular_momentum);
                (positive.miss_chi2 + negative.miss_chi2 > 0.5 * needed)
                    & ((a.value + b.value).powi(2) < MAX_IMBALANCE_CHI2 * (a.variance + b.variance))
            });
            decays.extend(partners.filter_map(|negative| decay(positive, negative)));
        }
        decays
    });
    (without_outranked(decays, tracks.len()), flags)
}

fn allowed([least, most]: [f64; 2], flight_significance: f64) -> f64 {
    (least + flight_significance).min(most)
}

/// Drops each pair with a track that is much more clearly of another pair.
fn without_outranked(mut decays: Vec<V0>, tracks: usize) -> Vec<V0> {
    if decays.len() < 2 {
        return decays;
    }
    let mut clearest = vec![0.0f64; tracks];
    for v0 in &decays {
        v0.tracks.iter().for_each(|&track| {
            clearest[track as usize] = clearest[track as usize].max(v0.flight_significance)
        });
    }
    decays.retain(|v0| {
        v0.tracks.iter().all(|&track| clearest[track as usize] < OUTRANKING * v0.flight_significance)
    });
    decays
}

/// A track's canonical angular momentum about the beam, in GeV mm.
///
/// A solenoid's field conserves it. A neutral particle from the beam has none, so its daughters' cancel wherever it decays.
#[derive(Clone, Copy)]
struct AngularMomentum {
    value: f64,
    variance: f64,
}

fn angular_momentum(track: &Fitted, beam: &Beam) -> AngularMomentum {
    let Estimate { state, covariance: c } = &track.at_perigee;
    let (offset, pt) = (minus(state.position, beam.centre), 1.0 / state.kappa.abs());
    let (left, ahead) = (state.left(&offset), state.ahead(&offset));
    let sideways =
        (c[(D, D)].sqrt() + ahead.abs() * c[(PHI, PHI)].sqrt()) * (1.0 + (track.curvature * left).abs());
    let variance = sideways.powi(2) + 2.0 * beam.sigma_xy.powi(2) + (left * pt).powi(2) * c[(KAPPA, KAPPA)];
    let lever = left + 0.5 * track.curvature * (left * left + ahead * ahead);
    AngularMomentum { value: pt * lever, variance: pt * pt * variance }
}

/// How badly a track misses the beam sideways, and the nearest primary vertex along it.
fn miss_chi2(track: &Fitted, beam: &Beam, vertices: &[Vertex]) -> f64 {
    let (Estimate { state, covariance: c }, perigee) = (&track.at_perigee, &track.fit.perigee);
    let (path, beam_variance) = (state.ahead(&beam.centre), beam.sigma_xy.powi(2));
    let d0 = perigee.d0 - state.left(&beam.centre) + 0.5 * track.curvature * path * path;
    let z0 = perigee.z0 + state.slope * path;
    let above = vertices.partition_point(|vertex| vertex.position[2] < z0);
    let along = vertices[above.saturating_sub(1)..].iter().take(2).map(|vertex| {
        (vertex.position[2] - z0).powi(2)
            / (c[(Z, Z)] + vertex.variances()[2] + beam_variance * state.slope.powi(2))
    });
    d0 * d0 / (c[(D, D)] + beam_variance) + along.reduce(f64::min).unwrap_or(0.0)
}

/// The points where two tracks' circles cross, or the one where they come nearest, if their z agree there.
fn meetings(pair: [&Daughter; 2]) -> [Option<Vector>; 2] {
    let [(a, radius_a), (b, radius_b)] = pair.map(|daughter| (daughter.centre, daughter.signed_radius));
    let pair = pair.map(|daughter| daughter.track);
    let apart = radius(minus(b, a));
    let [x, y, _] = scaled(minus(b, a), 1.0 / apart);
    let along = (apart * apart + radius_a * radius_a - radius_b * radius_b) / (2.0 * apart);
    let aside = (radius_a * radius_a - along * along).max(0.0).sqrt();
    [1.0, -1.0].map(|side| {
        let point = [a[0] + along * x - side * aside * y, a[1] + along * y + side * aside * x, 0.0];
        let passing = |track: &Fitted, signed_radius: f64| {
            let Estimate { state, covariance: c } = &track.at_first_hit;
            let path = Chord::new(state.position, point, 1.0 / signed_radius).path()
                * state.ahead(&minus(point, state.position)).signum();
            let variance_at = |i, j| c[(i, i)] + path * (2.0 * c[(i, j)] + path * c[(j, j)]);
            (state.position[2] + state.slope * path, variance_at(D, PHI), variance_at(Z, SLOPE))
        };
        if radius(point) > MAX_OVERSHOOT * pair[0].third_radius.min(pair[1].third_radius) {
            return None;
        }
        let ((z_a, across_a, along_a), (z_b, across_b, along_b)) =
            (passing(pair[0], radius_a), passing(pair[1], radius_b));
        // The flatter the circles' crossing, the further an error across them moves it along them.
        let (blur, sin) = (
            MEETING_SIGMAS * (across_a + across_b).sqrt() + MEETING_SLACK * radius(point),
            aside * apart / (radius_a * radius_b).abs(),
        );
        let slide = (blur / sin).min(2.0 * (blur * radius_a.abs().min(radius_b.abs())).sqrt());
        let slopes = pair[0].at_first_hit.state.slope.abs() + pair[1].at_first_hit.state.slope.abs();
        let gap =
            (apart - radius_a.abs() - radius_b.abs()).max((radius_a.abs() - radius_b.abs()).abs() - apart);
        let plausible = (z_a - z_b).abs() < MEETING_SIGMAS * (along_a + along_b).sqrt() + slopes * slide
            && gap < blur
            && (side > 0.0 || aside > 0.0);
        plausible.then_some([point[0], point[1], 0.5 * (z_a + z_b)])
    })
}

/// How well a pair is known.
struct Errors {
    position: [Vector; 3],
    /// The variance of its direction, in rad².
    direction: f64,
}

/// Each daughter turns the pair by the error of its own direction, and of its momentum across the pair's.
fn direction_variance(v0: &V0, tracks: &[Estimate; 2]) -> f64 {
    let (total, square) = (v0.momentum(), dot(v0.momentum(), v0.momentum()));
    let of_daughter = |(Estimate { state, covariance: c }, own): (&Estimate, Vector)| {
        let secant2 = state.secant_squared();
        let angle = (c[(PHI, PHI)] / secant2).max(c[(SLOPE, SLOPE)] / secant2.powi(2));
        let across = dot(own, own) - dot(own, total).powi(2) / square;
        dot(own, own) * angle + across * c[(KAPPA, KAPPA)] / state.kappa.powi(2)
    };
    tracks.iter().zip(v0.momenta).map(of_daughter).sum::<f64>() / square
}

/// How many sigma a pair has flown from the primary vertex, or the beam, to which it points best; 0 if to none.
fn flight_significance(v0: &V0, errors: &Errors, beam: &Beam, vertices: &[Vertex]) -> f64 {
    let direction = scaled(v0.momentum(), 1.0 / length(v0.momentum()));
    // The pair's own tracks may have pulled a vertex sideways, so only its z is used, and with a margin.
    // Of many vertices, only those near where it points back to are worth trying.
    let from_beam = minus(v0.position, beam.centre);
    let back =
        (from_beam[0] * direction[0] + from_beam[1] * direction[1]) / (1.0 - direction[2] * direction[2]);
    let above = vertices.partition_point(|vertex| vertex.position[2] < v0.position[2] - back * direction[2]);
    let near = &vertices[above.saturating_sub(NEAR_VERTICES)..vertices.len().min(above + NEAR_VERTICES)];
    let along_beam = near.iter().map(|vertex| (vertex.position[2], 2.0 * vertex.variances()[2]));
    let origins = along_beam.chain(vertices.is_empty().then_some((beam.centre[2], beam.sigma_z.powi(2))));
    let flights = origins.filter_map(|(z, z_variance)| {
        let (way, mut covariance) =
            (minus(v0.position, [beam.centre[0], beam.centre[1], z]), errors.position);
        for (i, variance) in
            [beam.sigma_xy.powi(2), beam.sigma_xy.powi(2), z_variance].into_iter().enumerate()
        {
            covariance[i][i] += variance + DIRECTION_INFLATION * errors.direction * dot(way, way);
        }
        let weight = inverse(covariance)?;
        let product = |a: Vector, b: Vector| dot(a, product(&weight, b));
        let sigmas = product(way, direction) / product(direction, direction).sqrt();
        let flight = product(way, direction) / product(direction, direction);
        Some((product(way, way) - sigmas * sigmas, if flight > MIN_FLIGHT { sigmas } else { 0.0 }))
    });
    let best = flights.min_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|&(chi2, sigmas)| chi2 < allowed(MAX_POINTING_CHI2, sigmas)).map_or(0.0, |(_, sigmas)| sigmas)
}

/// A daughter where it was made, if that was near `point`: through the material from there to its first hit.
fn at_birth(finder: &VertexFinder, track: &Fitted, point: Vector) -> Option<Estimate> {
    if radius(point) < finder.vacuum {
        // The fit has crossed just that material.
        return track.at_perigee.beside(finder.detector.field(), point);
    }
    track.at_first_hit.back_to(&finder.detector, &finder.navigator, &finder.species, point)
}

/// Fits a pair to a common vertex near `start`, which must lie before its tracks' hits.
fn fit(finder: &VertexFinder, pair: [&Daughter; 2], start: Vector) -> Option<(V0, Errors)> {
    let (field, mut position, mut iteration) = (finder.detector.field(), start, 0);
    let mut tracks = [at_birth(finder, pair[0].track, start)?, at_birth(finder, pair[1].track, start)?];
    let (lines, covariance) = loop {
        let (lines, mut fit) = (tracks.each_ref().map(Line::new), VertexFit::default());
        lines.iter().for_each(|line| fit.add(line, 1.0));
        let (better, covariance) = fit.solve()?;
        let settled = length(minus(better, position)) < SETTLED;
        (position, iteration) = (better, iteration + 1);
        if settled || iteration == ITERATIONS {
            break (lines, covariance);
        }
        tracks = [tracks[0].beside(field, position)?, tracks[1].beside(field, position)?];
    };

    // Passing through the vertex changes each track's direction and momentum, by their correlation with D and Z.
    let mut chi2 = 0.0;
    let momenta = [0, 1].map(|side| {
        let (Estimate { mut state, covariance: c }, ([d, z], own_chi2)) =
            (tracks[side], lines[side].pull(position));
        state.shift(&each_parameter!(i => c[(i, D)] * d + c[(i, Z)] * z));
        chi2 += own_chi2;
        scaled([state.direction[0], state.direction[1], state.slope], 1.0 / state.kappa.abs())
    });

    let outwards = scaled([position[0], position[1], 0.0], 1.0 / radius(position));
    let error = dot(outwards, product(&covariance, outwards)).sqrt();
    let before_hits = pair
        .iter()
        .all(|daughter| radius(position) < daughter.track.third_radius + BEFORE_HITS_SIGMAS * error);
    let v0 = V0 {
        tracks: pair.map(|daughter| daughter.number),
        position,
        momenta,
        chi2,
        flight_significance: 0.0,
    };
    (chi2 < MAX_VERTEX_CHI2[1] && before_hits)
        .then(|| (v0, Errors { position: covariance, direction: direction_variance(&v0, &tracks) }))
}

//! Displaced pairs of opposite charge, such as the pions of a K0S.

use super::{Line, VertexFit, inverse};
use crate::circle::Chord;
use crate::detector::Beam;
use crate::fit::Fitted;
use crate::kalman::state::{Covariance, D, PHI, SLOPE, State, Z, each_parameter};
use crate::kalman::transport::{Surface, transport};
use crate::vector::{Vector, dot, length, minus, moved, radius, scaled};
use crate::{Detector, RecoEvent, Species, parallel};

/// The largest χ² of a pair's common vertex, which has one degree of freedom.
const MAX_VERTEX_CHI2: f64 = 12.0;
/// The largest χ² with which its momentum points back to a primary vertex, which has two degrees of freedom.
const MAX_POINTING_CHI2: f64 = 16.0;
/// The error of a pair's direction, in rad.
const DIRECTION_ERROR: f64 = 0.03;
/// A pair must have flown this far, in mm, and this many errors.
///
/// In a gas detector one K0S in seven decays within three errors of the beam, so the cut is loose. The
/// result gives the number of errors, to cut harder on.
const MIN_FLIGHT: f64 = 1.0;
const MIN_FLIGHT_ERRORS: f64 = 1.1;
/// Of each charge, only this many tracks are paired: those that miss the beam most.
const MAX_DAUGHTERS: usize = 500;
const DAUGHTERS_A_THREAD: usize = 32;
const ITERATIONS: usize = 3;

/// A track with a sound momentum, and how badly it misses the beam.
struct Daughter<'a> {
    number: u32,
    track: &'a Fitted,
    miss_chi2: f64,
}

pub fn find(detector: &Detector, tracks: &[&Fitted], result: &mut RecoEvent) {
    let beam_variance = detector.beam().sigma_xy.powi(2);
    let of_charge = |sign: f64| {
        let sound =
            tracks.iter().zip(0..).filter(|(track, _)| track.flags == 0 && sign * track.state.kappa > 0.0);
        let miss_chi2 =
            |track: &Fitted| track.perigee.d0.powi(2) / (track.covariance[(D, D)] + beam_variance);
        sound
            .map(|(track, number)| Daughter { number, track, miss_chi2: miss_chi2(track) })
            .collect::<Vec<_>>()
    };
    let (mut positives, mut negatives) = (of_charge(1.0), of_charge(-1.0));
    // The more pairs there are, the further the most unlucky prompt pair seems to fly.
    let pairs = (positives.len() * negatives.len()) as f64;
    let needed = MIN_FLIGHT_ERRORS.powi(2) + 2.5 * libm::log((pairs / 4.0).max(1.0));
    // In a busy event, each track must miss the beam by itself. That leaves few pairs to fit.
    for daughters in [&mut positives, &mut negatives] {
        daughters.retain(|daughter| daughter.miss_chi2 >= needed - 10.0);
        if daughters.len() > MAX_DAUGHTERS {
            daughters.sort_by(|a, b| b.miss_chi2.total_cmp(&a.miss_chi2));
            daughters.truncate(MAX_DAUGHTERS);
        }
    }

    let vertices = &result.vertices;
    let decay = |positive: &Daughter, negative: &Daughter| {
        let pair = [positive.track, negative.track];
        let fits =
            meetings(detector, pair).into_iter().flatten().filter_map(|start| fit(detector, pair, start));
        let flown = fits.map(|v0| (v0.flight_errors(detector.beam(), vertices), v0));
        let best =
            flown.filter(|(errors, _)| *errors > needed.sqrt()).min_by(|a, b| a.1.chi2.total_cmp(&b.1.chi2));
        best.map(|(errors, v0)| ([positive.number, negative.number], errors, v0))
    };
    let decays = parallel::in_pieces(&positives, DAUGHTERS_A_THREAD, |positives| {
        let mut decays = Vec::new();
        for positive in positives {
            let partners =
                negatives.iter().filter(|negative| positive.miss_chi2 + negative.miss_chi2 > 0.5 * needed);
            decays.extend(partners.filter_map(|negative| decay(positive, negative)));
        }
        decays
    });
    for (tracks, errors, v0) in decays {
        result
            .v0s
            .extend([v0.mass].into_iter().chain(v0.position).chain(v0.momentum).chain([v0.chi2, errors]));
        result.v0_tracks.extend(tracks);
    }
}

/// The points where two tracks' circles cross, or the one where they come nearest, if their z agree there.
fn meetings(detector: &Detector, pair: [&Fitted; 2]) -> [Option<Vector>; 2] {
    let [(a, radius_a), (b, radius_b)] = pair.map(|Fitted { state, .. }| {
        let signed_radius = 1.0 / (detector.field().bending(state.position) * state.kappa);
        (moved(state.position, signed_radius, [-state.direction[1], state.direction[0], 0.0]), signed_radius)
    });
    let apart = radius(minus(b, a));
    let [x, y, _] = scaled(minus(b, a), 1.0 / apart);
    let along = (apart * apart + radius_a * radius_a - radius_b * radius_b) / (2.0 * apart);
    let aside = (radius_a * radius_a - along * along).max(0.0).sqrt();
    [1.0, -1.0].map(|side| {
        let point = [a[0] + along * x - side * aside * y, a[1] + along * y + side * aside * x, 0.0];
        let passing = |Fitted { state, covariance: c, .. }: &Fitted, signed_radius: f64| {
            let path = Chord::new(state.position, point, 1.0 / signed_radius).path()
                * state.ahead(&minus(point, state.position)).signum();
            let variance_at = |i, j| c[(i, i)] + path * (2.0 * c[(i, j)] + path * c[(j, j)]);
            (state.position[2] + state.slope * path, variance_at(D, PHI), variance_at(Z, SLOPE))
        };
        if radius(point) > 1.5 * pair[0].third_radius.min(pair[1].third_radius) {
            return None;
        }
        let ((z_a, across_a, along_a), (z_b, across_b, along_b)) =
            (passing(pair[0], radius_a), passing(pair[1], radius_b));
        // The flatter the circles' crossing, the further an error across them moves it along them.
        let (blur, sin) = (
            5.0 * (across_a + across_b).sqrt() + 0.002 * radius(point),
            aside * apart / (radius_a * radius_b).abs(),
        );
        let slide = (blur / sin).min(2.0 * (blur * radius_a.abs().min(radius_b.abs())).sqrt());
        let slopes = pair[0].state.slope.abs() + pair[1].state.slope.abs();
        let gap =
            (apart - radius_a.abs() - radius_b.abs()).max((radius_a.abs() - radius_b.abs()).abs() - apart);
        let plausible = (z_a - z_b).abs() < 5.0 * (along_a + along_b).sqrt() + slopes * slide
            && gap < blur
            && (side > 0.0 || aside > 0.0);
        plausible.then_some([point[0], point[1], 0.5 * (z_a + z_b)])
    })
}

struct V0 {
    mass: f64,
    position: Vector,
    momentum: Vector,
    chi2: f64,
    covariance: [Vector; 3],
}

impl V0 {
    /// How many errors it has flown from the primary vertex, or the beam, to which it points best; 0 if to none.
    fn flight_errors(&self, beam: Beam, vertices: &[f64]) -> f64 {
        let direction = scaled(self.momentum, 1.0 / length(self.momentum));
        // The pair's own tracks may have pulled a vertex sideways, so only its z is used, and with a margin.
        let along_beam =
            vertices.chunks_exact(RecoEvent::VERTEX_VALUES).map(|vertex| (vertex[2], 2.0 * vertex[8]));
        let origins = along_beam.chain(vertices.is_empty().then_some((0.0, beam.sigma_z.powi(2))));
        let flights = origins.filter_map(|(z, z_variance)| {
            let (way, mut covariance) = (minus(self.position, [0.0, 0.0, z]), self.covariance);
            for (i, variance) in
                [beam.sigma_xy.powi(2), beam.sigma_xy.powi(2), z_variance].into_iter().enumerate()
            {
                covariance[i][i] += variance + DIRECTION_ERROR.powi(2) * dot(way, way);
            }
            let weight = inverse(covariance)?;
            let product = |a: Vector, b: Vector| dot(a, weight.map(|row| dot(row, b)));
            let errors = product(way, direction) / product(direction, direction).sqrt();
            let flight = product(way, direction) / product(direction, direction);
            Some((product(way, way) - errors * errors, if flight > MIN_FLIGHT { errors } else { 0.0 }))
        });
        let best = flights.min_by(|a, b| a.0.total_cmp(&b.0));
        best.filter(|&(pointing_chi2, _)| pointing_chi2 < MAX_POINTING_CHI2).map_or(0.0, |(_, errors)| errors)
    }
}

/// A track where it passes a point.
fn beside(detector: &Detector, track: &Fitted, point: Vector) -> Option<(State<f64>, Covariance<f64>)> {
    let (mut state, mut covariance) = (track.state, track.covariance);
    for _ in 0..100 {
        let plane =
            Surface::closest_approach(&state, detector.field().bending(state.position) * state.kappa, point);
        let passage = transport(&state, &plane, detector.field());
        (state, covariance) = (passage.state, covariance.transformed(&passage.arc));
        if !passage.under_way {
            return passage.arrived.then_some((state, covariance));
        }
    }
    None
}

/// Fits a pair to a common vertex near `start`, which must lie before its tracks' hits.
fn fit(detector: &Detector, pair: [&Fitted; 2], start: Vector) -> Option<V0> {
    let (mut position, mut iteration) = (start, 0);
    let (tracks, lines, covariance) = loop {
        let tracks = [beside(detector, pair[0], position)?, beside(detector, pair[1], position)?];
        let (lines, mut fit) =
            (tracks.each_ref().map(|(state, covariance)| Line::new(state, covariance)), VertexFit::default());
        lines.iter().for_each(|line| fit.add(line, 1.0));
        let (better, covariance) = fit.solve()?;
        let settled = length(minus(better, position)) < 0.3;
        (position, iteration) = (better, iteration + 1);
        if settled || iteration == ITERATIONS {
            break (tracks, lines, covariance);
        }
    };

    // Passing through the vertex changes each track's direction and momentum, by their correlation with D and Z.
    let (mut chi2, mut energy, mut momentum) = (0.0, 0.0, [0.0; 3]);
    for ((mut state, c), line) in tracks.into_iter().zip(lines) {
        let ([d, z], own_chi2) = line.pull(position);
        state.shift(&each_parameter!(i => c[(i, D)] * d + c[(i, Z)] * z));
        let own = scaled([state.direction[0], state.direction[1], state.slope], 1.0 / state.kappa.abs());
        chi2 += own_chi2;
        energy += (dot(own, own) + Species::PION.mass.powi(2)).sqrt();
        momentum = moved(momentum, 1.0, own);
    }

    let outwards = scaled([position[0], position[1], 0.0], 1.0 / radius(position));
    let error = dot(outwards, covariance.map(|row| dot(row, outwards))).sqrt();
    let before_hits = pair.iter().all(|track| radius(position) < track.third_radius + 3.0 * error);
    let mass = (energy * energy - dot(momentum, momentum)).sqrt();
    (chi2 < MAX_VERTEX_CHI2 && before_hits).then_some(V0 { mass, position, momentum, chi2, covariance })
}

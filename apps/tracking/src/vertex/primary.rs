//! Primary vertices, with pile-up.
//!
//! Peaks in the density of tracks along the beam seed the vertices. These then compete for the tracks in an
//! adaptive fit (R. Frühwirth and W. Waltenberger), in which a track belongs to each with some probability.

use super::{Line, VertexFit};
use crate::beam::Beam;
use crate::fit::Fitted;
use crate::kalman::state::{D, Estimate, Z};
use crate::vector::minus;
use crate::{Detector, event_flags};

/// A track with this χ² to a vertex is as likely to belong to it as to none.
const OUTLIER_CHI2: f64 = 10.0;
/// Beyond this χ² a track has nothing to do with a vertex.
const FAR_CHI2: f64 = 25.0;
/// A track within this χ² of a first guess starts no other, and two tracks within this start one together.
const EXPLAINED_CHI2: f64 = 6.0;
const AGREEING_CHI2: f64 = 4.0;
/// A vertex may stand in for another within this χ².
const NEIGHBOUR_CHI2: f64 = 200.0;
/// A vertex needs about two tracks of its own.
const MIN_TRACKS: f64 = 1.5;
/// What a vertex must add to the log-likelihood where another could explain its tracks.
const MIN_GAIN: f64 = 3.0;
const ITERATIONS: usize = 3;
/// A track comes from the beam within this χ².
const PROMPT_CHI2: f64 = 16.0;
/// A track looks at no more neighbours or vertices than this on either side.
const MAX_NEIGHBOURS: usize = 64;

/// Where a track meets the beam.
#[derive(Clone, Copy)]
struct Crossing {
    track: u32,
    /// Its place among the lines.
    line: u32,
    z: f64,
    /// The inverse of the variance of z.
    weight: f64,
    /// How far in z it reaches before its χ² is [`FAR_CHI2`].
    reach: f64,
}

impl Crossing {
    fn chi2(&self, z: f64) -> f64 {
        (z - self.z).powi(2) * self.weight
    }
}

#[derive(Clone, Copy, Default)]
struct Vertex {
    z: f64,
    /// The sums over its tracks of their shares, of those times their weights, and of those times their z.
    tracks: f64,
    weight: f64,
    moment: f64,
    /// How much less likely the tracks would be without it, as a logarithm.
    gain: f64,
}

pub struct Primaries {
    /// By ascending z.
    pub vertices: Vec<crate::Vertex>,
    /// The numbers of each one's tracks.
    pub members: Vec<Vec<u32>>,
    /// That of the limit, if it was met.
    pub flags: u32,
}

pub fn find(detector: &Detector, beam: &Beam, tracks: &[&Fitted]) -> Primaries {
    let (beam_variance, is_on_axis) = (beam.sigma_xy.powi(2).max(1e-10), beam.centre[..2] == [0.0; 2]);
    let mut lines = Vec::with_capacity(tracks.len());
    let crossing = |(track, number): (&&Fitted, u32)| {
        let nearest = if is_on_axis {
            track.at_perigee
        } else {
            track.at_perigee.beside(detector.field(), beam.centre)?
        };
        let Estimate { state, covariance: c } = &nearest;
        let offset = minus(state.position, beam.centre);
        let (d0, z0) = (state.left(&offset), state.position[2] - state.slope * state.ahead(&offset));
        // Knowing that d0 is 0 within the beam's width sharpens z0, and that width blurs it.
        let per_variance = 1.0 / (c[(D, D)] + beam_variance);
        let variance = c[(Z, Z)] - c[(D, Z)].powi(2) * per_variance + beam_variance * state.slope.powi(2);
        (d0 * d0 * per_variance < PROMPT_CHI2 && variance > 0.0).then(|| Crossing {
            track: number,
            line: push(&mut lines, Line::new(&nearest)),
            z: z0 - c[(D, Z)] * per_variance * d0,
            weight: 1.0 / variance,
            reach: (FAR_CHI2 * variance).sqrt(),
        })
    };
    let mut crossings = Vec::with_capacity(tracks.len());
    crossings.extend(tracks.iter().zip(0..).filter_map(crossing));
    if crossings.len() < 2 {
        return Primaries { vertices: Vec::new(), members: Vec::new(), flags: 0 };
    }
    crossings.sort_unstable_by(|a, b| a.z.total_cmp(&b.z).then(a.track.cmp(&b.track)));

    let mut vertices = seeds(&crossings);
    let mut scratch = Default::default();
    for _ in 0..ITERATIONS {
        compete(&crossings, &mut vertices, &mut scratch, |_, _, _| {});
        prune(&mut vertices);
    }

    let mut fits: Vec<VertexFit> = vertices.iter().map(|_| VertexFit::default()).collect();
    let mut members = vec![Vec::new(); vertices.len()];
    let is_limited = compete(&crossings, &mut vertices, &mut scratch, |crossing, vertex, share| {
        fits[vertex].add(&lines[crossing.line as usize], share);
        members[vertex].extend((share > 0.5).then_some(crossing.track));
    });
    let fitted = |(mut fit, members): (VertexFit, Vec<u32>)| {
        for axis in 0..2 {
            fit.matrix[axis][axis] += 1.0 / beam_variance;
            fit.vector[axis] += beam.centre[axis] / beam_variance;
        }
        let (position, [x, y, z]) = fit.solve().filter(|_| members.len() >= 2)?;
        let covariance = [x[0], y[0], y[1], z[0], z[1], z[2]];
        Some((crate::Vertex { position, covariance, tracks: members.len() as u32 }, members))
    };
    let (vertices, members) = fits.into_iter().zip(members).filter_map(fitted).unzip();
    Primaries { vertices, members, flags: if is_limited { event_flags::VERTEX_LIMIT } else { 0 } }
}

fn push(lines: &mut Vec<Line>, line: Line) -> u32 {
    lines.push(line);
    lines.len() as u32 - 1
}

/// The places around `centre`, in a list sorted by z, for which `is_near` holds without a break.
fn around(centre: usize, count: usize, is_near: impl Fn(usize) -> bool) -> std::ops::Range<usize> {
    let below = (0..centre).rev().take(MAX_NEIGHBOURS).take_while(|&place| is_near(place)).count();
    centre - below..centre + (centre..count).take(MAX_NEIGHBOURS).take_while(|&place| is_near(place)).count()
}

/// First guesses, in order of z: the best measured track that no guess explains yet starts the next.
fn seeds(crossings: &[Crossing]) -> Vec<Vertex> {
    let mut order: Vec<usize> = (0..crossings.len()).collect();
    order.sort_unstable_by(|&a, &b| crossings[b].weight.total_cmp(&crossings[a].weight).then(a.cmp(&b)));
    let mut vertices: Vec<Vertex> = Vec::new();
    for start in order {
        let first = &crossings[start];
        let place = vertices.partition_point(|vertex| vertex.z < first.z);
        let mut beside = vertices[place.saturating_sub(1)..].iter().take(2);
        if beside.any(|vertex| first.chi2(vertex.z) < EXPLAINED_CHI2) {
            continue;
        }
        let near = &crossings
            [around(start, crossings.len(), |other| (crossings[other].z - first.z).abs() < first.reach)];
        let agrees = |other: &&Crossing| {
            (other.z - first.z).powi(2) < AGREEING_CHI2 * (1.0 / other.weight + 1.0 / first.weight)
        };
        let (weight, moment) = near
            .iter()
            .filter(agrees)
            .fold((0.0, 0.0), |(w, m), other| (w + other.weight, m + other.weight * other.z));
        let z = moment / weight;
        vertices.insert(
            vertices.partition_point(|vertex| vertex.z < z),
            Vertex { z, tracks: 1.0, ..Vertex::default() },
        );
    }
    vertices
}

/// Shares each track among the vertices, tells `visit` of each track, vertex and share, and moves the vertices.
/// Says whether a track reached more vertices than it may look at.
fn compete(
    crossings: &[Crossing],
    vertices: &mut [Vertex],
    (before, shares): &mut (Vec<Vertex>, Vec<f64>),
    mut visit: impl FnMut(&Crossing, usize, f64),
) -> bool {
    vertices.clone_into(before);
    vertices.iter_mut().for_each(|vertex| *vertex = Vertex { z: vertex.z, ..Vertex::default() });
    let (nowhere, mut next, mut is_limited) = (bell(OUTLIER_CHI2), 0, false);
    for crossing in crossings {
        next += before[next..].iter().take_while(|vertex| vertex.z < crossing.z).count();
        let near =
            around(next, before.len(), |vertex| (before[vertex].z - crossing.z).abs() < crossing.reach);
        is_limited |= (next - near.start).max(near.end - next) == MAX_NEIGHBOURS;
        shares.clear();
        shares
            .extend(before[near.clone()].iter().map(|vertex| vertex.tracks * bell(crossing.chi2(vertex.z))));
        let per_total = 1.0
            / (nowhere * near.clone().map(|vertex| before[vertex].tracks).fold(1.0, f64::max)
                + shares.iter().sum::<f64>());
        for (number, share) in near.zip(shares.iter().map(|share| share * per_total)) {
            let vertex = &mut vertices[number];
            vertex.tracks += share;
            vertex.weight += share * crossing.weight;
            vertex.moment += share * crossing.weight * crossing.z;
            vertex.gain -= crate::simd::math::rough_ln(1.0 - share) + share;
            visit(crossing, number, share);
        }
    }
    for vertex in vertices.iter_mut().filter(|vertex| vertex.weight > 0.0) {
        vertex.z = vertex.moment / vertex.weight;
    }
    is_limited
}

/// Drops vertices with too few tracks, and of two neighbours the one that the other can stand in for.
fn prune(vertices: &mut Vec<Vertex>) {
    vertices.sort_by(|a, b| a.z.total_cmp(&b.z));
    vertices.dedup_by(|upper, lower| {
        let separation = (upper.z - lower.z).powi(2) / (1.0 / upper.weight + 1.0 / lower.weight);
        let merge =
            separation < FAR_CHI2 || (separation < NEIGHBOUR_CHI2 && upper.gain.min(lower.gain) < MIN_GAIN);
        if merge {
            let (weight, moment) = (lower.weight + upper.weight, lower.moment + upper.moment);
            *lower = Vertex {
                z: moment / weight,
                tracks: lower.tracks + upper.tracks,
                weight,
                moment,
                gain: lower.gain + upper.gain,
            };
        }
        merge
    });
    vertices.retain(|vertex| vertex.tracks >= MIN_TRACKS);
}

/// Like exp(−χ²/2), with the slightly longer tails that scattering has.
fn bell(chi2: f64) -> f64 {
    (1.0 + chi2 / 32.0).powi(-16)
}

//! Primary vertices, with pile-up.
//!
//! Peaks in the density of tracks along the beam seed the vertices. These then compete for the tracks in an
//! adaptive fit (R. Frühwirth and W. Waltenberger), in which a track belongs to each with some probability.

use super::{Line, VertexFit};
use crate::RecoEvent;
use crate::detector::Beam;
use crate::fit::Fitted;
use crate::kalman::state::{D, Z};

/// A track with this χ² to a vertex is as likely to belong to it as to none.
const OUTLIER_CHI2: f64 = 10.0;
/// Beyond this χ² a track has nothing to do with a vertex.
const FAR_CHI2: f64 = 25.0;
/// A vertex needs about two tracks of its own.
const MIN_TRACKS: f64 = 1.5;
/// What a vertex must add to the log-likelihood where another could explain its tracks.
const MIN_GAIN: f64 = 3.0;
const ITERATIONS: usize = 3;
/// A track looks at no more neighbours or vertices than this on either side.
const MAX_NEIGHBOURS: usize = 64;

/// Where a track meets the beam.
#[derive(Clone, Copy)]
struct Crossing {
    track: usize,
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

pub fn find(beam: Beam, tracks: &[&Fitted], result: &mut RecoEvent) {
    let beam_variance = beam.sigma_xy.powi(2).max(1e-10);
    let crossing = |(number, track): (usize, &&Fitted)| {
        // Knowing that d0 is 0 within the beam's width sharpens z0, and that width blurs it.
        let (c, d0) = (&track.covariance, track.perigee.d0);
        let per_variance = 1.0 / (c[(D, D)] + beam_variance);
        let variance =
            c[(Z, Z)] - c[(D, Z)].powi(2) * per_variance + beam_variance * track.state.slope.powi(2);
        let z = track.perigee.z0 - c[(D, Z)] * per_variance * d0;
        let crossing =
            Crossing { track: number, z, weight: 1.0 / variance, reach: (FAR_CHI2 * variance).sqrt() };
        (d0 * d0 * per_variance < 16.0 && variance > 0.0).then_some(crossing)
    };
    let mut crossings: Vec<Crossing> = tracks.iter().enumerate().filter_map(crossing).collect();
    crossings.sort_unstable_by(|a, b| a.z.total_cmp(&b.z).then(a.track.cmp(&b.track)));

    let mut vertices = seeds(&crossings);
    let mut shares = Vec::new();
    for _ in 0..ITERATIONS {
        compete(&crossings, &mut vertices, &mut shares, |_, _, _| {});
        prune(&mut vertices);
    }

    let mut fits: Vec<VertexFit> = vertices.iter().map(|_| VertexFit::default()).collect();
    let mut counts = vec![0; vertices.len()];
    compete(&crossings, &mut vertices, &mut shares, |track, vertex, share| {
        fits[vertex].add(&Line::new(&tracks[track].state, &tracks[track].covariance), share);
        counts[vertex] += u32::from(share > 0.5);
    });
    for (mut fit, count) in fits.into_iter().zip(counts).filter(|&(_, count)| count >= 2) {
        fit.matrix[0][0] += 1.0 / beam_variance;
        fit.matrix[1][1] += 1.0 / beam_variance;
        if let Some((position, [x, y, z])) = fit.solve() {
            result.vertices.extend(position.into_iter().chain([x[0], y[0], y[1], z[0], z[1], z[2]]));
            result.vertex_track_counts.push(count);
        }
    }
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
        if beside.any(|vertex| first.chi2(vertex.z) < 0.6 * OUTLIER_CHI2) {
            continue;
        }
        let near = &crossings
            [around(start, crossings.len(), |other| (crossings[other].z - first.z).abs() < first.reach)];
        let agrees =
            |other: &&Crossing| (other.z - first.z).powi(2) < 4.0 * (1.0 / other.weight + 1.0 / first.weight);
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
fn compete(
    crossings: &[Crossing],
    vertices: &mut [Vertex],
    shares: &mut Vec<f64>,
    mut visit: impl FnMut(usize, usize, f64),
) {
    let before = vertices.to_vec();
    vertices.iter_mut().for_each(|vertex| *vertex = Vertex { z: vertex.z, ..Vertex::default() });
    let (nowhere, mut next) = (bell(OUTLIER_CHI2), 0);
    for crossing in crossings {
        next += before[next..].iter().take_while(|vertex| vertex.z < crossing.z).count();
        let near =
            around(next, before.len(), |vertex| (before[vertex].z - crossing.z).abs() < crossing.reach);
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
            visit(crossing.track, number, share);
        }
    }
    for vertex in vertices.iter_mut().filter(|vertex| vertex.weight > 0.0) {
        vertex.z = vertex.moment / vertex.weight;
    }
}

/// Drops vertices with too few tracks, and of two neighbours the one that the other can stand in for.
fn prune(vertices: &mut Vec<Vertex>) {
    vertices.sort_by(|a, b| a.z.total_cmp(&b.z));
    vertices.dedup_by(|upper, lower| {
        let separation = (upper.z - lower.z).powi(2) / (1.0 / upper.weight + 1.0 / lower.weight);
        let merge =
            separation < FAR_CHI2 || (separation < 8.0 * FAR_CHI2 && upper.gain.min(lower.gain) < MIN_GAIN);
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

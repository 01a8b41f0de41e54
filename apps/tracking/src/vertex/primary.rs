//! Primary vertices, with pile-up.
//!
//! Peaks in the density of tracks along the beam seed the vertices. These then compete for the tracks in an
//! adaptive fit (R. Frühwirth and W. Waltenberger), in which a track belongs to each with some probability.

use super::{Line, VertexFit};
use crate::beam::Beam;
use crate::fit::Fitted;
use crate::kalman::state::{D, Estimate, Z};
use crate::order::ascending;
use crate::simd::Real;
use crate::simd::math::quick_ln;
use crate::vector::minus;
use crate::{Detector, event_flags, parallel};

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
/// In the end, this many must be more likely its own than not.
pub const MIN_MEMBERS: u32 = 2;
/// The beam's variance counts as at least this, in mm².
const LEAST_VARIANCE: f64 = 1e-10;
/// What a vertex must add to the log-likelihood where another could explain its tracks.
const MIN_GAIN: f64 = 3.0;
const ITERATIONS: usize = 3;
/// The greater this is, the nearer [`bell`] is to a Gaussian.
const BELL_POWER: i32 = 16;
/// A track comes from the beam within this χ².
const PROMPT_CHI2: f64 = 16.0;
/// A track looks at no more neighbours or vertices than this on either side.
const MAX_NEIGHBOURS: usize = 64;
/// A thread's share of an event is at least this many tracks.
const TRACKS_A_THREAD: usize = 256;

/// Where a track meets the beam.
struct Crossing {
    track: u32,
    line: Line,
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

/// How likely a track is to be of a vertex.
struct Share<'a> {
    crossing: &'a Crossing,
    vertex: u32,
    share: f64,
    /// Whether the track reaches more vertices than it may look at.
    is_limited: bool,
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

impl Vertex {
    #[inline]
    fn add(&mut self, crossing: &Crossing, share: f64) {
        self.tracks += share;
        self.weight += share * crossing.weight;
        self.moment += share * crossing.weight * crossing.z;
        self.gain -= quick_ln(1.0 - share) + share;
    }
}

pub struct Primaries {
    /// By ascending z.
    pub vertices: Vec<crate::Vertex>,
    /// For each track, the place of the one that it belongs to.
    pub vertex_of: Vec<Option<u32>>,
    /// That of the limit, if it was met.
    pub flags: u32,
}

pub fn find(detector: &Detector, beam: &Beam, tracks: &[&Fitted]) -> Primaries {
    let (beam_variance, is_on_axis) =
        (beam.sigma_xy.powi(2).max(LEAST_VARIANCE), beam.centre[..2] == [0.0; 2]);
    let crossing = |number: usize| {
        let at_perigee = &tracks[number].at_perigee;
        let moved = if is_on_axis { None } else { Some(at_perigee.beside(detector.field(), beam.centre)?) };
        let nearest @ Estimate { state, covariance: c } = moved.as_ref().unwrap_or(at_perigee);
        let offset = minus(state.position, beam.centre);
        let (d0, z0) = (state.left(&offset), state.position[2] - state.slope * state.ahead(&offset));
        // Knowing that d0 is 0 within the beam's width sharpens z0, and that width blurs it.
        let per_variance = 1.0 / (c[(D, D)] + beam_variance);
        let variance = c[(Z, Z)] - c[(D, Z)].powi(2) * per_variance + beam_variance * state.slope.powi(2);
        (d0 * d0 * per_variance < PROMPT_CHI2 && variance > 0.0).then(|| Crossing {
            track: number as u32,
            z: z0 - c[(D, Z)] * per_variance * d0,
            weight: 1.0 / variance,
            reach: (FAR_CHI2 * variance).sqrt(),
            line: Line::new(nearest),
        })
    };
    let all = parallel::map(tracks.len(), TRACKS_A_THREAD, crossing);
    let mut unsorted = Vec::with_capacity(all.len());
    unsorted.extend(all.iter().flatten());
    let mut found = Primaries { vertices: Vec::new(), vertex_of: vec![None; tracks.len()], flags: 0 };
    if unsorted.len() < MIN_MEMBERS as usize {
        return found;
    }
    let crossings = Vec::from_iter(ascending(&unsorted, |crossing| crossing.z).map(|place| unsorted[place]));

    let (mut vertices, mut sums) = (seeds(&crossings), Vec::new());
    for _ in 0..ITERATIONS {
        sums.clear();
        sums.extend(vertices.iter().map(|vertex| Vertex { z: vertex.z, ..Vertex::default() }));
        for Share { crossing, vertex, share, .. } in shares(&crossings, &vertices) {
            sums[vertex as usize].add(crossing, share);
        }
        for vertex in sums.iter_mut().filter(|vertex| vertex.weight > 0.0) {
            vertex.z = vertex.moment / vertex.weight;
        }
        std::mem::swap(&mut vertices, &mut sums);
        prune(&mut vertices);
    }

    let mut fits = Vec::from_iter(vertices.iter().map(|_| (VertexFit::default(), 0)));
    for Share { crossing, vertex, share, is_limited } in shares(&crossings, &vertices) {
        let (fit, members) = &mut fits[vertex as usize];
        fit.add(&crossing.line, share);
        if share > 0.5 {
            (found.vertex_of[crossing.track as usize], *members) = (Some(vertex), *members + 1);
        }
        found.flags |= if is_limited { event_flags::VERTEX_LIMIT } else { 0 };
    }
    let keep = |(mut fit, members): (VertexFit, u32)| {
        for axis in 0..2 {
            fit.matrix[axis][axis] += 1.0 / beam_variance;
            fit.vector[axis] += beam.centre[axis] / beam_variance;
        }
        let (position, [x, y, z]) = fit.solve().filter(|_| members >= MIN_MEMBERS)?;
        let covariance = [x[0], y[0], y[1], z[0], z[1], z[2]];
        found.vertices.push(crate::Vertex { position, covariance, tracks: members });
        Some(found.vertices.len() as u32 - 1)
    };
    let places = Vec::from_iter(fits.into_iter().map(keep));
    found.vertex_of.iter_mut().for_each(|vertex| *vertex = vertex.and_then(|vertex| places[vertex as usize]));
    found
}

/// The places around `centre`, in a list sorted by z, for which `is_near` holds without a break.
#[inline]
fn around<T>(centre: usize, list: &[T], is_near: impl Fn(&T) -> bool) -> std::ops::Range<usize> {
    let (mut start, mut end) = (centre, centre);
    while start > centre.saturating_sub(MAX_NEIGHBOURS) && is_near(&list[start - 1]) {
        start -= 1;
    }
    while end < list.len().min(centre + MAX_NEIGHBOURS) && is_near(&list[end]) {
        end += 1;
    }
    start..end
}

/// First guesses, in order of z: the best measured track that no guess explains yet starts the next.
fn seeds(crossings: &[&Crossing]) -> Vec<Vertex> {
    let mut vertices: Vec<Vertex> = Vec::new();
    for start in ascending(crossings, |crossing| crossing.reach) {
        let first = crossings[start];
        let place = vertices.partition_point(|vertex| vertex.z < first.z);
        let mut beside = vertices[place.saturating_sub(1)..].iter().take(2);
        if beside.any(|vertex| first.chi2(vertex.z) < EXPLAINED_CHI2) {
            continue;
        }
        let near = &crossings[around(start, crossings, |other| (other.z - first.z).abs() < first.reach)];
        let agrees = |other: &&&Crossing| {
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

/// Shares each track among the vertices that it reaches.
fn shares<'a>(crossings: &[&'a Crossing], vertices: &[Vertex]) -> Vec<Share<'a>> {
    parallel::in_pieces(crossings, TRACKS_A_THREAD, |crossings| {
        let (nowhere, mut next, mut shares) =
            (bell(OUTLIER_CHI2), 0, Vec::with_capacity(2 * crossings.len()));
        for &crossing in crossings {
            next += vertices[next..].iter().take_while(|vertex| vertex.z < crossing.z).count();
            let near = around(next, vertices, |vertex| (vertex.z - crossing.z).abs() < crossing.reach);
            let is_limited = (next - near.start).max(near.end - next) == MAX_NEIGHBOURS;
            let (first, mut sum, mut most_tracks) = (shares.len(), 0.0, 1.0);
            for (own, vertex) in vertices[near.clone()].iter().zip(near.start as u32..) {
                let likelihood = own.tracks * bell(crossing.chi2(own.z));
                (sum, most_tracks) = (sum + likelihood, own.tracks.at_least(most_tracks));
                shares.push(Share { crossing, vertex, share: likelihood, is_limited });
            }
            let per_total = 1.0 / (nowhere * most_tracks + sum);
            shares[first..].iter_mut().for_each(|own| own.share *= per_total);
        }
        shares
    })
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
#[inline]
fn bell(chi2: f64) -> f64 {
    (1.0 + chi2 / f64::from(2 * BELL_POWER)).powi(-BELL_POWER)
}

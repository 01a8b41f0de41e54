//! Looks for the hits that fit a track on one layer.

use super::grid::apart;
use super::index::EventIndex;
use crate::detector::{Layer, Shape};
use crate::event_flags;
use crate::hit::Hit;
use crate::kalman::state::{D, PHI, SLOPE, State, Track, Z};
use crate::kalman::update::{Innovation, projection};
use crate::simd::math::atan2;
use crate::vector::radius;

/// A hit that another track has is taken only if it fits this much better than a free one.
const USED_PENALTY: f64 = 6.0;
/// A window with more hits than this is too wide to choose from.
const MAX_WINDOW: usize = 100;
/// A hit of one dimension has this share of the gate of one of two, which loses about as many true ones.
const STRIP_GATE: f64 = 0.8;
/// The cosine to the radial direction below which a track is taken to graze a layer, and the least that is used.
const GRAZING_COS: f64 = 0.3;
const LEAST_COS: f64 = 0.05;

/// A hit, and how badly it fits.
#[derive(Clone, Copy)]
pub struct Match {
    pub hit: u32,
    pub cost: f64,
    /// See [`super::odds::hit`].
    pub chi2: f64,
    pub determinant: f64,
}

/// The largest χ² at which a hit joins a track.
#[inline]
pub fn gate(hit: &Hit, hit_chi2: f64) -> f64 {
    if hit.measures_v { hit_chi2 } else { STRIP_GATE * hit_chi2 }
}

/// A track on a layer's shell, ready to be compared with hits near it.
pub struct Probe {
    state: State<f64>,
    curvature: f64,
    /// The covariance of D and Z as DD, DZ and ZZ: here, and its first and second order in the path from here.
    spread: [[f64; 3]; 3],
}

impl Probe {
    #[inline]
    pub fn new(track: &Track<f64>, bending: f64) -> Self {
        let (c, unmoved) = (&track.covariance, track.deviation.iter().all(|&change| change == 0.0));
        let state = if unmoved { track.state } else { track.estimate() };
        let spread = [
            [c[(D, D)], c[(D, Z)], c[(Z, Z)]],
            [2.0 * c[(D, PHI)], c[(D, SLOPE)] + c[(Z, PHI)], 2.0 * c[(Z, SLOPE)]],
            [c[(PHI, PHI)], c[(PHI, SLOPE)], c[(SLOPE, SLOPE)]],
        ];
        Self { state, curvature: bending * state.kappa, spread }
    }

    /// Fills `hits` with those of a layer that lie near enough to try. Returns whether the track surely crosses it.
    #[inline]
    pub fn window(
        &self,
        index: &EventIndex,
        number: usize,
        layer: &Layer,
        hit_chi2: f64,
        hits: &mut Vec<u32>,
    ) -> bool {
        let (state, errors) = (&self.state, hit_chi2.sqrt());
        let (sideways, lengthways) = (errors * self.spread[0][0].sqrt(), errors * self.spread[0][2].sqrt());
        let (r, slope) = (radius(state.position), state.slope.abs());
        let per_r = 1.0 / r;
        let (cos, sin) = (state.ahead(&state.position) * per_r, -state.left(&state.position) * per_r);
        // The path and the change of `along` a unit of distance from the shell, and how uncertain rφ and `along` are.
        let (along, path, drift, [blur_u, blur]) = if layer.shell.shape == Shape::Disc {
            let (path, slide) = (1.0 / state.slope, lengthways / slope);
            (r, path, path * cos, [sideways + slide * sin.abs(), sideways * sin.abs() + slide])
        } else {
            let path = 1.0 / cos.max(LEAST_COS);
            (
                state.position[2],
                path,
                path * state.slope,
                [sideways * path, lengthways + sideways * path * (sin * slope).abs()],
            )
        };
        // Neither modules nor the track are on the shell. Going straight from one to the other leaves out a little.
        let offset =
            if layer.shell.shape == Shape::Disc { state.position[2] } else { r } - layer.shell.position;
        let (hit_reach, furthest) = (index.reaches[number], (layer.depth + offset.abs()) * path.abs());
        let slack = furthest * (0.01 + furthest * (per_r + self.curvature.abs()) * (1.0 + path.abs()));
        let half_width = (blur_u + slack + errors * hit_reach.errors[0] + hit_reach.strip[0]) * per_r;
        let reach = blur + slack * (1.0 + drift.abs()) + errors * hit_reach.errors[1] + hit_reach.strip[1];
        let turn = path * sin * per_r;
        let (phi, along) =
            (atan2(state.position[1], state.position[0]) - offset * turn, along - offset * drift);

        hits.clear();
        let (all_reach, all_width) =
            (reach + layer.depth * drift.abs(), half_width + layer.depth * turn.abs());
        for band in index.bands_within(number, along - all_reach, along + all_reach) {
            for run in index.entries.near(band, phi, all_width) {
                for entry in run {
                    let across = f64::from(entry.across);
                    if ((f64::from(entry.along) - along - across * drift).abs() < reach)
                        & (apart(entry.phi.into(), phi + across * turn) < half_width)
                    {
                        hits.push(entry.hit);
                    }
                }
            }
            if hits.len() > MAX_WINDOW {
                break;
            }
        }
        layer.shell.spans(along, -0.5 * blur - layer.depth * slope.min(1.0 / slope).max(0.5))
            && cos > GRAZING_COS
    }

    /// Fills `matches` with those of the hits that pass the gate. Returns false if there are too many to choose from.
    #[inline]
    pub fn compare(&self, index: &EventIndex, hits: &[u32], hit_chi2: f64, matches: &mut Vec<Match>) -> bool {
        matches.clear();
        if hits.len() > MAX_WINDOW {
            index.meet_limit(event_flags::FOLLOWING_LIMIT);
            return false;
        }
        matches.extend(hits.iter().filter_map(|&hit| self.try_hit(index, hit, hit_chi2)));
        true
    }

    #[inline]
    pub fn try_hit(&self, index: &EventIndex, number: u32, hit_chi2: f64) -> Option<Match> {
        let (hit, state) = (&index.hits[number as usize], &self.state);
        let normal = hit.surface.normal_at(&state.position);
        let per_rate = 1.0 / state.rate(&normal);
        // A parabola is enough for the few mm to the hit's own surface.
        let straight = -hit.surface.distance(&state.position) * per_rate;
        let sagitta = 0.5 * self.curvature * straight * straight;
        let path = straight - sagitta * state.left(&normal) * per_rate;
        let ([x, y, z], [cos, sin]) = (state.position, state.direction);
        let position =
            [x + path * cos - sagitta * sin, y + path * sin + sagitta * cos, z + path * state.slope];

        let (residual, [u, v]) = hit.measurement.compare(&hit.surface, &position, true);
        let h = [projection(state, &u, &normal, per_rate), projection(state, &v, &normal, per_rate)];
        let [here, first, second] = self.spread;
        let moved = |i: usize| here[i] + path * (first[i] + path * second[i]);
        let spread = [moved(0), moved(1), moved(2)];
        let innovation @ Innovation { chi2, .. } =
            Innovation::new(spread, residual, h, hit.measurement.variances);
        let cost = chi2 + USED_PENALTY * f64::from(index.used[number as usize]);
        (chi2 < gate(hit, hit_chi2)).then_some(Match {
            hit: number,
            cost,
            chi2,
            determinant: innovation.determinant(),
        })
    }
}

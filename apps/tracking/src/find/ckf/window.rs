//! The search window: which hits of a layer lie near enough to a track to try.

use std::ops::Range;

use super::Follower;
use crate::find::grid::{Picks, apart};
use crate::find::index::{HitIndex, LayerIndex};
use crate::kalman::state::{D, PHI, SLOPE, Z};
use crate::simd::math::atan2;
use crate::simd::{Lanewise, Real, Single, lanewise};

/// A window with more hits than this is too wide to choose from.
pub const MAX_HITS: usize = 100;
/// The cosine to the radial direction below which a track is taken to graze a layer, and the least that is used.
const GRAZING_COS: f64 = 0.3;
const LEAST_COS: f64 = 0.05;
/// The window grows by this share of the track's path through the layer.
const PATH_SLACK: f64 = 0.01;
/// A track surely crosses a layer if it is inside its ends by this share of its own reach, and by at least this
/// share of the layer's depth.
const SURE_SHARES: [f64; 2] = [0.5, 0.5];

/// The layer of each lane.
pub struct Shell<R: Real> {
    pub on_disc: R::Mask,
    pub position: R,
    pub range: [R; 2],
    pub depth: R,
    /// As in [`LayerIndex`].
    pub reach: [R; 8],
}

/// A box in azimuth and along a layer, which is z on a cylinder and r on a disc. It leans as the track does.
#[derive(Clone, Copy, Default)]
pub struct Window<R> {
    /// On the layer's shell.
    pub centre: [R; 2],
    /// How the centre moves with the distance from the shell.
    drift: [R; 2],
    half_size: [R; 2],
    depth: R,
    /// 1 if the lack of a hit would be a hole, and otherwise 0.
    pub is_surely_crossed: R,
}
lanewise!(Window: centre, drift, half_size, depth, is_surely_crossed);

impl<R: Real> Window<R> {
    /// Where a hit is `known`, the window is for a second hit on an overlapping module.
    #[inline(always)]
    pub fn new(track: &Follower<R>, layer: &Shell<R>, known: R::Mask, hit_chi2: f64) -> Self {
        let (state, c, sigmas) = (&track.state, &track.covariance, hit_chi2.sqrt());
        let ([x, y, z], [error_u, error_v, strip_u, strip_v, ..]) = (state.position, layer.reach);
        let (r, slope, on_disc) = ((x * x + y * y).sqrt(), state.slope.abs(), layer.on_disc);
        let (per_r, per_slope) = (r.inverse(), state.slope.inverse());
        let (cos, sin) = (state.ahead(&state.position) * per_r, -state.left(&state.position) * per_r);
        // The path a unit of distance from the shell. Neither the modules nor the track are quite on it.
        let path = R::select(on_disc, per_slope, cos.at_least(r.constant(LEAST_COS)).inverse());
        let offset = R::select(on_disc, z, r) - layer.position;
        let furthest = (layer.depth + offset.abs()) * path.abs();
        let drift = [path * sin * per_r, path * R::select(on_disc, cos, state.slope)];
        let centre = [atan2(y, x) - offset * drift[0], R::select(on_disc, r, z) - offset * drift[1]];

        let across2 = furthest.squared() * 4.0;
        let sideways = R::select(known, c[(PHI, PHI)] * across2, c[(D, D)]).sqrt() * sigmas;
        let lengthways = R::select(known, c[(SLOPE, SLOPE)] * across2, c[(Z, Z)]).sqrt() * sigmas;
        let (slide, sin) = (lengthways * per_slope.abs(), sin.abs());
        let blur = [
            R::select(on_disc, sideways + slide * sin, sideways * path),
            R::select(on_disc, sideways * sin + slide, lengthways + sideways * path * sin * slope),
        ];
        // Going straight from the shell to a module leaves out a little.
        let bend = per_r + (track.bending * state.kappa).abs();
        let slack = furthest * (furthest * bend * (path.abs() + 1.0) + PATH_SLACK);
        let hits = R::select(known, r.constant(2.0), r.constant(1.0));
        let half_size = [
            (blur[0] + slack + (error_u * sigmas + strip_u) * hits) * per_r,
            blur[1] + slack * (drift[1].abs() + 1.0) + (error_v * sigmas + strip_v) * hits,
        ];

        let lean = slope.at_most(per_slope.abs()).at_least(r.constant(SURE_SHARES[1]));
        let edge = blur[1] * SURE_SHARES[0] + layer.depth * lean;
        let is_inside = (layer.range[0] + edge).less(centre[1]) & centre[1].less(layer.range[1] - edge);
        let is_surely_crossed = r.constant(1.0).only_if(is_inside & cos.above(GRAZING_COS));
        Self { centre, drift, half_size, depth: layer.depth, is_surely_crossed }
    }
}

impl Window<Single> {
    /// Moves it to pass through a hit.
    #[inline(always)]
    pub fn centre_on(&mut self, index: &HitIndex, hit: usize) {
        let across = Single(index.across[hit]);
        self.centre = [
            Single(index.phi[hit]) - across * self.drift[0],
            Single(index.along[hit]) - across * self.drift[1],
        ];
    }

    /// Appends the runs of places among which its hits are, each with this `lane`.
    #[inline(always)]
    pub fn add_runs(
        &self,
        index: &HitIndex,
        layer: &LayerIndex,
        lane: usize,
        runs: &mut Vec<(usize, Range<usize>)>,
    ) {
        let [phi, along] = self.centre;
        let width = self.half_size[0] + self.depth * self.drift[0].abs();
        let length = self.half_size[1] + self.depth * self.drift[1].abs();
        for band in layer.bands_within([(along - length).0, (along + length).0]) {
            let [run, wrapped] = index.grid.near(band, phi.0, width.0);
            runs.push((lane, run));
            if wrapped.end > 0 {
                runs.push((lane, wrapped));
            }
        }
    }

    /// Adds the hits of a run that are within it, and stops soon after [`MAX_HITS`].
    #[inline(always)]
    pub fn scan<R: Real>(&self, zero: R, index: &HitIndex, mut run: Range<usize>, hits: &mut Picks) {
        let Window { centre, drift, half_size, .. } = self.read(zero, 0);
        while hits.len() <= MAX_HITS {
            let across = zero.load_from(&index.across[run.start..]);
            let aside = apart(zero.load_from(&index.phi[run.start..]), centre[0] + across * drift[0]);
            let beyond = (zero.load_from(&index.along[run.start..]) - centre[1] - across * drift[1]).abs();
            hits.add(run.clone(), R::bits(aside.less(half_size[0]) & beyond.less(half_size[1])));
            run.start += R::WIDTH;
            if run.start >= run.end {
                break;
            }
        }
    }
}

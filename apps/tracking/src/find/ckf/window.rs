//! The search window: which hits of a layer lie near enough to a track to try.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use super::Ckf;
use super::branch::Visit;
use super::track::TrackState;
use crate::event_flags;
use crate::find::grid::{apart, whole};
use crate::find::index::{HitIndex, LayerIndex};
use crate::find::queue::Queue;
use crate::kalman::state::{D, PHI, SLOPE, Z};
use crate::simd::math::atan2;
use crate::simd::{Lanewise, Real, SINGLE_LANES, Single, SingleRow, lanewise, single_lane};

/// A window with more hits than this is too wide to choose from.
const MAX_HITS: usize = 100;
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
    /// The same of the upright box that holds it through the whole depth of the layer.
    half_extent: [R; 2],
    /// 1 if the lack of a hit would be a hole, and otherwise 0.
    pub is_surely_crossed: R,
}
lanewise!(Window: centre, drift, half_size, half_extent, is_surely_crossed);

impl<R: Real> Window<R> {
    #[inline(always)]
    pub fn new(track: &TrackState<R>, layer: &Shell<R>, hit_chi2: f64) -> Self {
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

        let sideways = (c[(D, D)] + c[(PHI, PHI)] * furthest.squared()).sqrt() * sigmas;
        let lengthways = (c[(Z, Z)] + c[(SLOPE, SLOPE)] * furthest.squared()).sqrt() * sigmas;
        let (slide, sin) = (lengthways * per_slope.abs(), sin.abs());
        let blur = [
            R::select(on_disc, sideways + slide * sin, sideways * path),
            R::select(on_disc, sideways * sin + slide, lengthways + sideways * path * sin * slope),
        ];
        // Going straight from the shell to a module leaves out a little.
        let bend = per_r + (track.bending * state.kappa).abs();
        let slack = furthest * (furthest * bend * (path.abs() + 1.0) + PATH_SLACK);
        let half_size = [
            (blur[0] + slack + error_u * sigmas + strip_u) * per_r,
            blur[1] + slack * (drift[1].abs() + 1.0) + error_v * sigmas + strip_v,
        ];

        let lean = slope.at_most(per_slope.abs()).at_least(r.constant(SURE_SHARES[1]));
        let edge = blur[1] * SURE_SHARES[0] + layer.depth * lean;
        let is_inside = (layer.range[0] + edge).less(centre[1]) & centre[1].less(layer.range[1] - edge);
        let is_surely_crossed = r.constant(1.0).only_if(is_inside & cos.above(GRAZING_COS));
        let half_extent =
            [half_size[0] + layer.depth * drift[0].abs(), half_size[1] + layer.depth * drift[1].abs()];
        Self { centre, drift, half_size, half_extent, is_surely_crossed }
    }

    /// The range of the layer's bins that holds it, and whether one range does. Most windows are in one band, and do
    /// not wrap round the circle.
    #[inline(always)]
    fn bins(&self, layer: &Shell<R>) -> ([R; 2], R::Mask) {
        let ([.., start, per_width, bands, bins], [phi, along]) = (layer.reach, self.centre);
        let (zero, per_bin) = (phi.constant(0.0), bins * (1.0 / TAU));
        let (middle, half) = ((along - start) * per_width, self.half_extent[1] * per_width);
        let band = (middle - half).at_least(zero).at_most(bands - 1.0).whole_part();
        let is_in_one_band = (middle + half).at_most(bands - 0.5).less(band + 1.0);
        let (middle, half) = ((phi + PI) * per_bin, self.half_extent[0] * per_bin);
        let is_inside = (middle - half).above(0.0) & (middle + half).less(bins);
        let first = (middle - half).only_if(is_inside).whole_part();
        let last = (middle + half).only_if(is_inside).whole_part();
        ([band * bins + first, band * bins + last + 1.0], is_in_one_band & (is_inside | bins.below(1.5)))
    }
}

impl Window<Single> {
    /// Lists the hits of a layer that are within it, and stops soon after [`MAX_HITS`].
    #[inline(always)]
    pub fn find_hits<R: Real>(&self, zero: R, index: &HitIndex, layer: &LayerIndex, hits: &mut Queue<u32>) {
        let ([phi, along], [width, length]) = (self.centre, self.half_extent);
        for band in layer.bands_within([(along - length).0, (along + length).0]) {
            let [run, wrapped] = index.grid.near(band, phi.0, width.0);
            self.scan(zero, index, run, hits);
            if !wrapped.is_empty() {
                self.scan(zero, index, wrapped, hits);
            }
        }
    }

    /// The same for a run of places.
    #[inline(always)]
    fn scan<R: Real>(&self, zero: R, index: &HitIndex, mut run: Range<usize>, hits: &mut Queue<u32>) {
        let Window { centre, drift, half_size, .. } = self.read(zero, 0);
        while hits.len() <= MAX_HITS {
            let across = zero.load_from(&index.across[run.start..]);
            let aside = apart(zero.load_from(&index.phi[run.start..]), centre[0] + across * drift[0]);
            let beyond = (zero.load_from(&index.along[run.start..]) - centre[1] - across * drift[1]).abs();
            hits.pick(run.clone(), R::bits(aside.less(half_size[0]) & beyond.less(half_size[1])));
            run.start += R::WIDTH;
            if run.start >= run.end {
                break;
            }
        }
    }
}

impl Ckf<'_> {
    /// Offers each `searching` branch the hits in its window.
    #[inline(always)]
    pub(super) fn search<W: Real, N: Real>(&mut self, wide: W, narrow: N) {
        let (finder, index, count) = (self.finder, self.index, self.searching.len());
        self.searching.pad();
        for first in (0..count).step_by(W::WIDTH) {
            let (slots, mut layers) = (self.searching.lanes(first), [index.layer(0, 0); SINGLE_LANES]);
            let mut octets = [[&[0.0; 8]; SINGLE_LANES]; 2];
            for lane in 0..W::WIDTH {
                let branch = &self.branches[slots[lane] as usize];
                layers[lane] = index.layer(branch.event as usize, branch.surface as usize);
                (octets[0][lane], octets[1][lane]) =
                    (&finder.surfaces[branch.surface as usize].0[1], &layers[lane].reach);
            }
            let [.., position, min, max, depth, on_disc] = wide.gather(&octets[0]);
            let reach = wide.gather(&octets[1]);
            let layer = Shell { on_disc: on_disc.above(0.5), position, range: [min, max], depth, reach };
            let window = Window::new(
                &TrackState::gather(wide, &self.tracks, &slots),
                &layer,
                finder.strategy.cuts.hit_chi2,
            );
            let (bins, is_one_run) = window.bins(&layer);
            let (mut windows, mut bin_rows) = (Window::<SingleRow>::default(), [SingleRow::default(); 2]);
            windows.write::<W>(&window, 0);
            bin_rows.write::<W>(&bins, 0);

            // A loop of their own lets the lanes wait for memory together.
            let mut runs = [[0; 2]; SINGLE_LANES];
            for lane in 0..W::WIDTH {
                let first_bin = layers[lane].first_bin;
                runs[lane] =
                    [0, 1].map(|end| index.grid.first_place(first_bin + whole(bin_rows[end].0[lane])));
            }
            let in_one_run = W::bits(is_one_run);
            for lane in 0..W::WIDTH.min(count - first) {
                let window = single_lane(&windows, lane);
                self.near.clear();
                if in_one_run >> lane & 1 == 1 {
                    window.scan(narrow, index, runs[lane][0]..runs[lane][1], &mut self.near);
                } else {
                    window.find_hits(narrow, index, layers[lane], &mut self.near);
                }
                self.offer_near_hits(slots[lane], window.is_surely_crossed.0 > 0.0);
            }
        }
    }

    #[inline(always)]
    fn offer_near_hits(&mut self, slot: u32, is_surely_crossed: bool) {
        let (branch, tags, near) = (&mut self.branches[slot as usize], &self.index.tags, &self.near);
        let (count, first) = (near.len(), near.lanes(0)[0]);
        if branch.visit == Visit::Hit {
            // A second hit must be on another module.
            let taken = self.trail.latest(branch.hits).hit;
            if (count > usize::from(first == taken)) & (count <= MAX_HITS) {
                let module = tags[taken as usize].module;
                self.offers.add(slot, near.iter().map(|&hit| (hit, tags[hit as usize].module != module)));
            }
        } else if !branch.enter_layer(self.pass, count) {
            return branch.visit = Visit::Hopeless;
        } else if count <= MAX_HITS {
            branch.visit = [Visit::Passed, Visit::Hole][usize::from(is_surely_crossed)];
            self.offers.add_one_if(slot, first, count == 1);
            if count > 1 {
                self.offers.add(slot, near.iter().map(|&hit| (hit, true)));
            }
        }
        if count > MAX_HITS {
            self.index.events[branch.event as usize].meet_limit(event_flags::FOLLOWING_LIMIT);
        }
    }
}

//! The prediction: takes each branch to its next surface, and through the material there.

use super::branch::Visit;
use super::route::MARGIN;
use super::track::TrackState;
use super::{Ckf, SPARE};
use crate::kalman::Target;
use crate::kalman::state::{D, Track, Z};
use crate::navigator::NavigationSurface;
use crate::simd::{Octet, Real, SINGLE_LANES, each_bit};

/// A track that passes beside a surface by more than [`MARGIN`], this share of its path there, and so many sigma,
/// has missed it.
const PATH_MARGIN: f64 = 0.03;
const MARGIN_SIGMAS: f64 = 3.0;

/// A surface as the lanes load it: the numbers of its [`Target`], then its position, range and depth, and 1 for a disc.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct PackedSurface(pub [Octet; 2]);

impl PackedSurface {
    pub fn new(surface: &NavigationSurface, depth: f64) -> Self {
        let ([a, b, c, d, e, f, g, h, i, j, k], shell) = (surface.target.packed(), surface.shell);
        let on_disc = surface.target.surface.normal[2];
        let rest = [i, j, k, shell.position, shell.range[0], shell.range[1], depth, on_disc];
        Self([[a, b, c, d, e, f, g, h], rest].map(|octet| octet.map(|x| x as f32)))
    }
}

impl Ckf<'_> {
    /// Those that reach a layer are then offered their known hit, or are `searching`.
    #[inline(always)]
    pub(super) fn predict<R: Real>(&mut self, zero: R) {
        let (finder, layers) = (self.finder, self.finder.layers().len());
        self.wave.pad();
        self.searching.clear();
        self.slots.clear();
        for first in (0..self.wave.len()).step_by(R::WIDTH) {
            let (slots, mut octets) = (self.wave.lanes(first), [[&[0.0; 8]; SINGLE_LANES]; 2]);
            let (mut known, mut to_layer) = (0, 0);
            for lane in 0..R::WIDTH {
                let branch = &self.branches[slots[lane] as usize];
                let PackedSurface([a, b]) = &finder.surfaces[branch.surface as usize];
                known |= u32::from(branch.knows_hit_here()) << lane;
                to_layer |= u32::from((branch.surface as usize) < layers) << lane;
                (octets[0][lane], octets[1][lane]) = (a, b);
            }
            let [a, b, c, d, e, f, g, h] = zero.gather(&octets[0]);
            let [i, j, k, _, min, max, _, on_disc] = zero.gather(&octets[1]);
            let target = Target::unpacked([a, b, c, d, e, f, g, h, i, j, k], zero);

            let TrackState { state, covariance, directed_pt, .. } =
                TrackState::gather(zero, &self.tracks, &slots);
            let sense = R::select(directed_pt.above(0.0), zero.constant(1.0), zero.constant(-1.0));
            let (assumed_pt, scattering_scale) =
                (directed_pt.abs(), zero.constant(self.pass.scattering_scale));
            let mut track =
                Track { state, deviation: [zero; 5], covariance, assumed_pt, sense, scattering_scale };
            let approach = finder.filter.approach(&mut track, &target);
            let passage = approach.passage;
            track.covariance = track.covariance.transformed(&passage.arc);
            approach.crossing.scatter(&mut track, zero.below(1.0));
            approach.crossing.lose_energy(&mut track, &finder.filter.species);

            let Track { state, covariance, assumed_pt, .. } = track;
            let [x, y, z] = state.position;
            let along = R::select(on_disc.above(0.5), (x * x + y * y).sqrt(), z);
            let beside = (min - along).at_least(along - max) - passage.arc.path.abs() * PATH_MARGIN - MARGIN;
            let is_near = (beside * beside.abs())
                .less((covariance[(D, D)] + covariance[(Z, Z)]) * MARGIN_SIGMAS.powi(2));
            // It is followed no further than to where it turns back towards the axis.
            let is_wanted = R::bits(is_near & state.ahead(&state.position).above(0.0)) | known;
            let (arrived, under_way) = (R::bits(passage.arrived) & is_wanted, R::bits(passage.under_way));

            let mut moved = slots;
            for lane in 0..R::WIDTH {
                moved[lane] = if (arrived | under_way) >> lane & 1 == 1 { slots[lane] } else { SPARE };
            }
            TrackState { state, covariance, directed_pt: assumed_pt * sense, bending: passage.arc.bending }
                .scatter(&mut self.tracks, &moved);
            let busy = (1 << R::WIDTH.min(self.wave.len() - first)) - 1;
            self.searching.push_lanes::<R>(&slots, busy & arrived & to_layer & !known);
            self.slots.push_lanes::<R>(&slots, busy & arrived & known);
            each_bit!(lane in busy & under_way => self.branches[slots[lane] as usize].visit = Visit::UnderWay);
            each_bit!(lane in busy & known & !(arrived | under_way) => {
                let branch = &mut self.branches[slots[lane] as usize];
                branch.take_known(&self.trail);
                branch.visit = if branch.inwards { Visit::Passed } else { Visit::Bound };
            });
        }
        for &slot in self.slots.iter() {
            let branch = &mut self.branches[slot as usize];
            branch.visit = Visit::Bound;
            self.offers.add_one_if(slot, branch.take_known(&self.trail), true);
        }
    }

    /// Lets those that have taken their known hit search its layer, if that has modules. Only those overlap.
    pub(super) fn search_overlaps(&mut self) {
        for &slot in self.slots.iter() {
            let branch = &self.branches[slot as usize];
            let has_modules = !self.finder.layers()[branch.surface as usize].modules.is_empty();
            self.searching.push_if(slot, has_modules & (branch.visit == Visit::Hit));
        }
    }
}

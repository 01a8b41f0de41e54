//! Chooses among the hits in a window: takes the best, forks for its rivals, and goes on to overlapping modules.

use std::ops::Range;

use super::branch::{Gain, Visit};
use super::probe::Trial;
use super::track::{Slots, TrackState};
use super::{Ckf, SPARE};
use crate::find::index::HitIndex;
use crate::find::odds;
use crate::find::queue::Queue;
use crate::kalman::state::KAPPA;
use crate::simd::{Lanewise, Real, SINGLE_LANES, SingleRow, each_bit};

/// A hit that costs at most this much more than the best is followed too.
const FORK_COST: f32 = 6.0;
/// If even the best hit gives less evidence than this, the candidate also goes on without it.
const DOUBTFUL: f32 = 0.0;
/// Two hits of a layer can be of one track if they are within this many of its depths.
const OVERLAP_DEPTHS: f32 = 4.0;
/// Material acts at the candidate's own momentum once that is known to this share.
const KNOWN_MOMENTUM: f64 = 0.1;

/// A hit for a branch.
#[derive(Clone, Copy, Default)]
struct Offer {
    slot: u32,
    hit: u32,
}

#[derive(Default)]
pub struct Offers {
    /// Each is the only one to its branch, or has been chosen.
    sole: Queue<Offer>,
    /// The others, and the range of them that goes to each branch.
    alternatives: Queue<Offer>,
    choices: Vec<Range<usize>>,
}

impl Offers {
    #[inline(always)]
    pub fn add_one_if(&mut self, slot: u32, hit: u32, is_wanted: bool) {
        self.sole.push_if(Offer { slot, hit }, is_wanted);
    }

    /// Offers a branch the hits that are marked as wanted.
    #[inline(always)]
    pub fn add(&mut self, slot: u32, hits: impl Iterator<Item = (u32, bool)>) {
        let first = self.alternatives.len();
        hits.for_each(|(hit, is_wanted)| self.alternatives.push_if(Offer { slot, hit }, is_wanted));
        match self.alternatives[first..] {
            [] => {}
            [only] => {
                self.sole.push(only);
                self.alternatives.truncate(first);
            }
            _ => self.choices.push(first..self.alternatives.len()),
        }
    }

    pub fn has_choices(&self) -> bool {
        !self.choices.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.sole.is_empty() && !self.has_choices()
    }

    pub fn clear(&mut self) {
        self.sole.clear();
        self.alternatives.clear();
        self.choices.clear();
    }
}

impl Ckf<'_> {
    /// Tries an offer a lane.
    #[inline(always)]
    fn try_offers<R: Real>(
        &self,
        zero: R,
        offers: &[Offer; SINGLE_LANES],
    ) -> (Slots, TrackState<R>, Trial<R>) {
        let (mut slots, mut hits) = ([SPARE; SINGLE_LANES], [&self.index.packed[0]; SINGLE_LANES]);
        for lane in 0..R::WIDTH {
            (slots[lane], hits[lane]) = (offers[lane].slot, &self.index.packed[offers[lane].hit as usize]);
        }
        let track = TrackState::gather(zero, &self.tracks, &slots);
        (slots, track, track.try_hits(&hits, self.finder.strategy.cuts.hit_chi2))
    }

    /// Works out the `costs` of the alternatives.
    #[inline(always)]
    pub(super) fn compare<R: Real>(&mut self, zero: R) {
        self.offers.alternatives.pad();
        let count = self.offers.alternatives.len();
        self.costs.resize(count + SINGLE_LANES, 0.0);
        for first in (0..count).step_by(R::WIDTH) {
            let (.., trial) = self.try_offers(zero, &self.offers.alternatives.lanes(first));
            trial.cost.store_to(&mut self.costs[first..]);
        }
    }

    /// Takes the cheapest hit of each choice, and makes a new branch for each close rival.
    pub(super) fn choose(&mut self) {
        let mut rivals = std::mem::take(&mut self.near);
        for choice in 0..self.offers.choices.len() {
            let range = self.offers.choices[choice].clone();
            let (mut best, mut least) = (range.start, f32::INFINITY);
            for (offer, &cost) in range.clone().zip(&self.costs[range.clone()]) {
                (best, least) = std::hint::select_unpredictable(cost < least, (offer, cost), (best, least));
            }
            if least == f32::INFINITY {
                continue;
            }
            let slot = self.offers.alternatives[best].slot;
            let branch = &self.branches[slot as usize];
            if (branch.visit != Visit::Hit) & (branch.branches > 1) {
                self.list_rivals(range.clone(), best, &mut rivals);
                if !rivals.is_empty() {
                    self.branches[slot as usize].branches /= 1 + rivals.len() as u32;
                    for &rival in rivals.iter() {
                        let fork = self.fork(slot, Visit::Bound);
                        self.award(fork, range.clone(), rival as usize);
                    }
                }
            }
            self.award(slot, range, best);
        }
        self.near = rivals;
    }

    /// The cheapest offers of a choice that exclude its `best`, as many as their branch may fork for.
    #[inline(always)]
    fn list_rivals(&self, choice: Range<usize>, best: usize, rivals: &mut Queue<u32>) {
        let (Offer { slot, hit }, costs) = (self.offers.alternatives[best], &self.costs);
        let branch = &self.branches[slot as usize];
        let depth = self.finder.layers()[branch.surface as usize].depth as f32;
        let overlap2 =
            (OVERLAP_DEPTHS * depth).powi(2) * self.tracks[slot as usize].unpacked().state.secant_squared().0;
        rivals.clear();
        for offer in choice {
            let is_close = (offer != best) & (costs[offer] < costs[best] + FORK_COST);
            let may_both = may_share_track(self.index, [hit, self.offers.alternatives[offer].hit], overlap2);
            rivals.push_if(offer as u32, is_close & !may_both);
        }
        if rivals.len() >= branch.branches as usize {
            rivals.sort_by(|&a, &b| costs[a as usize].total_cmp(&costs[b as usize]));
            rivals.truncate(branch.branches as usize - 1);
        }
    }

    /// Lets a branch take one hit of a choice. Those on other modules that passed the gate are offered again after it.
    #[inline(always)]
    fn award(&mut self, slot: u32, choice: Range<usize>, winner: usize) {
        let (tags, hit) = (&self.index.tags, self.offers.alternatives[winner].hit);
        self.offers.sole.push(Offer { slot, hit });
        let module = tags[hit as usize].module;
        let others = self.offers.alternatives[choice.clone()].iter().zip(&self.costs[choice]);
        let is_left = |hit: u32, cost: f32| (tags[hit as usize].module != module) & (cost < f32::INFINITY);
        self.later_offers.add(slot, others.map(|(offer, &cost)| (offer.hit, is_left(offer.hit, cost))));
    }

    /// Adds a copy of a branch to the wave, and gives its slot.
    #[inline(never)]
    fn fork(&mut self, parent: u32, visit: Visit) -> u32 {
        let mut branch = self.branches[parent as usize];
        branch.visit = visit;
        let slot = self.admit(&branch);
        self.tracks[slot as usize] = self.tracks[parent as usize];
        self.turning_tracks[slot as usize] = self.turning_tracks[parent as usize];
        slot
    }

    /// Leaves a branch that goes on without the hit that this one is about to take.
    #[inline(never)]
    fn fork_without_hit(&mut self, slot: u32) {
        let branch = &mut self.branches[slot as usize];
        branch.branches /= 2;
        // While wires leave z open, no layer is surely crossed, and skipping them all would cost nothing.
        let visit =
            if self.finder.layers()[branch.surface as usize].measures_v { branch.visit } else { Visit::Hole };
        self.fork(slot, visit);
    }

    /// Updates each branch with its sole offer, if that passes the gate.
    #[inline(always)]
    pub(super) fn update<R: Real>(&mut self, zero: R) {
        let (index, count) = (self.index, self.offers.sole.len());
        self.offers.sole.pad();
        for first in (0..count).step_by(R::WIDTH) {
            let (offers, mut densities) = (self.offers.sole.lanes(first), SingleRow::default());
            for (density, offer) in densities.0.iter_mut().zip(&offers[..R::WIDTH]) {
                *density = index.density_around(offer.hit);
            }
            let (slots, track, trial) = self.try_offers(zero, &offers);
            let ([x, y, _], chi2) = (track.state.position, trial.innovation.chi2);
            let evidence =
                odds::hit(chi2, trial.innovation.determinant(), x * x + y * y, densities.read(zero, 0));
            let most =
                R::select(trial.is_shared, x.constant(odds::SHARED_HIT.into()), x.constant(f64::INFINITY));
            let mut rows = [SingleRow::default(); 2];
            rows.write::<R>(&[chi2, evidence.at_most(most)], 0);

            let mut updated = track.updated(&trial);
            let kappa = updated.state.kappa;
            let is_known = updated.covariance[(KAPPA, KAPPA)].less((kappa * KNOWN_MOMENTUM).squared());
            let pt = kappa.abs().inverse();
            let directed_pt = R::select(track.directed_pt.above(0.0), pt, -pt);
            updated.directed_pt = R::select(is_known, directed_pt, track.directed_pt);

            let taking = R::bits(trial.cost.below(f64::INFINITY)) & ((1 << R::WIDTH.min(count - first)) - 1);
            let (shared, measures_v) = (R::bits(trial.is_shared), R::bits(trial.measures_v));
            let doubtful = taking & !shared & R::bits(evidence.below(DOUBTFUL.into()));
            each_bit!(lane in doubtful => {
                let branch = &self.branches[slots[lane] as usize];
                if matches!(branch.visit, Visit::Passed | Visit::Hole) & (branch.branches > 1) {
                    self.fork_without_hit(slots[lane]);
                }
            });
            let mut changed = slots;
            for lane in 0..R::WIDTH {
                changed[lane] = if taking >> lane & 1 == 1 { slots[lane] } else { SPARE };
            }
            updated.scatter(&mut self.tracks, &changed);
            each_bit!(lane in taking => {
                let (lane, [chi2, evidence]) = (lane % SINGLE_LANES, &rows);
                let (dimensions, is_shared) = (1 + (measures_v >> lane & 1), shared >> lane & 1 == 1);
                let gain = Gain { chi2: chi2.0[lane], evidence: evidence.0[lane], dimensions, is_shared };
                self.branches[slots[lane] as usize].add(&mut self.trail, offers[lane].hit, gain);
            });
        }
    }
}

/// Whether two hits of a layer are on different modules, and nearer to each other than the root of `overlap2`.
#[inline(always)]
fn may_share_track(index: &HitIndex, hits: [u32; 2], overlap2: f32) -> bool {
    let [a, b] = hits.map(|hit| hit as usize);
    let apart2: f32 = (0..3).map(|i| (index.packed[a].place[i] - index.packed[b].place[i]).powi(2)).sum();
    (index.tags[a].module != index.tags[b].module) & (apart2 <= overlap2)
}

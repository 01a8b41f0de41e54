//! Chooses among the hits in a window: takes the best, forks for its rivals, and goes on to overlapping modules.

use super::Ckf;
use super::probe::Trial;
use crate::find::odds;
use crate::simd::{Lanewise, Real, SINGLE_LANES, SingleRow, bits_from, each_bit, single_lane};

/// A hit that costs at most this much more than the best is followed too.
const FORK_COST: f32 = 6.0;
/// If even the best hit gives less evidence than this, the candidate also goes on without it.
const DOUBTFUL: f32 = 0.0;
/// Two hits of a layer can be of one track if they are within this many of its depths.
const OVERLAP_DEPTHS: f32 = 4.0;

impl Ckf<'_> {
    /// Lets the `searching` lanes from `first` on take their hits. Returns the bits of those that took any.
    #[inline(always)]
    pub(super) fn take_hits<R: Real>(&mut self, zero: R, first: usize, searching: u32) -> u32 {
        let (index, mut trying, mut with_hits) = (self.index, bits_from::<R>(searching, first) << first, 0);
        // A known hit has no rivals, so the rest of its window waits until it has been taken in.
        let mut only_first = self.known;
        loop {
            let (mut counts, mut most) = ([0; SINGLE_LANES], 0);
            for lane in first..first + R::WIDTH {
                let limit = if only_first >> lane & 1 == 1 { 1 } else { usize::MAX };
                counts[lane - first] = self.near[lane].len().min(limit) * (trying >> lane & 1) as usize;
                most = most.max(counts[lane - first]);
            }
            if most == 0 {
                return with_hits;
            }
            let (best, numbers) = self.best_hits(zero, first, &counts, most);
            let takes = best.cost.below(f64::INFINITY);
            if !R::any(takes) {
                return with_hits;
            }

            let track = self.tracks.read(zero, first);
            let ([x, y, _], mut rows) = (track.state.position, [SingleRow::default(); 3]);
            let fit = odds::hit(best.innovation.chi2, best.innovation.determinant(), x * x + y * y);
            rows.write::<R>(&[numbers, best.innovation.chi2, fit], first);
            trying = R::bits(takes) << first;
            each_bit!(lane in trying => {
                let [number, chi2, fit] = single_lane(&rows, lane);
                let (number, is_known) = (number.0 as usize, only_first >> lane & 1 == 1);
                let hit = self.near[lane][number];
                let (tag, is_used) = (&index.tags[hit as usize], index.used[hit as usize]);
                let (gain, has_others) = (index.evidence(tag, is_used, fit.0), self.near[lane].len() > 1);
                let is_doubtful = (gain < DOUBTFUL) & !is_used;
                let may_fork = ((self.known | with_hits) >> lane & 1 == 0) & (self.branches[lane].branches > 1);
                if may_fork & (has_others | is_doubtful) {
                    self.fork(lane, number, is_doubtful);
                }
                self.branches[lane].add(&mut self.trail, hit, tag, is_used, chi2.0, gain);
                // A second hit must be on another module. A smooth layer is all one.
                self.near[lane].retain(|number, other| {
                    let is_elsewhere = index.tags[other as usize].module != tag.module;
                    is_elsewhere & (is_known || self.costs[number].0[lane] < f32::INFINITY)
                });
            });
            self.tracks.write_if(&track.updated(&best), takes, zero, first);
            (with_hits, only_first) = (with_hits | trying, 0);
        }
    }

    /// Tries the first `counts` hits near each lane. Gives the cheapest, and its number among them.
    #[inline(always)]
    fn best_hits<R: Real>(
        &mut self,
        zero: R,
        first: usize,
        counts: &[usize; SINGLE_LANES],
        most: usize,
    ) -> (Trial<R>, R) {
        let (packed, hit_chi2) = (&self.index.packed, self.finder.strategy.cuts.hit_chi2);
        if self.costs.len() < most {
            self.costs.resize(most, SingleRow::default());
        }
        let (mut best, mut numbers) = (Trial::<SingleRow>::default(), zero);
        for number in 0..most {
            let (mut hits, mut wanted) = ([&packed[0]; SINGLE_LANES], 0);
            for lane in 0..R::WIDTH {
                hits[lane] = &packed[self.near[first + lane].get_or_zero(number) as usize];
                wanted |= u32::from(number < counts[lane]) << lane;
            }
            let trial = self.tracks.read(zero, first).try_hits(&hits, zero.mask(wanted), hit_chi2);
            let is_better = trial.cost.less(best.cost.read(zero, 0));
            if number == 0 {
                best.write::<R>(&trial, 0);
            } else {
                best.write_if(&trial, is_better, zero, 0);
            }
            numbers = R::select(is_better, zero.constant(number as f64), numbers);
            self.costs[number].write(&trial.cost, first);
        }
        (best.read(zero, 0), numbers)
    }

    /// Leaves a branch for each rival of the best hit, and one without a hit if even the best is doubtful.
    #[inline(never)]
    fn fork(&mut self, lane: usize, best: usize, is_doubtful: bool) {
        let (index, near, branch) = (self.index, &self.near[lane], &mut self.branches[lane]);
        let (layer, chosen) = (&self.finder.layers()[branch.surface as usize], near[best] as usize);
        let cost = |number: usize| self.costs[number].0[lane];
        let overlap2 = (OVERLAP_DEPTHS * layer.depth as f32).powi(2)
            * single_lane(&self.tracks.state, lane).secant_squared().0;
        let is_rival = |&number: &usize| {
            let other = near[number] as usize;
            let apart2 = || {
                (0..3)
                    .map(|i| (index.packed[other].place[i] - index.packed[chosen].place[i]).powi(2))
                    .sum::<f32>()
            };
            (number != best) & (cost(number) < cost(best) + FORK_COST)
                && (index.tags[other].module == index.tags[chosen].module || apart2() > overlap2)
        };
        let rivals = &mut self.rivals;
        rivals.clear();
        rivals.extend((0..near.len()).filter(is_rival));
        let count = (rivals.len() + usize::from(is_doubtful)).min(branch.branches as usize - 1);
        if count == 0 {
            return;
        }
        rivals.sort_unstable_by(|&a, &b| cost(a).total_cmp(&cost(b)).then(a.cmp(&b)));
        branch.branches /= 1 + count as u32;
        let track = single_lane(&self.tracks, lane);
        for &number in rivals.iter().take(count) {
            self.forks.push((branch.forked_to(&mut self.trail, near[number]), track));
        }
        if count > rivals.len() {
            let mut without = *branch;
            without.has_forked_here = false;
            // While wires leave z open, no layer is surely crossed, and skipping them all would cost nothing.
            if self.windows.is_surely_crossed.0[lane] > 0.0 || !layer.measures_v {
                without.miss(self.finder);
            }
            self.forks.push((without, track));
        }
    }
}

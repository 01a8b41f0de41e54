//! Whose turn it is in a round-robin table.
//!
//! A producer deals to the parts near it, so that neither it nor they have dealings with the whole job.
//! If those stay full, it doubles its reach, until that is every part.

use crate::call::Time;
use crate::plan::TablePlan;
use crate::table::BATCH_BYTES;

/// Rows are dealt in runs, which grow with the rows dealt. They stay this many times shorter than
/// what each part has had, so that they fill batches and the parts stay even.
const RUNS_A_PART: u64 = 8;
const LONGEST_RUN: u64 = 1024;
/// A short run is a few batches, so that a part that has run dry is woken for more than one.
const SHORT_RUN_BYTES: usize = 4 * BATCH_BYTES;
/// How long a producer gets no room before it reaches further. That is four times as long each time.
const FIRST_PATIENCE: Time = 50_000_000;
const LONGEST_PATIENCE: Time = 10_000_000_000;

pub(crate) struct Dealer {
    parts: usize,
    /// Its reach begins at this part, and wraps around after the last.
    first: usize,
    /// The rows that each part in reach has had, and all together.
    dealt_to: Vec<u64>,
    dealt: u64,
    /// How many producers deal to the parts near this one.
    producers: usize,
    /// Whose turn it is within the reach, for how many more rows, and the bytes so far.
    turn: usize,
    run_left: u64,
    run_bytes: usize,
    patience: Time,
}

impl Dealer {
    pub fn new(plan: &TablePlan, producer: usize) -> Self {
        let near = plan.producer_ranks.near(producer, &plan.parts);
        let producers = plan.feeders(near.start);
        Self {
            parts: plan.parts.len(),
            first: near.start,
            dealt_to: vec![0; near.len()],
            dealt: 0,
            producers: producers.len(),
            // Producers start at different parts, each near itself.
            turn: (producer - producers.start) * near.len() / producers.len(),
            run_left: 1,
            run_bytes: 0,
            patience: FIRST_PATIENCE,
        }
    }

    /// The part that gets the next row.
    #[inline]
    pub fn turn(&self) -> usize {
        self.part_after(0)
    }

    /// How many parts it deals to.
    #[inline]
    pub fn reach(&self) -> usize {
        self.dealt_to.len()
    }

    /// The part whose turn comes this many later, which is less than the reach.
    #[inline]
    pub fn part_after(&self, turns: usize) -> usize {
        wrap(self.first + wrap(self.turn + turns, self.reach()), self.parts)
    }

    /// How many more rows this turn has.
    #[inline]
    pub fn run_left(&self) -> u64 {
        if self.reach() > 1 { self.run_left } else { u64::MAX }
    }

    /// Counts rows that went to the part whose turn it is, and says whether that ends the turn.
    #[inline]
    pub fn count(&mut self, rows: u64, bytes: usize) -> bool {
        if self.reach() == 1 {
            return false;
        }
        self.run_left -= rows;
        self.run_bytes += bytes;
        self.dealt += rows;
        self.dealt_to[self.turn] += rows;
        let is_over = self.run_left == 0 || self.run_bytes >= SHORT_RUN_BYTES && self.has_short_runs();
        if is_over {
            self.pass(1);
        }
        is_over
    }

    /// Whether a run is at most a few batches. Many producers spread their rows over a few parts
    /// without that, and without each visiting all of them.
    #[inline]
    pub fn has_short_runs(&self) -> bool {
        self.reach() > 1 && self.reach() >= self.producers
    }

    /// Ends a short run that has begun, and says whether there was one.
    #[inline]
    pub fn cut_run(&mut self) -> bool {
        let has_begun = self.run_bytes > 0 && self.has_short_runs();
        if has_begun {
            self.pass(1);
        }
        has_begun
    }

    /// Starts the run of the part whose turn comes this many later.
    pub fn pass(&mut self, turns: usize) {
        (self.turn, self.run_bytes) = (wrap(self.turn + turns, self.reach()), 0);
        let reach = self.reach() as u64;
        let usual = (self.dealt * self.producers as u64 / reach / RUNS_A_PART).clamp(1, LONGEST_RUN);
        // The clock cuts runs short, so each is sized to end at most one usual run above the mean.
        let evened =
            (self.dealt / reach + usual).saturating_sub(self.dealt_to[self.turn]).clamp(1, 2 * usual);
        self.run_left = if self.has_short_runs() { evened } else { usual };
    }

    /// How long to wait for room before reaching further, unless every part is in reach.
    pub fn patience(&self) -> Option<Time> {
        (self.reach() < self.parts).then_some(self.patience)
    }

    /// Doubles its reach.
    pub fn reach_further(&mut self) {
        (self.dealt_to, self.dealt) = (vec![0; (2 * self.reach()).min(self.parts)], 0);
        self.patience = (4 * self.patience).min(LONGEST_PATIENCE);
        self.pass(0);
    }
}

/// `place % count` for a place below twice the count, without the division.
#[inline]
fn wrap(place: usize, count: usize) -> usize {
    if place < count { place } else { place - count }
}

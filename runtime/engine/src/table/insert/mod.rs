//! The producer's side: dealing rows to parts, in batches, against credit.

mod blocked;

use std::collections::BTreeSet;

use spidercube_topology::Rank;

use super::Table;
use crate::call::{HandleId, Time, Wait};
use crate::message::TableMessage;
use crate::plan::{Placement, TablePlan};
use crate::post::Post;
use crate::rows::{PREFIX, Packed};
use blocked::Insertion;

/// A batch leaves when it reaches this size.
pub const BATCH_BYTES: usize = 32 << 10;
/// Or when its first row has waited this long.
const LINGER: Time = 500_000;
/// Round-robin deals runs of rows, which grow with the rows dealt. They stay this many times
/// shorter than what each part has had, so that they fill batches and the parts stay even.
const RUNS_A_PART: u64 = 8;
const LONGEST_RUN: u64 = 1024;
/// A short run is a few batches, so that a part that has run dry is woken for more than one.
const SHORT_RUN_BYTES: usize = 8 * BATCH_BYTES;

/// This rank's dealings with one part.
#[derive(Default)]
struct Link {
    credit: u64,
    /// The charge that it has asked room for, until credit comes.
    asked: Option<u64>,
    batch: Packed,
    /// Round-robin: the rows that it has had.
    dealt: u64,
}

#[derive(Default)]
pub(super) struct Outbox {
    links: Vec<Link>,
    /// The parts with rows in their batch.
    open_batches: BTreeSet<usize>,
    linger: Option<Time>,
    /// Round-robin: whose turn it is, for how many more rows, the bytes so far, and all rows dealt.
    turn: usize,
    run_left: u64,
    run_bytes: usize,
    dealt: u64,
    blocked: Vec<Insertion>,
}

impl Outbox {
    pub fn new(plan: &TablePlan, producer: usize) -> Self {
        let parts = if matches!(plan.placement, Placement::Local | Placement::Replicated) {
            1
        } else {
            plan.parts.len()
        };
        Self {
            links: (0..parts).map(|_| Link { credit: plan.first_credit(), ..Link::default() }).collect(),
            // Producers start at different parts, each near itself.
            turn: producer * parts / plan.producer_ranks.len(),
            run_left: 1,
            ..Self::default()
        }
    }

    pub fn has_batches(&self) -> bool {
        !self.open_batches.is_empty()
    }

    pub fn is_quiet(&self) -> bool {
        !self.has_batches() && self.blocked.iter().all(Insertion::is_quiet)
    }
}

impl Table {
    /// Returns true if every row was accepted at once. Otherwise it keeps `rows`, and the call ends later.
    #[inline]
    pub fn insert(&mut self, handle: HandleId, rows: &mut Packed, wait: Wait, post: &mut Post) -> bool {
        let (mut offset, mut accepted) = (0, 0);
        if self.join_open_batch(rows) || self.accept(rows, &mut offset, &mut accepted, post) {
            return true;
        }
        self.block(handle, std::mem::take(rows), (offset, accepted), wait, post);
        false
    }

    /// The usual case of [`accept`](Self::accept) for a call a row: the row changes nothing but one batch.
    #[inline]
    fn join_open_batch(&mut self, rows: &Packed) -> bool {
        let Some((row, size)) = rows.row_at(0).filter(|&(_, end)| end == rows.byte_len()) else {
            return false;
        };
        let (takes_turns, charge, outbox) = (self.takes_turns(), self.plan.charge(row.len()), &self.outbox);
        let run_goes_on = outbox.run_left > 1 && outbox.run_bytes + size < SHORT_RUN_BYTES;
        let at = self.candidates(row).next().expect("a producer has a link");
        let Link { batch, credit, .. } = &outbox.links[at];
        let fits = !batch.is_empty() && batch.byte_len() + size < BATCH_BYTES && *credit >= charge;
        if !fits || takes_turns && !run_goes_on {
            return false;
        }
        self.outbox.links[at].batch.extend(rows.as_bytes());
        self.pay(at, 1, size, charge);
        true
    }

    /// Accepts rows from `offset` on for as long as credit lasts, and says whether that was all.
    #[inline]
    fn accept(
        &mut self,
        rows: &mut Packed,
        offset: &mut usize,
        accepted: &mut usize,
        post: &mut Post,
    ) -> bool {
        while let Some((row, _)) = rows.row_at(*offset) {
            let Some(link) = self.link_with_credit(row, post) else { break };
            let run = self.pay_for_run(link, rows, *offset, accepted);
            *offset = run.end;
            let batch = &mut self.outbox.links[link].batch;
            let was_empty = batch.is_empty();
            if was_empty && run.len() == rows.byte_len() && run.len() >= BATCH_BYTES {
                std::mem::swap(batch, rows);
            } else {
                batch.extend(&rows.as_bytes()[run]);
            }
            let is_full = batch.byte_len() >= BATCH_BYTES;
            let run_is_over = self.outbox.run_left == 0
                || self.outbox.run_bytes >= SHORT_RUN_BYTES && self.has_short_runs();
            if is_full || run_is_over {
                self.send_batch(link, post);
            } else if was_empty {
                self.open_batch(link, post);
            }
            if run_is_over {
                self.start_run((link + 1) % self.outbox.links.len());
            }
        }
        if let Some(&own) = self.own_link.as_ref().filter(|&&own| !self.outbox.links[own].batch.is_empty()) {
            self.send_batch(own, post);
        }
        *offset >= rows.byte_len()
    }

    fn open_batch(&mut self, link: usize, post: &mut Post) {
        if Some(link) != self.own_link {
            self.outbox.open_batches.insert(link);
        }
        // Rows for its own part land at once, but their run ends when any other would.
        if Some(link) != self.own_link || self.has_short_runs() {
            self.outbox.linger = self.outbox.linger.or_else(|| post.timer(LINGER));
        }
    }

    /// Pays for the rows from `start` that go to `link` in one batch, and returns their offsets.
    #[inline]
    fn pay_for_run(
        &mut self,
        link: usize,
        rows: &Packed,
        start: usize,
        accepted: &mut usize,
    ) -> std::ops::Range<usize> {
        let most_rows = match self.plan.placement {
            Placement::Hash(_) | Placement::Ordered if self.outbox.links.len() > 1 => 1,
            _ if self.takes_turns() => self.outbox.run_left,
            _ => u64::MAX,
        };
        let Link { batch, credit: whole_credit, .. } = &self.outbox.links[link];
        let batch_end = start + BATCH_BYTES.saturating_sub(batch.byte_len());
        let (mut end, mut count, mut credit) = (start, 0, *whole_credit);
        while let Some((row, next)) = rows.row_at(end).filter(|_| count < most_rows && end < batch_end) {
            let Some(left) = credit.checked_sub(self.plan.charge(row.len())) else { break };
            (end, count, credit) = (next, count + 1, left);
        }
        self.pay(link, count, end - start, whole_credit - credit);
        *accepted += count as usize;
        start..end
    }

    /// Books `count` rows, which take `size` bytes with their lengths.
    #[inline]
    fn pay(&mut self, link: usize, count: u64, size: usize, charge: u64) {
        self.outbox.links[link].credit -= charge;
        self.counters.inserted_bytes += size as u64 - count * PREFIX as u64;
        self.counters.inserted_rows += count;
        if self.takes_turns() {
            self.outbox.run_left -= count;
            self.outbox.run_bytes += size;
            self.outbox.dealt += count;
            self.outbox.links[link].dealt += count;
        }
    }

    #[inline]
    fn takes_turns(&self) -> bool {
        self.plan.placement == Placement::RoundRobin && self.outbox.links.len() > 1
    }

    /// Whether a run is at most a few batches. Many producers spread their rows over a few parts
    /// without that, and without each visiting all of them.
    #[inline]
    fn has_short_runs(&self) -> bool {
        self.takes_turns() && self.outbox.links.len() >= self.plan.producer_ranks.len()
    }

    /// The links that could take `row`, in the order to try them.
    #[inline]
    fn candidates(&self, row: &[u8]) -> impl Iterator<Item = usize> + use<> {
        let links = self.outbox.links.len();
        let (first, count) = match self.plan.placement {
            Placement::Hash(column) => {
                (self.plan.owner_of_hash(self.plan.schema.value(row, column).hash()), 1)
            }
            Placement::Ordered => (self.ordered.owner(&self.plan, &self.plan.key_of(row)), 1),
            _ => (self.outbox.turn, links),
        };
        (first..first + count).map(move |link| if link < links { link } else { link - links })
    }

    /// Finds where `row` can go now, and asks for room at each part that it has to pass over.
    #[inline]
    fn link_with_credit(&mut self, row: &[u8], post: &mut Post) -> Option<usize> {
        let need = self.plan.charge(row.len());
        for link in self.candidates(row) {
            if self.outbox.links[link].credit >= need {
                if self.takes_turns() && link != self.outbox.turn {
                    self.start_run(link);
                }
                return Some(link);
            }
            self.ask_for_room(link, need, post);
        }
        None
    }

    fn ask_for_room(&mut self, link: usize, need: u64, post: &mut Post) {
        if self.outbox.links[link].asked.is_some_and(|asked| asked <= need) {
            return;
        }
        self.send_batch(link, post);
        self.outbox.links[link].asked = Some(need);
        let returned = std::mem::take(&mut self.outbox.links[link].credit);
        let ask = TableMessage::Ask { need, returned, epoch: self.ordered.epoch() };
        self.send(self.rank_of_link(link), ask, post);
    }

    fn start_run(&mut self, link: usize) {
        let (dealt, parts) = (self.outbox.dealt, self.outbox.links.len() as u64);
        let usual =
            (dealt * self.plan.producer_ranks.len() as u64 / parts / RUNS_A_PART).clamp(1, LONGEST_RUN);
        // The clock cuts runs short, so each is sized to end at most one usual run above the mean.
        let evened =
            (dealt / parts + usual).saturating_sub(self.outbox.links[link].dealt).clamp(1, 2 * usual);
        (self.outbox.turn, self.outbox.run_bytes) = (link, 0);
        self.outbox.run_left = if self.has_short_runs() { evened } else { usual };
    }

    fn send_batch(&mut self, link: usize, post: &mut Post) {
        let batch = &mut self.outbox.links[link].batch;
        if batch.is_empty() {
            return;
        }
        let rows = std::mem::take(batch);
        let is_streaming =
            rows.byte_len() >= BATCH_BYTES && self.outbox.links.len() == 1 && self.own_link.is_none();
        if is_streaming {
            self.outbox.links[link].batch = Packed::with_capacity(BATCH_BYTES + BATCH_BYTES / 8);
        }
        let part = self.rank_of_link(link);
        if self.outbox.open_batches.remove(&link) && self.outbox.open_batches.is_empty() {
            self.outbox.linger = None;
        }
        self.mark_unsynced(part, post);
        self.send_rows(part, TableMessage::Insert, rows, post);
    }

    #[inline]
    pub fn send_all_batches(&mut self, post: &mut Post) {
        while let Some(&link) = self.outbox.open_batches.first() {
            self.send_batch(link, post);
        }
        if self.outbox.run_bytes > 0 && self.has_short_runs() {
            self.outbox.linger = None;
            self.start_run((self.outbox.turn + 1) % self.outbox.links.len());
        }
    }

    fn rank_of_link(&self, link: usize) -> Rank {
        if self.plan.placement == Placement::Local { self.rank } else { self.plan.parts[link] }
    }

    fn link_of_rank(&self, part: Rank) -> usize {
        if self.outbox.links.len() == 1 {
            0
        } else {
            self.plan.parts.binary_search(&part).expect("only parts lend")
        }
    }

    pub(super) fn on_recall(&mut self, part: Rank, post: &mut Post) {
        let link = self.link_of_rank(part);
        self.send_batch(link, post);
        let unused = std::mem::take(&mut self.outbox.links[link].credit);
        self.send(part, TableMessage::Return(unused), post);
    }

    pub(super) fn advance_outbox(&mut self, post: &mut Post) {
        if post.fires(&mut self.outbox.linger) {
            self.send_all_batches(post);
        }
        self.advance_blocked(post);
    }
}

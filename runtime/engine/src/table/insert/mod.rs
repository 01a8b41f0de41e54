//! The producer's side: sending rows to parts, in batches, against credit.

mod blocked;

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use spidercube_topology::Rank;

use super::Table;
use super::kind::Kind;
use super::queue::Dealer;
use crate::call::{HandleId, Time, Wait};
use crate::message::TableMessage;
use crate::post::Post;
use crate::rows::{PREFIX, Packed};
use blocked::Insertion;

/// A batch leaves when it reaches this size.
pub const BATCH_BYTES: usize = 60 << 10;
/// Or when its first row has waited this long.
const LINGER: Time = 500_000;
/// A message to another host costs as much as a short task. The results of a rank that is behind with its
/// tasks are late anyway, so those for a queue wait longer for company.
const LINGER_BEHIND_A_BACKLOG: Time = 4_000_000;

/// This rank's dealings with one part.
#[derive(Default)]
struct Link {
    credit: u64,
    /// The charge that it has asked room for, until credit comes.
    asked: Option<u64>,
    batch: Packed,
}

/// Parts are named by their position.
#[derive(Default)]
pub(super) struct Outbox {
    /// With the parts that it has had dealings with.
    links: FxHashMap<usize, Link>,
    /// The parts with rows in their batch.
    open_batches: BTreeSet<usize>,
    linger: Option<Time>,
    blocked: Vec<Insertion>,
    /// When those try parts further off.
    out_of_patience: Option<Time>,
}

impl Outbox {
    pub fn has_batches(&self) -> bool {
        !self.open_batches.is_empty()
    }

    pub fn is_quiet(&self) -> bool {
        !self.has_batches() && self.out_of_patience.is_none() && self.blocked.iter().all(Insertion::is_quiet)
    }

    pub fn bytes(&self) -> usize {
        self.links.capacity() * size_of::<(usize, Link)>()
    }
}

impl<K: Kind> Table<K> {
    /// Returns true if every row was accepted at once. Otherwise it keeps `rows`, and the call ends later.
    #[inline]
    pub fn insert(&mut self, handle: HandleId, rows: &mut Packed, wait: Wait, post: &mut Post) -> bool {
        let (mut offset, mut accepted) = (0, 0);
        if self.join_open_batch(rows, post) || self.accept(rows, &mut offset, &mut accepted, post) {
            return true;
        }
        self.block(handle, std::mem::take(rows), (offset, accepted), wait, post);
        false
    }

    /// The usual case of [`accept`](Self::accept) for a call a row: the row fits into a batch that is open.
    #[inline]
    fn join_open_batch(&mut self, rows: &Packed, post: &mut Post) -> bool {
        let Some((row, size)) = rows.row_at(0).filter(|&(_, end)| end == rows.byte_len()) else {
            return false;
        };
        let (part, charge) = (K::part_for(self, row), self.plan.charge(row.len()));
        let Some(Link { batch, credit, .. }) = self.outbox.links.get_mut(&part) else { return false };
        if batch.is_empty() || batch.byte_len() + size >= BATCH_BYTES || *credit < charge {
            return false;
        }
        batch.extend(rows.as_bytes());
        *credit -= charge;
        if self.count_inserts(1, size) {
            self.send_batch(part, post);
        }
        true
    }

    /// Accepts rows from `offset` on for as long as credit lasts, and says whether that was all.
    fn accept(
        &mut self,
        rows: &mut Packed,
        offset: &mut usize,
        accepted: &mut usize,
        post: &mut Post,
    ) -> bool {
        while let Some((row, _)) = rows.row_at(*offset) {
            let Some(part) = self.part_with_credit(row, post) else { break };
            let (run, count) = self.pay_for_run(part, rows, *offset);
            (*offset, *accepted) = (run.end, *accepted + count as usize);
            let turn_is_over = self.count_inserts(count, run.len());
            let batch = &mut self.link(part).batch;
            let was_empty = batch.is_empty();
            if was_empty && run.len() == rows.byte_len() && run.len() >= BATCH_BYTES {
                std::mem::swap(batch, rows);
            } else {
                batch.extend(&rows.as_bytes()[run]);
            }
            if batch.byte_len() >= BATCH_BYTES || turn_is_over {
                self.send_batch(part, post);
            } else if was_empty {
                self.open_batch(part, post);
            }
        }
        if let Some(own) = self.position {
            self.send_batch(own, post);
        }
        *offset >= rows.byte_len()
    }

    fn open_batch(&mut self, part: usize, post: &mut Post) {
        if Some(part) != self.position {
            self.outbox.open_batches.insert(part);
        }
        // Rows for its own part land at once, but their run ends when any other would.
        if Some(part) != self.position || self.kind.dealer().is_some_and(Dealer::has_short_runs) {
            let can_wait =
                !K::IS_PLACED_BY_KEY && post.has_backlog && !post.host.contains(&self.plan.parts[part]);
            let linger = if can_wait { LINGER_BEHIND_A_BACKLOG } else { LINGER };
            self.outbox.linger = self.outbox.linger.or_else(|| post.timer(linger));
        }
    }

    /// Pays for the rows from `start` that go to `part` in one batch. Gives their offsets and their count.
    #[inline]
    fn pay_for_run(&mut self, part: usize, rows: &Packed, start: usize) -> (Range<usize>, u64) {
        let most_rows = match self.kind.dealer() {
            Some(dealer) => dealer.run_left(),
            None if K::IS_PLACED_BY_KEY && self.plan.parts.len() > 1 => 1,
            None => u64::MAX,
        };
        let link = self.outbox.links.get_mut(&part).expect("it has credit");
        let batch_end = start + BATCH_BYTES.saturating_sub(link.batch.byte_len());
        let (mut end, mut count, mut credit) = (start, 0, link.credit);
        while let Some((row, next)) = rows.row_at(end).filter(|_| count < most_rows && end < batch_end) {
            let Some(left) = credit.checked_sub(self.plan.charge(row.len())) else { break };
            (end, count, credit) = (next, count + 1, left);
        }
        link.credit = credit;
        (start..end, count)
    }

    /// Books `count` rows, which take `size` bytes with their lengths. Says whether that ends a part's turn.
    #[inline]
    fn count_inserts(&mut self, count: u64, size: usize) -> bool {
        self.counters.inserted_bytes += size as u64 - count * PREFIX as u64;
        self.counters.inserted_rows += count;
        self.kind.dealer_mut().is_some_and(|dealer| dealer.count(count, size))
    }

    /// How many parts could take a row.
    #[inline]
    fn choices(&self) -> usize {
        self.kind.dealer().map_or(1, Dealer::reach)
    }

    /// One of them, counted in the order to try them.
    #[inline]
    fn choice(&self, row: &[u8], number: usize) -> usize {
        self.kind.dealer().map_or_else(|| K::part_for(self, row), |dealer| dealer.part_after(number))
    }

    /// Finds where `row` can go now, and asks for room at each part that it has to pass over.
    #[inline]
    fn part_with_credit(&mut self, row: &[u8], post: &mut Post) -> Option<usize> {
        let need = self.plan.charge(row.len());
        for number in 0..self.choices() {
            let part = self.choice(row, number);
            if self.link(part).credit >= need {
                self.kind
                    .dealer_mut()
                    .filter(|_| number > 0)
                    .into_iter()
                    .for_each(|dealer| dealer.pass(number));
                return Some(part);
            }
            self.ask_for_room(part, need, post);
        }
        None
    }

    #[inline]
    fn link(&mut self, part: usize) -> &mut Link {
        self.outbox.links.entry(part).or_insert_with(|| {
            let producer = self.plan.producer_ranks.position(self.rank).expect("only producers have links");
            let is_feeder = self.plan.feeders(part).contains(&producer);
            Link { credit: if is_feeder { self.plan.first_credit(part) } else { 0 }, ..Link::default() }
        })
    }

    fn ask_for_room(&mut self, part: usize, need: u64, post: &mut Post) {
        if self.link(part).asked.is_some_and(|asked| asked <= need) {
            return;
        }
        self.link(part).asked = Some(need);
        let returned = self.give_up_credit(part, post);
        self.send(
            self.plan.parts[part],
            TableMessage::Ask { need, returned, epoch: self.kind.epoch() },
            post,
        );
    }

    /// Sends the rows that credit has paid for, and gives the rest.
    fn give_up_credit(&mut self, part: usize, post: &mut Post) -> u64 {
        self.send_batch(part, post);
        std::mem::take(&mut self.link(part).credit)
    }

    fn send_batch(&mut self, part: usize, post: &mut Post) {
        let has_one_link = self.outbox.links.len() == 1;
        let Some(link) = self.outbox.links.get_mut(&part).filter(|link| !link.batch.is_empty()) else {
            return;
        };
        let rows = std::mem::take(&mut link.batch);
        if rows.byte_len() >= BATCH_BYTES && has_one_link && Some(part) != self.position {
            link.batch = Packed::with_capacity(BATCH_BYTES + BATCH_BYTES / 8);
        }
        if self.outbox.open_batches.remove(&part) && self.outbox.open_batches.is_empty() {
            self.outbox.linger = None;
        }
        let rank = self.plan.parts[part];
        self.mark_unsynced(rank, post);
        self.send_rows(rank, TableMessage::Insert, rows, post);
    }

    #[inline]
    pub fn send_all_batches(&mut self, post: &mut Post) {
        while let Some(&part) = self.outbox.open_batches.first() {
            self.send_batch(part, post);
        }
        if self.kind.dealer_mut().is_some_and(Dealer::cut_run) {
            self.outbox.linger = None;
        }
    }

    fn part_on(&self, rank: Rank) -> usize {
        self.plan.parts.position(rank).expect("only parts lend")
    }

    pub(super) fn on_recall(&mut self, lender: Rank, post: &mut Post) {
        let unused = self.give_up_credit(self.part_on(lender), post);
        self.send(lender, TableMessage::Return(unused), post);
    }

    pub(super) fn advance_outbox(&mut self, post: &mut Post) {
        if post.fires(&mut self.outbox.linger) {
            self.send_all_batches(post);
        }
        self.advance_blocked(post);
    }
}

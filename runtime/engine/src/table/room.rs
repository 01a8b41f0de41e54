//! A part's capacity, lent to producers as credit.
//!
//! Rows held or on loan, credit lent and room kept for neighbours' rows never exceed the capacity
//! together. So a row that was accepted always lands, and no message is ever turned away.

use std::collections::{BTreeMap, VecDeque};

use spidercube_topology::Rank;

use super::{BATCH_BYTES, Table};
use crate::call::Time;
use crate::message::TableMessage;
use crate::plan::{Placement, TablePlan};
use crate::post::Post;

/// How long a nearly full part hopes to free a batch's worth of room before it lends less.
const PATIENCE: Time = 20_000_000;
/// A producer of large rows is lent room for this many.
const ROWS_AHEAD: u64 = 4;

struct Account {
    lent: u64,
    /// What it is topped up to.
    level: u64,
    recalled: bool,
}

#[derive(Default)]
pub(super) struct Room {
    /// A producer has no entry until it departs from its first credit.
    accounts: BTreeMap<Rank, Account>,
    lent: u64,
    /// Room for the rows that a neighbour is about to send.
    pub kept_for_neighbours: u64,
    /// Producers with a row waiting, and its charge.
    asks: VecDeque<(Rank, u64)>,
    /// Producers that have spent half their level.
    running_low: VecDeque<Rank>,
    pub timer: Option<Time>,
}

impl Room {
    pub fn new(plan: &TablePlan, rank: Rank) -> Self {
        Self { lent: plan.first_credit() * feeders(plan, &rank).len() as u64, ..Self::default() }
    }

    /// Nothing more will be inserted, so all credit is void.
    pub fn seal(&mut self) {
        *self = Self { kept_for_neighbours: self.kept_for_neighbours, ..Self::default() };
    }

    pub fn has_lent(&self) -> bool {
        self.lent > 0
    }

    /// Drops every request for credit, and gives the producers that wait for an answer.
    pub fn forget_askers(&mut self) -> Vec<Rank> {
        self.running_low.clear();
        self.asks.drain(..).map(|(producer, _)| producer).collect()
    }

    fn account(&mut self, plan: &TablePlan, producer: Rank) -> &mut Account {
        let first = plan.first_credit();
        self.accounts.entry(producer).or_insert(Account { lent: first, level: first, recalled: false })
    }

    fn repay(&mut self, plan: &TablePlan, producer: Rank, bytes: u64) -> &mut Account {
        self.lent -= bytes;
        let account = self.account(plan, producer);
        account.lent -= bytes;
        account
    }
}

/// The ranks that may insert into the part on `rank`.
fn feeders<'a>(plan: &'a TablePlan, rank: &'a Rank) -> &'a [Rank] {
    match plan.placement {
        Placement::Local if plan.producer_ranks.binary_search(rank).is_ok() => std::slice::from_ref(rank),
        Placement::Local => &[],
        Placement::Replicated if *rank != plan.parts[0] => &[],
        _ => &plan.producer_ranks,
    }
}

impl Table {
    pub(super) fn free_room(&self) -> u64 {
        self.plan.capacity
            - self.store.charged
            - self.on_loan
            - self.room.lent
            - self.room.kept_for_neighbours
    }

    pub(super) fn credit_spent(&mut self, producer: Rank, bytes: u64) {
        let account = self.room.repay(&self.plan, producer, bytes);
        let crossed_half = account.lent <= account.level / 2 && account.lent + bytes > account.level / 2;
        if crossed_half {
            self.room.running_low.push_back(producer);
        }
        // It has had credit since it asked, and will ask again if that was not enough.
        self.room.asks.retain(|&(asker, _)| asker != producer);
    }

    pub(super) fn on_ask(&mut self, producer: Rank, need: u64, returned: u64, epoch: u64, post: &mut Post) {
        let wanted = (ROWS_AHEAD * need).min(self.plan.capacity / 4);
        self.room.repay(&self.plan, producer, returned).level = wanted.max(self.plan.usual_credit());
        if self.turns_away(producer, epoch, post) {
            return;
        }
        match self.room.asks.iter_mut().find(|(asker, _)| *asker == producer) {
            Some(ask) => ask.1 = need,
            None => self.room.asks.push_back((producer, need)),
        }
        self.offer_room(post);
        self.watch_balance(post);
    }

    /// Whether a producer waits with a row that only other rows keep out.
    pub(super) fn is_pressed(&self) -> bool {
        self.room.asks.iter().any(|(_, need)| self.store.charged + need > self.plan.capacity)
    }

    pub(super) fn on_return(&mut self, producer: Rank, bytes: u64, post: &mut Post) {
        self.room.repay(&self.plan, producer, bytes).recalled = false;
        if self.is_frozen() {
            self.recall(producer, post);
            return self.carry_on_round(post);
        }
        self.lend_whatever_fits(post);
    }

    pub(super) fn on_fits(&mut self, producer: Rank, ticket: u64, need: u64, post: &mut Post) {
        self.lend_whatever_fits(post);
        let fits = self.store.charged + need <= self.plan.capacity || self.expects_round();
        self.send(producer, TableMessage::Verdict { ticket, fits }, post);
    }

    /// Called whenever room may have come free.
    #[inline]
    pub(super) fn offer_room(&mut self, post: &mut Post) {
        if (!self.room.asks.is_empty() || !self.room.running_low.is_empty()) && !self.is_frozen() {
            self.lend_in_batches(post);
        }
    }

    fn lend_in_batches(&mut self, post: &mut Post) {
        while let Some(&(producer, need)) = self.room.asks.front() {
            let worthwhile = self.room.account(&self.plan, producer).level.min(self.plan.capacity / 4);
            if self.free_room() >= need.max(worthwhile) {
                self.room.asks.pop_front();
                self.lend(producer, need, post);
            } else if self.store.rows == 0 || self.demands.anyone_waits() {
                return self.lend_whatever_fits(post);
            } else {
                self.room.timer = self.room.timer.or_else(|| post.timer(PATIENCE));
                return;
            }
        }
        self.room.timer = None;
        while let Some(&producer) = self.room.running_low.front() {
            let has_room_to_spare = self.free_room() > self.plan.capacity / 4;
            let account = self.room.account(&self.plan, producer);
            // Among many producers the first credit is small, and few of them use any one part.
            if has_room_to_spare && account.level < BATCH_BYTES as u64 {
                account.level *= 2;
            }
            let spent = account.level.saturating_sub(account.lent);
            if spent > self.free_room() {
                return;
            }
            self.room.running_low.pop_front();
            if spent > 0 {
                self.lend(producer, spent, post);
            }
        }
    }

    /// Serves every ask that it can, and recalls idle credit for those that only that holds up.
    pub(super) fn lend_whatever_fits(&mut self, post: &mut Post) {
        self.room.timer = None;
        if self.is_frozen() {
            return;
        }
        let mut held_up_by_credit = false;
        for (producer, need) in std::mem::take(&mut self.room.asks) {
            if need <= self.free_room() {
                self.lend(producer, need, post);
            } else {
                held_up_by_credit |= need <= self.free_room() + self.room.lent;
                self.room.asks.push_back((producer, need));
            }
        }
        if held_up_by_credit {
            self.recall_all_credit(post);
        }
    }

    pub(super) fn recall_all_credit(&mut self, post: &mut Post) {
        let (plan, rank) = (self.plan.clone(), self.rank);
        feeders(&plan, &rank).iter().for_each(|&producer| self.recall(producer, post));
    }

    fn recall(&mut self, producer: Rank, post: &mut Post) {
        let account = self.room.account(&self.plan, producer);
        if account.lent > 0 && !std::mem::replace(&mut account.recalled, true) {
            self.send(producer, TableMessage::Recall, post);
        }
    }

    fn lend(&mut self, producer: Rank, need: u64, post: &mut Post) {
        let free = self.free_room();
        let account = self.room.account(&self.plan, producer);
        let bytes = account.level.saturating_sub(account.lent).min(free).max(need);
        account.lent += bytes;
        self.room.lent += bytes;
        self.room.running_low.retain(|&other| other != producer);
        self.send(producer, TableMessage::Credit(bytes), post);
    }
}

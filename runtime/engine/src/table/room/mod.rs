//! A part's capacity, lent to producers as credit.
//!
//! Rows held or on loan, credit lent and room kept for neighbours' rows never exceed the capacity
//! together. So a row that was accepted always lands, and no message is ever turned away.

mod asks;

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;
use spidercube_topology::Rank;

use super::Table;
use super::kind::Kind;
use crate::call::Time;
use crate::message::TableMessage;
use crate::plan::TablePlan;
use crate::post::Post;
use asks::Asks;

/// How long a nearly full part hopes to free a batch's worth of room before it lends less.
const PATIENCE: Time = 20_000_000;
/// A producer of large rows is lent room for this many.
const ROWS_AHEAD: u64 = 4;

#[derive(Clone, Default)]
struct Account {
    lent: u64,
    /// What it was last topped up to, and the charge of the row that it last asked room for.
    level: u64,
    need: u64,
    is_running_low: bool,
    is_recalled: bool,
}

#[derive(Default)]
pub(super) struct Room {
    /// Of the producers that start with credit here, and of those that have asked for some.
    accounts: FxHashMap<Rank, Account>,
    lent: u64,
    /// The producers that may have credit which has not been recalled.
    debtors: BTreeSet<Rank>,
    /// Room for the rows that a neighbour is about to send, and for those that callers may put back.
    pub kept_for_neighbours: u64,
    pub on_loan: u64,
    asks: Asks,
    /// Producers that have spent half their level, and the room that the first was last found to need.
    running_low: VecDeque<Rank>,
    next_top_up: u64,
    pub timer: Option<Time>,
}

impl Room {
    pub fn new(plan: &TablePlan, part: usize) -> Self {
        let (feeders, first) = (&plan.producer_ranks[plan.feeders(part)], plan.first_credit(part));
        let account = Account { lent: first, level: first, ..Account::default() };
        Self {
            accounts: feeders.iter().map(|&feeder| (feeder, account.clone())).collect(),
            lent: first * feeders.len() as u64,
            debtors: feeders.iter().copied().collect(),
            ..Self::default()
        }
    }

    /// Nothing more will be inserted, so all credit is void.
    pub fn seal(&mut self) {
        self.accounts.clear();
        (self.lent, self.debtors, self.asks, self.running_low, self.timer) = Default::default();
    }

    pub fn has_lent(&self) -> bool {
        self.lent > 0
    }

    /// Drops every request for credit, and gives the producers that wait for an answer.
    pub fn forget_askers(&mut self) -> Vec<Rank> {
        for producer in std::mem::take(&mut self.running_low) {
            self.account(producer).is_running_low = false;
        }
        self.next_top_up = 0;
        std::mem::take(&mut self.asks).into_producers().collect()
    }

    pub fn bytes(&self) -> usize {
        self.accounts.capacity() * size_of::<(Rank, Account)>()
    }

    fn account(&mut self, producer: Rank) -> &mut Account {
        self.accounts.entry(producer).or_default()
    }

    fn repay(&mut self, producer: Rank, bytes: u64) -> &mut Account {
        self.lent -= bytes;
        let account = self.account(producer);
        account.lent -= bytes;
        account
    }

    /// The credit that a producer should have ahead of its rows. All levels together leave a quarter of
    /// the part free, so among very many producers of large rows each is lent one row when it has one.
    fn level(&self, plan: &TablePlan, producer: Rank) -> u64 {
        let (need, producers) = (self.accounts[&producer].need, self.accounts.len());
        let most = (plan.capacity / 4).min(plan.capacity / 4 * 3 / producers as u64);
        let level = (ROWS_AHEAD * need).min(most).max(plan.usual_credit(producers));
        if level < need { 0 } else { level }
    }
}

impl<K: Kind> Table<K> {
    pub(super) fn free_room(&self) -> u64 {
        let Room { on_loan, lent, kept_for_neighbours, .. } = self.room;
        self.plan.capacity - self.store.charged - on_loan - lent - kept_for_neighbours
    }

    pub(super) fn credit_spent(&mut self, producer: Rank, bytes: u64) {
        let account = self.room.repay(producer, bytes);
        if account.lent <= account.level / 2 && !std::mem::replace(&mut account.is_running_low, true) {
            self.room.running_low.push_back(producer);
        }
        // It has had credit since it asked, and will ask again if that was not enough.
        self.room.asks.remove(producer);
    }

    pub(super) fn on_ask(&mut self, producer: Rank, need: u64, returned: u64, epoch: u64, post: &mut Post) {
        self.room.repay(producer, returned).need = need;
        if K::turns_away(self, producer, epoch, post) {
            return;
        }
        self.room.asks.add(producer, need);
        self.offer_room(post);
        K::on_resize(self, post);
    }

    /// Whether a producer waits with a row that only other rows keep out.
    pub(super) fn is_pressed(&self) -> bool {
        self.room.asks.largest_need().is_some_and(|need| self.store.charged + need > self.plan.capacity)
    }

    pub(super) fn on_return(&mut self, producer: Rank, bytes: u64, post: &mut Post) {
        let account = self.room.repay(producer, bytes);
        account.is_recalled = false;
        if account.lent > 0 {
            self.room.debtors.insert(producer);
        }
        if self.kind.is_frozen() {
            self.recall_all_credit(post);
            return K::on_credit_back(self, post);
        }
        self.lend_whatever_fits(post);
    }

    pub(super) fn on_fits(&mut self, producer: Rank, ticket: u64, need: u64, post: &mut Post) {
        self.lend_whatever_fits(post);
        let fits = self.store.charged + need <= self.plan.capacity || self.kind.expects_room();
        self.send(producer, TableMessage::Verdict { ticket, fits }, post);
    }

    /// Called whenever room may have come free.
    #[inline]
    pub(super) fn offer_room(&mut self, post: &mut Post) {
        let can_top_up = !self.room.running_low.is_empty() && self.free_room() >= self.room.next_top_up;
        if (can_top_up || !self.room.asks.is_empty()) && !self.kind.is_frozen() {
            self.lend_in_batches(post);
        }
    }

    fn lend_in_batches(&mut self, post: &mut Post) {
        while let Some((producer, need)) = self.room.asks.oldest() {
            let worthwhile = self.room.level(&self.plan, producer).min(self.plan.capacity / 4);
            if self.free_room() >= need.max(worthwhile) {
                self.answer_ask(producer, need, post);
            } else if self.store.rows == 0 || self.demands.anyone_waits() {
                return self.lend_whatever_fits(post);
            } else {
                self.room.timer = self.room.timer.or_else(|| post.timer(PATIENCE));
                return;
            }
        }
        self.room.timer = None;
        while let Some(&producer) = self.room.running_low.front() {
            let (level, free) = (self.room.level(&self.plan, producer), self.free_room());
            let account = self.room.account(producer);
            let spent = if account.lent <= level / 2 { level - account.lent } else { 0 };
            if spent > free {
                self.room.next_top_up = spent;
                return;
            }
            (account.is_running_low, self.room.next_top_up) = (false, 0);
            self.room.running_low.pop_front();
            if spent > 0 {
                self.lend(producer, spent, post);
            }
        }
    }

    /// Serves every ask that it can, and recalls idle credit for those that only that holds up.
    pub(super) fn lend_whatever_fits(&mut self, post: &mut Post) {
        self.room.timer = None;
        if self.kind.is_frozen() {
            return;
        }
        while let Some((producer, need)) = self.room.asks.next_within(self.free_room()) {
            self.answer_ask(producer, need, post);
        }
        if self.room.asks.smallest_need().is_some_and(|need| need <= self.free_room() + self.room.lent) {
            self.recall_all_credit(post);
        }
    }

    pub(super) fn recall_all_credit(&mut self, post: &mut Post) {
        for producer in std::mem::take(&mut self.room.debtors) {
            let account = self.room.account(producer);
            if account.lent > 0 && !std::mem::replace(&mut account.is_recalled, true) {
                self.send(producer, TableMessage::Recall, post);
            }
        }
    }

    fn answer_ask(&mut self, producer: Rank, need: u64, post: &mut Post) {
        self.room.asks.remove(producer);
        self.lend(producer, need, post);
    }

    /// Lends at least `need`, and up to the producer's level if there is room.
    fn lend(&mut self, producer: Rank, need: u64, post: &mut Post) {
        let (level, free) = (self.room.level(&self.plan, producer), self.free_room());
        let account = self.room.account(producer);
        let bytes = level.saturating_sub(account.lent).min(free).max(need);
        (account.lent, account.level) = (account.lent + bytes, level);
        self.room.lent += bytes;
        self.room.debtors.insert(producer);
        self.send(producer, TableMessage::Credit(bytes), post);
    }
}

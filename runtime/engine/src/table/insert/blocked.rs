//! Inserts that wait for credit, and how they find out that the table is full.

use spidercube_topology::Rank;

use crate::call::{HandleId, Outcome, Time, Wait};
use crate::message::TableMessage;
use crate::post::Post;
use crate::rows::Packed;
use crate::table::Table;
use crate::table::kind::Kind;
use crate::table::queue::Dealer;

/// Between two rounds of asking whether the table is full.
const RECHECK: Time = 1_000_000;

pub(super) struct Insertion {
    handle: HandleId,
    rows: Packed,
    offset: usize,
    accepted: usize,
    wait: Wait,
    /// The round of `Fits` in progress: its ticket, the answers due, and whether any said yes.
    poll: Option<(u64, usize, bool)>,
    next_poll: Option<Time>,
}

impl Insertion {
    pub fn is_quiet(&self) -> bool {
        self.wait == Wait::Forever && self.next_poll.is_none()
    }
}

impl<K: Kind> Table<K> {
    /// Keeps a call whose rows from `offset` on have no credit yet.
    pub(super) fn block(
        &mut self,
        handle: HandleId,
        rows: Packed,
        (offset, accepted): (usize, usize),
        wait: Wait,
        post: &mut Post,
    ) {
        let next_poll = if self.abandoned { post.timer(0) } else { post.wake_at(wait.deadline()) };
        self.outbox.blocked.push(Insertion { handle, rows, offset, accepted, wait, poll: None, next_poll });
        // The clock lags after a computation, so its patience begins when the time is next told.
        post.wake_at(Some(post.now));
    }

    /// A timer for trying parts further off, if a call waits and there are any.
    fn patience(&self, post: &mut Post) -> Option<Time> {
        let patience = self.kind.dealer().and_then(Dealer::patience);
        post.timer(patience.filter(|_| !self.outbox.blocked.is_empty())?)
    }

    fn reach_further(&mut self, post: &mut Post) {
        self.kind.dealer_mut().into_iter().for_each(Dealer::reach_further);
        self.restart_polls(post);
        self.retry_blocked(post);
    }

    pub(in crate::table) fn on_credit(&mut self, lender: Rank, bytes: u64, post: &mut Post) {
        let link = self.link(self.part_on(lender));
        (link.credit, link.asked) = (link.credit + bytes, None);
        self.retry_blocked(post);
    }

    fn retry_blocked(&mut self, post: &mut Post) {
        // Smallest row first, or a larger one would hand back the credit that was meant for it.
        self.outbox.blocked.sort_by_key(|call| call.rows.row_at(call.offset).map(|(row, _)| row.len()));
        for mut call in std::mem::take(&mut self.outbox.blocked) {
            let accepted_before = call.accepted;
            if self.accept(&mut call.rows, &mut call.offset, &mut call.accepted, post) {
                post.complete(call.handle, Outcome::Done);
                continue;
            }
            // A round of `Fits` for an earlier row says nothing about this one.
            if call.accepted > accepted_before && call.poll.take().is_some() {
                call.next_poll = post.timer(0);
            }
            self.outbox.blocked.push(call);
        }
        self.outbox.out_of_patience = self.patience(post);
    }

    pub(super) fn advance_blocked(&mut self, post: &mut Post) {
        if post.fires(&mut self.outbox.out_of_patience) && !self.outbox.blocked.is_empty() {
            self.reach_further(post);
        }
        self.outbox.out_of_patience = self.outbox.out_of_patience.or_else(|| self.patience(post));
        for at in 0..self.outbox.blocked.len() {
            if post.fires(&mut self.outbox.blocked[at].next_poll) {
                self.poll_parts(at, post);
            }
        }
    }

    /// Lack of credit does not prove that the table is full, so a call asks before it gives up.
    fn poll_parts(&mut self, at: usize, post: &mut Post) {
        let call = &self.outbox.blocked[at];
        let (row, _) = call.rows.row_at(call.offset).expect("a blocked call has a row");
        let (ticket, need) = (post.next_serial(), self.plan.charge(row.len()));
        let parts: Vec<usize> = (0..self.choices()).map(|number| self.choice(row, number)).collect();
        for &part in &parts {
            // A new map may have given the row a part that has not heard of it yet.
            if self.link(part).credit < need {
                self.ask_for_room(part, need, post);
            }
            self.send(self.plan.parts[part], TableMessage::Fits { ticket, need }, post);
        }
        self.outbox.blocked[at].poll = Some((ticket, parts.len(), false));
    }

    pub(in crate::table) fn on_verdict(&mut self, ticket: u64, fits: bool, post: &mut Post) {
        let is_polled = |call: &Insertion| call.poll.is_some_and(|poll| poll.0 == ticket);
        let Some(at) = self.outbox.blocked.iter().position(is_polled) else { return };
        let call = &mut self.outbox.blocked[at];
        match call.poll.take() {
            Some((_, due @ 2.., any)) => call.poll = Some((ticket, due - 1, any || fits)),
            Some((_, _, any)) if any || fits => call.next_poll = post.timer(RECHECK),
            _ if self.kind.dealer().and_then(Dealer::patience).is_some() => {
                call.next_poll = post.timer(0);
                self.reach_further(post);
            }
            _ => {
                let call = self.outbox.blocked.remove(at);
                let gave_up = if self.abandoned { Outcome::Abandoned } else { Outcome::Full(call.accepted) };
                post.complete(call.handle, gave_up);
            }
        }
    }

    /// The rounds of `Fits` in progress may have asked the wrong parts.
    pub(in crate::table) fn restart_polls(&mut self, post: &mut Post) {
        for call in &mut self.outbox.blocked {
            if call.poll.take().is_some() {
                call.next_poll = post.timer(0);
            }
        }
    }

    /// Nobody will make room any more.
    pub fn abandon(&mut self, post: &mut Post) {
        self.abandoned = true;
        for call in &mut self.outbox.blocked {
            (call.poll, call.next_poll) = (None, post.timer(0));
        }
    }

    pub fn cancel_insert(&mut self, handle: HandleId) -> bool {
        self.outbox.blocked.extract_if(.., |call| call.handle == handle).count() > 0
    }
}

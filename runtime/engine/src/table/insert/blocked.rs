//! Inserts that wait for credit, and how they find out that the table is full.

use spidercube_topology::Rank;

use crate::call::{HandleId, Outcome, Time, Wait};
use crate::message::TableMessage;
use crate::post::Post;
use crate::rows::Packed;
use crate::table::Table;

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

impl Table {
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
    }

    pub(in crate::table) fn on_credit(&mut self, part: Rank, bytes: u64, post: &mut Post) {
        let link = self.link_of_rank(part);
        self.outbox.links[link].credit += bytes;
        self.outbox.links[link].asked = None;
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
    }

    pub(super) fn advance_blocked(&mut self, post: &mut Post) {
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
        let (ticket, need, mut asked) = (post.next_serial(), self.plan.charge(row.len()), 0);
        for link in self.candidates(row) {
            // A new map may have given the row a part that has not heard of it yet.
            if self.outbox.links[link].credit < need {
                self.ask_for_room(link, need, post);
            }
            self.send(self.rank_of_link(link), TableMessage::Fits { ticket, need }, post);
            asked += 1;
        }
        self.outbox.blocked[at].poll = Some((ticket, asked, false));
    }

    pub(in crate::table) fn on_verdict(&mut self, ticket: u64, fits: bool, post: &mut Post) {
        let is_polled = |call: &Insertion| call.poll.is_some_and(|poll| poll.0 == ticket);
        let Some(at) = self.outbox.blocked.iter().position(is_polled) else { return };
        let call = &mut self.outbox.blocked[at];
        match call.poll.take() {
            Some((_, due @ 2.., any)) => call.poll = Some((ticket, due - 1, any || fits)),
            Some((_, _, any)) if any || fits => call.next_poll = post.timer(RECHECK),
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

//! Waiting until this rank's inserts are visible to all.

use std::collections::BTreeMap;

use spidercube_topology::Rank;

use super::Table;
use super::kind::Kind;
use crate::call::{HandleId, Outcome};
use crate::message::{Action, Message, Sweep, TableMessage};
use crate::milestone::Milestone;
use crate::post::Post;

/// What follows once every part has answered.
pub(super) enum Then {
    Complete(HandleId, Outcome),
    /// A replica answers for its whole subtree.
    Answer(Rank, u64),
    LookOnce(HandleId),
    Sweep(Sweep),
    Send(Rank, TableMessage),
    Seal,
}

#[derive(Default)]
pub(super) struct Syncs {
    /// The parts that may not have this rank's rows yet, and when it last sent them some.
    unsynced: BTreeMap<Rank, u64>,
    /// By serial number: the answers due, and what follows.
    pending: BTreeMap<u64, (usize, Then)>,
}

impl<K: Kind> Table<K> {
    pub(super) fn mark_unsynced(&mut self, part: Rank, post: &mut Post) {
        if part != self.rank || K::IS_COPIED {
            self.syncs.unsynced.insert(part, post.next_serial());
        }
    }

    #[inline]
    pub(super) fn is_synced(&self) -> bool {
        self.syncs.unsynced.is_empty() && !self.outbox.has_batches()
    }

    pub fn flush(&mut self, handle: HandleId, post: &mut Post) {
        self.sync(Then::Complete(handle, Outcome::Done), post);
    }

    /// This rank's last producer has closed.
    pub fn close(&mut self, post: &mut Post) {
        self.sync(Then::Seal, post);
    }

    pub(super) fn sync(&mut self, then: Then, post: &mut Post) {
        self.send_all_batches(post);
        let parts: Vec<Rank> = self.syncs.unsynced.keys().copied().collect();
        self.sync_with(&parts, then, post);
    }

    fn sync_with(&mut self, parts: &[Rank], then: Then, post: &mut Post) {
        if parts.is_empty() {
            return self.after_sync(then, post);
        }
        let serial = post.next_serial();
        self.syncs.pending.insert(serial, (parts.len(), then));
        post.send_to_each(parts, &Message::Table(self.id, TableMessage::Sync(serial)));
    }

    pub(super) fn on_sync(&mut self, from: Rank, serial: u64, post: &mut Post) {
        let replicas = if K::IS_COPIED { self.tree.children.clone() } else { Vec::new() };
        self.sync_with(&replicas, Then::Answer(from, serial), post);
    }

    pub(super) fn on_synced(&mut self, serial: u64, post: &mut Post) {
        let (due, then) = self.syncs.pending.remove(&serial).expect("each sync is answered once");
        if due > 1 {
            self.syncs.pending.insert(serial, (due - 1, then));
            return;
        }
        if !matches!(then, Then::Answer(..)) {
            self.syncs.unsynced.retain(|_, sent| *sent > serial);
        }
        self.after_sync(then, post);
    }

    fn after_sync(&mut self, then: Then, post: &mut Post) {
        match then {
            Then::Complete(handle, outcome) => post.complete(handle, outcome),
            Then::Answer(rank, serial) => self.send(rank, TableMessage::Synced(serial), post),
            Then::LookOnce(handle) => self.look_everywhere(handle, post),
            Then::Sweep(sweep) if sweep.action == Action::Delete => K::delete(self, sweep, post),
            Then::Sweep(sweep) => self.launch(sweep, post),
            Then::Send(rank, message) => self.send(rank, message, post),
            Then::Seal => post.send(self.rank, Message::Passed(Milestone::Sealed(self.id))),
        }
    }
}

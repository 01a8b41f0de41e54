//! Frames between the ranks of one host, through mailboxes in shared memory.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use spidercube_engine::Urgency;
use spidercube_mailbox::{Doorbell, FRAGMENT_BYTES, Label};
use spidercube_topology::Rank;

use super::window::Window;
use super::{Arrival, Reassembly};

/// A frame that a mailbox had no room for, and how much of it has gone.
struct Unsent {
    frame: Vec<u8>,
    sent: usize,
    urgent: bool,
}

/// This rank's end of the window. There is one, so it is the only reader of its mailbox.
pub(super) struct HostLink {
    window: Arc<Window>,
    rank: Rank,
    known_heads: Vec<u64>,
    reassembly: Reassembly,
    unsent: BTreeMap<Rank, VecDeque<Unsent>>,
    pub unsent_bytes: usize,
}

impl HostLink {
    pub fn new(window: Arc<Window>, rank: Rank) -> Self {
        Self {
            known_heads: vec![0; window.ranks.len()],
            window,
            rank,
            reassembly: Reassembly::default(),
            unsent: BTreeMap::new(),
            unsent_bytes: 0,
        }
    }

    #[inline]
    pub fn reaches(&self, rank: Rank) -> bool {
        self.window.ranks.contains(&rank)
    }

    pub fn doorbell(&self) -> &Doorbell {
        self.doorbell_of(self.rank)
    }

    pub fn doorbell_of(&self, rank: Rank) -> &Doorbell {
        &self.window.mailbox(rank).doorbell
    }

    /// Gives the frame back if all of it has gone.
    #[inline]
    pub fn send(&mut self, to: Rank, frame: Vec<u8>, urgency: Urgency) -> Option<Vec<u8>> {
        let mut unsent = Unsent { frame, sent: 0, urgent: urgency == Urgency::Now };
        self.unsent_bytes += unsent.frame.len();
        if self.unsent.contains_key(&to) || !self.push(to, &mut unsent) {
            self.unsent.entry(to).or_default().push_back(unsent);
            self.send_backlog();
            return None;
        }
        self.window.mailbox(to).doorbell.ring(urgency);
        Some(unsent.frame)
    }

    /// Sends what now fits, and says whether that was anything.
    pub fn send_backlog(&mut self) -> bool {
        let before = self.unsent_bytes;
        let mut queues = std::mem::take(&mut self.unsent);
        queues.retain(|&to, queue| {
            // The reader has to make room for whatever is behind, and a large frame needs many turns.
            let urgent = queue.iter().any(|unsent| unsent.urgent || unsent.frame.len() > 8 * FRAGMENT_BYTES);
            while queue.front_mut().is_some_and(|unsent| self.push(to, unsent)) {
                queue.pop_front();
            }
            self.window.mailbox(to).doorbell.ring(if urgent { Urgency::Now } else { Urgency::Soon });
            !queue.is_empty()
        });
        self.unsent = queues;
        self.unsent_bytes < before
    }

    /// Pushes as many fragments as fit, and says whether that was all.
    #[inline]
    fn push(&mut self, to: Rank, unsent: &mut Unsent) -> bool {
        let known_head = &mut self.known_heads[(to - self.window.ranks.start) as usize];
        for fragment in unsent.frame[unsent.sent..].chunks(FRAGMENT_BYTES) {
            let last = unsent.sent + fragment.len() == unsent.frame.len();
            let label = Label { from: self.rank, last, urgent: unsent.urgent };
            if !self.window.mailbox(to).try_push(known_head, label, fragment) {
                return false;
            }
            unsent.sent += fragment.len();
            self.unsent_bytes -= fragment.len();
        }
        true
    }

    /// Reads one fragment, if there is one.
    #[inline]
    pub fn receive(&mut self) -> Option<Arrival> {
        let add = |label: Label, [first, second]: [&[u8]; 2]| {
            let fragment = if second.is_empty() { first.to_vec() } else { [first, second].concat() };
            self.reassembly.add(label.from, fragment, label.last)
        };
        // SAFETY: this is the mailbox's only reader, and it is borrowed mutably.
        unsafe { self.window.mailbox(self.rank).pop(add) }
    }

    #[inline]
    pub fn has_urgent_frame(&mut self) -> bool {
        // SAFETY: as in `receive`.
        unsafe { self.window.mailbox(self.rank).has_urgent_fragment() }
    }
}

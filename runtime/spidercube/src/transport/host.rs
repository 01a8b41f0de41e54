//! Frames between the ranks of one host, through mailboxes in an MPI shared window.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use mpi::ffi;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{AsRaw, CommunicatorCollectives};
use spidercube_engine::Urgency;
use spidercube_topology::Rank;

use super::mailbox::Mailbox;
use super::{Arrival, FRAGMENT_BYTES, Label, Reassembly};

/// The mailboxes of a host's ranks. All of them make it, and drop it, together.
pub(super) struct Window {
    handle: ffi::MPI_Win,
    mailboxes: Vec<NonNull<Mailbox>>,
    ranks: Range<Rank>,
}

// SAFETY: mailboxes are `Sync`, and MPI runs at `MPI_THREAD_MULTIPLE`.
unsafe impl Send for Window {}
// SAFETY: as above.
unsafe impl Sync for Window {}

impl Window {
    /// `host` holds `ranks`, in order, and `rank` is this one.
    pub fn new(host: &SimpleCommunicator, ranks: Range<Rank>, rank: Rank) -> Self {
        let size = size_of::<Mailbox>() + align_of::<Mailbox>();
        let mut base: *mut u8 = std::ptr::null_mut();
        // SAFETY: the calls get valid places for their results, and abort the job if they fail.
        // Mappings start on a page, so every rank rounds up to the same mailbox within a segment.
        let window = unsafe {
            let mut handle = std::mem::zeroed();
            ffi::MPI_Win_allocate_shared(
                size as _,
                1,
                ffi::RSMPI_INFO_NULL,
                host.as_raw(),
                (&raw mut base).cast(),
                &mut handle,
            );
            let mailbox = |member: usize| {
                let (mut size, mut unit) = (0, 0);
                ffi::MPI_Win_shared_query(handle, member as _, &mut size, &mut unit, (&raw mut base).cast());
                NonNull::new(base.add(base.align_offset(align_of::<Mailbox>())).cast())
                    .expect("the segment has a size")
            };
            let mailboxes: Vec<NonNull<Mailbox>> = (0..ranks.len()).map(mailbox).collect();
            mailboxes[(rank - ranks.start) as usize].write_bytes(0, 1);
            Self { handle, mailboxes, ranks }
        };
        host.barrier();
        window
    }

    #[inline]
    pub fn mailbox(&self, rank: Rank) -> &Mailbox {
        // SAFETY: its owner has zeroed it, and it is mapped until the window is dropped.
        unsafe { self.mailboxes[(rank - self.ranks.start) as usize].as_ref() }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        // SAFETY: no borrow of a mailbox outlives `self`, and the call waits for the other ranks.
        unsafe { ffi::MPI_Win_free(&mut self.handle) };
    }
}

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
    unsent: BTreeMap<Rank, VecDeque<Unsent>>,
    pub unsent_bytes: usize,
}

impl HostLink {
    pub fn new(window: Arc<Window>, rank: Rank) -> Self {
        Self {
            known_heads: vec![0; window.ranks.len()],
            window,
            rank,
            unsent: BTreeMap::new(),
            unsent_bytes: 0,
        }
    }

    #[inline]
    pub fn reaches(&self, rank: Rank) -> bool {
        self.window.ranks.contains(&rank)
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
    pub fn receive(&mut self, reassembly: &mut Reassembly) -> Option<Arrival> {
        // SAFETY: this is the mailbox's only reader, and it is borrowed mutably.
        unsafe { self.window.mailbox(self.rank).pop(|label, pieces| reassembly.add(label, pieces)) }
    }

    #[inline]
    pub fn has_urgent_frame(&mut self) -> bool {
        // SAFETY: as in `receive`.
        unsafe { self.window.mailbox(self.rank).has_urgent_fragment() }
    }
}

//! A rank's inbox in shared memory: a ring that any rank of its host writes and it alone reads.
//!
//! A sender reserves cells by advancing the tail, fills them, and then stamps the first cell's
//! envelope with its position. Envelopes lie apart from the data, so no row can pass for a stamp.

#![expect(unsafe_code, reason = "senders and the reader share plain memory")]

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use spidercube_engine::Rank;

use crate::sync::{AtomicU64, Claim};
use crate::{Doorbell, FRAGMENT_BYTES};

const CELLS: usize = if cfg!(test) { 4 } else { 1024 };
const CELL_BYTES: usize = 512;
const DATA_BYTES: usize = CELLS * CELL_BYTES;
/// A fragment this short travels in its envelope, as one cache line.
const INLINE_BYTES: usize = 46;

/// What is written on a fragment.
#[derive(Clone, Copy)]
pub struct Label {
    /// Its sender.
    pub from: Rank,
    /// Whether it ends its frame.
    pub last: bool,
    /// Whether somebody waits for the answer to that.
    pub urgent: bool,
}

#[repr(C, align(64))]
struct Envelope {
    /// One more than the position of the cell, once the fragment is complete.
    stamp: AtomicU64,
    contents: UnsafeCell<Contents>,
    claim: Claim,
}

#[repr(C)]
struct Contents {
    from: Rank,
    length: u32,
    last: bool,
    urgent: bool,
    inline: [u8; INLINE_BYTES],
}

#[derive(Default)]
#[repr(C, align(128))]
struct Counter(AtomicU64);

/// All zeros is a valid, empty mailbox.
#[repr(C)]
pub struct Mailbox {
    /// That of its reader.
    pub doorbell: Doorbell,
    tail: Counter,
    head: Counter,
    envelopes: [Envelope; CELLS],
    data: UnsafeCell<[u8; DATA_BYTES]>,
}

// SAFETY: a cell belongs to the one sender that reserved it until that stamps it, and then to the
// reader until that moves the head past it. Both hand-overs release and acquire.
unsafe impl Sync for Mailbox {}

#[cfg(test)]
impl Default for Mailbox {
    fn default() -> Self {
        let (doorbell, tail, head) = Default::default();
        let envelopes = std::array::from_fn(|_| {
            let contents =
                Contents { from: 0, length: 0, last: false, urgent: false, inline: [0; INLINE_BYTES] };
            Envelope { stamp: AtomicU64::new(0), contents: contents.into(), claim: Claim::default() }
        });
        Self { doorbell, tail, head, envelopes, data: [0; DATA_BYTES].into() }
    }
}

fn cells_for(length: usize) -> u64 {
    length.div_ceil(CELL_BYTES).max(1) as u64
}

impl Mailbox {
    /// Copies `fragment` in, if there is room. `known_head` spares reading the reader's counter.
    #[inline]
    pub fn try_push(&self, known_head: &mut u64, label: Label, fragment: &[u8]) -> bool {
        assert!(fragment.len() <= FRAGMENT_BYTES);
        let cells = cells_for(fragment.len());
        let reserve = |tail: u64| {
            if tail + cells > *known_head + CELLS as u64 {
                *known_head = self.head.0.load(Acquire);
            }
            (tail + cells <= *known_head + CELLS as u64).then_some(tail + cells)
        };
        let Ok(position) = self.tail.0.fetch_update(Relaxed, Relaxed, reserve) else { return false };
        self.touch(position, cells);
        let Label { from, last, urgent } = label;
        let mut contents =
            Contents { from, length: fragment.len() as u32, last, urgent, inline: [0; INLINE_BYTES] };
        if fragment.len() <= INLINE_BYTES {
            contents.inline[..fragment.len()].copy_from_slice(fragment);
        } else {
            let [first, second] = self.pieces(position, fragment.len());
            // SAFETY: the pieces lie in the cells just reserved, and together are as long as the fragment.
            unsafe {
                first.cast::<u8>().copy_from_nonoverlapping(fragment.as_ptr(), first.len());
                second.cast::<u8>().copy_from_nonoverlapping(fragment[first.len()..].as_ptr(), second.len());
            }
        }
        let envelope = &self.envelopes[position as usize % CELLS];
        // SAFETY: the envelope is that of the first cell reserved.
        unsafe { envelope.contents.get().write(contents) };
        envelope.stamp.store(position + 1, Release);
        true
    }

    /// Whether a fragment is ready. Any thread may ask.
    #[inline]
    pub fn has_fragment(&self) -> bool {
        self.is_stamped(self.head.0.load(Relaxed))
    }

    /// Whether any fragment that is ready is urgent.
    ///
    /// # Safety
    /// As for [`pop`](Self::pop).
    pub unsafe fn has_urgent_fragment(&self) -> bool {
        let mut position = self.head.0.load(Relaxed);
        while self.is_stamped(position) {
            // SAFETY: the fragment is stamped, and the head cannot pass it meanwhile.
            let contents = unsafe { &*self.envelopes[position as usize % CELLS].contents.get() };
            if contents.urgent {
                return true;
            }
            position += cells_for(contents.length as usize);
        }
        false
    }

    /// Shows the next fragment to `read`, in two pieces, and frees its cells.
    ///
    /// # Safety
    /// Only one thread of the owning rank may read at a time.
    #[inline]
    pub unsafe fn pop<T>(&self, read: impl FnOnce(Label, [&[u8]; 2]) -> T) -> Option<T> {
        let position = self.head.0.load(Relaxed);
        if !self.is_stamped(position) {
            return None;
        }
        // SAFETY: the fragment is stamped, so its envelope and cells are the reader's.
        let contents = unsafe { &*self.envelopes[position as usize % CELLS].contents.get() };
        let length = contents.length as usize;
        self.touch(position, cells_for(length));
        let pieces = match contents.inline.get(..length) {
            Some(inline) => [inline, &[]],
            // SAFETY: as above.
            None => self.pieces(position, length).map(|piece| unsafe { &*piece }),
        };
        let result =
            read(Label { from: contents.from, last: contents.last, urgent: contents.urgent }, pieces);
        self.head.0.store(position + cells_for(length), Release);
        Some(result)
    }

    #[inline(always)]
    fn touch(&self, position: u64, cells: u64) {
        (position..position + cells).for_each(|cell| self.envelopes[cell as usize % CELLS].claim.touch());
    }

    #[inline]
    fn is_stamped(&self, position: u64) -> bool {
        self.envelopes[position as usize % CELLS].stamp.load(Acquire) == position + 1
    }

    /// The data of the cells from `position` on, before and after the ring wraps.
    #[inline]
    fn pieces(&self, position: u64, length: usize) -> [*mut [u8]; 2] {
        let start = position as usize % CELLS * CELL_BYTES;
        let first = length.min(DATA_BYTES - start);
        let data = self.data.get().cast::<u8>();
        [(data.wrapping_add(start), first), (data, length - first)]
            .map(|(piece, length)| std::ptr::slice_from_raw_parts_mut(piece, length))
    }
}

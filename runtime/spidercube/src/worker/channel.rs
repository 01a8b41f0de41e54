//! The memory through which one worker and its supervisor talk.
//!
//! The two take turns with one buffer. The worker appends to it without a system call, and what it
//! has appended outlives it. When it needs an answer, or the buffer is full, it hands over the turn.

#![expect(unsafe_code, reason = "shared memory")]

use std::io;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicUsize};
use std::time::Duration;

use rustix::thread::futex;
use spidercube_engine::Bytes;

/// Only the pages that a worker's largest trip touches take memory.
const BUFFER_BYTES: usize = 1 << 20;

/// The bits of [`Header::state`].
const SUPERVISORS_TURN: u32 = 1;
const HAS_GONE: u32 = 2;

/// All zeros is that of a worker that has yet to start.
#[repr(C, align(128))]
pub(super) struct Header {
    state: AtomicU32,
    /// How much of the buffer the one whose turn it is has filled.
    filled: AtomicUsize,
    /// Whether that is an answer, which the worker has yet to read.
    is_answering: AtomicBool,
    /// How many of the tasks that were sent ahead neither side has claimed.
    pub unclaimed: AtomicUsize,
    pub is_stopping: AtomicBool,
    /// Whether a stop signal could spoil a task without ending the worker.
    pub is_exposed: AtomicBool,
    /// The stop signal that has reached the rank's children since the supervisor last looked.
    pub touched_by: AtomicI32,
    pub pid: AtomicI32,
    /// The worker's [`Ending`](super::protocol::Ending), and the status of its failure.
    pub ending: AtomicU8,
    pub status: AtomicU8,
}

/// What a supervisor wakes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Worker {
    Computes,
    Waits,
    HasGone,
}

pub(super) struct Channel(NonNull<Header>);

// SAFETY: the header is atomic, and the turn guards the buffer.
unsafe impl Send for Channel {}
// SAFETY: as above.
unsafe impl Sync for Channel {}

impl Channel {
    const BYTES: usize = size_of::<Header>() + BUFFER_BYTES;

    pub fn new() -> io::Result<Self> {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: it makes a new mapping.
        match unsafe { libc::mmap(std::ptr::null_mut(), Self::BYTES, access, kind, -1, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            memory => Ok(Self(NonNull::new(memory.cast()).expect("a mapping is not at 0"))),
        }
    }

    #[inline]
    pub fn header(&self) -> &Header {
        // SAFETY: it is mapped until `drop`, and any bits are valid.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn buffer(&self) -> *mut u8 {
        // SAFETY: the buffer follows the header.
        unsafe { self.0.as_ptr().add(1).cast() }
    }

    /// Appends as much of `bytes` after the first `*filled` as there is room for, and gives the rest.
    #[inline]
    fn append<'b>(&self, filled: &mut usize, bytes: &'b [u8]) -> &'b [u8] {
        let (piece, rest) = bytes.split_at(bytes.len().min(BUFFER_BYTES - *filled));
        // SAFETY: the piece fits, and the other side reads only what is below `filled`.
        unsafe { self.buffer().add(*filled).copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
        *filled += piece.len();
        self.header().filled.store(*filled, Release);
        rest
    }

    /// What the other side has appended after the first `*read` bytes.
    #[inline]
    fn unread(&self, read: &mut usize) -> &[u8] {
        let end = self.header().filled.load(Acquire).clamp(*read, BUFFER_BYTES);
        let start = std::mem::replace(read, end);
        // SAFETY: the range is in the buffer, and the writer has moved past it.
        unsafe { std::slice::from_raw_parts(self.buffer().add(start), end - start) }
    }

    fn wait(&self, state: u32, longest: Option<Duration>) {
        let timeout = longest.and_then(|longest| longest.try_into().ok());
        // Every way of returning means "look again".
        let _ = futex::wait(&self.header().state, futex::Flags::empty(), state, timeout.as_ref());
    }

    fn wake(&self) {
        let _ = futex::wake(&self.header().state, futex::Flags::empty(), 1);
    }

    /// The template has buried the worker.
    pub fn mark_gone(&self) {
        self.header().state.fetch_or(HAS_GONE, SeqCst);
        self.wake();
    }

    /// A stop signal has reached the template.
    pub fn mark_touched(&self, signal: i32) {
        self.header().touched_by.store(signal, SeqCst);
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        unsafe { libc::munmap(self.0.as_ptr().cast(), Self::BYTES) };
    }
}

/// The worker's end.
pub(super) struct WorkersEnd<'a> {
    pub channel: &'a Channel,
    filled: std::cell::Cell<usize>,
}

impl<'a> WorkersEnd<'a> {
    pub fn new(channel: &'a Channel) -> Self {
        Self { channel, filled: 0.into() }
    }

    #[inline]
    pub fn write(&self, bytes: &[u8]) {
        let mut filled = self.filled.get();
        let mut rest = self.channel.append(&mut filled, bytes);
        while !rest.is_empty() {
            self.hand_over();
            filled = 0;
            rest = self.channel.append(&mut filled, rest);
        }
        self.filled.set(filled);
    }

    /// Waits for the answer to what it has written, which begins with its length.
    pub fn read_answer(&self) -> Vec<u8> {
        self.hand_over();
        let (length, first) =
            self.channel.unread(&mut 0).split_first_chunk().expect("an answer has a length");
        let length = usize::from_le_bytes(*length);
        let mut answer = Vec::with_capacity(length);
        answer.extend_from_slice(first);
        while answer.len() < length {
            self.hand_over();
            answer.extend_from_slice(self.channel.unread(&mut 0));
        }
        self.filled.set(0);
        self.channel.header().filled.store(0, Relaxed);
        self.channel.header().is_answering.store(false, Release);
        answer
    }

    fn hand_over(&self) {
        self.channel.header().state.fetch_or(SUPERVISORS_TURN, SeqCst);
        self.channel.wake();
        while self.channel.header().state.load(Acquire) & SUPERVISORS_TURN != 0 {
            self.channel.wait(SUPERVISORS_TURN, None);
        }
    }
}

/// The supervisor's end.
pub(super) struct SupervisorsEnd<'a> {
    pub channel: &'a Channel,
    read: usize,
    /// What the buffer could not take of the answer.
    unsent: Bytes,
}

impl<'a> SupervisorsEnd<'a> {
    /// For a worker that is about to start.
    pub fn new(channel: &'a Channel) -> Self {
        let header = channel.header();
        header.state.store(0, Relaxed);
        header.filled.store(0, Relaxed);
        header.unclaimed.store(0, Relaxed);
        header.is_answering.store(false, Relaxed);
        header.is_exposed.store(false, Relaxed);
        header.pid.store(0, Relaxed);
        header.ending.store(0, SeqCst);
        Self { channel, read: 0, unsent: Default::default() }
    }

    pub fn wait(&self, longest: Duration) -> Worker {
        let state = || self.channel.header().state.load(Acquire);
        if state() == 0 {
            self.channel.wait(0, Some(longest));
        }
        match state() {
            0 => Worker::Computes,
            SUPERVISORS_TURN => Worker::Waits,
            _ => Worker::HasGone,
        }
    }

    /// What the worker has written since the last call.
    pub fn read(&mut self) -> &[u8] {
        if self.channel.header().is_answering.load(Acquire) {
            &[]
        } else {
            self.channel.unread(&mut self.read)
        }
    }

    /// Lets the worker go on that waits for room, or for the rest of an answer.
    pub fn hand_back(&mut self) {
        let mut filled = 0;
        self.channel.append(&mut filled, &self.unsent);
        self.unsent = self.unsent.split_off(filled);
        self.pass_turn();
    }

    /// Lets the worker go on with an answer, which is these pieces together.
    pub fn answer<'p>(&mut self, pieces: impl Iterator<Item = &'p [u8]> + Clone) {
        self.channel.header().is_answering.store(true, Relaxed);
        let (length, mut filled) = (pieces.clone().map(<[u8]>::len).sum::<usize>().to_le_bytes(), 0);
        self.channel.append(&mut filled, &length);
        let mut unsent = Vec::new();
        pieces.for_each(|piece| unsent.extend_from_slice(self.channel.append(&mut filled, piece)));
        self.unsent = unsent.into();
        self.pass_turn();
    }

    fn pass_turn(&mut self) {
        self.read = 0;
        self.channel.header().state.fetch_and(!SUPERVISORS_TURN, SeqCst);
        self.channel.wake();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_and_answers_of_any_size_arrive_whole() {
        let sizes = [1, BUFFER_BYTES - 8, BUFFER_BYTES, 5, 3 * BUFFER_BYTES + 7];
        let message = |size: usize| Vec::from_iter((0..size).map(|at| (at % 251) as u8));
        let channel = Channel::new().unwrap();
        let mut end = SupervisorsEnd::new(&channel);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let end = WorkersEnd::new(&channel);
                for size in sizes {
                    end.write(&message(size));
                    assert!(end.read_answer() == [message(size), message(3)].concat());
                }
                channel.mark_gone();
            });
            let (mut sizes, mut heard) = (sizes.into_iter().peekable(), Vec::new());
            loop {
                let worker = end.wait(Duration::from_micros(20));
                heard.extend_from_slice(end.read());
                match worker {
                    Worker::Waits if sizes.next_if_eq(&heard.len()).is_some() => {
                        end.answer([&std::mem::take(&mut heard)[..], &message(3)].into_iter());
                    }
                    Worker::Waits => end.hand_back(),
                    Worker::Computes => {}
                    Worker::HasGone => return assert_eq!(sizes.len() + heard.len(), 0),
                }
            }
        });
    }
}

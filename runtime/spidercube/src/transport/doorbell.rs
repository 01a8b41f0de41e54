//! Wakes a rank for a frame, through futexes that its host shares.
//!
//! A caller that waits for a table listens itself. Only while none does is the rank's progress
//! thread woken, which spares the common case a change of threads.
//!
//! A listener announces that it will sleep and then looks for frames; a sender publishes its frame
//! and then looks for sleepers. With a full fence on each side, one of them sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, fence};
use std::time::Duration;

use rustix::thread::futex;

/// No caller listens; the progress thread is running.
const NEITHER: u32 = 0;
/// The caller spins; the progress thread will look by itself within a nap.
const SOON: u32 = 1;
const ASLEEP: u32 = 2;
/// The caller has been told to look again.
const NUDGED: u32 = 3;

/// All zeros is a valid, silent doorbell.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct Doorbell {
    caller: AtomicU32,
    thread: AtomicU32,
}

impl Doorbell {
    /// After publishing a frame. One that is not urgent can wait for the end of a nap.
    #[inline]
    pub fn ring(&self, urgent: bool) {
        fence(SeqCst);
        match (self.caller.load(Relaxed), self.thread.load(Relaxed)) {
            (ASLEEP, _) => {
                if self.caller.compare_exchange(ASLEEP, NUDGED, SeqCst, Relaxed).is_ok() {
                    wake(&self.caller);
                }
            }
            (NEITHER, ASLEEP) => self.wake_thread(),
            (NEITHER, SOON) if urgent => self.wake_thread(),
            _ => {}
        }
    }

    /// From the listening caller's own rank, under its lock.
    pub fn nudge_caller(&self) {
        if self.caller.swap(NUDGED, SeqCst) == ASLEEP {
            wake(&self.caller);
        }
    }

    pub fn wake_thread(&self) {
        if self.thread.swap(NEITHER, SeqCst) != NEITHER {
            wake(&self.thread);
        }
    }

    #[inline]
    pub fn caller_spins(&self) {
        self.caller.store(SOON, Relaxed);
    }

    #[inline]
    pub fn caller_is_nudged(&self) -> bool {
        self.caller.load(Relaxed) == NUDGED
    }

    /// Look for frames after this.
    #[inline]
    pub fn caller_leaves(&self) {
        self.caller.store(NEITHER, Relaxed);
        fence(SeqCst);
    }

    /// Look for frames between this and [`caller_sleeps`](Self::caller_sleeps).
    pub fn caller_will_sleep(&self) {
        self.caller.store(ASLEEP, Relaxed);
        fence(SeqCst);
    }

    pub fn caller_sleeps(&self, longest: Duration) {
        sleep(&self.caller, ASLEEP, longest);
    }

    /// Look for frames between this and [`thread_sleeps`](Self::thread_sleeps).
    pub fn thread_will_sleep(&self, naps: bool) {
        self.thread.store(if naps { SOON } else { ASLEEP }, Relaxed);
        fence(SeqCst);
    }

    pub fn thread_sleeps(&self, naps: bool, longest: Duration) {
        sleep(&self.thread, if naps { SOON } else { ASLEEP }, longest);
        self.thread.store(NEITHER, Relaxed);
    }
}

fn sleep(word: &AtomicU32, state: u32, longest: Duration) {
    let timeout = longest.try_into().ok();
    // Every way of returning, a signal included, means "look again".
    let _ = futex::wait(word, futex::Flags::empty(), state, timeout.as_ref());
}

fn wake(word: &AtomicU32) {
    futex::wake(word, futex::Flags::empty(), 1).expect("the futex is mapped");
}

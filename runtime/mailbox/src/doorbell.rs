//! Wakes a rank for a frame, through futexes that its host shares.
//!
//! A caller that waits for a table listens itself. Only while none does is the rank's progress
//! thread woken, which spares the common case a change of threads.
//!
//! A listener announces that it will sleep and then looks for frames; a sender publishes its frame
//! and then looks for sleepers. With a full fence on each side, one of them sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use spidercube_engine::Urgency;

use crate::sync::{AtomicBool, AtomicI32, Futex, fence, sleep, wake};

const AWAKE: u32 = 0;
const ASLEEP: u32 = 1;
/// The progress thread will soon look by itself.
const NAPPING: u32 = 2;
/// The caller has been told to look again.
const NUDGED: u32 = 3;

#[derive(Default)]
#[repr(C, align(128))]
struct OwnCacheLine<T>(T);

/// All zeros is a valid, silent doorbell.
#[derive(Default)]
#[repr(C)]
pub struct Doorbell {
    /// It changes with every call that waits, so answers do not read it.
    caller_listens: OwnCacheLine<AtomicBool>,
    caller: Futex,
    thread: Futex,
    /// The frames from other hosts that have been announced, less those of them that have come.
    expected: AtomicI32,
}

impl Doorbell {
    /// After publishing a frame.
    #[inline]
    pub fn ring(&self, urgency: Urgency) {
        fence(SeqCst);
        if self.caller.load(Relaxed) == ASLEEP {
            return self.nudge_caller();
        }
        if urgency != Urgency::Awaited && !self.caller_listens.0.load(Relaxed) {
            match self.thread.load(Relaxed) {
                ASLEEP => self.wake_thread(),
                NAPPING if urgency == Urgency::Now => self.wake_thread(),
                _ => {}
            }
        }
    }

    /// A frame from another host is on its way, unless it has overtaken this news.
    pub fn announce(&self) {
        if self.expected.fetch_add(1, Relaxed) >= 0 {
            self.ring(Urgency::Now);
        }
    }

    /// Such a frame has come.
    pub fn count_announced(&self) {
        self.expected.fetch_sub(1, Relaxed);
    }

    /// Whether one is still to come.
    #[inline]
    pub fn expects_frames(&self) -> bool {
        self.expected.load(Relaxed) > 0
    }

    /// Makes the caller that listens look again.
    pub fn nudge_caller(&self) {
        if self.caller.swap(NUDGED, SeqCst) == ASLEEP {
            wake(&self.caller);
        }
    }

    /// Makes the progress thread look again.
    pub fn wake_thread(&self) {
        if self.thread.swap(AWAKE, SeqCst) != AWAKE {
            wake(&self.thread);
        }
    }

    /// A caller begins to listen.
    #[inline]
    pub fn caller_arrives(&self) {
        self.caller_listens.0.store(true, Relaxed);
    }

    /// Look for frames after this.
    #[inline]
    pub fn caller_leaves(&self) {
        self.caller_listens.0.store(false, Relaxed);
        fence(SeqCst);
    }

    /// Whether a caller that spins should look again.
    #[inline]
    pub fn caller_is_nudged(&self) -> bool {
        self.caller.load(Relaxed) == NUDGED
    }

    /// Look for frames and outcomes after this.
    #[inline]
    pub fn caller_is_awake(&self) {
        if self.caller.load(Relaxed) != AWAKE {
            self.caller.store(AWAKE, SeqCst);
        }
    }

    /// Look for frames between this and [`caller_sleeps`](Self::caller_sleeps).
    pub fn caller_will_sleep(&self) {
        self.caller.store(ASLEEP, SeqCst);
        fence(SeqCst);
    }

    /// Returns at once if the doorbell has rung meanwhile.
    pub fn caller_sleeps(&self, longest: Duration) {
        sleep(&self.caller, ASLEEP, longest);
    }

    /// Look for frames between this and [`thread_sleeps`](Self::thread_sleeps).
    pub fn thread_will_sleep(&self, naps: bool) {
        self.thread.store(if naps { NAPPING } else { ASLEEP }, SeqCst);
        fence(SeqCst);
    }

    /// The same for the progress thread. Only urgent frames end a nap.
    pub fn thread_sleeps(&self, naps: bool, longest: Duration) {
        sleep(&self.thread, if naps { NAPPING } else { ASLEEP }, longest);
        self.thread.store(AWAKE, Relaxed);
    }
}

//! The request to wind a job down, from a signal, a time limit or another rank.

#![expect(unsafe_code, reason = "signal handlers")]

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::Relaxed};

const SIGNALS: [(c_int, &str); 3] =
    [(libc::SIGUSR1, "SIGUSR1"), (libc::SIGTERM, "SIGTERM"), (libc::SIGINT, "SIGINT")];

static CAUGHT: AtomicI32 = AtomicI32::new(0);
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
static CATCHERS: AtomicUsize = AtomicUsize::new(0);

/// While it lives, SIGUSR1, SIGTERM and SIGINT ask for a stop instead of ending the process. A
/// second SIGINT ends it.
pub struct StopSignals {
    /// The actions that the outermost catcher has replaced.
    earlier: Option<[libc::sigaction; 3]>,
}

impl StopSignals {
    /// Starts to catch them. Catchers nest.
    pub fn catch() -> Self {
        if CATCHERS.fetch_add(1, Relaxed) > 0 {
            // MPICH takes this one over when it starts.
            handle(libc::SIGUSR1);
            return Self { earlier: None };
        }
        CAUGHT.store(0, Relaxed);
        WAS_INTERRUPTED.store(false, Relaxed);
        Self { earlier: Some(SIGNALS.map(|(signal, _)| handle(signal))) }
    }

    /// The name of the signal that this process has caught.
    pub fn caught() -> Option<&'static str> {
        SIGNALS.iter().find(|(signal, _)| *signal == CAUGHT.load(Relaxed)).map(|(_, name)| *name)
    }
}

impl Drop for StopSignals {
    fn drop(&mut self) {
        CATCHERS.fetch_sub(1, Relaxed);
        // Launchers repeat their signals, and a process that is already on its way out keeps its exit status.
        if Self::caught().is_some() {
            return;
        }
        for ((signal, _), earlier) in SIGNALS.iter().zip(self.earlier.iter().flatten()) {
            // SAFETY: the action came from `sigaction`.
            unsafe { libc::sigaction(*signal, earlier, std::ptr::null_mut()) };
        }
    }
}

/// Gives the action that it replaces.
fn handle(signal: c_int) -> libc::sigaction {
    // SAFETY: a zeroed action is valid, and the handler makes only async-signal-safe calls.
    unsafe {
        let [mut action, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
        action.sa_sigaction = note as extern "C" fn(c_int) as usize;
        action.sa_flags = libc::SA_RESTART;
        libc::sigaction(signal, &action, &mut earlier);
        earlier
    }
}

extern "C" fn note(signal: c_int) {
    CAUGHT.store(signal, Relaxed);
    if signal == libc::SIGINT && WAS_INTERRUPTED.swap(true, Relaxed) {
        // SAFETY: both calls are async-signal-safe.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

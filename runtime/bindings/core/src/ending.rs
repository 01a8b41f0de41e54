//! Ending a job from foreign code, on purpose or not.
#![expect(unsafe_code, reason = "an exit handler, and an exit without them")]

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

use spidercube::Failure;
use spidercube::mpi::environment::{is_finalized, is_initialized};

use crate::role;

/// The process that runs a job, or 0. A child that a role forks has the exit handler too.
static RUNNING_IN: AtomicU32 = AtomicU32::new(0);

/// Ends every rank at once, from any thread, with or without MPI.
pub fn end_job(failure: &Failure) -> ! {
    role::fail_if_in_role(failure);
    if is_initialized() && !is_finalized() {
        spidercube::abort(failure);
    }
    spidercube::report(failure);
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(failure.status.into()) }
}

/// While it lives, `exit` is a failure. Fortran's STOP gives status 0, which would pass for success.
///
/// Make it before durable work runs. Handlers run last first, and that of durable work must come
/// before this one to record the exit against the rows in hand.
pub(crate) struct ExitGuard;

impl ExitGuard {
    pub fn new() -> Self {
        static HANDLER: Once = Once::new();
        // SAFETY: the handler lives as long as this code does.
        HANDLER.call_once(|| _ = unsafe { libc::atexit(on_exit) });
        RUNNING_IN.store(std::process::id(), Ordering::SeqCst);
        Self
    }
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        RUNNING_IN.store(0, Ordering::SeqCst);
    }
}

extern "C" fn on_exit() {
    if RUNNING_IN.load(Ordering::SeqCst) == std::process::id() {
        end_job(&Failure::new(
            "the program called exit() or STOP while its job ran; a role ends by returning",
        ));
    }
}

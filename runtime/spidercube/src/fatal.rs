//! Ending a whole job at once, with one message.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once};
use std::time::Duration;

use mpi::environment::{is_finalized, is_initialized};
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use crate::error::Failure;
use crate::signals::exit_at_once;
use crate::worker;

/// MPICH's launcher drops the output that it has not read when a job aborts.
const LAUNCHER_READS_WITHIN: Duration = Duration::from_millis(150);
/// `MPI_Abort` may wait for the launcher without end. A launcher also ends a job whose rank has exited.
const ABORT_ENDS_WITHIN: Duration = Duration::from_secs(10);

/// Prints the failure and ends the whole job at once, from any thread. In a worker, it fails the task in hand.
pub fn abort(failure: &Failure) -> ! {
    if worker::is_worker() {
        worker::end(Err(failure.clone()));
    }
    static FIRST: Mutex<()> = Mutex::new(());
    let _others_wait_here = FIRST.lock();
    report(failure);
    // A process without peers needs no `MPI_Abort`, nor the banner that it prints.
    if !is_initialized() || is_finalized() || SimpleCommunicator::world().size() == 1 {
        exit_at_once(failure.status)
    }
    std::thread::sleep(LAUNCHER_READS_WITHIN);
    exit_in_the_end(failure.status);
    SimpleCommunicator::world().abort(failure.status.into())
}

pub(crate) fn exit_in_the_end(status: u8) {
    let _ = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(ABORT_ENDS_WITHIN);
        exit_at_once(status)
    });
}

/// Prints a failure, in one write, so that the launcher does not mix it with other output.
pub fn report(failure: &Failure) {
    let kind = if failure.status == Failure::STOPPED { "stopped" } else { "error" };
    let _ = std::io::stderr().write_all(format!("{kind}: {failure}\n").as_bytes());
}

/// Prints a warning in the same way. Most programs have no logger.
pub fn warn(message: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("warning: {message}\n").as_bytes());
}

thread_local! {
    static CATCHES_PANICS: Cell<bool> = const { Cell::new(false) };
    static PANIC_PLACE: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Runs `body`, and gives the place and cause of a panic in it instead of printing them.
pub(crate) fn catch_panic<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier_hook = panic::take_hook();
        let wants_backtrace = std::env::var("RUST_BACKTRACE").is_ok_and(|value| value != "0");
        panic::set_hook(Box::new(move |panic| {
            PANIC_PLACE.set(panic.location().map(|place| format!(" at {place}")).unwrap_or_default());
            if wants_backtrace || !CATCHES_PANICS.get() {
                earlier_hook(panic);
            }
        }));
    });
    let caught_before = CATCHES_PANICS.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    CATCHES_PANICS.set(caught_before);
    result.map_err(|payload| {
        let cause =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        format!("panicked{}: {}", PANIC_PLACE.take(), cause.unwrap_or("no message"))
    })
}

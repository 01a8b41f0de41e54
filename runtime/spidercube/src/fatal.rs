//! Ending a whole job at once, with one message.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, Once, OnceLock};
use std::time::Duration;

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use crate::error::Failure;
use crate::transport::exit_at_once;

/// MPICH's launcher drops the output that it has not read when a job aborts.
const LAUNCHER_READS_WITHIN: Duration = Duration::from_millis(150);
/// `MPI_Abort` may wait for the launcher without end. A launcher also ends a job whose rank has exited.
const ABORT_ENDS_WITHIN: Duration = Duration::from_secs(10);

static BEFORE_ABORT: OnceLock<fn()> = OnceLock::new();

/// Prints the failure and ends the whole job at once, from any thread. MPI must be running.
pub fn abort(failure: &Failure) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _others_wait_here = FIRST.lock();
    BEFORE_ABORT.get().inspect(|last_words| last_words());
    report(failure);
    let everyone = SimpleCommunicator::world();
    // A process without peers needs no `MPI_Abort`, nor the banner that it prints.
    if everyone.size() == 1 {
        exit_at_once(failure.status)
    }
    std::thread::sleep(LAUNCHER_READS_WITHIN);
    let status = failure.status;
    let _ = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(ABORT_ENDS_WITHIN);
        exit_at_once(status)
    });
    everyone.abort(status.into())
}

/// Has `last_words` called when this process ends the job on purpose. Only the first is kept.
pub fn before_abort(last_words: fn()) {
    BEFORE_ABORT.get_or_init(|| last_words);
}

/// Prints a failure, in one write, so that the launcher does not mix it with other output.
pub fn report(failure: &Failure) {
    let kind = if failure.status == Failure::STOPPED { "stopped" } else { "error" };
    let _ = std::io::stderr().write_all(format!("{kind}: {failure}\n").as_bytes());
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

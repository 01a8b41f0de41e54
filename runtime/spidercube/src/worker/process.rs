//! A worker process, from its fork to its end.

#![expect(unsafe_code, reason = "descriptors, variables and exit handlers of a forked process")]

use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::ThreadId;

use super::channel::{Channel, Header};
use super::family;
use super::protocol::Ending;
use super::runtimes::{self, Runtimes};
use crate::crash::{CrashWitness, WatchedThread};
use crate::error::Failure;
use crate::interpreter::{Interpreter, Variable};
use crate::signals::{Action, at_exit, exit_at_once};

/// A worker whose task has failed has this many seconds to write out its buffers.
const LONGEST_FAREWELL: u32 = 10;

/// What this process needs at its end, if it is a worker.
struct Own {
    header: &'static Header,
    trace: File,
    interpreter: Option<&'static dyn Interpreter>,
    main_thread: ThreadId,
}

static OWN: OnceLock<Own> = OnceLock::new();
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);
static IS_ENDING: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_worker() -> bool {
    OWN.get().is_some()
}

/// Whether a task has forked this process, which must leave the worker's channel alone.
#[inline]
pub(crate) fn is_forked_child() -> bool {
    IS_FORKED_CHILD.load(Relaxed)
}

/// What a new worker is given.
pub(super) struct Start<'a> {
    pub channel: &'a Channel,
    /// Its standard output and error, and its trace.
    pub pipes: [OwnedFd; 3],
    pub variables: &'a [Variable],
    pub is_first: bool,
    pub interpreter: Option<&'static dyn Interpreter>,
}

/// Makes the template's new child a worker. It never drops what `start` borrows.
pub(super) fn begin(
    Start { channel, pipes: [output, errors, trace], variables, is_first, interpreter }: Start<'_>,
) {
    extern "C" fn mark_child() {
        IS_FORKED_CHILD.store(true, Relaxed);
    }
    let text = |text: &OsStr| CString::new(text.as_bytes()).expect("a variable has no NUL");
    // SAFETY: this process has one thread, and the handlers live as long as this code does. Rust's
    // own lock on the variables may have been held by a thread that the fork has left behind.
    let header = unsafe {
        libc::dup2(output.as_raw_fd(), libc::STDOUT_FILENO);
        libc::dup2(errors.as_raw_fd(), libc::STDERR_FILENO);
        for (name, value) in variables {
            match value {
                Some(value) => libc::setenv(text(name).as_ptr(), text(value).as_ptr(), 1),
                None => libc::unsetenv(text(name).as_ptr()),
            };
        }
        libc::pthread_atfork(None, None, Some(mark_child));
        &*std::ptr::from_ref(channel.header())
    };
    drop((output, errors));
    at_exit(skip_the_programs_handlers);
    // When memory runs out, the kernel is to kill a worker and not a rank.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    runtimes::print_by_lines();
    if !is_first {
        Runtimes::find().reseed();
    }
    interpreter.inspect(|interpreter| interpreter.worker_starts(is_first, variables));
    std::mem::forget((CrashWitness::in_worker(trace.as_raw_fd()), WatchedThread::new(None)));
    OWN.get_or_init(|| Own {
        header,
        trace: trace.into(),
        interpreter,
        main_thread: std::thread::current().id(),
    });
}

/// Ends this worker, from any of its threads, with what its role came to.
pub(crate) fn end(outcome: Result<(), Failure>) -> ! {
    match outcome {
        Ok(()) => leave(Ending::Returned, None),
        Err(failure) => leave(Ending::Failed, Some(&failure)),
    }
}

/// Ends this worker and its job.
pub(super) fn give_up(failure: &Failure) -> ! {
    leave(Ending::Unfit, Some(failure))
}

fn leave(ending: Ending, failure: Option<&Failure>) -> ! {
    let own = OWN.get().expect("only a worker ends so");
    if is_forked_child() {
        failure.inspect(|failure| crate::fatal::report(failure));
    } else {
        if let Some(failure) = failure {
            let _ = (&own.trace).write_all(failure.message.as_bytes());
            own.header.status.store(failure.status, Relaxed);
            family::note_exposure(own.header);
            Action::replace(libc::SIGALRM, libc::SIG_DFL, 0);
            // SAFETY: it touches no memory.
            unsafe { libc::alarm(LONGEST_FAREWELL) };
        }
        own.header.ending.store(ending as u8, SeqCst);
    }
    let status = failure.map_or(0, |failure| failure.status);
    if std::thread::current().id() == own.main_thread && !IS_ENDING.swap(true, SeqCst) {
        own.interpreter.inspect(|interpreter| interpreter.worker_ends());
        Runtimes::find().flush();
        if !is_forked_child() {
            // SAFETY: the role has made its last call.
            unsafe { libc::exit(status.into()) }
        }
    } else {
        Runtimes::find().flush();
    }
    exit_at_once(status)
}

/// Handlers run last first. Those that the role has registered have had their turn, and the earlier
/// ones are for the end of the rank, unless a task itself calls `exit`.
extern "C" fn skip_the_programs_handlers() {
    if IS_ENDING.load(SeqCst) {
        Runtimes::find().flush();
        exit_at_once(0)
    } else if let Some(own) = OWN.get().filter(|_| !is_forked_child()) {
        family::note_exposure(own.header);
    }
}

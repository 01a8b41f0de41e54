//! Says which task a role had in hand when its code crashed or called `exit`.

#![expect(unsafe_code, reason = "crash handlers")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, AtomicUsize};

use crate::error::Failure;
use crate::fatal::{abort, exit_in_the_end};
use crate::handle::Handle;
use crate::signals::{Action, CRASHES, OVERRUN, at_exit, name};
use crate::worker;

const SPARE_STACK_BYTES: usize = 256 << 10;
/// Another library's crash handler may hang on a damaged heap, so it gets only this many seconds.
const LONGEST_BACKTRACE: u32 = 10;

/// The actions that [`CrashWitness`] has replaced. A handler may be reading them, so they are never freed.
static ON_CRASH: AtomicPtr<Vec<Action>> = AtomicPtr::new(std::ptr::null_mut());
/// A child that the user's code forks has the handlers too.
static WITNESS_PID: AtomicU32 = AtomicU32::new(0);
/// Where a worker's backtrace goes, or −1 in a rank.
static TRACE: AtomicI32 = AtomicI32::new(-1);

/// Where a worker's stack ends. A fault within a frame's size below that is an overflow.
static STACK_END: AtomicUsize = AtomicUsize::new(0);
const LARGEST_FRAME: usize = 64 << 20;

thread_local! {
    /// The handle of a role's thread. It has no destructor, which `exit` would run.
    static WATCHED: Cell<*const Handle<'static>> = const { Cell::new(std::ptr::null()) };
}

/// While it lives, a crash is described before the program's own handler has its turn.
pub(crate) struct CrashWitness(&'static [Action]);

impl CrashWitness {
    /// Names the rows in the hands of a [watched](WatchedThread) thread.
    pub fn in_rank() -> Self {
        Self::install(CRASHES.into_iter())
    }

    /// Sends the backtrace to the descriptor `trace`, so that it is reported with its task.
    pub fn in_worker(trace: c_int) -> Self {
        TRACE.store(trace, Relaxed);
        // What the stack holds already is far less than this.
        let (here, margin) = (std::ptr::from_ref(&trace).addr(), 1 << 20);
        let size = rustix::process::getrlimit(rustix::process::Resource::Stack).current;
        STACK_END.store(size.map_or(0, |size| (here + margin).saturating_sub(size as usize)), Relaxed);
        Self::install(CRASHES.into_iter().chain([OVERRUN]))
    }

    fn install(signals: impl Iterator<Item = c_int> + Clone) -> Self {
        WITNESS_PID.store(std::process::id(), Relaxed);
        let earlier = Box::leak(Box::new(Vec::from_iter(signals.clone().map(Action::of))));
        ON_CRASH.store(earlier, Relaxed);
        let handler = on_crash as extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) as usize;
        for signal in signals {
            Action::replace(signal, handler, libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER);
        }
        Self(earlier)
    }
}

impl Drop for CrashWitness {
    fn drop(&mut self) {
        self.0.iter().for_each(Action::restore);
    }
}

/// Gives this thread's handler room once its own stack has overflowed, and its role to name.
pub(crate) struct WatchedThread<'a> {
    _stack: Vec<u8>,
    earlier: libc::stack_t,
    _handle: Option<&'a Handle<'a>>,
}

impl<'a> WatchedThread<'a> {
    pub fn new(handle: Option<&'a Handle<'a>>) -> Self {
        let mut memory = Vec::<u8>::with_capacity(SPARE_STACK_BYTES);
        let stack =
            libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: SPARE_STACK_BYTES };
        let mut earlier = stack;
        // SAFETY: the memory lives until `drop`, which the raw pointer keeps on this thread.
        unsafe { libc::sigaltstack(&stack, &mut earlier) };
        WATCHED.set(handle.map_or(std::ptr::null(), |handle| std::ptr::from_ref(handle).cast()));
        Self { _stack: memory, earlier, _handle: handle }
    }
}

impl Drop for WatchedThread<'_> {
    fn drop(&mut self) {
        WATCHED.set(std::ptr::null());
        // SAFETY: the description came from `sigaltstack`.
        unsafe { libc::sigaltstack(&self.earlier, std::ptr::null_mut()) };
    }
}

/// Calls `look` if this thread runs a role.
fn with_own_role<T>(look: impl FnOnce(&Handle<'_>) -> T) -> Option<T> {
    // SAFETY: a `WatchedThread` borrows the handle for as long as the pointer is set.
    unsafe { WATCHED.get().as_ref() }.map(look)
}

extern "C" fn on_crash(signal: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    let is_own = WITNESS_PID.load(Relaxed) == std::process::id();
    let trace = Some(TRACE.load(Relaxed)).filter(|&trace| is_own && trace >= 0);
    // SAFETY: the list is never freed, the handlers in it came from `sigaction`, and the calls are
    // async-signal-safe, but for `backtrace`, which the alarm guards.
    unsafe {
        let earlier = (*ON_CRASH.load(Relaxed)).iter().find(|action| action.0 == signal);
        if let Some((rank, rows)) =
            with_own_role(|handle| Some((handle.rank(), handle.in_hand()?))).flatten().filter(|_| is_own)
        {
            let mut line = std::io::Cursor::new([0; 256]);
            let _ =
                writeln!(line, "error: on rank {rank}, {rows} crashed with {}", name(signal).unwrap_or(""));
            libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize);
        }
        let own_stderr =
            trace.map(|trace| (libc::dup(libc::STDERR_FILENO), libc::dup2(trace, libc::STDERR_FILENO)).0);
        let below_the_stack = STACK_END.load(Relaxed).checked_sub(((*details).si_addr() as usize).max(1));
        if let Some(trace) = trace
            .filter(|_| signal == libc::SIGSEGV && below_the_stack.is_some_and(|depth| depth < LARGEST_FRAME))
        {
            let words = b"It has overflowed its stack, which `ulimit -s` can enlarge.\n";
            libc::write(trace, words.as_ptr().cast(), words.len());
        }
        let alarm = libc::alarm(LONGEST_BACKTRACE);
        let handler = earlier.filter(|earlier| earlier.is_handled()).map(|earlier| earlier.1.sa_sigaction);
        if let Some(handler) = handler {
            type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
            std::mem::transmute::<usize, Handler>(handler)(signal, details, context);
        }
        // Some runtimes use faults for their own ends, and go on.
        if handler.is_some() && Action::of(signal).is_handled() {
            libc::alarm(alarm);
            own_stderr.map(|own| (libc::dup2(own, libc::STDERR_FILENO), libc::close(own)));
            return;
        }
        if let Some(trace) = trace {
            let mut frames = [std::ptr::null_mut(); 32];
            let count = libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int);
            // The first two are this handler and its caller, and a recursion shows once.
            for alike in frames[..count as usize].chunk_by(|one, other| one == other).skip(2) {
                libc::backtrace_symbols_fd(alike.as_ptr(), 1, trace);
            }
        }
        Action::replace(signal, libc::SIG_DFL, 0);
        libc::raise(signal);
    }
}

/// The process that runs a job, or 0. A child that a role forks has the exit handler too.
static RUNNING_IN: AtomicU32 = AtomicU32::new(0);

/// While it lives, `exit` is a failure. Fortran's STOP gives status 0, which would pass for success.
pub(crate) struct ExitGuard;

impl ExitGuard {
    pub fn new() -> Self {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| at_exit(on_exit));
        RUNNING_IN.store(std::process::id(), SeqCst);
        Self
    }
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        RUNNING_IN.store(0, SeqCst);
    }
}

extern "C" fn on_exit() {
    if RUNNING_IN.load(SeqCst) == std::process::id() {
        // Another thread may hold a file's lock.
        exit_in_the_end(1);
        worker::Runtimes::find().flush();
        let failure =
            Failure::new("the program called exit() or STOP while its job ran; a role ends by returning");
        with_own_role(|handle| handle.fail(failure.clone()));
        abort(&failure);
    }
}

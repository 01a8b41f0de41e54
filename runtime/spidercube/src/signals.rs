//! The one owner of this process's signals while a job runs. It gives them back when that ends.

#![expect(unsafe_code, reason = "signal and exit handlers")]

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

pub(crate) const STOPS: [c_int; 3] = [libc::SIGUSR1, libc::SIGTERM, libc::SIGINT];
pub(crate) const CRASHES: [c_int; 5] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
/// Asks a worker that has overrun a limit where it is. Runtimes take it for a crash.
pub(crate) const OVERRUN: c_int = libc::SIGXCPU;

static CAUGHT: AtomicI32 = AtomicI32::new(0);
static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// Whether this process is a person's session, which no Ctrl-C is to end.
pub(crate) static IS_ATTENDED: AtomicBool = AtomicBool::new(false);
/// How many catchers live, and the actions that the outermost has replaced.
static CATCHERS: Mutex<(usize, Vec<Action>)> = Mutex::new((0, Vec::new()));

/// The name of a signal that ends processes.
pub(crate) fn name(signal: c_int) -> Option<&'static str> {
    macro_rules! names {
        ($($name:ident)*) => { [$((libc::$name, stringify!($name))),*] };
    }
    let names = names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV
        SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS);
    names.into_iter().find(|(number, _)| *number == signal).map(|(_, name)| name)
}

/// Such as `SIGSEGV`, or `signal 40`.
pub fn describe_signal(signal: c_int) -> String {
    name(signal).map_or(format!("signal {signal}"), str::to_owned)
}

pub(crate) fn is_crash(signal: c_int) -> bool {
    CRASHES.contains(&signal)
}

/// What a process does on a signal.
#[derive(Clone, Copy)]
pub(crate) struct Action(pub c_int, pub libc::sigaction);

impl Action {
    pub fn of(signal: c_int) -> Self {
        // SAFETY: a zeroed action is valid, and the call only fills it.
        unsafe {
            let mut action = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            Self(signal, action)
        }
    }

    pub fn is_handled(&self) -> bool {
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&self.1.sa_sigaction)
    }

    pub fn restore(&self) {
        // SAFETY: the action came from `sigaction`, or is one of this file's handlers.
        unsafe { libc::sigaction(self.0, &self.1, std::ptr::null_mut()) };
    }

    /// Gives the action that it replaces.
    pub fn replace(signal: c_int, handler: libc::sighandler_t, flags: c_int) -> Self {
        let earlier = Self::of(signal);
        // SAFETY: a zeroed action is valid.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        if is_crash(signal) {
            // SAFETY: it only fills the set. A time limit then cannot cut a backtrace short.
            unsafe { libc::sigaddset(&mut action.sa_mask, OVERRUN) };
        }
        Self(signal, action).restore();
        earlier
    }
}

/// While it lives, SIGUSR1, SIGTERM and SIGINT ask for a stop instead of ending the process. A
/// second SIGINT ends it.
pub struct StopSignals(());

impl StopSignals {
    /// Starts to catch them. Catchers nest.
    pub fn catch() -> Self {
        let (catchers, earlier) = &mut *CATCHERS.lock().unwrap_or_else(PoisonError::into_inner);
        if *catchers == 0 {
            CAUGHT.store(0, Relaxed);
            WAS_INTERRUPTED.store(false, Relaxed);
            let handler = note_stop as extern "C" fn(c_int) as usize;
            *earlier = STOPS.map(|signal| Action::replace(signal, handler, libc::SA_RESTART)).into();
        }
        *catchers += 1;
        Self(())
    }

    /// The name of the signal that this process has caught.
    pub fn caught() -> Option<&'static str> {
        Self::number().and_then(name)
    }

    /// For a process that ends now: launchers repeat their signals, and it is to keep its exit status.
    pub fn outlast_repeats() {
        if Self::number().is_some() {
            std::mem::forget(Self::catch());
        }
    }

    pub(crate) fn number() -> Option<c_int> {
        Some(CAUGHT.load(Relaxed)).filter(|&signal| signal != 0)
    }

    /// The program's own actions, which a worker gets.
    pub(crate) fn programs_actions() -> Vec<Action> {
        CATCHERS.lock().unwrap_or_else(PoisonError::into_inner).1.clone()
    }
}

impl Drop for StopSignals {
    fn drop(&mut self) {
        let (catchers, earlier) = &mut *CATCHERS.lock().unwrap_or_else(PoisonError::into_inner);
        *catchers -= 1;
        if *catchers == 0 {
            earlier.drain(..).for_each(|action| action.restore());
        }
    }
}

extern "C" fn note_stop(signal: c_int) {
    CAUGHT.store(signal, Relaxed);
    if signal == libc::SIGINT && WAS_INTERRUPTED.swap(true, Relaxed) && !IS_ATTENDED.load(Relaxed) {
        Action::replace(signal, libc::SIG_DFL, 0);
        // SAFETY: it is async-signal-safe.
        unsafe { libc::raise(signal) };
    }
}

/// Has `handler` called by `exit`, before those that were registered earlier.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler lives as long as this code does.
    unsafe { libc::atexit(handler) };
}

/// Ends this process now. Exit handlers would pull libraries away from under other threads.
pub(crate) fn exit_at_once(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}

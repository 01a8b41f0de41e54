//! Notes in the slots how this process ends: by a crash, by `exit`, on request or on purpose.

#![expect(unsafe_code, reason = "signal and exit handlers")]

use std::cell::Cell;
use std::ffi::c_int;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Once, OnceLock};

use spidercube::Failure;

use super::slots::{ENDING, Ending, FAULT, Fault, SlotFile};

pub(super) const FATAL_SIGNALS: [(c_int, &str); 5] = [
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGABRT, "SIGABRT"),
];

const SPARE_STACK_BYTES: usize = 256 << 10;
/// Another library's crash handler may hang on a damaged heap, so it gets only this many seconds.
const LONGEST_BACKTRACE: u32 = 10;

/// What the first witness found installed for the fatal signals, such as a Fortran runtime's backtrace.
static ON_CRASH: OnceLock<Vec<(c_int, libc::sigaction)>> = OnceLock::new();

/// The slot file while there is something to witness, and otherwise −1.
static FILE: AtomicI32 = AtomicI32::new(-1);
static PROCESS_SLOT: AtomicU64 = AtomicU64::new(0);
static RANK: AtomicU32 = AtomicU32::new(0);
/// A child that the user's code forks has these handlers too.
static PID: AtomicU32 = AtomicU32::new(0);
/// The handler of `StopSignals`.
static ON_TERMINATE: AtomicUsize = AtomicUsize::new(0);

/// The rows in a thread's hands.
#[derive(Clone, Copy)]
pub(crate) struct InHand {
    pub slot: u64,
    pub first: u64,
    pub count: usize,
}

impl std::fmt::Display for InHand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.count {
            1 => write!(f, "row {}", self.first),
            count => write!(f, "row {} or one of the {} taken with it", self.first, count - 1),
        }
    }
}

thread_local! {
    pub(crate) static IN_HAND: Cell<Option<InHand>> = const { Cell::new(None) };
}

/// Witnesses while it lives, which is within the life of its file and of a `StopSignals`.
pub(crate) struct Witness {
    earlier: Vec<(c_int, libc::sigaction)>,
}

impl Witness {
    pub fn begin(slots: &SlotFile) -> Result<Self, Failure> {
        PROCESS_SLOT.store(slots.add_slot("")?, SeqCst);
        RANK.store(slots.rank, SeqCst);
        PID.store(std::process::id(), SeqCst);
        FILE.store(slots.file.as_raw_fd(), SeqCst);
        static HOOKS: Once = Once::new();
        HOOKS.call_once(|| {
            spidercube::before_abort(end_deliberately);
            // SAFETY: the handler lives as long as this code does.
            unsafe { libc::atexit(on_exit) };
        });
        let crashes = FATAL_SIGNALS.map(|(signal, _)| {
            (signal, on_crash as extern "C" fn(c_int), libc::SA_ONSTACK | libc::SA_RESETHAND)
        });
        let handlers = crashes.into_iter().chain([(
            libc::SIGTERM,
            on_terminate as extern "C" fn(c_int),
            libc::SA_RESTART,
        )]);
        // SAFETY: a zeroed action is valid, and the handlers make only async-signal-safe calls.
        let earlier = handlers.map(|(signal, handler, flags)| unsafe {
            let [mut action, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (handler as usize, flags);
            libc::sigaction(signal, std::ptr::null(), &mut earlier);
            if signal == libc::SIGTERM {
                ON_TERMINATE.store(earlier.sa_sigaction, SeqCst);
            }
            libc::sigaction(signal, &action, std::ptr::null_mut());
            (signal, earlier)
        });
        let earlier: Vec<_> = earlier.collect();
        ON_CRASH.get_or_init(|| earlier.clone());
        Ok(Self { earlier })
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        end_deliberately();
        for (signal, earlier) in &self.earlier {
            // SAFETY: the action came from `sigaction`.
            unsafe { libc::sigaction(*signal, earlier, std::ptr::null_mut()) };
        }
    }
}

/// Room for this thread's handler once its own stack has overflowed. Only some runtimes provide it.
pub(crate) struct SpareStack {
    _memory: Vec<u8>,
    earlier: libc::stack_t,
}

impl SpareStack {
    pub fn install() -> Self {
        let mut memory = Vec::<u8>::with_capacity(SPARE_STACK_BYTES);
        let stack =
            libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: SPARE_STACK_BYTES };
        let mut earlier = stack;
        // SAFETY: the memory lives until `drop`, which the raw pointer keeps on this thread.
        unsafe { libc::sigaltstack(&stack, &mut earlier) };
        Self { _memory: memory, earlier }
    }
}

impl Drop for SpareStack {
    fn drop(&mut self) {
        // SAFETY: the description came from `sigaltstack`.
        unsafe { libc::sigaltstack(&self.earlier, std::ptr::null_mut()) };
    }
}

/// Says whether there was anything to witness.
fn write(offset: u64, bytes: &[u8]) -> bool {
    let file = FILE.load(SeqCst);
    let is_witness = file >= 0 && PID.load(SeqCst) == std::process::id();
    if is_witness {
        // SAFETY: the bytes are valid for their length.
        unsafe { libc::pwrite(file, bytes.as_ptr().cast(), bytes.len(), offset as libc::off_t) };
    }
    is_witness
}

fn end_deliberately() {
    write(PROCESS_SLOT.load(SeqCst) + ENDING, &[Ending::Deliberate as u8]);
    FILE.store(-1, SeqCst);
}

/// Notes a fault of this thread, and describes it without allocating.
fn note(fault: Fault, message: &mut impl Write) -> bool {
    let (in_hand, rank) = (IN_HAND.get(), RANK.load(SeqCst));
    let _ = match in_hand {
        Some(rows) => write!(message, "on rank {rank}, {rows} {fault}"),
        None => write!(message, "rank {rank} {fault}"),
    };
    match in_hand {
        Some(rows) => write(rows.slot + FAULT, &fault.encode()),
        // Another role's rows are not its concern, but a thread of a pool may be working on them.
        None if spidercube::is_role_thread() => {
            write(PROCESS_SLOT.load(SeqCst) + ENDING, &[Ending::Deliberate as u8])
        }
        None => write(PROCESS_SLOT.load(SeqCst) + FAULT, &fault.encode()),
    }
}

extern "C" fn on_crash(signal: c_int) {
    let mut line = std::io::Cursor::new([0; 256]);
    let _ = line.write_all(b"error: ");
    let is_witness = note(Fault::Signal(signal as u8), &mut line);
    let _ = line.write_all(b"\n");
    let earlier = ON_CRASH.get().into_iter().flatten().find(|(own, _)| *own == signal);
    // SAFETY: all the calls are async-signal-safe, and the action came from `sigaction`.
    unsafe {
        if is_witness {
            libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize);
        }
        if let Some((_, action)) = earlier {
            libc::sigaction(signal, action, std::ptr::null_mut());
        }
        libc::alarm(LONGEST_BACKTRACE);
        libc::raise(signal);
    }
}

/// Fortran's STOP ends with status 0, which no launcher or script may take for success.
///
/// The bindings have an exit handler too, and the first to run ends the job. Handlers run last first,
/// so this one is registered after theirs, or a STOP would be recorded as an exception.
extern "C" fn on_exit() {
    let mut message = Vec::new();
    if note(Fault::Exit, &mut message) {
        spidercube::abort(&Failure::new(String::from_utf8_lossy(&message)));
    }
}

extern "C" fn on_terminate(signal: c_int) {
    write(PROCESS_SLOT.load(SeqCst) + ENDING, &[Ending::Terminated as u8]);
    let handler = ON_TERMINATE.load(SeqCst);
    if handler != libc::SIG_DFL && handler != libc::SIG_IGN {
        // SAFETY: it is the address of a handler, which needs no more than the signal's number.
        unsafe { std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal) };
    }
}

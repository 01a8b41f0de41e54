//! The process from which a rank's workers are forked.
//!
//! It is a copy of the program at the start of the job, with one thread, so every worker starts from
//! the same state. It passes their output on, buries them, and kills what is left when the rank goes.

#![expect(unsafe_code, reason = "forks, signal masks and waiting for children")]

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;

use libc::pid_t;
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::family;
use super::protocol::Ending;
use crate::interpreter::Interpreter;
use crate::signals::{self, Action, StopSignals};

/// An order is one byte: this, or a signal for the worker.
pub(super) const START: u8 = 0;
/// How much is kept of the end of a worker's output, and of the beginning of its trace.
const OUTPUT_KEPT: usize = 4 << 10;
const TRACE_KEPT: usize = 1 << 20;
/// Sent when the rank dies.
const ORPHANED: i32 = libc::SIGHUP;

/// What the template tells a supervisor of its dead worker, behind a length of four bytes.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Remains {
    /// As `waitpid` gives it.
    pub status: i32,
    pub output: Vec<u8>,
    pub trace: Vec<u8>,
}

/// One worker's place.
struct Place<'a> {
    channel: &'a Channel,
    socket: UnixStream,
    pid: pid_t,
    started: u64,
    /// The other ends of the worker's standard output and error, and of its trace.
    pipes: [Option<File>; 3],
    remains: Remains,
}

/// What a new worker learns from the template.
pub(super) struct Forked {
    pub place: usize,
    pub predecessors: u64,
    pub pipes: [OwnedFd; 3],
}

/// What the template changes for itself, and gives back to each worker.
struct Inheritance {
    mask: libc::sigset_t,
    actions: Vec<Action>,
    open_files: libc::rlimit,
}

struct Template<'a> {
    places: Vec<Place<'a>>,
    signals: File,
    inheritance: Inheritance,
    interpreter: Option<&'static dyn Interpreter>,
}

pub(super) enum Fork {
    /// In the rank: the template's process.
    Rank(pid_t),
    Worker(Forked),
}

/// Forks the template, in which `prepare` runs first. It returns in the rank, and in each worker.
pub(super) fn fork_template(
    channels: &[Channel],
    sockets: Vec<UnixStream>,
    interpreter: Option<&'static dyn Interpreter>,
    prepare: impl FnOnce(),
) -> io::Result<Fork> {
    let (rank, mut actions) = (std::process::id() as pid_t, StopSignals::programs_actions());
    let handled = signals::STOPS.into_iter().chain([libc::SIGCHLD, libc::SIGPIPE, ORPHANED]);
    // SAFETY: the calls fill or read these structures, for which zeros are valid.
    unsafe {
        let (mut blocked, mut mask, mut open_files) = std::mem::zeroed();
        handled.for_each(|signal| _ = libc::sigaddset(&mut blocked, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut mask);
        let forked = fork(interpreter);
        if !matches!(forked, Ok(0)) {
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
            return forked.map(Fork::Rank);
        }
        // A launcher kills the rank's whole group, and the template must live to clean up after that.
        leave_session(rank, ORPHANED);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        actions.push(Action::replace(libc::SIGCHLD, libc::SIG_DFL, 0));
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut open_files);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: open_files.rlim_max, ..open_files });
        let signals = libc::signalfd(-1, &blocked, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
        if signals < 0 {
            libc::_exit(1);
        }
        prepare();
        let place = |(channel, socket)| Place {
            channel,
            socket,
            pid: 0,
            started: 0,
            pipes: Default::default(),
            remains: Remains::default(),
        };
        let mut template = Template {
            places: channels.iter().zip(sockets).map(place).collect(),
            signals: File::from_raw_fd(signals),
            inheritance: Inheritance { mask, actions, open_files },
            interpreter,
        };
        let Some(forked) = template.serve(rank) else {
            template.kill_all();
            libc::_exit(0)
        };
        let Inheritance { mask, actions, open_files } = template.inheritance;
        actions.iter().for_each(Action::restore);
        libc::setrlimit(libc::RLIMIT_NOFILE, &open_files);
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, std::ptr::null_mut());
        Ok(Fork::Worker(forked))
    }
}

fn fork(interpreter: Option<&dyn Interpreter>) -> io::Result<pid_t> {
    let mut error = None;
    let mut fork = || {
        // SAFETY: the child uses no lock that another thread of the library takes.
        let pid = unsafe { libc::fork() };
        error = (pid < 0).then(io::Error::last_os_error);
        pid
    };
    let pid = match interpreter {
        Some(interpreter) => interpreter.fork(&mut fork),
        None => fork(),
    };
    error.map_or(Ok(pid), Err)
}

/// Starts a session, and has `signal` sent when the `parent` dies.
fn leave_session(parent: pid_t, signal: i32) {
    // SAFETY: none of these touches memory.
    unsafe {
        libc::setsid();
        libc::prctl(libc::PR_SET_PDEATHSIG, signal);
        if libc::getppid() != parent {
            libc::_exit(1);
        }
    }
}

impl Template<'_> {
    /// Returns in a new worker, or with `None` once the rank has gone or has closed the sockets.
    fn serve(&mut self, rank: pid_t) -> Option<Forked> {
        loop {
            let descriptors = self.places.iter().flat_map(|place| {
                let [output, errors, trace] =
                    place.pipes.each_ref().map(|pipe| pipe.as_ref().map_or(-1, File::as_raw_fd));
                [output, errors, trace, place.socket.as_raw_fd()]
            });
            let watched = |fd: RawFd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
            let mut polled: Vec<_> = descriptors.chain([self.signals.as_raw_fd()]).map(watched).collect();
            // SAFETY: the list is valid for its length, and the other call touches no memory.
            if unsafe { (libc::poll(polled.as_mut_ptr(), polled.len() as _, -1), libc::getppid()) }.1 != rank
            {
                return None;
            }
            for (at, polled) in polled.as_chunks::<4>().0.iter().enumerate() {
                for pipe in (0..3).filter(|&pipe| polled[pipe].revents != 0) {
                    self.places[at].pass_on(pipe);
                }
                if polled[3].revents != 0 {
                    let mut order = [0];
                    self.places[at].socket.read_exact(&mut order).ok()?;
                    match order {
                        [START] => match self.start(at) {
                            Ok(None) => {}
                            Ok(forked) => return forked,
                            Err(error) => self.places[at].report_failure(&error),
                        },
                        [signal] => self.places[at].signal(signal.into()),
                    }
                }
            }
            self.hear_signals();
        }
    }

    fn start(&mut self, at: usize) -> io::Result<Option<Forked>> {
        let [(output, to_output), (errors, to_errors), (trace, to_trace)] =
            [io::pipe()?, io::pipe()?, io::pipe()?];
        let template = std::process::id() as pid_t;
        let (pid, place) = (fork(self.interpreter)?, &mut self.places[at]);
        if pid == 0 {
            leave_session(template, libc::SIGKILL);
            let pipes = [to_output.into(), to_errors.into(), to_trace.into()];
            return Ok(Some(Forked { place: at, predecessors: place.started, pipes }));
        }
        (place.pid, place.started) = (pid, place.started + 1);
        place.channel.header().pid.store(pid, SeqCst);
        place.pipes = [output, errors, trace].map(|pipe| {
            // SAFETY: it touches no memory.
            unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) };
            Some(OwnedFd::from(pipe).into())
        });
        Ok(None)
    }

    fn hear_signals(&mut self) {
        let mut details = [0; size_of::<libc::signalfd_siginfo>()];
        while self.signals.read_exact(&mut details).is_ok() {
            let signal = i32::from_ne_bytes(*details.first_chunk().expect("it begins with its number"));
            if signals::STOPS.contains(&signal) {
                self.places.iter().for_each(|place| place.channel.mark_touched(signal));
            }
        }
        let mut status = 0;
        // SAFETY: it only fills the status.
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            if let Some(at) = self.places.iter().position(|place| place.pid == pid) {
                family::kill_session(pid);
                self.places[at].report(status);
            }
        }
    }

    fn kill_all(&self) {
        self.places.iter().for_each(|place| family::signal(-place.pid, libc::SIGKILL));
        loop {
            family::descendants(std::process::id() as pid_t)
                .into_iter()
                .for_each(|pid| family::signal(pid, libc::SIGKILL));
            // SAFETY: it needs no place for the status.
            if unsafe { libc::waitpid(-1, std::ptr::null_mut(), 0) } < 0 {
                return;
            }
        }
    }
}

impl Place<'_> {
    /// Reads once from a pipe, and says whether there was anything.
    fn pass_on(&mut self, pipe: usize) -> bool {
        let mut buffer = [0; 1 << 16];
        let bytes = match self.pipes[pipe].as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => &buffer[..count],
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => return false,
            _ => {
                self.pipes[pipe] = None;
                return false;
            }
        };
        let Remains { output, trace, .. } = &mut self.remains;
        let Some(&own) = [libc::STDOUT_FILENO, libc::STDERR_FILENO].get(pipe) else {
            trace.extend_from_slice(&bytes[..bytes.len().min(TRACE_KEPT - trace.len())]);
            return true;
        };
        // SAFETY: the descriptor is never closed. Output that nobody reads is no reason to end a job.
        let _ = ManuallyDrop::new(unsafe { File::from_raw_fd(own) }).write_all(bytes);
        output.extend_from_slice(bytes);
        output.drain(..output.len().saturating_sub(OUTPUT_KEPT));
        true
    }

    fn signal(&self, signal: i32) {
        if self.pid > 0 {
            // A worker that has overrun a limit has not crashed, and leaves no core file.
            let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            // SAFETY: it only reads the limit.
            unsafe { libc::prlimit(self.pid, libc::RLIMIT_CORE, &none, std::ptr::null_mut()) };
            family::signal(self.pid, signal);
        }
    }

    fn report_failure(&mut self, error: &io::Error) {
        self.remains.trace = format!("cannot start a worker process: {error}").into();
        self.channel.header().status.store(1, SeqCst);
        self.channel.header().ending.store(Ending::Unfit as u8, SeqCst);
        self.report(0);
    }

    fn report(&mut self, status: i32) {
        /// A child that has left the session could write for ever.
        const MOST_READS: usize = 32;
        for pipe in 0..self.pipes.len() {
            (0..MOST_READS).take_while(|_| self.pass_on(pipe)).count();
        }
        (self.pid, self.pipes) = Default::default();
        self.channel.header().pid.store(0, SeqCst);
        let remains = Remains { status, ..std::mem::take(&mut self.remains) };
        let remains = postcard::to_stdvec(&remains).expect("it has a fixed structure");
        self.channel.mark_gone();
        // If the rank has gone, the next poll says so.
        let _ = self.socket.write_all(&[&(remains.len() as u32).to_le_bytes(), &remains[..]].concat());
    }
}

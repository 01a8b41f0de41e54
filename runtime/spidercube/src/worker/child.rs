//! A worker as its rank sees it: starting it, ending it, and finding out how it died.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use bytes::BytesMut;

use super::channel::{Channel, Header, SupervisorsEnd, Worker};
use super::family;
use super::protocol::Ending;
use super::template::{Remains, START};
use crate::error::Failure;
use crate::signals;
use crate::tasks::TaskFailure;

/// A worker that has overrun a limit has this long to say where it is.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// The lines that a failure shows of the output.
const OUTPUT_LINES: usize = 10;

pub(super) struct Child<'a> {
    pub end: SupervisorsEnd<'a>,
    /// What it has written, until that makes a frame.
    pub inbox: BytesMut,
    socket: &'a UnixStream,
    /// Why the rank has ended it, and when it is killed if it has not gone by then.
    verdict: Option<(String, Instant)>,
}

/// How a worker has ended.
pub(super) enum End {
    Returned,
    /// It returned this error, or else crashed or exited.
    Faulted(TaskFailure, Option<Failure>),
    Killed(TaskFailure),
    Unfit(Failure),
    /// By SIGUSR1, which nobody sends but to stop a job.
    Warned,
}

/// The template has died, and its workers with it.
pub(super) struct NoTemplate;

impl<'a> Child<'a> {
    pub fn start(channel: &'a Channel, mut socket: &'a UnixStream) -> Result<Self, NoTemplate> {
        let end = SupervisorsEnd::new(channel);
        socket.write_all(&[START]).map_err(|_| NoTemplate)?;
        Ok(Self { end, inbox: BytesMut::new(), socket, verdict: None })
    }

    pub fn header(&self) -> &'a Header {
        self.end.channel.header()
    }

    pub fn pid(&self) -> i32 {
        self.header().pid.load(SeqCst)
    }

    /// Whether its role is over, or the rank has ended it.
    pub fn is_leaving(&self) -> bool {
        self.verdict.is_some() || self.header().ending.load(SeqCst) != 0
    }

    pub fn is_condemned(&self) -> bool {
        self.verdict.is_some()
    }

    /// Ends it for this cause, with a backtrace if there `is_time` for one.
    pub fn condemn(&mut self, cause: String, is_time: bool) {
        self.verdict.get_or_insert((cause, Instant::now() + LAST_WORDS));
        self.signal(if is_time { signals::OVERRUN } else { libc::SIGKILL });
    }

    fn signal(&self, signal: i32) {
        let _the_next_look_finds_a_dead_template = { self.socket }.write_all(&[signal as u8]);
    }

    /// What is due now and then.
    pub fn look(&self) -> Result<(), NoTemplate> {
        if self.verdict.as_ref().is_some_and(|(_, due)| Instant::now() >= *due) {
            self.signal(libc::SIGKILL);
        }
        let flags = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
        match rustix::net::recv(self.socket, &mut [0][..], flags) {
            Ok((0, _)) | Err(rustix::io::Errno::CONNRESET) => Err(NoTemplate),
            _ => Ok(()),
        }
    }

    /// Kills it, and says whether it has gone. A template that is stuck in passing output on is not waited for.
    pub fn kill(&mut self) -> bool {
        self.condemn(String::new(), false);
        let start = Instant::now();
        while start.elapsed() < LAST_WORDS / 2 {
            match self.end.wait(LAST_WORDS / 8) {
                Worker::HasGone => return self.bury().is_ok(),
                Worker::Waits => std::thread::sleep(Duration::from_millis(1)),
                Worker::Computes => {}
            }
        }
        family::kill_session(self.pid());
        false
    }

    /// Once it has gone.
    pub fn bury(&mut self) -> Result<End, NoTemplate> {
        let (mut socket, mut length) = (self.socket, [0; 4]);
        socket.read_exact(&mut length).map_err(|_| NoTemplate)?;
        let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
        socket.read_exact(&mut bytes).map_err(|_| NoTemplate)?;
        let Remains { status, output, trace } = postcard::from_bytes(&bytes).map_err(|_| NoTemplate)?;
        let (status, trace) = (ExitStatus::from_raw(status), String::from_utf8_lossy(&trace));
        let output = String::from_utf8_lossy(&output);
        let lines: Vec<&str> = output.trim_end().lines().collect();
        let failure = |cause: String, traceback: &str| TaskFailure {
            cause,
            traceback: traceback.trim_matches('\n').to_owned(),
            output: lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n"),
            ..TaskFailure::default()
        };
        let header = self.header();
        let error = || Failure { status: header.status.load(SeqCst), message: trace.to_string() };
        let name = signals::describe_signal;
        Ok(match (self.verdict.take(), Ending::of(header.ending.load(SeqCst)), status.signal()) {
            (_, None, Some(signal)) if signals::is_crash(signal) => {
                End::Faulted(failure(format!("crashed with {}", name(signal)), &trace), None)
            }
            (Some((cause, _)), ..) => End::Faulted(failure(cause, &trace), None),
            (_, Some(Ending::Returned), _) => End::Returned,
            (_, Some(Ending::Unfit), _) => End::Unfit(error()),
            (_, Some(Ending::Failed), _) => {
                let (first, rest) = trace.split_once('\n').unwrap_or((&trace, ""));
                End::Faulted(failure(format!("failed: {first}"), rest), Some(error()))
            }
            (_, None, Some(libc::SIGUSR1)) => End::Warned,
            (_, None, Some(signal)) => {
                End::Killed(failure(format!("was killed by {}", name(signal)), &trace))
            }
            (_, None, None) => {
                let cause =
                    format!("ended its process with exit or STOP (status {})", status.code().unwrap_or(0));
                End::Faulted(failure(cause, &trace), None)
            }
        })
    }
}

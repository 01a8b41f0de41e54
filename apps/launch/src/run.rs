//! Follows one run of the program, and ends it if it can no longer end by itself.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use spidercube::{Failure, StopSignals};
use spidercube_durable::{LaunchNotes, SET_ASIDE};

use crate::allocation::Allocation;
use crate::launcher::{LONGEST_END, end, signal};
use crate::watch::{TICK, Watch};

/// Once a rank has failed, the others have this long to say why.
const LAST_WORDS: Duration = Duration::from_secs(10);
/// Output with no line ends is passed on in pieces of this size.
const LONGEST_LINE: u64 = 4096;
const KILLED: u8 = 137;

pub(crate) struct Run<'a> {
    launcher: Child,
    /// The status of each rank that srun says has failed.
    failures: Receiver<u8>,
    notes: &'a LaunchNotes,
    watch: Option<Watch>,
    end: Option<Instant>,
}

impl<'a> Run<'a> {
    pub fn start(
        mut command: Command,
        notes: &'a LaunchNotes,
        allocation: Option<&Allocation>,
        patience: Duration,
        end: Option<Instant>,
    ) -> Result<Self, Failure> {
        let (name, value) = notes.variable();
        let several = allocation.filter(|allocation| allocation.hosts.len() > 1);
        let watch = several.map(|allocation| Watch::start(allocation, &value, patience)).transpose()?;
        if command.get_program() == "srun" {
            command.stderr(Stdio::piped());
        }
        let started = command.env(name, value).spawn();
        let mut launcher = started.map_err(|error| {
            Failure::new(format!("cannot start {}: {error}", command.get_program().display()))
        })?;
        let (failed, failures) = channel();
        if let Some(mut errors) = launcher.stderr.take().map(BufReader::new) {
            std::thread::spawn(move || {
                let mut line = Vec::new();
                while let Ok(1..) = errors.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
                    let _nobody_reads_it = std::io::stderr().write_all(&line);
                    let _the_run_is_over =
                        failed_status(&String::from_utf8_lossy(&line)).map(|status| failed.send(status));
                    line.clear();
                }
            });
        }
        Ok(Self { launcher, failures, notes, watch, end })
    }

    /// Gives its status, and the hosts that have fallen silent.
    pub fn follow(mut self) -> Result<(u8, BTreeSet<String>), Failure> {
        let (mut first_failure, mut has_warned) = (None, false);
        let status = loop {
            if let Some(status) = self.launcher.try_wait()? {
                break status.code().map_or(128 + status.signal().unwrap_or(0), |code| code) as u8;
            }
            std::thread::sleep(TICK);
            // The launchers pass this one on, and would kill the ranks for the others.
            if StopSignals::caught().is_some() && !std::mem::replace(&mut has_warned, true) {
                signal(&self.launcher, Signal::USR1);
            }
            // A rank that ends so after its job leaves the first to whatever it has still to do.
            let is_orderly = |status: &u8| {
                matches!(*status, Failure::BAD_INPUT | SET_ASIDE | Failure::STOPPED) && self.notes.has_work()
            };
            first_failure = first_failure.or(self
                .failures
                .try_iter()
                .find(|status| !is_orderly(status))
                .zip(Some(Instant::now())));
            let verdict = match first_failure {
                _ if self.end.is_some_and(|end| Instant::now() >= end) => Some(Failure::STOPPED),
                _ if self.watch.as_mut().is_some_and(|watch| !watch.tick().is_empty()) => Some(KILLED),
                // An abort kills all ranks, and srun then ends by itself with its status.
                Some((KILLED, at)) if at.elapsed() > LAST_WORDS / 3 => Some(KILLED),
                Some((status, at)) if at.elapsed() > LAST_WORDS => Some(status),
                _ => None,
            };
            if let Some(status) = verdict {
                end(&mut self.launcher);
                break status;
            }
        };
        // The rest of what it has printed.
        while self.failures.recv_timeout(LONGEST_END).is_ok() {}
        // Open MPI 5's mpirun can end with 0 when it has lost a host.
        let status = if status == 0 && self.notes.has_unfinished_work() { Failure::FAILED } else { status };
        let has_failed = !matches!(status, 0 | Failure::BAD_INPUT | SET_ASIDE | Failure::STOPPED)
            && StopSignals::caught().is_none();
        Ok((status, self.watch.filter(|_| has_failed).map(Watch::roll_call).unwrap_or_default()))
    }
}

/// That in a line such as `srun: error: n2: tasks 3-4: Exited with exit code 1`. Any other cause is a signal.
fn failed_status(line: &str) -> Option<u8> {
    let (_host, rest) = line.split_once("srun: error: ")?.1.split_once(": task")?;
    let (_tasks, cause) = rest.trim_end().split_once(": ")?;
    cause.strip_prefix("Exited with exit code ").map_or(Some(KILLED), |code| code.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_a_task_is_a_failure() {
        let lines = [
            "n2: tasks 3-4: Exited with exit code 75\n",
            "n1: task 0: Segmentation fault\n",
            "Node failure on n3\n",
        ];
        assert_eq!(
            lines.map(|line| failed_status(&format!("srun: error: {line}"))),
            [Some(75), Some(KILLED), None]
        );
    }
}

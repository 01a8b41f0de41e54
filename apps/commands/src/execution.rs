//! Runs one command in a worker.

#![expect(unsafe_code, reason = "only `wait4` gives one child's memory")]

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use spidercube::{Failure, Handle, Record, describe_signal};

use crate::capture::Capture;
use crate::entry::Entry;

/// How often the rank hears what a command has printed so far, since a limit kills the worker with it.
const REPORTS_EVERY: Duration = Duration::from_millis(50);
/// The lines of its complaints that a failure shows at once.
const LINES_SHOWN: usize = 10;

/// A worker that overruns is to end in silence, since its own backtrace says nothing of the command.
pub(crate) fn prepare() {
    // SAFETY: it installs no handler.
    unsafe { libc::signal(libc::SIGXCPU, libc::SIG_DFL) };
}

/// Runs `process` to its end, and completes its `entry`. Any status but 0 is a failure.
pub(crate) fn execute(
    handle: &Handle<'_>,
    mut process: std::process::Command,
    mut entry: Entry,
    output_limit: usize,
) -> Result<Entry, Failure> {
    let start = Instant::now();
    let spawned = process.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child =
        spawned.map_err(|error| Failure::new(format!("`{}` cannot start: {error}", entry.command)))?;
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut streams = pipes.map(|pipe| (pipe.map(File::from), Capture::new(output_limit)));
    let (mut looked, mut has_news) = (start, false);
    let (status, peak_memory) = loop {
        has_news |= read_some(&mut streams, REPORTS_EVERY);
        let is_silent = streams.iter().all(|(pipe, _)| pipe.is_none());
        if !is_silent && looked.elapsed() < REPORTS_EVERY {
            continue;
        }
        looked = Instant::now();
        // What it has left running may keep the pipes open.
        if let Some(ended) = wait(child.id(), false)? {
            while looked.elapsed() < REPORTS_EVERY && read_some(&mut streams, Duration::ZERO) {}
            break ended;
        }
        if std::mem::take(&mut has_news) {
            [entry.stdout, entry.stderr] = streams.each_ref().map(|(_, capture)| capture.to_vec().into());
            handle.leave_evidence(Record::of(&entry).0);
        }
        if let Some(ended) = if is_silent { wait(child.id(), true)? } else { None } {
            break ended;
        }
    };
    [entry.stdout, entry.stderr] = streams.map(|(_, capture)| capture.to_vec().into());
    (entry.seconds, entry.peak_memory) = (start.elapsed().as_secs_f64(), peak_memory);
    entry.status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
    if status.success() {
        return Ok(entry);
    }
    handle.leave_evidence(Record::of(&entry).0);
    let end = match status.signal() {
        Some(signal) => format!("was ended by {}", describe_signal(signal)),
        None => format!("ended with status {}", entry.status),
    };
    let complaints = String::from_utf8_lossy(&entry.stderr);
    let lines = Vec::from_iter(complaints.lines());
    let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
    Err(Failure::new(format!("`{}` {end}\n{last}", entry.command.replace('\n', " "))))
}

/// Reads once from each pipe that has something within `patience`, and says whether any had.
fn read_some(streams: &mut [(Option<File>, Capture); 2], patience: Duration) -> bool {
    let open = streams.iter().filter_map(|(pipe, _)| pipe.as_ref());
    let mut polled = Vec::from_iter(open.map(|pipe| PollFd::new(pipe, PollFlags::IN)));
    if polled.is_empty() || poll(&mut polled, Timespec::try_from(patience).ok().as_ref()).is_err() {
        return false;
    }
    let are_ready = Vec::from_iter(polled.iter().map(|pipe| !pipe.revents().is_empty()));
    let (mut buffer, mut has_read) = ([0; 1 << 14], false);
    let open = streams.iter_mut().filter(|(pipe, _)| pipe.is_some());
    for ((pipe, capture), _) in open.zip(are_ready).filter(|(_, is_ready)| *is_ready) {
        match pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => {
                capture.add(&buffer[..count]);
                has_read = true;
            }
            _ => *pipe = None,
        }
    }
    has_read
}

/// The status and the peak memory of a child that has ended.
fn wait(child: u32, blocks: bool) -> std::io::Result<Option<(ExitStatus, u64)>> {
    // SAFETY: the call only fills these, for which zeros are valid.
    unsafe {
        let (mut status, mut usage): (i32, libc::rusage) = std::mem::zeroed();
        match libc::wait4(child as i32, &mut status, if blocks { 0 } else { libc::WNOHANG }, &mut usage) {
            0 => Ok(None),
            ..0 => Err(std::io::Error::last_os_error()),
            _ => Ok(Some((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024))),
        }
    }
}

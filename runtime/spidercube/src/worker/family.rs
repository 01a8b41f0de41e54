//! A process and those below it, as the kernel shows them.

#![expect(unsafe_code, reason = "system calls on processes")]

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use libc::pid_t;

use super::channel::Header;
use crate::signals::Action;

/// Every process below `pid`, parents first.
pub(super) fn descendants(pid: pid_t) -> Vec<pid_t> {
    let (mut family, mut searched) = (vec![pid], 0);
    while let Some(parent) = family.get(searched) {
        searched += 1;
        for thread in std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let children = std::fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            family.extend(children.split_whitespace().filter_map(|child| child.parse::<pid_t>().ok()));
        }
    }
    family.split_off(1)
}

/// A negative `pid` names a group. One that has gone needs no signal.
pub(super) fn signal(pid: pid_t, signal: i32) {
    if pid.abs() > 1 {
        // SAFETY: it touches no memory.
        unsafe { libc::kill(pid, signal) };
    }
}

/// Kills a worker and what it has started. What has left its session stays until the job ends.
pub(super) fn kill_session(worker: pid_t) {
    signal(-worker, libc::SIGKILL);
    let names = std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let pids = names.filter_map(|name| name.to_str()?.parse::<pid_t>().ok());
    // SAFETY: it touches no memory.
    pids.filter(|&pid| worker > 1 && unsafe { libc::getsid(pid) } == worker)
        .for_each(|pid| signal(pid, libc::SIGKILL));
}

/// The bytes of some lines of a file such as `/proc/PID/status`.
fn bytes_of(pid: pid_t, file: &str, fields: &[&str]) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let lines =
        text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| fields.contains(name));
    lines.filter_map(|(_, size)| size.trim().strip_suffix(" kB")?.parse::<u64>().ok()).sum::<u64>() << 10
}

/// The memory of a process that no file backs.
pub(super) fn memory(pid: pid_t) -> u64 {
    bytes_of(pid, "status", &["RssAnon", "VmSwap"])
}

/// Whether a worker and its children have added more than `limit` to the `inherited` memory.
pub(super) fn exceeds(worker: pid_t, inherited: u64, limit: u64) -> bool {
    let (own, children) = (memory(worker).saturating_sub(inherited), descendants(worker));
    // A forked child counts its parent's pages as its own, and telling them apart takes long.
    let unshared = |&child: &pid_t| bytes_of(child, "smaps_rollup", &["Private_Dirty", "SwapPss"]);
    own + children.iter().map(|&child| memory(child)).sum::<u64>() > limit
        && own + children.iter().map(unshared).sum::<u64>() > limit
}

/// Notes whether this worker has had a child, or handles a stop signal. Python always handles SIGINT.
pub(super) fn note_exposure(header: &Header) {
    if header.is_exposed.load(Relaxed) {
        return;
    }
    // SAFETY: the calls only fill these structures, for which zeros are valid.
    let has_had_children = unsafe {
        let (mut usage, mut child): (libc::rusage, libc::siginfo_t) = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage.ru_maxrss > 0
            || libc::waitid(libc::P_ALL, 0, &mut child, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) == 0
    };
    if has_had_children
        || [libc::SIGTERM, libc::SIGUSR1].iter().any(|&signal| Action::of(signal).is_handled())
    {
        header.is_exposed.store(true, SeqCst);
    }
}

/// Waits for a child that has been told to end, and kills one that is stuck.
pub(super) fn reap(child: pid_t) {
    const PATIENCE: Duration = Duration::from_secs(1);
    let start = Instant::now();
    // SAFETY: it needs no place for the status.
    while unsafe { libc::waitpid(child, std::ptr::null_mut(), libc::WNOHANG) } == 0 {
        if start.elapsed() > PATIENCE {
            descendants(child).into_iter().chain([child]).for_each(|pid| signal(pid, libc::SIGKILL));
        }
        // Not even that ends one that waits for a stalled disk.
        if start.elapsed() > 2 * PATIENCE {
            return;
        }
        std::thread::sleep((start.elapsed() / 8).max(Duration::from_micros(100)));
    }
}

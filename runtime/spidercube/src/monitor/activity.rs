//! What one thread is doing, as its calls note it for other threads to read.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spidercube_engine::{TableId, Time};

use super::status::{FailedTask, Latencies, MOST_NAMED, TimedTask};
use crate::tasks::TaskFailure;

const COMPUTING: u64 = 0;
const ENDED: u64 = 1;
const PAUSED: u64 = 2;
const IN_COLLECTIVE: u64 = 3;
const ON_TABLE: u64 = 4;
const NO_KEY: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Doing {
    Computing,
    Ended,
    Paused,
    InCollective,
    OnTable(TableId),
}

/// What one thread of a role is doing. Only that thread writes it.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Activity {
    doing: AtomicU64,
    calls: AtomicU64,
    waiting_since: AtomicU64,
    waited: AtomicU64,
    /// The first row in hand, how many there are, and how often they have changed.
    row: AtomicU64,
    rows: AtomicU64,
    holds: AtomicU64,
    /// The process of its worker, or 0.
    worker: AtomicU64,
    notes: Mutex<Notes>,
}

/// The rows in a thread's hands.
#[derive(Clone, Copy)]
pub(crate) struct InHand {
    pub first: Option<u64>,
    pub count: u64,
}

impl fmt::Display for InHand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.first, self.count) {
            (None, _) => f.write_str("a row"),
            (Some(first), 1) => write!(f, "row {first}"),
            (Some(first), count) => write!(f, "row {first} or one of the {} taken with it", count - 1),
        }
    }
}

/// What a role says of itself.
#[derive(Serialize, Deserialize)]
pub(crate) enum Note {
    Rows(Vec<u64>),
    Done(u64, Vec<Duration>),
    Backlog(u64),
}

/// What a role has said of its progress since the last beat.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Notes {
    pub done: u64,
    pub latencies: Latencies,
    pub backlog: u64,
    pub largest_backlog: u64,
    /// Of its tasks: the longest of each trip, and the slowest of all.
    pub task_times: Latencies,
    pub slowest: Vec<TimedTask>,
    /// How many are set aside, the first of them, and the longest that any attempt took to fail.
    pub failed: u64,
    pub failures: Vec<FailedTask>,
    pub longest_failure: Time,
}

impl Notes {
    pub fn fail(&mut self, key: u64, failure: &TaskFailure, longest: Time) {
        (self.failed, self.longest_failure) = (self.failed + 1, longest);
        if self.failures.len() < MOST_NAMED {
            self.failures.push(FailedTask { key, failure: failure.clone() });
        }
    }
}

impl Activity {
    /// Whether it is in its own code, and not in a call that waits.
    pub fn is_computing(&self) -> bool {
        self.doing() == Doing::Computing
    }

    #[inline]
    pub fn count_call(&self) {
        self.calls.store(self.calls.load(Relaxed).wrapping_add(1), Relaxed);
    }

    #[inline]
    pub fn begin(&self, doing: Doing, now: Time) {
        self.waiting_since.store(now, Relaxed);
        let code = match doing {
            Doing::Computing => COMPUTING,
            Doing::Ended => ENDED,
            Doing::Paused => PAUSED,
            Doing::InCollective => IN_COLLECTIVE,
            Doing::OnTable(table) => ON_TABLE + table as u64,
        };
        self.doing.store(code, Relaxed);
    }

    #[inline]
    pub fn end_wait(&self, waited: Time) {
        self.doing.store(COMPUTING, Relaxed);
        self.waited.store(self.waited.load(Relaxed) + waited, Relaxed);
        self.count_call();
    }

    #[inline]
    pub fn hold(&self, first: Option<u64>, rows: usize) {
        self.row.store(first.unwrap_or(NO_KEY), Relaxed);
        self.rows.store(rows as u64, Relaxed);
        self.holds.store(self.holds().wrapping_add(1), Relaxed);
        self.count_call();
    }

    pub fn holds(&self) -> u64 {
        self.holds.load(Relaxed)
    }

    pub fn set_worker(&self, pid: i32) {
        self.worker.store(pid as u64, Relaxed);
    }

    pub fn worker(&self) -> Option<u32> {
        Some(self.worker.load(Relaxed) as u32).filter(|&pid| pid > 0)
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().expect("noting does not panic")
    }

    pub fn note(&self, note: Note) {
        match note {
            Note::Rows(keys) => self.hold(keys.first().copied(), keys.len()),
            Note::Done(rows, latencies) => {
                let mut notes = self.notes();
                notes.done += rows;
                latencies.into_iter().for_each(|latency| notes.latencies.count(latency));
            }
            Note::Backlog(rows) => {
                let mut notes = self.notes();
                (notes.backlog, notes.largest_backlog) = (rows, notes.largest_backlog.max(rows));
            }
        }
    }

    pub fn doing(&self) -> Doing {
        match self.doing.load(Relaxed) {
            COMPUTING => Doing::Computing,
            ENDED => Doing::Ended,
            PAUSED => Doing::Paused,
            IN_COLLECTIVE => Doing::InCollective,
            code => Doing::OnTable((code - ON_TABLE) as TableId),
        }
    }

    pub fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    /// All its time outside its own code.
    pub fn waited(&self, now: Time) -> Time {
        let current =
            if self.is_computing() { 0 } else { now.saturating_sub(self.waiting_since.load(Relaxed)) };
        self.waited.load(Relaxed) + current
    }

    pub fn in_hand(&self) -> Option<InHand> {
        let (first, count) = (self.row.load(Relaxed), self.rows.load(Relaxed));
        (count > 0).then_some(InHand { first: Some(first).filter(|&key| key != NO_KEY), count })
    }
}

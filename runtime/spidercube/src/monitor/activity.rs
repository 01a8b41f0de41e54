//! What one thread is doing, as its calls note it for other threads to read.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use spidercube_engine::{TableId, Time};

use super::status::Latencies;

const COMPUTING: u64 = 0;
const ENDED: u64 = 1;
const PAUSED: u64 = 2;
const IN_COLLECTIVE: u64 = 3;
const ON_TABLE: u64 = 4;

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
pub struct Activity {
    doing: AtomicU64,
    calls: AtomicU64,
    waiting_since: AtomicU64,
    waited: AtomicU64,
    /// The row in hand, and how many there are.
    row: AtomicU64,
    rows: AtomicU64,
    pub(crate) notes: Mutex<Notes>,
}

/// What a role has said of its progress since the last beat.
#[derive(Default)]
pub(crate) struct Notes {
    pub done: u64,
    pub latencies: Latencies,
    pub backlog: u64,
    pub largest_backlog: u64,
}

impl Activity {
    /// Whether it is in its own code, and not in a call that waits.
    pub fn is_computing(&self) -> bool {
        self.doing() == Doing::Computing
    }

    #[inline]
    pub(crate) fn count_call(&self) {
        self.calls.store(self.calls.load(Relaxed).wrapping_add(1), Relaxed);
    }

    #[inline]
    pub(crate) fn begin(&self, doing: Doing, now: Time) {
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
    pub(crate) fn end_wait(&self, waited: Time) {
        self.doing.store(COMPUTING, Relaxed);
        self.waited.store(self.waited.load(Relaxed) + waited, Relaxed);
        self.count_call();
    }

    pub(crate) fn hold(&self, first: u64, rows: usize) {
        self.row.store(first, Relaxed);
        self.rows.store(rows as u64, Relaxed);
    }

    pub(crate) fn doing(&self) -> Doing {
        match self.doing.load(Relaxed) {
            COMPUTING => Doing::Computing,
            ENDED => Doing::Ended,
            PAUSED => Doing::Paused,
            IN_COLLECTIVE => Doing::InCollective,
            code => Doing::OnTable((code - ON_TABLE) as TableId),
        }
    }

    pub(crate) fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    /// All its time outside its own code.
    pub(crate) fn waited(&self, now: Time) -> Time {
        let current =
            if self.is_computing() { 0 } else { now.saturating_sub(self.waiting_since.load(Relaxed)) };
        self.waited.load(Relaxed) + current
    }

    /// The first row in hand, and how many there are.
    pub(crate) fn held(&self) -> (Option<u64>, u64) {
        let rows = self.rows.load(Relaxed);
        ((rows > 0).then(|| self.row.load(Relaxed)), rows)
    }
}

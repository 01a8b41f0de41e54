//! Why and by when a job winds down.

use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use spidercube_engine::TableId;

use crate::signals::{self, StopSignals};

/// How long the tasks in hand may go on after a person's Ctrl-C, after a SIGTERM, which a kill
/// follows, and after a warning of an end that is not known.
const DRAIN_AFTER_INTERRUPT: Duration = Duration::from_secs(2);
const DRAIN_AFTER_TERMINATION: Duration = Duration::from_secs(10);
const DRAIN_AFTER_WARNING: Duration = Duration::from_secs(20);
/// How long a job then has to save and end, unless its time limit is nearer.
const LONGEST_CLOSING: Duration = Duration::from_secs(10);

/// Why a job winds down before its work is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    /// A rank or a worker has caught this signal.
    Signal(i32),
    /// Its [deadline](crate::Watch::deadline) has come.
    TimeLimit,
    /// Many tasks have failed, and none has ever succeeded.
    Hopeless,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Signal(signal) => signals::name(signal).unwrap_or("a signal"),
            Self::TimeLimit => "the time limit",
            Self::Hopeless => "the failure of every task",
        })
    }
}

/// Why this rank winds down, once it does, and the table that then takes no more rows.
#[derive(Default)]
pub(crate) struct Stopping {
    pub table: Option<TableId>,
    /// When to wind down without a signal, and how long tasks may go on after that.
    pub deadline: Option<(Instant, Duration)>,
    pub(super) began: OnceLock<(Stop, Instant)>,
}

impl Stopping {
    #[inline]
    pub fn cause(&self) -> Option<Stop> {
        self.began.get().map(|(cause, _)| *cause)
    }

    pub fn begin(&self, cause: Stop) {
        self.began.get_or_init(|| (cause, Instant::now()));
    }

    /// Begins if this process has a reason to.
    pub fn notice(&self) {
        let is_late = self.deadline.is_some_and(|(deadline, _)| Instant::now() >= deadline);
        let cause = StopSignals::number().map(Stop::Signal).or(is_late.then_some(Stop::TimeLimit));
        cause.filter(|_| self.table.is_some()).inspect(|&cause| self.begin(cause));
    }

    /// When the tasks in hand are given up.
    pub fn gives_up_at(&self) -> Option<Instant> {
        let (&(cause, began), last) =
            (self.began.get()?, self.deadline.map(|(deadline, drain)| deadline + drain));
        let after = |drain: Duration| Some(last.map_or(began + drain, |last| last.min(began + drain)));
        match cause {
            Stop::Signal(libc::SIGINT) | Stop::Hopeless => after(DRAIN_AFTER_INTERRUPT),
            Stop::Signal(libc::SIGTERM) => after(DRAIN_AFTER_TERMINATION),
            Stop::Signal(_) | Stop::TimeLimit => last.or(after(DRAIN_AFTER_WARNING)),
        }
    }

    /// When the job ends, whatever its threads are doing.
    pub fn ends_at(&self) -> Option<Instant> {
        let end = self.gives_up_at()? + LONGEST_CLOSING;
        Some(self.deadline.map_or(end, |(deadline, drain)| end.min(deadline + drain.mul_f64(1.7))))
    }
}

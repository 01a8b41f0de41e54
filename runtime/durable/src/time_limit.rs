//! When a run winds down by itself.

use std::time::Duration;

use crate::slurm;

/// How long a run may work before it saves what it has and stops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeLimit {
    /// Until shortly before the end of the Slurm job that it is in, and otherwise for ever.
    #[default]
    FromSlurm,
    /// This long.
    After(Duration),
    /// For ever.
    Never,
}

impl TimeLimit {
    pub(crate) fn left(self) -> Option<Duration> {
        match self {
            Self::FromSlurm => slurm::time_left().map(|left| left.saturating_sub(slurm::margin(left))),
            Self::After(limit) => Some(limit),
            Self::Never => None,
        }
    }
}

/// How long the tasks in hand may go on after a run has worked for `time`: half of the margin.
pub(crate) fn time_to_drain(time: Duration) -> Duration {
    slurm::margin(time.saturating_add(time / 9)) / 2
}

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

/// Reads a time above zero, such as `90s` or `1h 30min`. A bare number counts seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|time| !time.is_zero())
}

/// How long the tasks in hand may go on after a run has worked for `time`: half of the margin.
pub(crate) fn time_to_drain(time: Duration) -> Duration {
    slurm::margin(time.saturating_add(time / 9)) / 2
}

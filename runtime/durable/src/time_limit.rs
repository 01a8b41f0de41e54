//! When a run winds down by itself.

use std::process::Command;
use std::time::{Duration, SystemTime};

/// A run in Slurm stops with a tenth of its time left, within these bounds.
const SHORTEST_MARGIN: Duration = Duration::from_secs(5);
const LONGEST_MARGIN: Duration = Duration::from_secs(120);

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
            Self::FromSlurm => left_in_slurm()
                .map(|left| left.saturating_sub((left / 10).clamp(SHORTEST_MARGIN, LONGEST_MARGIN))),
            Self::After(limit) => Some(limit),
            Self::Never => None,
        }
    }
}

/// How long the tasks in hand may go on after a run has worked for `time`: half of the margin.
pub(crate) fn time_to_drain(time: Duration) -> Duration {
    (time / 9).clamp(SHORTEST_MARGIN, LONGEST_MARGIN) / 2
}

fn left_in_slurm() -> Option<Duration> {
    let job = std::env::var("SLURM_JOB_ID").ok()?;
    // `squeue` knows of a limit that was changed after the start, and a container has only the variable.
    let answer =
        Command::new("squeue").args(["--noheader", "--format=%A %L", &format!("--jobs={job}")]).output();
    let Some(answer) = answer.ok().filter(|answer| answer.status.success()) else {
        let end = Duration::from_secs(std::env::var("SLURM_JOB_END_TIME").ok()?.parse().ok()?);
        return Some(end.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?));
    };
    // The id of an array's last task also names the whole array.
    String::from_utf8_lossy(&answer.stdout)
        .lines()
        .find_map(|line| parse(line.strip_prefix(&job)?.strip_prefix(' ')?))
}

/// Reads `[[days-]hours:]minutes:seconds`.
fn parse(text: &str) -> Option<Duration> {
    let fields = text.trim().rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    fields.map(|(field, unit)| Some(Duration::from_secs(field.parse::<u64>().ok()? * unit))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurm_times_are_read() {
        let seconds =
            ["0:59", "1:02:03", "2-00:00:01", "UNLIMITED"].map(|text| parse(text).map(|time| time.as_secs()));
        assert_eq!(seconds, [Some(59), Some(3723), Some(172_801), None]);
    }
}

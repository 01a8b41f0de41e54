//! What Slurm says of the job that this process is in.

use std::process::Command;
use std::time::{Duration, SystemTime};

/// A run stops with a tenth of its time left, within these bounds.
const SHORTEST_MARGIN: Duration = Duration::from_secs(5);
const LONGEST_MARGIN: Duration = Duration::from_secs(120);

/// How long before its limit a run stops that has this much time `left` at its start.
pub fn margin(left: Duration) -> Duration {
    (left / 10).clamp(SHORTEST_MARGIN, LONGEST_MARGIN)
}

/// The time until its limit, if it has one.
pub fn time_left() -> Option<Duration> {
    // `squeue` knows of a limit that was changed after the start, and a container has only the variable.
    let from_variable = || {
        let end = std::env::var("SLURM_JOB_ID").and(std::env::var("SLURM_JOB_END_TIME")).ok()?;
        Some(Duration::from_secs(end.parse().ok()?).saturating_sub(SystemTime::UNIX_EPOCH.elapsed().ok()?))
    };
    ask_about_job("%L").map_or_else(from_variable, |text| parse(&text))
}

/// One field in `squeue`'s format, if that answers.
pub fn ask_about_job(field: &str) -> Option<String> {
    let (job, mut squeue) = (std::env::var("SLURM_JOB_ID").ok()?, Command::new("squeue"));
    // The user's own defaults could filter the job out.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
        squeue.env_remove(name);
    }
    let answer = squeue
        .args(["--noheader", &format!("--format=%A {field}"), &format!("--jobs={job}")])
        .output()
        .ok()?;
    // The id of an array's last task also names the whole array.
    let text = String::from_utf8_lossy(&answer.stdout);
    text.lines().find_map(|line| Some(line.strip_prefix(&job)?.strip_prefix(' ')?.to_owned()))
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

//! Lengths of time on the command line.

use std::time::Duration;

use spidercube_durable::TimeLimit;

const EXPECTED: &str = "expected a time above zero, such as 90s, 15min or '1h 30min'";

/// A bare number counts seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|time| !time.is_zero()).ok_or(EXPECTED)
}

pub fn parse_time_limit(text: &str) -> Result<TimeLimit, String> {
    match text {
        "none" => Ok(TimeLimit::Never),
        _ => parse_duration(text).map(TimeLimit::After).map_err(|expected| format!("{expected}, or none")),
    }
}

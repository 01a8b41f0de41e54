//! Lengths of time on the command line.

use std::time::Duration;

use spidercube_durable::TimeLimit;

const EXPECTED: &str = "expected a time above zero, such as 90s, 15min or '1h 30min'";

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    spidercube_durable::parse_duration(text).ok_or(EXPECTED)
}

pub fn parse_time_limit(text: &str) -> Result<TimeLimit, String> {
    match text {
        "none" => Ok(TimeLimit::Never),
        _ => parse_duration(text).map(TimeLimit::After).map_err(|expected| format!("{expected}, or none")),
    }
}

//! Reads the JSON that a job's monitor writes.

use std::io::{BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use spidercube::{RunRecord, STATUS_VERSION, Status};
use spidercube_files::{Error, Result};

const MAX_BYTES: u64 = 1 << 28;

/// A [`Status`] or a [`RunRecord`], from `json` of the file at `path`.
/// Other text is refused as being `unlike` it, such as "no status file".
pub fn read_job_json<T: DeserializeOwned>(json: impl Read, path: &Path, unlike: &str) -> Result<T> {
    let unknown = |error| Error::input(path, format!("this is {unlike} ({error})"));
    let json: serde_json::Value =
        serde_json::from_reader(BufReader::new(json.take(MAX_BYTES))).map_err(unknown)?;
    match json["format_version"].as_u64() {
        Some(other) if !(1..=STATUS_VERSION.into()).contains(&other) => Err(Error::input(
            path,
            format!("the JSON's format_version is {other}, but this program reads 1 to {STATUS_VERSION}"),
        )),
        _ => T::deserialize(&json).map_err(|error| match what_it_is(&json) {
            Some(advice) => Error::input(path, advice),
            None => unknown(error),
        }),
    }
}

/// The two kinds of file are easily given to each other's command.
fn what_it_is(json: &serde_json::Value) -> Option<&'static str> {
    if RunRecord::deserialize(json).is_ok() {
        Some("this is the record of a run, not a status file; give it to `spidercube report`")
    } else {
        Status::deserialize(json)
            .ok()
            .map(|_| "this is a status file, not the record of a run; give it to `spidercube status`")
    }
}

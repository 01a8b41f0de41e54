//! Reads the JSON that a job's monitor writes.

use std::io::{BufReader, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use spidercube::STATUS_VERSION;
use spidercube_files::{Error, Result};

const MAX_BYTES: u64 = 1 << 28;

/// A [`Status`](spidercube::Status) or a [`RunRecord`](spidercube::RunRecord), from `json` of the file at `path`.
/// Other text is refused as being `unlike` it, such as "no status file".
pub fn read_job_json<T: DeserializeOwned>(json: impl Read, path: &Path, unlike: &str) -> Result<T> {
    let unknown = |error| Error::input(path, format!("this is {unlike} ({error})"));
    let json: serde_json::Value =
        serde_json::from_reader(BufReader::new(json.take(MAX_BYTES))).map_err(unknown)?;
    match json["format_version"].as_u64() {
        Some(other) if other != u64::from(STATUS_VERSION) => Err(Error::input(
            path,
            format!("the JSON's format_version is {other}, but this program reads {STATUS_VERSION}"),
        )),
        _ => serde_json::from_value(json).map_err(unknown),
    }
}

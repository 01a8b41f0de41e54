//! One self-contained HTML page of a result's physics, and of how its job ran. `docs/report.md` describes it.
#![forbid(unsafe_code)]

mod alignment;
mod chart;
mod job_json;
mod page;
mod physics;
mod run;
mod statistics;

use std::path::{Path, PathBuf};

use spidercube_events::{ColumnReader, ResultReader};
use spidercube_files::{Error, Result};

pub use crate::job_json::read_job_json;
use crate::page::Section;

/// The page for a result of `reconstruct`, for that of any durable work, for a run record, or for the file of `align`.
/// `truth` is empty, or has the raw file of each of the result's inputs.
pub fn report(path: &Path, truth: &[PathBuf]) -> Result<String> {
    let file = ColumnReader::open_if_hdf5(path)?;
    let mut sections: Vec<Section> = match file.as_ref().map(ResultReader::of).transpose()?.flatten() {
        Some(result) => physics::sections(&result, truth)?,
        None if truth.is_empty() => Vec::new(),
        None => {
            return Err(Error::input(
                path,
                "this is no result of `reconstruct`, so it has no use for --truth",
            ));
        }
    };
    if file.is_none() && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        return Ok(page::render(&path.display().to_string(), &[alignment::of_file(path)?]));
    }
    if let Some(result) = file.as_ref().filter(|_| !sections.is_empty()) {
        sections.extend(alignment::of_result(result, path)?);
    }
    match run::read_record(path, file.as_ref())? {
        Some(record) => sections.extend(run::sections(&record)),
        None if sections.is_empty() => {
            return Err(Error::input(
                path,
                "this holds neither reconstructed events nor the record of a run",
            ));
        }
        None => {}
    }
    Ok(page::render(&path.display().to_string(), &sections))
}

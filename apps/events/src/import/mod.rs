//! Turns other programs' files into raw files.

mod acts;
mod event_files;
mod hit_list;
mod modules;
mod origins;
mod placement;
mod table;
mod trackml;

use std::path::Path;

pub use acts::import_acts;
pub use hit_list::{CsvOptions, import_csv};
pub use table::length_unit;
pub use trackml::import_trackml;

use crate::{Provenance, RawTotals};

/// Where an import goes.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    /// The raw file to make.
    pub path: &'a Path,
    /// Whether it may replace a file.
    pub force: bool,
    /// What it records of its origin.
    pub provenance: &'a Provenance,
}

/// What an import did.
#[derive(Clone, Debug, Default)]
pub struct Imported {
    /// What the raw file holds.
    pub totals: RawTotals,
    /// What the user should know about how the input was read.
    pub notes: Vec<String>,
}

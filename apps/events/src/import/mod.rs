//! Turns other programs' files into raw files and detector files.

mod acts;
mod detector_file;
mod event_files;
mod geometry;
mod heading;
mod hit_list;
mod hit_row;
mod layers;
mod modules;
mod origins;
mod placement;
mod table;
mod trackml;
mod values;

use std::path::Path;

pub use acts::import_acts;
pub use detector_file::{ByVolume, DetectorOptions, import_detector};
pub use heading::length_unit;
pub use hit_list::import_csv;
pub use hit_row::CsvOptions;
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

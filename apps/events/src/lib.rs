//! Raw and reconstructed events in HDF5 files, and importers for other formats.
//!
//! docs/file-formats.md describes the files.
#![forbid(unsafe_code)]

mod faults;
mod growing_columns;
mod header;
pub mod import;
mod lists;
mod raw_reader;
mod raw_writer;
mod source_column;
mod submission;
mod text;

pub use header::{FORMAT_VERSION, Provenance, RECO as RECO_FORMAT};
pub use lists::{read_input_list, read_text};
pub use raw_reader::RawReader;
pub use raw_writer::{RawContent, RawTotals, RawWriter};
pub use spidercube_files::{Error, Result, check_output};
pub use submission::{SubmissionTotals, write_submission};
pub use text::load_detector;

//! Writes and reads raw files, reads results, and converts from and to other programs' formats.
//!
//! docs/file-formats.md describes the files.
#![forbid(unsafe_code)]

mod column_reader;
mod faults;
mod growing_columns;
mod header;
pub mod import;
mod lists;
mod raw_reader;
mod raw_writer;
mod result_reader;
mod source_column;
mod submission;
mod text;
mod truth_reader;

pub use column_reader::{ColumnReader, Offsets};
pub use header::{Provenance, RECO as RECO_FORMAT, RECO_VERSION, spare_raw_file};
pub use lists::{read_input_list, read_text};
pub use raw_reader::RawReader;
pub use raw_writer::{RawContent, RawTotals, RawWriter};
pub use result_reader::{ResultEvent, ResultReader, ResultTrack};
pub use spidercube_files::{Error, Result, check_output};
pub use submission::{SubmissionTotals, write_submission};
pub use text::load_detector;
pub use truth_reader::{TrueEvent, read_truth};

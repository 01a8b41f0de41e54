//! Raw and reconstructed events in HDF5 files, and importers for other formats.
//!
//! docs/file-formats.md describes the files.
#![forbid(unsafe_code)]

mod columns;
mod error;
mod header;
pub mod import;
mod output;
mod raw_reader;
mod raw_writer;
mod reco_writer;
mod sequential;
mod source_column;
mod submission;
mod text;

pub use error::{Error, Result};
pub use header::Provenance;
pub use output::check_output;
pub use raw_reader::RawReader;
pub use raw_writer::{RawContent, RawTotals, RawWriter};
pub use reco_writer::{RecoTotals, RecoWriter};
pub use sequential::{BLOCK_BYTES, reconstruct_sequentially};
pub use submission::{SubmissionTotals, write_submission};
pub use text::load_detector;

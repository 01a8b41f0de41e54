//! Raw and reconstructed events in HDF5 files, and importers for other formats.
//!
//! docs/file-formats.md describes the files.
#![forbid(unsafe_code)]

mod columns;
mod header;
pub mod import;
mod raw_reader;
mod raw_writer;
mod reco_writer;
mod sequential;
mod source_column;
mod text;

pub use header::Provenance;
pub use raw_reader::RawReader;
pub use raw_writer::{RawContent, RawTotals, RawWriter};
pub use reco_writer::{RecoTotals, RecoWriter};
pub use sequential::{BLOCK_BYTES, reconstruct_sequentially};
pub use spidercube_files::{Error, Result, check_output};
pub use text::load_detector;

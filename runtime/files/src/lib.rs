//! Outputs that appear whole or not at all, and table rows as HDF5 columns. It needs no MPI.
#![forbid(unsafe_code)]

mod attributes;
mod column_file;
mod datasets;
mod error;
mod origin;
mod output;

pub use attributes::{Attribute, hdf5_version, only_string, open_hdf5, set_text, text};
pub use column_file::{Bookmark, ColumnFile, Header};
pub use datasets::{Dataset, Source, Tally};
pub use error::{Error, Result, root_cause};
pub use origin::{CREATOR, command_line};
pub use output::{PendingFile, check_output, rename_synced, replace_own_file, write_atomically};

//! Files that are whole or absent after any crash, and table rows as HDF5 columns. It needs no MPI.

mod attributes;
mod checksums;
mod claim;
mod column_file;
mod column_reader;
mod datasets;
mod disk;
mod error;
mod folder;
mod frame;
mod origin;
mod output;
mod position;
mod real_disk;
mod structure;
mod versioned;

pub use attributes::{Attribute, hdf5_version, only_string, open_hdf5, set_text, text, without_locks};
pub use checksums::{Checksums, Reading};
pub use claim::Claim;
pub use column_file::{ColumnFile, write_columns};
pub use column_reader::{ColumnReader, RowBlocks};
pub use datasets::{Dataset, Source, Tally};
pub use disk::{Access, Disk, DiskFile, Process, folder_of, if_found};
pub use error::{Error, Result, root_cause};
pub use folder::{Draft, Folder, has_extension, leading_number};
pub use frame::{Frame, Stretch};
pub use origin::{CREATOR, command_line};
pub use output::{PendingFile, check_output, write_atomically};
pub use position::Position;
pub use real_disk::RealDisk;
pub use structure::{Array, Header};
pub use versioned::{WORK_VERSION, from_json, to_json};

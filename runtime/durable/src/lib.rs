//! Work that survives a batch system. `docs/durable-work.md` describes it.
//!
//! Each row of a table of tasks has a key, and is done once the row of a table of results with
//! that key is on disk. A rerun skips what is done, and the last run merges the results into one
//! HDF5 file, in the order of their keys.

mod build;
mod digest;
mod done;
mod finished;
mod finishing;
mod folder;
mod identity;
mod inheritance;
mod inspect;
mod launch_notes;
mod ledger;
mod libraries;
mod options;
mod outcome;
mod parts;
mod paths;
mod recovery;
mod set_aside;
mod shape;
#[cfg(test)]
mod simulation;
pub mod slurm;
mod store;
mod sums;
mod taker;
mod time_limit;
mod work;

pub use spidercube_files::{Array, Attribute, Dataset, Source, Tally};

pub use finished::Finished;
pub use inspect::Inspection;
pub use launch_notes::LaunchNotes;
pub use libraries::hash_of;
pub use options::{Arrays, Durable, Start};
pub use outcome::{Outcome, SET_ASIDE, Totals};
pub use parts::Parts;
pub use store::Store;
pub use sums::{LabelledSums, Term};
pub use taker::{Hold, Taker};
pub use time_limit::{TimeLimit, parse_duration};
pub use work::Work;

use spidercube::{Failure, warn};

/// Keys, as runs.
type Keys = rangemap::RangeInclusiveSet<u64>;

fn cannot(action: &str, path: &std::path::Path, cause: impl std::fmt::Display) -> Failure {
    Failure::new(format!("cannot {action} {}: {cause}", path.display()))
}

//! Work that survives a batch system. `docs/durable-work.md` describes it.
//!
//! Each row of a table of tasks has a key, and is done once the row of a table of results with
//! that key is on disk. A rerun skips what is done, and the last run merges the results into one
//! HDF5 file, in the order of their keys.
//!
//! ```no_run
//! use spidercube::{Job, Layout, Row};
//! use spidercube_durable::Durable;
//!
//! #[derive(Row)]
//! struct Task {
//!     number: u64,
//! }
//!
//! #[derive(Row)]
//! struct Root {
//!     number: u64,
//!     root: f64,
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     spidercube::launch(|world| {
//!         let mut job = Job::new(Layout::from_file("farm.toml")?);
//!         let (tasks, roots) = (job.table("tasks")?, job.table("results")?);
//!         let work = Durable::new("roots.h5").open(world, &job, tasks, roots, "number")?;
//!         job.role("generator", move |handle| {
//!             Ok(handle.insert_batch(tasks, (0..1000).map(|number| Task { number }))?)
//!         });
//!         job.role("worker", work.worker(|Task { number }| Ok(Root { number, root: (number as f64).sqrt() })));
//!         work.run(world, job)?.check()
//!     })
//! }
//! ```

mod blame;
mod claim;
mod folder;
mod identity;
mod inspect;
mod options;
mod outcome;
mod parts;
mod recovery;
mod store;
mod taker;
mod time_limit;
mod work;

pub use spidercube_files::{Attribute, Dataset, Source, Tally};

pub use inspect::Inspection;
pub use options::{Durable, Start};
pub use outcome::{Outcome, SET_ASIDE, Totals};
pub use parts::Parts;
pub use store::Store;
pub use taker::{Hold, Taker};
pub use time_limit::TimeLimit;
pub use work::Work;

use spidercube::Failure;

/// The version of every file in a work folder, and of the attribute `durable` of a result.
const FORMAT_VERSION: u32 = 1;

/// Keys, as runs.
type Keys = rangemap::RangeInclusiveSet<u64>;

/// Keeps the difference between bad input and other failures.
pub fn file_failure(error: spidercube_files::Error) -> Failure {
    match error {
        spidercube_files::Error::BadInput(message) => Failure::bad_input(message),
        spidercube_files::Error::Other(message) => Failure::new(message),
    }
}

fn cannot(action: &str, path: &std::path::Path, cause: impl std::fmt::Display) -> Failure {
    Failure::new(format!("cannot {action} {}: {cause}", path.display()))
}

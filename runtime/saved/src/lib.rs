//! Saves a table of any placement as HDF5 files, and loads it on any number of ranks.
//!
//! A saved table is a folder with one file for each part, and a manifest that lists them. The
//! manifest is replaced last and in one step, so a crash leaves the earlier save or the new one.
//! `docs/tables-reference.md` has the format.
//!
//! ```no_run
//! # fn role(handle: &spidercube::Handle<'_>, workers: spidercube::Group, runs: spidercube::Table<spidercube::Record>)
//! # -> Result<(), spidercube::Failure> {
//! use spidercube_saved::{Existing, load, save};
//!
//! load(handle, workers, runs, "yesterday")?;
//! save(handle, workers, runs, "today", Existing::Refuse)?;
//! # Ok(()) }
//! ```
#![forbid(unsafe_code)]

mod agree;
mod load;
mod manifest;
mod part;
mod save;
#[cfg(test)]
mod simulation;

pub use load::load;
pub use save::{Existing, save};

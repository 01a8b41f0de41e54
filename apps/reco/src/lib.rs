//! The reconstruction job: a generator reads raw events into one table, workers reconstruct them
//! into another, and a writer makes one file.
#![forbid(unsafe_code)]

mod farm;
mod generator;
mod input;
mod rows;
mod worker;
mod writer;

pub use farm::{FARM_LAYOUT, Outcome, Progress, Request, reconstruct};

use spidercube::Failure;

/// Keeps the difference between bad input and other failures.
pub fn file_failure(error: spidercube_events::Error) -> Failure {
    match error {
        spidercube_events::Error::BadInput(message) => Failure::bad_input(message),
        spidercube_events::Error::Other(message) => Failure::new(message),
    }
}

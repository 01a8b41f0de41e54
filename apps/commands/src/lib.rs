//! Farms a command line over a list of items, as `spidercube run` does, and reads back what each did.

mod build;
mod capture;
mod entry;
mod execution;
mod job;
mod scratch;
mod template;

pub use entry::{Entry, read_log};
pub use job::{Request, Tally, run};
pub use template::{Command, Template};

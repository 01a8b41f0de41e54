//! What a job needs of a language whose runtime has a lock, buffers and signals of its own.

use std::ffi::OsString;

use crate::error::Failure;

/// A variable of a worker's environment, with its new value or `None` if it is removed.
pub type Variable = (OsString, Option<OsString>);

/// The interpreter that runs a job's roles. Each call comes from the thread that runs the job, or
/// from that thread's copy in a worker.
pub trait Interpreter: Sync {
    /// Runs its signal handlers, while that thread waits. A failure ends the job.
    fn handle_signals(&self) -> Result<(), Failure>;

    /// Whether a person is at it, whose session is to outlive a failed job of one rank.
    fn is_interactive(&self) -> bool;

    /// Writes out what it has buffered, which every worker would otherwise write again.
    fn prepare_for_workers(&self);

    /// Calls `fork`, which gives 0 in the child, at a moment that suits it.
    fn fork(&self, fork: &mut dyn FnMut() -> i32) -> i32;

    /// Only the first worker carries on with the program's random numbers.
    fn worker_starts(&self, is_first: bool, variables: &[Variable]);

    /// Writes out what the worker has buffered.
    fn worker_ends(&self);
}

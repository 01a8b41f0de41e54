//! What can go wrong in a call, and what ends a job.

use std::any::Any;
use std::fmt;

use serde::{Deserialize, Serialize};
use spidercube_engine::{BadInput, MAX_ROW_BYTES, PredicateError};

/// Why a call on a table or a group failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The layout does not let this role make this call.
    #[error("role `{role}` cannot {action} table `{table}`; add it to that table's `{list}` in the layout")]
    NotAllowed {
        /// The caller.
        role: String,
        /// What it tried.
        action: &'static str,
        /// The table.
        table: String,
        /// The key of the layout that would allow it.
        list: &'static str,
    },
    /// `select_and_delete` on this replicated table.
    #[error("rows cannot be taken from table `{0}`, which is replicated; use select or delete")]
    Replicated(String),
    /// `select_last` on this table, which has no order.
    #[error("table `{0}` has no last row; give it placement = \"ordered\" and a `key` in the layout")]
    NotOrdered(String),
    /// The predicate does not suit the table's columns.
    #[error("in table `{0}`, {1}")]
    Predicate(String, PredicateError),
    /// A row for this table, of this size, is past the limit.
    #[error("a row for table `{0}` has {1} bytes, and the limit is {MAX_ROW_BYTES} (1 GiB)")]
    RowTooLarge(String, usize),
    /// A [`Record`](crate::Record) for this table does not have these columns.
    #[error("a row for table `{0}` does not have its columns {1}")]
    WrongColumns(String, String),
    /// An insert came after this thread closed the table, or after a self-feeding one ended.
    #[error("table `{0}` is closed, so no row can be inserted")]
    Closed(String),
    /// The job [winds down](crate::Watch::stops_at). A role that returns this error ends quietly.
    #[error("the job is stopping, so table `{0}` takes no more rows")]
    Stopping(String),
    /// The job is ending, and those that this call waits for have gone. A role that returns this ends quietly too.
    #[error("the job is stopping")]
    Stopped,
    /// A process that a task has forked made a call.
    #[error("tables cannot be used by a process that a task has forked; pass its results to the task")]
    ForkedChild,
    /// An insert would wait for ever.
    #[error("table `{0}` is full, and no consumer is left to take from it")]
    Abandoned(String),
    /// Every thread of the job waits for another. The text says who waits for what.
    #[error("deadlock: every thread waits, and nothing is on its way\n{0}")]
    Deadlock(String),
    /// The role is not in the group that it called a collective on.
    #[error("role `{0}` called a collective on a group that it is not in")]
    NotAMember(String),
    /// The members of a group did not make the same collective call.
    #[error(
        "the members of a group must make the same collective call; a sum needs equal lengths, \
         and integers from all or floats from all (0 is an integer, 0.0 a float); and exactly one broadcasts"
    )]
    Mismatch,
    /// This role sees only the durable tasks of one run, and asked for a sum.
    #[error(
        "role `{0}` takes durable tasks, so after a resume its sum would lack those of earlier runs; \
         put the terms in the results, and add them up from the output"
    )]
    PartialSum(String),
    /// The table or group was declared on another job.
    #[error("a table or group of another job was used; declare it on this one")]
    OtherJob,
}

/// What is wrong with a layout, where, and how to mend it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LayoutError(pub(crate) String);

/// The message and exit status with which a program ends. Any error converts to one with `?`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, crate::Row)]
pub struct Failure {
    /// The exit status.
    pub status: u8,
    /// What went wrong.
    pub message: String,
}

impl Failure {
    /// The status of any failure that has none of its own.
    pub const FAILED: u8 = 1;
    /// The status for bad arguments or input.
    pub const BAD_INPUT: u8 = 2;
    /// The status of a job that has stopped early and can be resumed.
    pub const STOPPED: u8 = 75;

    /// A failure with status 1.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { status: Self::FAILED, message: message.to_string() }
    }

    /// A failure with status 2, for bad arguments or input.
    pub fn bad_input(message: impl fmt::Display) -> Self {
        Self { status: Self::BAD_INPUT, message: message.to_string() }
    }
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let any: &dyn Any = &error;
        match any.downcast_ref() {
            Some(Error::Stopping(_) | Error::Stopped) => {
                Self { status: Self::STOPPED, message: error.to_string() }
            }
            Some(Error::Predicate(..)) => Self::bad_input(error),
            _ if any.is::<LayoutError>() || any.is::<PredicateError>() => Self::bad_input(error),
            _ if error.source().is_some_and(|source| source.is::<BadInput>()) => Self::bad_input(error),
            _ => Self::new(error),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

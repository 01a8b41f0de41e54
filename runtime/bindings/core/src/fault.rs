//! Why a foreign caller's call failed.

use std::fmt::Display;

use spidercube::{Error, Failure};

/// The kinds that callers can tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A null pointer, a bad size or predicate, or a row that lacks a column.
    Argument,
    /// No such table, column or role.
    Name,
    /// A value that its column or its variable cannot hold.
    Type,
    /// The call is not possible here or now.
    State,
    /// The table is closed, or nobody is left to take from it.
    Closed,
    /// Every thread of the job waits.
    Deadlock,
    /// The job winds down, and its next run makes this task again.
    Stopping,
    /// A file could not be read or written.
    File,
}

/// A failed call.
#[derive(Clone, Debug)]
pub struct Fault {
    /// Its kind.
    pub kind: Kind,
    /// Its cause, and how to mend it.
    pub message: String,
}

/// A result with a [`Fault`].
pub type Result<T> = std::result::Result<T, Fault>;

impl Kind {
    /// A fault of this kind.
    #[cold]
    pub fn because(self, message: impl Display) -> Fault {
        Fault { kind: self, message: message.to_string() }
    }
}

impl Fault {
    #[cold]
    pub(crate) fn in_column(self, table: &str, column: &str) -> Self {
        self.kind.because(format!("in column `{column}` of table `{table}`, {}", self.message))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Predicate(..) | Error::RowTooLarge(..) | Error::Mismatch => Kind::Argument,
            Error::WrongColumns(..) => Kind::Type,
            Error::Closed(_) | Error::Abandoned(_) => Kind::Closed,
            Error::Deadlock(_) => Kind::Deadlock,
            Error::Stopping(_) | Error::Stopped => Kind::Stopping,
            _ => Kind::State,
        };
        kind.because(error)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let status = if fault.kind == Kind::Stopping { Self::STOPPED } else { 1 };
        Self { status, message: fault.message }
    }
}

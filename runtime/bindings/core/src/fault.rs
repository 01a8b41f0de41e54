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

/// A failed call. It is one pointer, so that the results of calls that succeed stay in registers.
#[derive(Clone, Debug)]
pub struct Fault(Box<(Kind, String)>);

/// A result with a [`Fault`].
pub type Result<T> = std::result::Result<T, Fault>;

impl Kind {
    /// A fault of this kind.
    #[cold]
    pub fn because(self, message: impl Display) -> Fault {
        Fault(Box::new((self, message.to_string())))
    }
}

impl Fault {
    /// Its kind, and its cause with how to mend it.
    pub fn into_parts(self) -> (Kind, String) {
        *self.0
    }

    #[cold]
    pub(crate) fn in_column(self, table: &str, column: &str) -> Self {
        let (kind, message) = self.into_parts();
        kind.because(format!("in column `{column}` of table `{table}`, {message}"))
    }
}

impl From<Error> for Fault {
    #[cold]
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
        let (kind, message) = fault.into_parts();
        Self { status: if kind == Kind::Stopping { Self::STOPPED } else { Self::FAILED }, message }
    }
}

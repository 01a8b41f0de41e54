//! What a caller asks of the engine, and what it gets back.

use serde::{Deserialize, Serialize};

use spidercube_topology::Rank;

use crate::plan::TableId;
use crate::predicate::Filter;
use crate::rows::Rows;

/// Nanoseconds since any fixed moment. Only one rank's times are ever compared.
pub type Time = u64;

/// A thread's position among this rank's callers. Each has at most one call in progress.
pub type HandleId = usize;

/// A `select` in progress on this rank.
pub type CursorId = u64;

/// How long a call waits for rows or room. It always waits for the answers of other ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    /// Until it succeeds, or no longer can.
    Forever,
    /// Until this time, and then it looks once more.
    Until(Time),
}

impl Wait {
    /// Looks once.
    pub const NO: Wait = Wait::Until(0);

    pub(crate) fn is_over(self, now: Time) -> bool {
        matches!(self, Self::Until(deadline) if deadline <= now)
    }

    pub(crate) fn deadline(self) -> Option<Time> {
        match self {
            Self::Forever => None,
            Self::Until(deadline) => Some(deadline),
        }
    }
}

/// The most that one call returns. The first row always fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// Rows.
    pub rows: usize,
    /// Their encoded size.
    #[serde(with = "mostly_unlimited")]
    pub bytes: usize,
}

/// Sends `usize::MAX` as 0, which takes one byte and not ten.
mod mostly_unlimited {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[inline]
    pub fn serialize<S: Serializer>(limit: &usize, serializer: S) -> Result<S::Ok, S::Error> {
        limit.wrapping_add(1).serialize(serializer)
    }

    #[inline]
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
        usize::deserialize(deserializer).map(|sent| sent.wrapping_sub(1))
    }
}

impl Limit {
    /// At most this many rows.
    pub const fn rows(rows: usize) -> Self {
        Self { rows, bytes: usize::MAX }
    }

    /// As many rows as fit into this many bytes.
    pub const fn bytes(bytes: usize) -> Self {
        Self { rows: usize::MAX, bytes }
    }
}

impl From<usize> for Limit {
    fn from(rows: usize) -> Self {
        Self::rows(rows)
    }
}

/// A request for matching rows from wherever there are some.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetch {
    /// Which rows.
    pub filter: Filter,
    /// How many.
    pub limit: Limit,
    /// Whether they leave the table, as in `select_and_delete`.
    pub remove: bool,
}

/// Rows that a caller may put back into their table.
#[derive(Debug)]
#[must_use = "the table cannot end until the loan has"]
pub struct Loan {
    pub(crate) table: TableId,
    pub(crate) charge: u64,
    pub(crate) rows: u64,
    pub(crate) stolen: u64,
}

impl Loan {
    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows as usize
    }
}

/// The rows of a whole table at one moment, which the parts keep until some rank reads them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The rank that took it, and its serial number there.
    pub id: (Rank, u64),
    /// The ranks that keep some, in the order of the table's sequence.
    pub holders: Vec<Rank>,
}

/// The end of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// It did what was asked.
    Done,
    /// A fetch or a page found these rows.
    Rows(Rows),
    /// No row matched in time.
    NotYet,
    /// No row matches and none will come, or a cursor has no more.
    Ended,
    /// A select has begun.
    Cursor(CursorId),
    /// A snapshot has been taken.
    Snapshot(Snapshot),
    /// A delete removed this many rows.
    Deleted(u64),
    /// An insert ran out of time after accepting this many rows.
    Full(usize),
    /// An insert found the table full and every consumer gone.
    Abandoned,
    /// An insert came after the caller closed the table, or after it ended.
    Closed,
    /// The result of a collective.
    Combined(crate::collective::Contribution),
    /// Every caller of the job waits for another. The text says who waits for what.
    Deadlock(String),
}

/// What one rank did with one table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// Rows that its callers inserted.
    pub inserted_rows: u64,
    /// Their encoded size.
    pub inserted_bytes: u64,
    /// Rows that its callers took, and that were inserted into its own part.
    pub local_takes: u64,
    /// Rows that its callers took, and that came from another part.
    pub stolen_takes: u64,
    /// The encoded size of both.
    pub taken_bytes: u64,
    /// Rows that its callers read without taking them.
    pub selected_rows: u64,
    /// Rows that its callers deleted.
    pub deleted_rows: u64,
    /// Rows that its part of an ordered table handed to a neighbour.
    pub rebalanced_rows: u64,
    /// Requests that its part of an ordered table passed on, because their sender's map was stale.
    pub forwarded_requests: u64,
    /// Rows in its part now.
    pub held_rows: u64,
    /// The most of its capacity that its part ever used.
    pub peak_bytes: u64,
    /// Nanoseconds that its callers spent in calls that had to wait.
    pub waited_ns: u64,
}

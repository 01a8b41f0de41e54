//! What each thread asked and was told, and when.

use serde::{Deserialize, Serialize};
use spidercube_engine::{Counters, RoleSet, TableId, Time};

use crate::row::{Condition, ModelRow};

/// One call. A `timeout` of `None` waits for ever.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is the table operation of that name")]
pub enum Op {
    Insert {
        table: TableId,
        rows: Vec<ModelRow>,
        timeout: Option<Time>,
    },
    Flush(TableId),
    Close(TableId),
    /// `select_and_delete` of up to `most` rows, or the one-row `select`.
    Fetch {
        table: TableId,
        condition: Condition,
        most: usize,
        remove: bool,
        timeout: Option<Time>,
    },
    /// Reads all rows or gives up after `most`, and dawdles before it starts.
    Select {
        table: TableId,
        condition: Condition,
        most: usize,
        dawdle: Time,
    },
    /// `select_last`.
    Last(TableId, Condition),
    /// Takes a snapshot and reads all of it.
    Snapshot(TableId),
    Delete(TableId, Condition),
    Combine(RoleSet, Collective, u64),
    Compute(Time),
}

/// A collective on one number from each member.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Collective {
    /// The total.
    Sum,
    /// The total of the members before.
    PrefixSum,
    /// The one number that is not zero.
    Broadcast,
}

/// The end of a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// It did what was asked.
    Done,
    /// These rows.
    Rows(Vec<ModelRow>),
    /// No row matched in time.
    NotYet,
    /// No row matches, and none will.
    Ended,
    /// The count of a delete, or the result of a collective.
    Number(u64),
    /// Only this many rows were accepted in time.
    Full(usize),
    /// The table is full and has no consumer left.
    Abandoned,
    /// The table has ended.
    Closed,
    /// Everybody waits.
    Deadlock,
}

/// A call with its times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// What was asked.
    pub op: Op,
    /// Just before it was.
    pub start: Time,
    /// What came of it.
    pub reply: Reply,
    /// Just after it came.
    pub end: Time,
}

/// The life of one thread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadHistory {
    /// In order.
    pub calls: Vec<Call>,
    /// Just before it ended.
    pub ended: Time,
}

/// A whole run, on one clock.
#[derive(Clone, Debug, PartialEq)]
pub struct History {
    /// In the order of the scenario's threads.
    pub threads: Vec<ThreadHistory>,
    /// By rank and then by table, at the end.
    pub counters: Vec<Vec<Counters>>,
}

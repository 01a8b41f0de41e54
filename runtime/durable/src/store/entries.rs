//! What saved results are read as: entries in the order of their keys, from segments that describe themselves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spidercube::{Failure, Schema};
use spidercube_files::{Dataset, Position};

use crate::Totals;

/// What a segment says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub name: String,
    /// When its job first started.
    pub job: u64,
    pub part: u64,
    /// Its rows stand in for tasks that are set aside.
    pub stands_in: bool,
    /// How often its rows have been compacted, and the segments that it was last made from.
    pub level: u32,
    pub replaces: Vec<String>,
    pub first_key: u64,
    pub last_key: u64,
    /// Where its entries end.
    pub bytes: u64,
    pub totals: Totals,
    /// The total of each column that a dataset has the running sum of.
    #[serde(default)]
    pub running_sums: BTreeMap<usize, i64>,
    /// The file that now has the sums of its rows.
    pub sums: Option<String>,
    /// These are found out when it is read.
    pub is_version_1: bool,
    pub is_renamed: bool,
}

/// A key that is done.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub key: u64,
    /// That of its task, or [`UNKNOWN`](crate::digest::UNKNOWN).
    pub digest: u64,
    /// Its result, if that is kept.
    pub row: Option<&'a [u8]>,
}

pub(crate) trait Entries {
    /// Moves to the next entry, and gives its key.
    fn advance(&mut self) -> Result<Option<u64>, ReadError>;
    fn entry(&self) -> Entry<'_>;
}

pub(crate) enum ReadError {
    /// The file's name, and what is wrong with it.
    Damaged(String, &'static str),
    /// A key, and the two segments that have it. `None` is the finished result.
    Doubled(u64, [Option<Box<Segment>>; 2]),
    Other(Failure),
}

impl From<Failure> for ReadError {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

impl From<spidercube_files::Error> for ReadError {
    fn from(error: spidercube_files::Error) -> Self {
        Self::Other(Failure::from(error))
    }
}

/// Counts keys, and those of their rows that are kept.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Count {
    pub keys: u64,
    pub rows: Position,
}

impl Count {
    pub fn none(datasets: &[Dataset]) -> Self {
        Self { keys: 0, rows: Position::first(datasets) }
    }

    pub fn pass(&mut self, schema: &Schema, entry: Entry<'_>) {
        self.keys += 1;
        entry.row.inspect(|row| self.rows.pass(schema, row));
    }

    pub fn add(&mut self, other: &Self) {
        self.keys += other.keys;
        self.rows.add(&other.rows);
    }
}

/// The end of a pair of blocks: its offset, its last key, and all the segment's entries up to there.
#[derive(Serialize, Deserialize)]
pub(crate) struct Mark {
    pub offset: u64,
    pub last_key: u64,
    pub count: Count,
}

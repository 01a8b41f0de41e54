//! The table in which another program offers calibration sets.

use spidercube::{ALL, Failure, Handle, Job, Record, Row, Table};

use super::{CalibrationSet, OFFERS};

/// The table has at least this many of a set's columns, from the first on. The others are lists.
const REQUIRED_COLUMNS: usize = 6;
/// An empty list is encoded as a length of 0.
const EMPTY_LIST: [u8; 4] = [0; 4];

#[derive(Clone, Copy)]
pub(crate) struct Offers {
    table: Table<Record>,
    missing_columns: usize,
}

impl Offers {
    pub fn declare(job: &mut Job<'_>) -> Result<Self, Failure> {
        let mut columns = CalibrationSet::schema();
        let all = columns.0.len();
        let given = job.layout().tables()[OFFERS].columns().map_or(all, |given| given.0.len());
        columns.0.truncate(given.max(REQUIRED_COLUMNS));
        Ok(Self { table: job.records(OFFERS, Some(&columns))?, missing_columns: all - columns.0.len() })
    }

    /// Waits for at most so many.
    pub fn take(self, handle: &Handle<'_>, most: usize) -> Result<Vec<CalibrationSet>, Failure> {
        let missing = EMPTY_LIST.repeat(self.missing_columns);
        let completed = |Record(row)| Record([&row[..], &missing].concat().into()).to();
        Ok(handle.select_and_delete_batch(self.table, ALL, most)?.into_iter().map(completed).collect())
    }
}

//! One thread's view of a table: the row that it is writing, and the rows that it has at hand.

mod find;
mod read;
mod write;

use std::time::Duration;

use spidercube::{Handle, Predicate, Record, Records, Schema, Selection, Table};

pub use find::Search;

use crate::draft::Draft;
use crate::fault::{Fault, Kind, Result};

/// A table as one thread of a role uses it.
pub struct OpenTable<'a> {
    pub(crate) name: &'a str,
    handle: &'a Handle<'a>,
    pub(crate) table: Table<Record>,
    schema: &'a Schema,
    draft: Draft,
    /// What the latest call found, and the one of them that is read.
    rows: Records,
    current: usize,
    /// The latest predicate, so that a loop parses its own once.
    parsed: (String, Predicate),
    /// Further conditions on the next call.
    conditions: Vec<Predicate>,
    selections: Vec<(u64, Selection<'a, Record>)>,
}

impl<'a> OpenTable<'a> {
    pub(crate) fn new(handle: &'a Handle<'a>, name: &'a str, table: Table<Record>) -> Result<Self> {
        let schema = handle.columns(table)?;
        Ok(Self {
            name,
            handle,
            table,
            schema,
            draft: Draft::new(schema),
            rows: Records::default(),
            current: 0,
            parsed: (String::new(), Predicate::All),
            conditions: Vec::new(),
            selections: Vec::new(),
        })
    }

    /// Its columns.
    pub fn schema(&self) -> &'a Schema {
        self.schema
    }

    /// The position of the column called `name`.
    #[inline]
    pub fn column(&self, name: &[u8]) -> Result<usize> {
        self.schema.0.iter().position(|column| column.name.as_bytes() == name).ok_or_else(|| {
            let (table, name, columns) = (self.name, String::from_utf8_lossy(name), self.schema);
            Kind::Name.because(format!("table `{table}` has no column `{name}`; its columns are {columns}"))
        })
    }

    /// Says which column a fault is about.
    #[cold]
    pub fn in_column(&self, column: usize, fault: Fault) -> Fault {
        fault.in_column(self.name, &self.schema.0[column].name)
    }
}

/// A time limit from seconds. An infinite one is none.
#[inline]
pub fn timeout(seconds: f64) -> Result<Option<Duration>> {
    match seconds {
        f64::INFINITY => Ok(None),
        0.0.. => Ok(Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))),
        _ => Err(Kind::Argument.because(format!("a timeout is at least 0 seconds, not {seconds}"))),
    }
}

//! Inserting.

use std::time::Duration;

use super::OpenTable;
use crate::batch::{BatchColumn, BatchRow, Source};
use crate::fault::{Fault, Kind, Result};
use crate::values::Values;

impl OpenTable<'_> {
    /// Sets one column of the next row.
    #[inline]
    pub fn set(&mut self, column: usize, values: Values<'_>) -> Result<()> {
        self.draft.set(column, values).map_err(|fault| self.in_column(column, fault))
    }

    /// Forgets the columns that have been set, and any conditions for the next search.
    #[inline]
    pub fn reset(&mut self) {
        self.draft.clear();
        self.conditions.clear();
    }

    /// Inserts the row that has been set, unless the table stays full, and says whether it did.
    #[inline]
    pub fn insert(&mut self, timeout: Option<Duration>) -> Result<bool> {
        if let Some(column) = self.draft.first_unset() {
            return Err(self.lacks(column));
        }
        let table = self.table.encoded_by();
        let is_in = match timeout {
            None => self.handle.insert(table, &self.draft).map(|()| true)?,
            Some(timeout) => self.handle.try_insert(table, &self.draft, timeout)?,
        };
        if is_in {
            self.draft.clear();
        }
        Ok(is_in)
    }

    /// Inserts the first of `rows` rows until the table stays full, and says how many.
    /// A batch with a bad value is refused as a whole.
    pub fn insert_batch(
        &self,
        rows: usize,
        columns: &[BatchColumn<'_>],
        timeout: Option<Duration>,
    ) -> Result<usize> {
        let mut sources: Vec<Option<Source<'_>>> = self.schema.0.iter().map(|_| None).collect();
        for given in columns {
            let column = self.column(given.name)?;
            let source = Source::new(given, self.schema.0[column].kind, rows);
            if sources[column].replace(source.map_err(|fault| self.in_column(column, fault))?).is_some() {
                return Err(self.in_column(column, Kind::Argument.because("values are given twice")));
            }
        }
        let sources =
            sources.into_iter().enumerate().map(|(at, source)| source.ok_or_else(|| self.lacks(at)));
        let sources: Vec<Source<'_>> = sources.collect::<Result<_>>()?;
        let (table, each) =
            (self.table.encoded_by::<BatchRow<'_>>(), (0..rows).map(|row| BatchRow(&sources, row)));
        Ok(match timeout {
            None => self.handle.insert_batch(table, each).map(|()| rows)?,
            Some(timeout) => self.handle.try_insert_batch(table, &each.collect::<Vec<_>>(), timeout)?,
        })
    }

    /// Returns once this thread's inserts are visible to all.
    pub fn flush(&self) -> Result<()> {
        Ok(self.handle.flush(self.table)?)
    }

    /// Declares that this thread will insert no more.
    pub fn close(&self) -> Result<()> {
        Ok(self.handle.close(self.table)?)
    }

    fn lacks(&self, column: usize) -> Fault {
        let (table, column) = (self.name, &self.schema.0[column].name);
        Kind::Argument.because(format!("a row for table `{table}` has no value for column `{column}`"))
    }
}

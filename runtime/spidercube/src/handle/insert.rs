//! `insert`, `flush` and `close`.

use std::borrow::Borrow;
use std::time::Duration;

use spidercube_engine::{BATCH_BYTES, Outcome, Packed, RowTooLarge, TableId, TablePlan, Time, Wait};

use super::caller::wait_of;
use super::{Access, Call, Handle, Port};
use crate::error::Error;
use crate::row::Row;
use crate::table::Table;

impl Handle<'_> {
    /// Adds a row, waiting while the table is full.
    #[inline]
    pub fn insert<R: Row>(&self, table: Table<R>, row: &R) -> Result<(), Error> {
        self.insert_rows(table, [row], None).map(drop)
    }

    /// Adds rows, waiting while the table is full. After an error, the first few may be in it.
    pub fn insert_batch<R: Row>(
        &self,
        table: Table<R>,
        rows: impl IntoIterator<Item: Borrow<R>>,
    ) -> Result<(), Error> {
        self.insert_rows(table, rows, None).map(drop)
    }

    /// Adds a row unless the table stays full, and says whether it did.
    pub fn try_insert<R: Row>(&self, table: Table<R>, row: &R, timeout: Duration) -> Result<bool, Error> {
        Ok(self.insert_rows(table, [row], Some(timeout))? == 1)
    }

    /// Adds the first of `rows` until the table stays full, and says how many.
    pub fn try_insert_batch<R: Row>(
        &self,
        table: Table<R>,
        rows: &[R],
        timeout: Duration,
    ) -> Result<usize, Error> {
        self.insert_rows(table, rows, Some(timeout))
    }

    /// Returns once this thread's inserts are visible to all.
    pub fn flush<R>(&self, table: Table<R>) -> Result<(), Error> {
        self.table(table, Access::Insert)?;
        self.call(Call::Flush(table.id)).map(drop)
    }

    /// Flushes, and declares that this thread will insert no more. The end of a role does the same.
    pub fn close<R>(&self, table: Table<R>) -> Result<(), Error> {
        self.table(table, Access::Insert)?;
        self.call(Call::Close(table.id)).map(drop)
    }

    #[inline]
    fn insert_rows<R: Row>(
        &self,
        table: Table<R>,
        rows: impl IntoIterator<Item: Borrow<R>>,
        timeout: Option<Duration>,
    ) -> Result<usize, Error> {
        let plan = self.table(table, Access::Insert)?;
        self.refuse_if_stopping(table.id, plan)?;
        let wait = wait_of(timeout, || self.post.epoch.elapsed().as_nanos() as Time);
        // The iterator may itself make calls, so the buffer is not borrowed across it.
        let mut packed = self.outgoing.take();
        let (mut accepted, mut pending) = (0, 0);
        let mut rows = rows.into_iter();
        loop {
            let row = rows.next();
            if let Some(row) = row.as_ref().map(Borrow::borrow) {
                if !row.fits(&plan.schema) {
                    return Err(Error::WrongColumns(plan.name.clone(), plan.schema.to_string()));
                }
                packed
                    .push(row.encoded_len(), |buffer| row.encode(buffer))
                    .map_err(|RowTooLarge(size)| Error::RowTooLarge(plan.name.clone(), size))?;
                pending += 1;
            }
            if pending > 0 && (row.is_none() || packed.byte_len() >= BATCH_BYTES) {
                if let Some(only) = self.hand_over(table.id, plan, &mut packed, wait)? {
                    return Ok(accepted + only);
                }
                accepted += std::mem::take(&mut pending);
            }
            if row.is_none() {
                self.outgoing.replace(packed);
                return Ok(accepted);
            }
            if pending == 0 {
                self.refuse_if_stopping(table.id, plan)?;
            }
        }
    }

    /// Empties `packed` into the table. If time runs out first, gives the number of rows accepted.
    #[inline]
    fn hand_over(
        &self,
        table: TableId,
        plan: &TablePlan,
        packed: &mut Packed,
        wait: Wait,
    ) -> Result<Option<usize>, Error> {
        let outcome = match &self.port {
            Port::Rank(caller, Some(tasks)) if tasks.supervision.carries_tags(caller.role, table) => {
                let rows = std::mem::take(packed);
                tasks.supervision.tag(caller.plan, table, rows.as_bytes(), packed);
                caller.insert(table, packed, wait)
            }
            Port::Rank(caller, _) => caller.insert(table, packed, wait),
            Port::Worker(proxy) => proxy.insert(table, packed, wait),
        };
        if matches!(outcome, Outcome::Done) {
            return Ok(None);
        }
        match self.unless_deadlocked(outcome)? {
            Outcome::Full(accepted) => Ok(Some(accepted)),
            Outcome::Abandoned => {
                self.refuse_if_stopping(table, plan).and(Err(Error::Abandoned(plan.name.clone())))
            }
            Outcome::Closed => Err(Error::Closed(plan.name.clone())),
            _ => Ok(None),
        }
    }

    #[inline]
    fn refuse_if_stopping(&self, table: TableId, plan: &TablePlan) -> Result<(), Error> {
        if self.post.stops_at == Some(table) && self.is_stopping() {
            return Err(Error::Stopping(plan.name.clone()));
        }
        Ok(())
    }
}

//! `select`, `select_last` and `delete`, which consider every matching row.

use spidercube_engine::{CursorId, Outcome, Placement, Predicate};

use super::{Access, Call, Handle, bind};
use crate::error::Error;
use crate::row::{Row, decode_all, decode_first};
use crate::table::Table;

/// The rows that a [`select`](Handle::select) matched. They arrive as they are read.
pub struct Selection<'a, R> {
    handle: &'a Handle<'a>,
    table: Table<R>,
    cursor: CursorId,
    page: std::vec::IntoIter<R>,
}

impl Handle<'_> {
    /// Reads each matching row that is in the table throughout this call exactly once, and one that
    /// comes or goes meanwhile at most once. Reading slowly holds nobody up.
    ///
    /// An ordered table gives its rows in the order of their keys. It reads them a page at a time from
    /// the parts that the predicate's range of keys overlaps, so the call lasts until the last is read.
    pub fn select<R: Row>(&self, table: Table<R>, predicate: &Predicate) -> Result<Selection<'_, R>, Error> {
        let filter = bind(self.table(table, Access::Read)?, predicate)?;
        match self.call(Call::Select(table.id, filter))? {
            Outcome::Cursor(cursor) => Ok(Selection::new(self, table, cursor)),
            other => unreachable!("a select ended with {other:?}"),
        }
    }

    /// Reads the match with the highest key in an ordered table, or gives `None` if there is none now.
    ///
    /// With `run == 7 and time <= 1500` that is the row in force at a moment, in one round trip. Of rows
    /// with equal keys it is the one that reached the table last.
    pub fn select_last<R: Row>(&self, table: Table<R>, predicate: &Predicate) -> Result<Option<R>, Error> {
        let plan = self.table(table, Access::Read)?;
        if plan.placement != Placement::Ordered {
            return Err(Error::NotOrdered(plan.name.clone()));
        }
        Ok(match self.call(Call::SelectLast(table.id, bind(plan, predicate)?))? {
            Outcome::Rows(rows) => Some(decode_first(&rows)),
            _ => None,
        })
    }

    /// Removes the matching rows and counts them. A row that another caller takes or deletes at the
    /// same time goes to only one of the two.
    pub fn delete<R>(&self, table: Table<R>, predicate: &Predicate) -> Result<u64, Error> {
        let filter = bind(self.table(table, Access::Remove)?, predicate)?;
        match self.call(Call::Delete(table.id, filter))? {
            Outcome::Deleted(count) => Ok(count),
            other => unreachable!("a delete ended with {other:?}"),
        }
    }
}

impl<'a, R> Selection<'a, R> {
    pub(super) fn new(handle: &'a Handle<'a>, table: Table<R>, cursor: CursorId) -> Self {
        Self { handle, table, cursor, page: Vec::new().into_iter() }
    }
}

impl<R: Row> Iterator for Selection<'_, R> {
    type Item = R;

    fn next(&mut self) -> Option<R> {
        if self.page.len() == 0 {
            match self.handle.call(Call::NextPage(self.table.id, self.cursor)) {
                Ok(Outcome::Rows(page)) => self.page = decode_all(&page).into_iter(),
                Ok(Outcome::Ended) | Err(Error::Stopped) => return None,
                other => unreachable!("a page is always answered, not with {other:?}"),
            }
        }
        self.page.next()
    }
}

impl<R> Drop for Selection<'_, R> {
    fn drop(&mut self) {
        // A panic ends the job, and may have come with the lock.
        if !std::thread::panicking() {
            let _a_failed_job_frees_it = self.handle.call(Call::CloseCursor(self.table.id, self.cursor));
        }
    }
}

//! How a worker with a loop of its own takes tasks, and how a later stage names them.

use spidercube::{ALL, Failure, Handle, Limit, Row, Table};

/// One worker's way to the tasks that are not yet done.
pub struct Taker<'a, T> {
    pub(crate) handle: &'a Handle<'a>,
    pub(crate) tasks: Table<T>,
}

impl<T: Row> Taker<'_, T> {
    /// The next task, or `None` once there are no more or the run has stopped.
    #[inline]
    pub fn take(&mut self) -> Result<Option<T>, Failure> {
        Ok(self.handle.select_and_delete(self.tasks, ALL)?)
    }

    /// The tasks that are at hand, up to `limit` and to about a second of work. Gives none at the end.
    pub fn take_batch(&mut self, limit: impl Into<Limit>) -> Result<Vec<T>, Failure> {
        Ok(self.handle.select_and_delete_batch(self.tasks, ALL, limit)?)
    }
}

/// Names the tasks that a later stage works on, if its rows have no column of keys.
pub struct Hold<'a>(pub(crate) &'a Handle<'a>);

impl Hold<'_> {
    /// The rows that it has just taken are of these tasks, which are set aside if those fail.
    pub fn rows(&mut self, keys: &[u64]) -> Result<(), Failure> {
        self.0.note_rows(keys);
        Ok(())
    }
}

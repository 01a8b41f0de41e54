//! A worker's side of a farm.

use spidercube::{ALL, Bytes, Failure, Handle, Record, Table, column};

use crate::rows::{Code, ResultRow, Task};

/// Takes items one at a time, and answers each. An error that its code returns fails the item in hand.
pub struct Worker<'a> {
    /// For its place, and for what it leaves of a failure.
    pub handle: &'a Handle<'a>,
    pub(crate) tasks: Table<Task>,
    pub(crate) codes: Table<Code>,
    pub(crate) results: Table<ResultRow>,
    /// Those of the item in hand.
    pub(crate) key: u64,
    pub(crate) code: u64,
}

impl Worker<'_> {
    /// The next item, or `None` at the end.
    #[inline]
    pub fn take(&mut self) -> Result<Option<Bytes>, Failure> {
        let Some(Task { key, code, item, .. }) = self.handle.select_and_delete(self.tasks, ALL)? else {
            return Ok(None);
        };
        (self.key, self.code) = (key, code);
        Ok(Some(item))
    }

    /// Gives the item in hand its result, which has the farm's own columns.
    #[inline]
    pub fn answer(&self, own: &Record) -> Result<(), Failure> {
        Ok(self
            .handle
            .insert(self.results, &ResultRow { key: self.key, failure: String::new(), own: own.clone() })?)
    }

    /// The id of the [code](crate::Feeder::use_code) for the item in hand.
    pub fn code_id(&self) -> u64 {
        self.code
    }

    /// That code.
    pub fn code(&self) -> Result<Bytes, Failure> {
        let found = self.handle.wait_for(self.codes, &column("id").eq(self.code))?;
        Ok(found.ok_or_else(|| Failure::new("the code of this task has gone"))?.code)
    }
}

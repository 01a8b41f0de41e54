//! What a role names a table or a group by.

use std::marker::PhantomData;

use spidercube_engine::{RoleSet, TableId};

use crate::record::Record;
use crate::row::Row;

/// A table of one [`Job`](crate::Job), whose rows are `R`.
pub struct Table<R> {
    pub(crate) job: u32,
    pub(crate) id: TableId,
    row: PhantomData<fn(R) -> R>,
}

impl<R> Table<R> {
    pub(crate) fn new(job: u32, id: TableId) -> Self {
        Self { job, id, row: PhantomData }
    }

    /// The same table, with its rows left encoded.
    pub fn records(self) -> Table<Record> {
        Table::new(self.job, self.id)
    }
}

impl Table<Record> {
    /// The same table, for rows that encode themselves from elsewhere. They must have its columns.
    pub fn encoded_by<R: Row>(self) -> Table<R> {
        Table::new(self.job, self.id)
    }
}

impl<R> Clone for Table<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Table<R> {}

/// Every thread of some roles of one [`Job`](crate::Job), for collectives.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub(crate) job: u32,
    pub(crate) roles: RoleSet,
}

impl Group {
    /// The members of this group and of another of the same job.
    #[must_use]
    pub fn with(self, other: Self) -> Self {
        Self { roles: self.roles.iter().chain(other.roles.iter()).collect(), ..self }
    }
}

//! One thread's access to the tables.

mod collectives;
mod insert;
mod notes;
mod select;
mod snapshot;
mod take;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use spidercube_engine::{
    Engine, Filter, HandleId, Outcome, Packed, Plan, Predicate, RoleId, Rows, Schema, TableId, TablePlan,
    Time, Wait,
};
use spidercube_topology::Rank;

pub use collectives::Addend;
pub use select::Selection;
pub use snapshot::SnapshotShare;
pub use take::Found;

use crate::driver::Driver;
use crate::error::{Error, Failure};
use crate::fatal::catch_panic;
use crate::job::Table;

/// What a role needs to be named as in the layout for a call.
#[derive(Clone, Copy)]
enum Access {
    Insert,
    Read,
    Remove,
}

/// One thread's access to the tables. Its role's code receives it.
///
/// Calls whose names begin with `try_` wait for rows or room for at most their `timeout`, which
/// may be zero, and then look once more. Every call waits for the answers of other ranks.
pub struct Handle<'a> {
    driver: &'a Driver,
    plan: &'a Plan,
    job: u32,
    rank: Rank,
    id: HandleId,
    role: RoleId,
    /// Rows are encoded and decoded outside the engine's lock, through these.
    outgoing: RefCell<Packed>,
    incoming: RefCell<Rows>,
    refuses_sums: Cell<bool>,
}

impl<'a> Handle<'a> {
    pub(crate) fn new(
        driver: &'a Driver,
        plan: &'a Plan,
        job: u32,
        rank: Rank,
        id: HandleId,
        role: RoleId,
    ) -> Self {
        let (outgoing, incoming, refuses_sums) = Default::default();
        Self { driver, plan, job, rank, id, role, outgoing, incoming, refuses_sums }
    }

    /// Runs its role's code. A failure or panic of that ends the whole job.
    pub(crate) fn run(&self, program: impl FnOnce(&Self) -> Result<(), Failure>) {
        let run = || match program(self) {
            Err(failure) if failure.status != Failure::STOPPED || !self.is_stopping() => self.fail(failure),
            _ => self.driver.end(self.id),
        };
        if let Err(panic) = catch_panic(run) {
            self.driver.fail(&Failure::new(format!("role `{}` on rank {} {panic}", self.role(), self.rank)));
        }
    }

    /// The rank that this thread runs on.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// This thread's number among those that run its role on this rank.
    pub fn thread(&self) -> usize {
        self.driver.lock().engine.thread_in_role(self.id)
    }

    /// This rank's position among those of its role, and how many those are. Several readers can
    /// share out their input by it.
    pub fn place_in_role(&self) -> (usize, usize) {
        let ranks = &self.plan.roles[self.role].ranks;
        (ranks.partition_point(|&rank| rank < self.rank), ranks.len())
    }

    /// The columns of a table that this role may use.
    pub fn columns<R>(&self, table: Table<R>) -> Result<&'a Schema, Error> {
        Ok(&self.table(table, Access::Read)?.schema)
    }

    /// Ends the whole job as a failure of this role does, for code that cannot return one.
    pub fn fail(&self, failure: Failure) -> ! {
        let message = format!("{failure}\n(in role `{}` on rank {})", self.role(), self.rank);
        self.driver.fail(&Failure { message, ..failure })
    }

    #[inline(always)]
    fn table<R>(&self, table: Table<R>, access: Access) -> Result<&'a TablePlan, Error> {
        self.activity().count_call();
        let Some(plan) = self.plan.tables.get(table.id).filter(|_| table.job == self.job) else {
            return Err(Error::OtherJob);
        };
        let (produces, consumes) = (plan.producers.contains(self.role), plan.consumers.contains(self.role));
        let (action, list) = match access {
            Access::Insert if !produces => ("insert into", "producers"),
            Access::Read if !produces && !consumes => ("read", "consumers"),
            Access::Remove if !consumes => ("take or delete from", "consumers"),
            _ => return Ok(plan),
        };
        Err(self.not_allowed(plan, action, list))
    }

    #[cold]
    fn not_allowed(&self, table: &TablePlan, action: &'static str, list: &'static str) -> Error {
        Error::NotAllowed { role: self.role().to_owned(), action, table: table.name.clone(), list }
    }

    /// Makes a call that ends with an outcome.
    fn call(
        &self,
        table: impl Into<Option<TableId>>,
        start: impl FnOnce(&mut Engine, HandleId),
    ) -> Result<Outcome, Error> {
        unless_deadlocked(
            self.driver.call(self.driver.lock(), self.id, table.into(), |engine, _| start(engine, self.id)),
        )
    }
}

#[inline]
fn unless_deadlocked(outcome: Outcome) -> Result<Outcome, Error> {
    match outcome {
        Outcome::Deadlock(report) => Err(Error::Deadlock(report)),
        other => Ok(other),
    }
}

#[inline]
fn bind(table: &TablePlan, predicate: &Predicate) -> Result<Filter, Error> {
    Filter::bind(predicate, &table.schema).map_err(|problem| Error::Predicate(table.name.clone(), problem))
}

#[inline]
fn wait_of(timeout: Option<Duration>, now: impl FnOnce() -> Time) -> Wait {
    match timeout {
        None => Wait::Forever,
        Some(Duration::ZERO) => Wait::NO,
        Some(timeout) => {
            Wait::Until(now().saturating_add(timeout.as_nanos().try_into().unwrap_or(Time::MAX)))
        }
    }
}

//! One thread's access to the tables.

mod caller;
mod collectives;
mod insert;
mod notes;
mod select;
mod snapshot;
mod take;

use std::cell::{Cell, RefCell};
use std::time::Instant;

use spidercube_engine::{Filter, Outcome, Packed, Plan, Predicate, RoleId, Rows, Schema, TableId, TablePlan};
use spidercube_topology::Rank;

pub(crate) use caller::{Call, Caller};
pub use collectives::Addend;
pub use select::Selection;
pub use snapshot::SnapshotShare;
pub use take::Found;

use crate::error::{Error, Failure};
use crate::fatal::catch_panic;
use crate::monitor::InHand;
use crate::table::Table;
use crate::tasks::ThreadTasks;
use crate::worker::{self, Proxy};

/// What a role needs to be named as in the layout for a call.
#[derive(Clone, Copy)]
enum Access {
    Insert,
    Read,
    Remove,
}

/// Where one thread or worker of a role stands in its job.
#[derive(Clone, Copy)]
pub(crate) struct Post<'a> {
    pub plan: &'a Plan,
    pub job: u32,
    pub rank: Rank,
    pub role: RoleId,
    pub thread: usize,
    pub cores: usize,
    /// The start of the engine's clock.
    pub epoch: Instant,
    /// The table that takes no more rows once the job is stopping.
    pub stops_at: Option<TableId>,
}

/// The way that calls go.
pub(crate) enum Port<'a> {
    /// A thread of the rank makes them itself.
    Rank(Caller<'a>, Option<ThreadTasks<'a>>),
    Worker(Proxy<'a>),
}

/// One thread's access to the tables. Its role's code receives it.
///
/// Calls whose names begin with `try_` wait for rows or room for at most their `timeout`, which
/// may be zero, and then look once more. Every call waits for the answers of other ranks.
pub struct Handle<'a> {
    post: Post<'a>,
    port: Port<'a>,
    /// Rows are encoded and decoded outside the engine's lock, through these.
    outgoing: RefCell<Packed>,
    incoming: RefCell<Rows>,
    /// Whether it has taken tasks of which it may see only some.
    has_partial_view: Cell<bool>,
}

impl<'a> Handle<'a> {
    pub(crate) fn new(post: Post<'a>, port: Port<'a>) -> Self {
        let (outgoing, incoming, has_partial_view) = Default::default();
        Self { post, port, outgoing, incoming, has_partial_view }
    }

    /// Runs its role's code, and gives a panic of that as a failure.
    pub(crate) fn run(&self, program: impl FnOnce(&Self) -> Result<(), Failure>) -> Result<(), Failure> {
        match (catch_panic(|| program(self)), &self.port) {
            (Ok(Err(failure)), _) if failure.status == Failure::STOPPED && self.is_stopping() => Ok(()),
            (Ok(outcome), Port::Rank(..)) => outcome.map_err(|failure| self.placed(failure)),
            (Ok(outcome), Port::Worker(_)) => outcome,
            (Err(panic), Port::Rank(..)) => Err(Failure::new(format!("{} {panic}", self.whereabouts()))),
            (Err(panic), Port::Worker(_)) => Err(Failure::new(panic)),
        }
    }

    pub(crate) fn port(&self) -> &Port<'a> {
        &self.port
    }

    pub(crate) fn role_id(&self) -> RoleId {
        self.post.role
    }

    /// The rank that this thread runs on.
    pub fn rank(&self) -> Rank {
        self.post.rank
    }

    /// This thread's number among the threads or workers that run its role on this rank.
    pub fn thread(&self) -> usize {
        self.post.thread
    }

    /// How many cores it has to itself, and at least 1. The workers of a rank share out those of the rank.
    pub fn cores(&self) -> usize {
        self.post.cores
    }

    /// How many workers have had this one's place before it. Requests that carry this number tell
    /// their own answers from those to a worker that has died.
    pub fn predecessors(&self) -> u64 {
        if let Port::Worker(proxy) = &self.port { proxy.predecessors } else { 0 }
    }

    /// This rank's position among those of its role, and how many those are. Several readers can
    /// share out their input by it.
    pub fn place_in_role(&self) -> (usize, usize) {
        let ranks = &self.post.plan.roles[self.post.role].ranks;
        (ranks.partition_point(|&rank| rank < self.post.rank), ranks.len())
    }

    /// The columns of a table that this role may use.
    pub fn columns<R>(&self, table: Table<R>) -> Result<&'a Schema, Error> {
        Ok(&self.table(table, Access::Read)?.schema)
    }

    /// Fails as this role does by returning `failure`, for code that cannot return one. That ends
    /// a worker's task, and otherwise the whole job.
    pub fn fail(&self, failure: Failure) -> ! {
        match &self.port {
            Port::Rank(caller, _) => caller.driver.fail(&self.placed(failure)),
            Port::Worker(_) => worker::end(Err(failure)),
        }
    }

    fn placed(&self, failure: Failure) -> Failure {
        Failure { message: format!("{failure}\n(in {})", self.whereabouts()), ..failure }
    }

    /// The tasks of a role that stays a thread.
    pub(crate) fn in_hand(&self) -> Option<InHand> {
        if let Port::Rank(caller, Some(_)) = &self.port { caller.activity().in_hand() } else { None }
    }

    fn whereabouts(&self) -> String {
        let rows = self.in_hand().map(|rows| format!(" with {rows} in hand")).unwrap_or_default();
        format!("role `{}` on rank {}{rows}", self.role(), self.post.rank)
    }

    #[inline(always)]
    fn table<R>(&self, table: Table<R>, access: Access) -> Result<&'a TablePlan, Error> {
        self.begin_call()?;
        let Post { plan, job, role, .. } = self.post;
        let Some(plan) = plan.tables.get(table.id).filter(|_| table.job == job) else {
            return Err(Error::OtherJob);
        };
        let (produces, consumes) = (plan.producers.contains(role), plan.consumers.contains(role));
        let (action, list) = match access {
            Access::Insert if !produces => ("insert into", "producers"),
            Access::Read if !produces && !consumes => ("read", "consumers"),
            Access::Remove if !consumes => ("take or delete from", "consumers"),
            _ => return Ok(plan),
        };
        Err(self.not_allowed(plan, action, list))
    }

    #[inline(always)]
    fn begin_call(&self) -> Result<(), Error> {
        match &self.port {
            Port::Rank(caller, _) if caller.driver.is_cancelled() => Err(Error::Stopped),
            Port::Rank(caller, _) => {
                caller.activity().count_call();
                Ok(())
            }
            Port::Worker(_) if worker::is_forked_child() => Err(Error::ForkedChild),
            Port::Worker(_) => Ok(()),
        }
    }

    #[cold]
    fn not_allowed(&self, table: &TablePlan, action: &'static str, list: &'static str) -> Error {
        Error::NotAllowed { role: self.role().to_owned(), action, table: table.name.clone(), list }
    }

    fn call(&self, call: Call) -> Result<Outcome, Error> {
        self.begin_call()?;
        self.unless_deadlocked(match &self.port {
            Port::Rank(caller, _) => caller.perform(call),
            Port::Worker(proxy) => proxy.perform(call),
        })
    }

    /// When a job stops, some of its workers do not get to their last calls.
    #[inline]
    fn unless_deadlocked(&self, outcome: Outcome) -> Result<Outcome, Error> {
        match outcome {
            Outcome::Deadlock(_) if self.is_stopping() => Err(Error::Stopped),
            Outcome::Deadlock(report) => Err(Error::Deadlock(report)),
            other => Ok(other),
        }
    }
}

#[inline]
fn bind(table: &TablePlan, predicate: &Predicate) -> Result<Filter, Error> {
    Filter::bind(predicate, &table.schema).map_err(|problem| Error::Predicate(table.name.clone(), problem))
}

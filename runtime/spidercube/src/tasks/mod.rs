//! Tables whose rows are tasks: each is to give one result, and its failure is to cost nothing else.

mod tags;

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use spidercube_engine::{
    Bytes, ColumnType, Fetch, Limit, Outcome, OwnedRow, Plan, Rows, Scalar, TableId, Time, Value,
};
use spidercube_supervisor::{Pace, Stage, Task};

use crate::error::Failure;
use crate::handle::{Caller, Handle};
use crate::record::Record;
use crate::table::Table;
use tags::Tags;
pub use tags::untag;

/// A run that stops empties its table of tasks by this many at a time.
const DISCARDED_AT_ONCE: Limit = Limit::bytes(1 << 20);

/// The tasks of a job. The roles between them and their results run in worker processes.
pub struct Tasks {
    /// Their table.
    pub table: Table<Record>,
    /// That of their results.
    pub results: Table<Record>,
    /// The integer column by which a result, or a row of a later stage, names its task.
    pub key: String,
    /// Whether no later run can make them again, so that a job which stops first finishes them.
    pub is_live: bool,
    /// Whether to run them in this process, for a debugger, and not in workers.
    pub in_place: bool,
    /// Who hears what becomes of them.
    pub books: Arc<dyn Books>,
}

/// The accounts that one rank keeps of its tasks.
pub trait Books: Send + Sync {
    /// If this task is to run, gives the [tag](crate::untag) that its result is to carry. It may be
    /// asked of a task more than once.
    fn admit(&self, key: u64, task: &[u8]) -> Result<Option<u64>, Failure>;

    /// This process has run tasks, for which it may have loaded more code. It is told of after its
    /// first, before their results go on, and then ever more rarely.
    fn note_code(&self, _process: u32) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether the generator inserts the tasks of earlier runs too, as far as this rank knows.
    fn makes_all_tasks(&self) -> bool;

    /// These tasks have had their last attempt.
    fn finish(&self, keys: &mut dyn Iterator<Item = u64>);

    /// That attempt has failed. Only a first stage has the `task` itself.
    fn set_aside(&self, key: u64, task: Option<Record>, failure: &TaskFailure) -> Result<(), Failure>;

    /// What the books of the rank that collects the status are to [hear](Self::hear). It is asked each second.
    fn news(&self) -> Option<Vec<u8>> {
        None
    }

    /// It must not wait for a disk.
    fn hear(&self, _news: &[u8]) {}
}

/// Why a task has failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskFailure {
    /// One line, such as `crashed with SIGSEGV`.
    pub cause: String,
    /// Where in its code, if that is known.
    pub traceback: String,
    /// The end of what its worker printed.
    pub output: String,
    /// How long its last attempt computed. Only the run in which it has failed knows this and the next.
    #[serde(skip)]
    pub spent: Duration,
    /// What its role has [left](Handle::leave_evidence) of it.
    #[serde(skip)]
    pub evidence: Option<Bytes>,
}

/// The cause, and under it the details.
impl fmt::Display for TaskFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.traceback.lines().try_for_each(|line| write!(f, "\n    {line}"))?;
        if !self.output.is_empty() {
            f.write_str("\n  its last output:")?;
        }
        self.output.lines().try_for_each(|line| write!(f, "\n    {line}"))
    }
}

/// See [`Job::on_failure`](crate::Job::on_failure).
pub(crate) type FailureHandler =
    Box<dyn Fn(&Handle<'_>, Record, &TaskFailure) -> Result<(), Failure> + Send + Sync>;

/// A task's row, and its table.
pub(crate) type TaskRow = Task<(TableId, OwnedRow)>;

/// The tasks of a job, as its plan has them.
pub(crate) struct Supervision {
    pub tasks: Tasks,
    /// By role.
    pub stages: Vec<Option<Stage>>,
    /// By table: its column of keys.
    pub keys: Vec<Option<usize>>,
    pub tags: Tags,
    pub failure_handlers: Vec<(TableId, FailureHandler)>,
}

impl Supervision {
    pub fn new(tasks: Tasks, failure_handlers: Vec<(TableId, FailureHandler)>, plan: &Plan) -> Self {
        let is_integer =
            |kind| matches!(kind, ColumnType::Scalar(scalar) if !matches!(scalar, Scalar::F32 | Scalar::F64));
        let keys = plan.tables.iter().map(|table| {
            table.schema.0.iter().position(|column| column.name == tasks.key && is_integer(column.kind))
        });
        let stages = Stage::of_each_role(plan, tasks.table.id, tasks.results.id);
        Self { stages, keys: keys.collect(), tags: Tags::default(), tasks, failure_handlers }
    }

    /// `None` if its table has no keys, and an error if it is negative.
    #[inline]
    pub fn key_of(&self, plan: &Plan, table: TableId, row: &[u8]) -> Option<Result<u64, i128>> {
        match plan.tables[table].schema.value(row, self.keys[table]?) {
            Value::Int(key) => Some(key.try_into().map_err(|_| key)),
            _ => None,
        }
    }

    /// A run that stops leaves its tasks to the next, which makes them again.
    pub fn discards(&self, caller: &Caller<'_>, table: TableId) -> bool {
        table == self.tasks.table.id && !self.tasks.is_live && caller.driver.stopping.cause().is_some()
    }

    /// Takes rows until some are to run, or else gives the call's outcome.
    pub fn fetch(
        &self,
        caller: &Caller<'_>,
        table: TableId,
        fetch: &Fetch,
        timeout: Option<Duration>,
    ) -> Result<Vec<TaskRow>, Outcome> {
        let mut tasks = Vec::new();
        while tasks.is_empty() {
            let limit = if self.discards(caller, table) { DISCARDED_AT_ONCE } else { fetch.limit };
            let mut rows = Rows::default();
            match caller.fetch(table, &Fetch { limit, ..fetch.clone() }, timeout, &mut rows) {
                None => {}
                Some(Outcome::Rows(found)) => rows = found,
                Some(other) => return Err(other),
            }
            if !self.discards(caller, table) {
                self.admit(caller, table, &rows, &mut tasks);
            }
        }
        Ok(tasks)
    }

    /// Adds those of `rows` that are to run to `tasks`.
    pub fn admit(&self, caller: &Caller<'_>, table: TableId, rows: &Rows, tasks: &mut Vec<TaskRow>) {
        let is_first_hand = table == self.tasks.table.id;
        let untagged = (!is_first_hand).then(|| self.without_tags(caller.plan, caller.role, table, rows));
        let mut tags = Vec::new();
        tasks.reserve(rows.len());
        for row in untagged.as_ref().unwrap_or(rows).iter() {
            let key = self.key_of(caller.plan, table, row.bytes());
            let is_admitted = match key {
                Some(Ok(key)) if is_first_hand => self.tasks.books.admit(key, row.bytes()).map(|tag| {
                    tags.extend(tag.map(|tag| (key, tag)));
                    tag.is_some()
                }),
                Some(Err(key)) if is_first_hand => Err(Failure::new(format!(
                    "a row has the key {key}, and keys of durable work count up from 0"
                ))),
                _ => Ok(true),
            };
            if is_admitted.unwrap_or_else(|failure| caller.driver.fail(&failure)) {
                let (key, bytes) = (key.and_then(Result::ok), row.bytes().len() + size_of::<TaskRow>());
                tasks.push(Task { row: (table, row.into()), bytes, key, is_first_hand, failures: None });
            }
        }
        if !tags.is_empty() && self.passes_tags(caller.plan, caller.role) {
            self.tags.lock().extend(tags);
        }
    }

    /// Counts a role's calls for tasks, which `process` runs.
    #[inline]
    pub fn note_call(&self, caller: &Caller<'_>, calls: &Cell<u64>, process: impl FnOnce() -> u32) {
        if calls.replace(calls.get() + 1).is_power_of_two() {
            self.tasks.books.note_code(process()).unwrap_or_else(|failure| caller.driver.fail(&failure));
        }
    }

    pub fn finish<'t>(&self, tasks: impl IntoIterator<Item = &'t TaskRow>) {
        self.tasks
            .books
            .finish(&mut tasks.into_iter().filter_map(|task| task.key.filter(|_| task.is_first_hand)));
    }
}

/// The way to its tasks of a role that stays a thread. No failure is caught here.
pub(crate) struct ThreadTasks<'a> {
    pub supervision: &'a Supervision,
    pub stage: &'a Stage,
    pace: Cell<Pace>,
    /// How many it took last, and when.
    latest: Cell<Option<(usize, Instant)>>,
    calls: Cell<u64>,
}

impl<'a> ThreadTasks<'a> {
    pub fn new(supervision: &'a Supervision, stage: &'a Stage, row_time_limit: Option<Time>) -> Self {
        Self {
            supervision,
            stage,
            pace: Pace::new(row_time_limit).into(),
            latest: None.into(),
            calls: 0.into(),
        }
    }

    /// Gives `None` if it has filled the empty `rows`.
    pub fn take(
        &self,
        caller: &Caller<'_>,
        table: TableId,
        mut fetch: Fetch,
        timeout: Option<Duration>,
        rows: &mut Rows,
    ) -> Option<Outcome> {
        self.supervision.note_call(caller, &self.calls, std::process::id);
        let mut pace = self.pace.get();
        if let Some((count, began)) = self.latest.take() {
            pace.learn(count, began.elapsed().as_nanos() as Time);
        }
        self.pace.set(pace);
        caller.activity().hold(None, 0);
        fetch.limit.rows = fetch.limit.rows.min(pace.batch);
        let tasks = match self.supervision.fetch(caller, table, &fetch, timeout) {
            Ok(tasks) => tasks,
            Err(outcome) => return Some(outcome),
        };
        self.supervision.finish(&tasks);
        tasks.iter().for_each(|task| rows.push(task.row.1.shared()));
        caller.activity().hold(tasks[0].key, tasks.len());
        self.latest.set(Some((tasks.len(), Instant::now())));
        None
    }
}

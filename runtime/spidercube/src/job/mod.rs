//! A layout with the code of its roles.

mod agreement;
mod running;
mod staffing;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use spidercube_engine::{Schema, TableId};

use crate::error::{Error, Failure, LayoutError};
use crate::handle::Handle;
use crate::interpreter::Interpreter;
use crate::layout::Layout;
use crate::monitor::Watch;
use crate::record::Record;
use crate::row::Row;
use crate::table::{Group, Table};
use crate::tasks::{FailureHandler, TaskFailure, Tasks};

type Program<'a> = Box<dyn FnOnce(&Handle<'_>) -> Result<(), Failure> + Send + 'a>;
type SharedProgram<'a> = Arc<dyn Fn(&Handle<'_>) -> Result<(), Failure> + Send + Sync + 'a>;

enum Code<'a> {
    OneThread(Program<'a>),
    ThreadSafe(SharedProgram<'a>),
}

/// A layout and the code of its roles. Each rank makes its own, and runs the roles that fall to it.
pub struct Job<'a> {
    serial: u32,
    layout: Layout,
    roles: Vec<(String, Code<'a>)>,
    watch: Option<Watch>,
    tasks: Option<Tasks>,
    failure_handlers: Vec<(TableId, FailureHandler)>,
    interpreter: Option<&'static dyn Interpreter>,
    is_one_program: bool,
}

impl<'a> Job<'a> {
    /// A job with no code yet.
    pub fn new(layout: Layout) -> Self {
        static JOBS: AtomicU32 = AtomicU32::new(0);
        let (roles, watch, tasks, failure_handlers, interpreter) = Default::default();
        Self {
            serial: JOBS.fetch_add(1, Ordering::Relaxed),
            layout,
            roles,
            watch,
            tasks,
            failure_handlers,
            interpreter,
            is_one_program: false,
        }
    }

    /// Has the job watched, and gives the settings for that.
    pub fn watch(&mut self) -> &mut Watch {
        self.watch.get_or_insert_default()
    }

    /// The name of one of its tables.
    pub fn name_of<R>(&self, table: Table<R>) -> Result<&str, Error> {
        self.layout
            .tables
            .keys()
            .nth(table.id)
            .filter(|_| table.job == self.serial)
            .map(String::as_str)
            .ok_or(Error::OtherJob)
    }

    /// The table called `name`, whose columns must be, or become, those of `R`. For a [`Record`], use
    /// [`records`](Self::records).
    pub fn table<R: Row>(&mut self, name: &str) -> Result<Table<R>, LayoutError> {
        self.layout.declare_columns(name, &R::schema())?;
        Ok(Table::new(self.serial, self.layout.table_id(name)?))
    }

    /// The table called `name`, with encoded rows. Without `columns`, it has those that the layout
    /// or another program of the job gives it.
    pub fn records(&mut self, name: &str, columns: Option<&Schema>) -> Result<Table<Record>, LayoutError> {
        columns.map(|columns| self.layout.declare_columns(name, columns)).transpose()?;
        Ok(Table::new(self.serial, self.layout.table_id(name)?))
    }

    /// Where its roles and tables live.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The group of every thread of these roles.
    pub fn group<'n>(&self, roles: impl IntoIterator<Item = &'n str>) -> Result<Group, LayoutError> {
        Ok(Group {
            job: self.serial,
            roles: roles.into_iter().map(|name| self.layout.role_id(name)).collect::<Result<_, _>>()?,
        })
    }

    /// Gives role `name` its code, which runs once on each of its ranks. Its end closes its tables,
    /// and its failure or panic ends the whole job, unless it has a durable task in hand.
    pub fn role(&mut self, name: &str, code: impl FnOnce(&Handle<'_>) -> Result<(), Failure> + Send + 'a) {
        self.roles.push((name.to_owned(), Code::OneThread(Box::new(code))));
    }

    /// Like [`role`](Self::role), for thread-safe code that runs on as many threads as the layout says.
    pub fn threaded_role(
        &mut self,
        name: &str,
        code: impl Fn(&Handle<'_>) -> Result<(), Failure> + Send + Sync + 'a,
    ) {
        self.roles.push((name.to_owned(), Code::ThreadSafe(Arc::new(code))));
    }

    /// Has the roles that work on these tasks run in worker processes. Durable work calls this.
    pub fn supervise(&mut self, tasks: Tasks) {
        self.tasks = Some(tasks);
    }

    /// Says what becomes of a row of `table` whose last attempt has failed, in place of setting its
    /// task aside. A stage that another waits for sends its apology so. `answer` runs in the rank.
    pub fn on_failure<R: Row>(
        &mut self,
        table: Table<R>,
        answer: impl Fn(&Handle<'_>, R, &TaskFailure) -> Result<(), Failure> + Send + Sync + 'static,
    ) {
        self.failure_handlers
            .push((table.id, Box::new(move |handle, row, failure| answer(handle, row.to(), failure))));
    }

    /// Says that the ranks stand in for one sequential program, which goes on after the job. No worker
    /// then has its random numbers, and an interpreter on a single rank outlives a failure.
    pub fn as_one_program(&mut self) {
        self.is_one_program = true;
    }

    /// Says that the roles' code is run by an interpreter, on whose main thread the job will run.
    pub fn interpreted_by(&mut self, interpreter: &'static dyn Interpreter) {
        self.interpreter = Some(interpreter);
    }
}

//! A layout with the code of its roles, and running it.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use spidercube_engine::{Counters, Engine, Plan, RoleId, RoleSet, Schema, TableId};

use crate::driver::Driver;
use crate::error::{Error, Failure};
use crate::fatal::{abort, catch_panic};
use crate::handle::Handle;
use crate::layout::{Layout, LayoutError, Threads};
use crate::monitor::{Monitor, Watch};
use crate::record::Record;
use crate::row::Row;
use crate::summary::Summary;
use crate::transport;
use crate::world::World;

/// Sequential codes keep large arrays on the stack. Untouched pages cost nothing.
const STACK_BYTES: usize = 64 << 20;

thread_local! {
    static IS_ROLE_THREAD: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Whether a job started this thread to run a role. A signal handler may ask.
pub fn is_role_thread() -> bool {
    IS_ROLE_THREAD.get()
}

type Program<'a> = Box<dyn FnOnce(&Handle<'_>) -> Result<(), Failure> + Send + 'a>;
type SharedProgram<'a> = Arc<dyn Fn(&Handle<'_>) -> Result<(), Failure> + Send + Sync + 'a>;

enum Code<'a> {
    OneThread(Program<'a>),
    ThreadSafe(SharedProgram<'a>),
}

/// A table of one [`Job`], whose rows are `R`.
pub struct Table<R> {
    pub(crate) job: u32,
    pub(crate) id: TableId,
    row: PhantomData<fn(R) -> R>,
}

impl<R> Table<R> {
    /// The same table, with its rows left encoded.
    pub fn records(self) -> Table<Record> {
        Table { job: self.job, id: self.id, row: PhantomData }
    }
}

impl Table<Record> {
    /// The same table, for rows that encode themselves from elsewhere. They must have its columns.
    pub fn encoded_by<R: Row>(self) -> Table<R> {
        Table { job: self.job, id: self.id, row: PhantomData }
    }
}

impl<R> Clone for Table<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Table<R> {}

/// Every thread of some roles of one [`Job`], for collectives.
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

/// A layout and the code of its roles. Each rank makes its own, and runs the roles that fall to it.
pub struct Job<'a> {
    serial: u32,
    layout: Layout,
    roles: Vec<(String, Code<'a>)>,
    watch: Option<Watch>,
}

impl<'a> Job<'a> {
    /// A job with no code yet.
    pub fn new(layout: Layout) -> Self {
        static JOBS: AtomicU32 = AtomicU32::new(0);
        Self { serial: JOBS.fetch_add(1, Ordering::Relaxed), layout, roles: Vec::new(), watch: None }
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
        Ok(Table { job: self.serial, id: self.layout.table_id(name)?, row: PhantomData })
    }

    /// The table called `name`, with encoded rows. Without `columns`, it has those that the layout
    /// or another program of the job gives it.
    pub fn records(&mut self, name: &str, columns: Option<&Schema>) -> Result<Table<Record>, LayoutError> {
        columns.map(|columns| self.layout.declare_columns(name, columns)).transpose()?;
        Ok(Table { job: self.serial, id: self.layout.table_id(name)?, row: PhantomData })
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
    /// and its failure or panic ends the whole job.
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

    /// Runs the job until every role has ended on every rank. *Collective.*
    ///
    /// It fails alike on every rank. Until all are here, this rank sits out the others' collectives,
    /// so programs that prepare differently can share a job.
    pub fn run(mut self, world: &World) -> Result<Summary, Failure> {
        world.assemble()?;
        self.layout.agree(world)?;
        let prepared = self
            .layout
            .plan(world.hosts().to_vec())
            .and_then(|plan| Ok((self.programs(&plan, world)?, plan)));
        let (programs, plan) = world.agree(prepared.map_err(Failure::from))?;
        let plan = Arc::new(plan);
        let roles: Vec<RoleId> = programs.iter().map(|(role, _)| *role).collect();
        let engine = Engine::new(plan.clone(), world.rank(), &roles);
        let may_spin = world.share_of_cores() >= roles.len() as f64;
        let (mut monitor, stopping) = Monitor::agree(world, self.watch.take(), &self.layout, &plan)?;
        let driver = Driver::new(engine, transport::connect(world), roles.len(), may_spin, stopping);

        let (start, rank, serial) = (Instant::now(), world.rank(), self.serial);
        let record = std::thread::scope(|scope| {
            let (job_runs, job_end) = std::sync::mpsc::channel();
            let watcher = monitor.as_mut().map(|monitor| {
                let (driver, plan, roles) = (&driver, &plan, &roles);
                scope.spawn(move || {
                    catch_panic(|| monitor.run(driver, plan, roles, &job_end)).unwrap_or_else(|panic| {
                        driver.fail(&Failure::new(format!("the monitor on rank {rank} {panic}")))
                    })
                })
            });
            for (id, (role, program)) in programs.into_iter().enumerate() {
                let (handle, name) =
                    (Handle::new(&driver, &plan, serial, rank, id, role), &plan.roles[role].name);
                let thread = std::thread::Builder::new().name(name.clone()).stack_size(STACK_BYTES);
                let spawned = thread.spawn_scoped(scope, move || {
                    IS_ROLE_THREAD.set(true);
                    handle.run(program);
                });
                if let Err(error) = spawned {
                    driver.fail(&Failure::new(format!(
                        "rank {rank} cannot start a thread for role `{name}`: {error}"
                    )));
                }
            }
            if let Err(panic) = catch_panic(|| driver.run_progress_thread()) {
                abort(&Failure::new(format!("the table engine on rank {rank} {panic}")));
            }
            drop(job_runs);
            watcher.and_then(|watcher| watcher.join().expect("it catches its panics"))
        });
        let elapsed = start.elapsed();
        let counters: Vec<Counters> =
            (0..plan.tables.len()).map(|table| driver.lock().engine.counters(table)).collect();
        let stopped = driver.stopping.reason.get().cloned();
        drop(driver);
        let saved = monitor.zip(record.as_ref()).map_or(Ok(()), |(monitor, record)| monitor.save(record));
        let (counters, stopped): (Vec<_>, Vec<_>) = world.all(&(counters, stopped))?.into_iter().unzip();
        world.agree(saved)?;
        Ok(Summary {
            stopped: stopped.into_iter().flatten().next(),
            record,
            ..Summary::new(&plan, &counters, elapsed)
        })
    }

    /// The role and the code of each thread of this rank.
    fn programs(&mut self, plan: &Plan, world: &World) -> Result<Vec<(RoleId, Program<'a>)>, LayoutError> {
        let mut codes: Vec<Option<Code<'a>>> = plan.roles.iter().map(|_| None).collect();
        for (name, code) in self.roles.drain(..) {
            if codes[self.layout.role_id(&name)?].replace(code).is_some() {
                let problem =
                    format!("the program on rank {} gives role `{name}` its code twice", world.rank());
                return Err(self.layout.error(&["roles", &name], problem));
            }
        }
        let mut programs = Vec::new();
        for (id, (role, code)) in plan.roles.iter().zip(codes).enumerate() {
            let (name, rank) = (&role.name, world.rank());
            match (code, self.layout.roles[name].threads) {
                _ if role.ranks.binary_search(&rank).is_err() => {}
                (None, _) => {
                    let problem = format!(
                        "the program on rank {rank} has no code for role `{name}`; give it some, or move or remove \
                         the role. The writer of durable work gets its code from that work"
                    );
                    return Err(self.layout.error(&["roles", name], problem));
                }
                (Some(Code::OneThread(program)), Threads::Count(1)) => programs.push((id, program)),
                (Some(Code::OneThread(_)), _) => {
                    let problem =
                        format!("the code of role `{name}` is not declared thread-safe; set threads = 1");
                    return Err(self.layout.error(&["roles", name, "threads"], problem));
                }
                (Some(Code::ThreadSafe(program)), threads) => {
                    let count = if let Threads::Count(count) = threads { count } else { world.cores() };
                    for program in vec![program; count] {
                        programs.push((id, Box::new(move |handle| program(handle))));
                    }
                }
            }
        }
        Ok(programs)
    }
}

//! Running a job on one rank: its workers, its threads and its monitor.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use spidercube_engine::{Counters, Engine, Plan, RoleId, Time};

use super::Job;
use super::staffing::{Member, Staff, Where};
use crate::crash::{CrashWitness, ExitGuard, WatchedThread};
use crate::driver::{Driver, SIGNAL_CHECKS};
use crate::error::Failure;
use crate::fatal::{abort, catch_panic};
use crate::handle::{Caller, Handle, Port, Post};
use crate::layout::Layout;
use crate::monitor::{Monitor, RunRecord};
use crate::signals;
use crate::summary::Summary;
use crate::tasks::{Supervision, ThreadTasks};
use crate::transport;
use crate::worker::{self, Crew};
use crate::world::World;

/// Sequential codes keep large arrays on the stack. Untouched pages cost nothing.
const STACK_BYTES: usize = 64 << 20;

/// What every thread of a rank's job shares.
struct Running<'a> {
    layout: &'a Layout,
    plan: &'a Plan,
    driver: &'a Driver,
    supervision: Option<&'a Supervision>,
    crew: Option<&'a Crew>,
}

impl Job<'_> {
    /// Runs the job until every role has ended on every rank. *Collective.*
    ///
    /// It fails alike on every rank. Until all are here, this rank sits out the others' collectives,
    /// so programs that prepare differently can share a job.
    pub fn run(mut self, world: &World) -> Result<Summary, Failure> {
        world.assemble()?;
        self.layout.agree(world)?;
        let prepared = self.layout.plan(world.hosts().to_vec()).and_then(|plan| {
            let handlers = std::mem::take(&mut self.failure_handlers);
            let supervision = self.tasks.take().map(|tasks| Supervision::new(tasks, handlers, &plan));
            Ok((self.staff(&plan, supervision.as_ref(), world)?, supervision, plan))
        });
        let (mut staff, supervision, plan) = world.agree(prepared.map_err(Failure::from))?;
        let (plan, rank, epoch) = (Arc::new(plan), world.rank(), Instant::now());
        let (mut monitor, stopping) =
            Monitor::agree(world, self.watch.take(), &self.layout, &plan, supervision.as_ref())?;
        let post = |member: &Member| Post {
            plan: &plan,
            job: self.serial,
            rank,
            role: member.role,
            thread: member.thread,
            cores: member.cores,
            epoch,
            stops_at: stopping.table,
        };
        let posts: Vec<Post<'_>> = staff.members.iter().map(post).collect();
        widen_stack();
        let crew = self.fork_crew(world, &mut staff, &posts, supervision.as_ref())?;
        let _exits_are_failures = ExitGuard::new();

        let roles: Vec<RoleId> = posts.iter().map(|post| post.role).collect();
        // A supervisor that spun would keep its worker from their core.
        let may_spin = crew.is_none() && world.share_of_cores() >= roles.len() as f64;
        let link = transport::connect(world, epoch)?;
        let mut driver = Driver::new(
            Engine::new(plan.clone(), rank, &roles),
            link,
            roles.len(),
            may_spin,
            stopping,
            epoch,
        );
        let is_in_place = supervision.as_ref().is_some_and(|supervision| supervision.tasks.in_place);
        let is_attended =
            is_in_place || self.interpreter.is_some_and(|interpreter| interpreter.is_interactive());
        let can_raise = self.is_one_program && self.interpreter.is_some();
        driver.outlives_failure = (is_attended || can_raise) && world.ranks() == 1;
        signals::IS_ATTENDED.store(is_attended && world.ranks() == 1, Relaxed);
        driver.interpreter = self
            .interpreter
            .zip(staff.members.iter().position(|member| member.place == Where::CallingThread));

        let start = Instant::now();
        let running = Running {
            layout: &self.layout,
            plan: &plan,
            driver: &driver,
            supervision: supervision.as_ref(),
            crew: crew.as_ref(),
        };
        let record = running.run(&mut staff, &posts, monitor.as_mut(), self.interpreter);
        let elapsed = start.elapsed();
        drop(crew);
        if let Some(failure) = driver.cancelled.take() {
            return Err(failure);
        }
        let counters: Vec<Counters> =
            (0..plan.tables.len()).map(|table| driver.lock().engine.counters(table)).collect();
        let stopped = driver.stopping.cause();
        driver.close(world)?;
        let saved = monitor.zip(record.as_ref()).map_or(Ok(()), |(monitor, record)| monitor.save(record));
        let (counters, stopped): (Vec<_>, Vec<_>) = world.all(&(counters, stopped))?.into_iter().unzip();
        world.agree(saved)?;
        Ok(Summary {
            stopped: stopped.into_iter().flatten().next(),
            record,
            ..Summary::new(&plan, &counters, elapsed)
        })
    }

    /// It comes before the job's threads, of which a fork would copy the locks and nothing else. *Collective.*
    fn fork_crew(
        &self,
        world: &World,
        staff: &mut Staff<'_>,
        posts: &[Post<'_>],
        supervision: Option<&Supervision>,
    ) -> Result<Option<Crew>, Failure> {
        let workers =
            || staff.members.iter().zip(posts).filter(|(member, _)| matches!(member.place, Where::Worker(_)));
        let gpus = |post: &Post<'_>| self.layout.roles[&post.plan.roles[post.role].name].gpus.unwrap_or(0);
        let needs: Vec<usize> = workers().map(|(_, post)| gpus(post)).collect();
        let variables = match self.layout.roles.values().any(|role| role.gpus.is_some()) {
            true => worker::share_gpus(world, &needs),
            false => Ok(vec![Vec::new(); needs.len()]),
        };
        let posts =
            variables.map(|variables| Vec::from_iter(workers().map(|(_, post)| *post).zip(variables)));
        world.agree(posts.and_then(|posts| {
            let fork = |supervision| {
                Crew::fork(&posts, supervision, self.interpreter, !self.is_one_program, |handle| {
                    staff.program(handle.role_id())(handle)
                })
            };
            supervision.filter(|_| !posts.is_empty()).map(fork).transpose()
        }))
    }
}

impl Running<'_> {
    fn run(
        &self,
        staff: &mut Staff<'_>,
        posts: &[Post<'_>],
        monitor: Option<&mut Monitor>,
        interpreter: Option<&dyn crate::Interpreter>,
    ) -> Option<RunRecord> {
        let Self { driver, plan, .. } = *self;
        let (rank, roles) = (driver.rank(), Vec::from_iter(posts.iter().map(|post| post.role)));
        let members = std::mem::take(&mut staff.members);
        let has_thread_tasks =
            members.iter().any(|member| member.takes_tasks && !matches!(member.place, Where::Worker(_)));
        let is_in_place = self.supervision.is_some_and(|supervision| supervision.tasks.in_place);
        let _witness = (has_thread_tasks && !is_in_place).then(CrashWitness::in_rank);
        std::thread::scope(|scope| {
            let ((job_runs, job_end), (also_runs, also_end)) = (channel::<()>(), channel::<()>());
            let watcher = monitor.map(|monitor| {
                let roles = &roles;
                scope.spawn(move || {
                    worker::clear_traps();
                    catch_panic(|| monitor.run(driver, plan, roles, &job_end)).unwrap_or_else(|panic| {
                        driver.fail(&Failure::new(format!("the monitor on rank {rank} {panic}")))
                    })
                })
            });
            scope.spawn(move || {
                let _runs = (job_runs, also_runs);
                worker::clear_traps();
                if let Err(panic) = catch_panic(|| driver.run_progress_thread()) {
                    abort(&Failure::new(format!("the table engine on rank {rank} {panic}")));
                }
            });
            let mut own = None;
            for (id, (member, post)) in members.into_iter().zip(posts).enumerate() {
                let program = (!matches!(member.place, Where::Worker(_))).then(|| staff.program(member.role));
                let body = move || self.run_member(id, *post, member.place, program);
                if member.place == Where::CallingThread {
                    own = Some(body);
                    continue;
                }
                let name = &plan.roles[member.role].name;
                let thread = std::thread::Builder::new().name(name.clone()).stack_size(STACK_BYTES);
                if let Err(error) = thread.spawn_scoped(scope, body) {
                    driver.fail(&Failure::new(format!(
                        "rank {rank} cannot start a thread for role `{name}`: {error}"
                    )));
                }
            }
            own.into_iter().for_each(|body| body());
            while let Some(interpreter) = interpreter
                && also_end.recv_timeout(Duration::from_nanos(SIGNAL_CHECKS))
                    == Err(RecvTimeoutError::Timeout)
            {
                interpreter.handle_signals().unwrap_or_else(|failure| driver.give_up(failure));
            }
            watcher.and_then(|watcher| watcher.join().expect("it catches its panics"))
        })
    }

    /// Runs a role's code on this thread, or else serves its workers.
    fn run_member(&self, id: usize, post: Post<'_>, place: Where, program: Option<super::Program<'_>>) {
        let caller = Caller { driver: self.driver, plan: self.plan, id, role: post.role };
        let limits = &self.layout.roles[&self.plan.roles[post.role].name];
        let stage = self
            .supervision
            .and_then(|supervision| Some((supervision, supervision.stages[post.role].as_ref()?)));
        let row_time_limit = limits.row_time_limit.map(|limit| limit.as_nanos() as Time);
        let tasks = stage
            .filter(|_| program.is_some())
            .map(|(supervision, stage)| ThreadTasks::new(supervision, stage, row_time_limit));
        let handle = Handle::new(post, Port::Rank(caller, tasks));
        let _watched = WatchedThread::new(Some(&handle));
        let outcome = handle.run(|handle| match (program, place, self.crew.zip(self.supervision)) {
            (Some(program), ..) => program(handle),
            (None, Where::Worker(place), Some((crew, supervision))) => {
                worker::clear_traps();
                crew.oversee(place, handle, caller, supervision, limits)
            }
            _ => unreachable!("a role without code here has workers"),
        });
        match outcome {
            Ok(()) => self.driver.end(id),
            Err(failure) => self.driver.give_up(failure),
        }
    }
}

/// A role on the calling thread, or in a worker, has no less stack than one on a thread of its own.
fn widen_stack() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Stack);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(STACK_BYTES as u64);
    limit.current = limit.current.map(|current| current.max(wanted));
    let _it_is_within_the_maximum = setrlimit(Resource::Stack, limit);
}

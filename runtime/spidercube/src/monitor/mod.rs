//! Watches a running job from a thread on each rank: its status, its record, and the request to stop.
//!
//! The threads talk apart from the tables, so a rank whose roles hang is still heard from.

mod activity;
mod beat;
mod chain;
mod collector;
mod status;
mod status_file;
mod stop;
mod traffic;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use spidercube_engine::{Plan, RoleId};
use spidercube_topology::Rank;

pub(crate) use activity::{Activity, Doing, InHand, Note};
pub(crate) use status::MOST_NAMED;
pub use status::{
    FailedTask, Latencies, RankStatus, RunRecord, STATUS_VERSION, Sample, Status, TableStatus, TableTotals,
    ThreadStatus, TimedTask,
};
pub use stop::Stop;
pub(crate) use stop::Stopping;

use crate::driver::Driver;
use crate::error::Failure;
use crate::fatal::abort;
use crate::layout::{Layout, Threads};
use crate::signals::StopSignals;
use crate::tasks::{Books, Supervision};
use crate::world::World;
use beat::{Beat, Sampler};
use chain::{Chain, Word};
use collector::Collector;
use status_file::StatusFile;
use traffic::Traffic;

const TICK: Duration = Duration::from_millis(100);
const TICKS_A_BEAT: u64 = 10;
/// The collector takes its status this many ticks after the others have sent their beats.
const COLLECTOR_LAG: u64 = 3;
/// A job that stops waits no longer for a stalled disk.
const LAST_STATUS_WITHIN: Duration = Duration::from_millis(500);
const CLOSING_TICK: Duration = Duration::from_micros(500);

/// How a job is watched. See `docs/monitoring.md`.
#[derive(Default)]
pub struct Watch {
    /// Gets the [`Status`] as JSON each second, replaced atomically.
    pub status_file: Option<PathBuf>,
    /// Where its versions are drafted, if not beside it. Removing that folder ends the writing.
    pub status_drafts: Option<PathBuf>,
    /// Gets the [`RunRecord`] as JSON at the end.
    pub record_file: Option<PathBuf>,
    /// Hears the status each second, on one rank.
    pub on_status: Option<StatusListener>,
    /// The rows to do, if that is known.
    pub total: Option<u64>,
    /// The rows that earlier runs have done.
    pub done_before: u64,
    /// The tasks that they have set aside.
    pub failed_before: u64,
    /// With this, SIGUSR1, SIGTERM and SIGINT wind the job down: inserts into this table then fail
    /// with [`Error::Stopping`](crate::Error::Stopping), with which a role ends quietly.
    pub stops_at: Option<String>,
    /// When to wind down without a signal, and how long the tasks in hand may go on after that.
    pub deadline: Option<(Instant, Duration)>,
}

/// See [`Watch::on_status`].
pub type StatusListener = Box<dyn Fn(&Status) + Send + Sync>;

pub(crate) struct Monitor {
    watch: Watch,
    rank: Rank,
    ranks: Rank,
    cores: f64,
    collector: Option<Collector>,
    chain: Chain,
    status_file: Option<StatusFile>,
    /// The accounts of the job's tasks, and whether a stop leaves those in hand to the next run.
    books: Option<Arc<dyn Books>>,
    drops_tasks: bool,
    /// By role, for those that take tasks as threads.
    row_time_limits: Vec<Option<Duration>>,
    /// For each thread: which rows it holds, and its time on them.
    spent: Vec<(u64, Duration)>,
    is_dismissed: bool,
    has_spread_stop: bool,
    _signals: Option<StopSignals>,
}

impl Monitor {
    /// The lowest rank that asks for a watch collects, and all take part. *Collective.*
    pub fn agree(
        world: &World,
        watch: Option<Watch>,
        layout: &Layout,
        plan: &Plan,
        supervision: Option<&Supervision>,
    ) -> Result<(Option<Self>, Stopping), Failure> {
        let own = watch.as_ref().map(|watch| (world.rank(), watch.stops_at.clone()));
        let Some((collector_rank, stops_at)) = world.first(own)? else {
            return Ok((None, Stopping::default()));
        };
        let table = stops_at.map(|name| layout.table_id(&name)).transpose()?;
        let (watch, rank) = (watch.unwrap_or_default(), world.rank());
        let collector =
            (rank == collector_rank).then(|| Collector::new(plan, layout.to_string(), rank, &watch));
        let mut files = watch.status_file.iter().chain(&watch.record_file).filter(|_| collector.is_some());
        world.agree(files.try_for_each(|path| status_file::check_writable(path)))?;
        let tasks = supervision.filter(|supervision| !supervision.tasks.in_place);
        let limit = |(role, layout): (usize, &crate::RoleLayout)| {
            let takes_tasks = tasks.is_some_and(|tasks| tasks.stages[role].is_some());
            layout.row_time_limit.filter(|_| takes_tasks && layout.processes == Some(Threads::Count(0)))
        };
        let stopping = Stopping { table, deadline: watch.deadline, ..Stopping::default() };
        let monitor = Self {
            watch,
            rank,
            ranks: world.ranks(),
            cores: world.share_of_cores(),
            collector,
            chain: Chain::new(world, collector_rank),
            status_file: None,
            books: supervision.map(|supervision| supervision.tasks.books.clone()),
            drops_tasks: tasks.is_some_and(|supervision| !supervision.tasks.is_live),
            row_time_limits: layout.roles.values().enumerate().map(limit).collect(),
            spent: Vec::new(),
            is_dismissed: false,
            has_spread_stop: false,
            _signals: table.map(|_| StopSignals::catch()),
        };
        Ok((Some(monitor), stopping))
    }

    /// Runs until the sender of `job_end` is dropped. Gives the record on the collecting rank.
    pub fn run(
        &mut self,
        driver: &Driver,
        plan: &Plan,
        roles: &[RoleId],
        job_end: &Receiver<()>,
    ) -> Option<RunRecord> {
        let mut sampler = Sampler::new(driver, plan, roles);
        self.status_file = self
            .watch
            .status_file
            .clone()
            .filter(|_| self.collector.is_some())
            .map(|path| StatusFile::new(path, self.watch.status_drafts.clone()));
        self.spent.resize(roles.len(), Default::default());
        let mut has_reported_stop = false;
        for tick in 0_u64.. {
            sampler.look();
            driver.stopping.notice();
            self.enforce_limits(driver, roles);
            let is_news =
                driver.stopping.cause().is_some() && !std::mem::replace(&mut has_reported_stop, true);
            // Beats do not pile up behind a collector that is suspended.
            if (is_news || tick.is_multiple_of(TICKS_A_BEAT)) && !self.chain.is_held_up() {
                self.report(sampler.beat(), &driver.stopping);
            }
            self.listen(&driver.stopping);
            if tick % TICKS_A_BEAT == COLLECTOR_LAG {
                self.publish(&driver.stopping);
                if self.drops_tasks && self.collector.as_mut().is_some_and(Collector::is_hopeless) {
                    driver.stopping.begin(Stop::Hopeless);
                }
            }
            if job_end.recv_timeout(TICK) == Err(RecvTimeoutError::Disconnected) {
                break;
            }
        }
        sampler.look();
        let mut traffic = Traffic::default();
        traffic.add(self.ranks, driver.traffic().into_iter().map(|(to, bytes)| (self.rank, to, bytes)));
        self.report(Beat { farewell: Some(traffic.pairs()), ..sampler.beat() }, &driver.stopping);
        while !self.collector.as_ref().map_or(self.is_dismissed, Collector::has_every_farewell) {
            std::thread::sleep(CLOSING_TICK);
            self.listen(&driver.stopping);
        }
        self.publish(&driver.stopping);
        let patience = if driver.stopping.cause().is_some() { LAST_STATUS_WITHIN } else { Duration::MAX };
        self.status_file.take().into_iter().for_each(|file| file.close(patience));
        self.chain.send_down(&Word::Dismiss);
        self.collector.take().map(Collector::into_record)
    }

    /// Saves the record if that was asked for.
    pub fn save(&self, record: &RunRecord) -> Result<(), Failure> {
        let Some(path) = &self.watch.record_file else { return Ok(()) };
        status_file::write(path, record)
    }

    /// Ends a job whose threads will not: one that has overrun its time on a row, or the time to stop.
    fn enforce_limits(&mut self, driver: &Driver, roles: &[RoleId]) {
        for ((activity, role), (holds, spent)) in driver.activities.iter().zip(roles).zip(&mut self.spent) {
            let Some((limit, rows)) = self.row_time_limits[*role].zip(activity.in_hand()) else { continue };
            // Counting ticks leaves out the time for which a job is suspended.
            let tick = if activity.is_computing() { TICK } else { Duration::ZERO };
            (*spent, *holds) =
                (if *holds == activity.holds() { *spent + tick } else { Duration::ZERO }, activity.holds());
            if *spent > limit.saturating_mul(rows.count.min(2) as u32) {
                let limit = humantime::format_duration(limit);
                abort(&Failure::new(format!(
                    "on rank {}, {rows} overran its time limit of {limit}",
                    self.rank
                )));
            }
        }
        let is_over = self.drops_tasks && driver.stopping.ends_at().is_some_and(|end| Instant::now() >= end);
        if let Some(cause) = driver.stopping.cause().filter(|_| is_over && !driver.outlives_failure) {
            let message = format!(
                "{cause} ended this run before rank {} had wound down; resume the job to go on",
                self.rank
            );
            driver.fail(&Failure { status: Failure::STOPPED, message });
        }
    }

    fn report(&mut self, mut beat: Beat, stopping: &Stopping) {
        (beat.stopping, beat.status.cores) = (stopping.cause(), self.cores);
        beat.news = self.books.as_ref().and_then(|books| books.news());
        self.pass_on(vec![(self.rank, beat)]);
    }

    fn pass_on(&mut self, beats: Vec<(Rank, Beat)>) {
        if let Some(collector) = &mut self.collector {
            for (rank, beat) in beats {
                self.books.iter().zip(&beat.news).for_each(|(books, news)| books.hear(news));
                collector.receive(rank, beat);
            }
        } else if !beats.is_empty() {
            self.chain.send_up(&Word::Beats(beats));
        }
    }

    fn listen(&mut self, stopping: &Stopping) {
        let mut beats = Vec::new();
        while let Some(word) = self.chain.receive() {
            match word {
                Word::Beats(more) => beats.extend(more),
                Word::Stop(reason) => stopping.begin(reason),
                Word::Dismiss => self.is_dismissed = true,
            }
        }
        beats.iter().find_map(|(_, beat)| beat.stopping).inspect(|&reason| stopping.begin(reason));
        self.pass_on(beats);
        if let Some(reason) = stopping.cause().filter(|_| !self.has_spread_stop) {
            self.has_spread_stop = true;
            self.chain.send_down(&Word::Stop(reason));
        }
    }

    fn publish(&mut self, stopping: &Stopping) {
        let Some(collector) = &mut self.collector else { return };
        let makes_all_tasks = || self.books.as_ref().is_some_and(|books| books.makes_all_tasks());
        let status = collector.status(stopping.cause().map(|cause| cause.to_string()), makes_all_tasks);
        self.status_file.iter().for_each(|file| file.write(status));
        self.watch.on_status.iter().for_each(|listener| listener(status));
    }
}

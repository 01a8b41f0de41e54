//! Durable work that has been opened: what roles may ask of it, and running its job.

mod accounts;
mod books;
mod closing;
mod debugging;
mod opening;
mod writers;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use spidercube::{
    ALL, Error, Failure, Handle, Job, Limit, Record, Row, StopSignals, Summary, Table, Tasks, World,
};
use spidercube_files::Claim;

use crate::digest::Digester;
use crate::done::Done;
use crate::folder::{ATTACHMENT, STATUS, Stage};
use crate::ledger::Ledger;
use crate::libraries::Libraries;
use crate::options::StandIn;
use crate::set_aside::Clerk;
use crate::store::{Plan, Stock, integer};
use crate::time_limit::time_to_drain;
use crate::{Hold, Outcome, Store, Taker};

/// A writer takes this much at once.
const WRITER_BATCH: Limit = Limit::bytes(1 << 20);

/// Durable work with tasks `T` and results `R`. Clones share it, so each role can have one.
pub struct Work<T, R> {
    shared: Arc<Shared>,
    rows: PhantomData<fn(T) -> R>,
}

pub(crate) struct Shared {
    pub plan: Plan,
    pub tasks: Table<Record>,
    pub results: Table<Record>,
    key: String,
    stand_in: Option<StandIn>,
    /// The keys that earlier runs have done.
    done: Done,
    /// Whether a run may leave some of them out, and whether every key is taken to be done.
    accumulates: bool,
    is_opaque: bool,
    digester: Digester,
    /// Those that this rank knows to be part of the build, unless the program declares that.
    libraries: Option<Mutex<Libraries>>,
    /// The one task to run, for a debugger.
    only: Option<u64>,
    notes: Mutex<books::Notes>,
    /// On the rank that hears of all failures, once there is one.
    clerk: Mutex<Option<Clerk>>,
    /// The tasks that were made again although they are done.
    skipped: AtomicU64,
    /// Whether a role here has asked what is done, and so may have left those tasks out.
    was_asked: AtomicBool,
    task_table: String,
    inputs: Vec<std::path::PathBuf>,
    due_column: Option<usize>,
    deadline: Option<Instant>,
    /// The ranks that have opened the work, and the role that writes.
    peers: Vec<u32>,
    writer: String,
    inherited: Stock,
    stored: Mutex<Option<(Stock, Ledger)>>,
    /// Held from the opening to the end of the run.
    possession: Mutex<Option<(Option<Claim>, StopSignals)>>,
}

impl<T, R> Clone for Work<T, R> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), rows: PhantomData }
    }
}

impl<T: Row, R: Row> Work<T, R> {
    /// The code of a role that computes each task's result.
    pub fn worker<F: Fn(T) -> Result<R, Failure>>(
        &self,
        compute: F,
    ) -> impl Fn(&Handle<'_>) -> Result<(), Failure> + use<T, R, F> {
        let work = self.clone();
        move |handle| {
            let mut tasks = work.tasks(handle)?;
            while let Some(task) = tasks.take()? {
                handle.insert(work.shared.results.encoded_by(), &compute(task)?)?;
            }
            Ok(())
        }
    }

    /// This worker's way to the tasks, for a worker with a loop of its own.
    pub fn tasks<'a>(&'a self, handle: &'a Handle<'a>) -> Result<Taker<'a, T>, Failure> {
        Ok(Taker { handle, tasks: self.shared.tasks.encoded_by() })
    }

    /// Lets a role that works on tasks at second hand say which, so that they are set aside if it fails.
    pub fn hold<'a>(&self, handle: &'a Handle<'a>) -> Result<Hold<'a>, Failure> {
        Ok(Hold(handle))
    }

    /// Whether an earlier run has done this key. Workers skip such tasks, so a generator need not.
    /// No key of a [live](crate::Parts::Live) run is, since each run counts its own from 0.
    pub fn is_done(&self, key: u64) -> bool {
        self.shared.was_asked.store(true, Relaxed);
        !self.shared.plan.outputs.are_live() && self.shared.done.contains(key)
    }

    /// Whether it is done, and not by a stand-in.
    pub fn has_result(&self, key: u64) -> bool {
        self.is_done(key) && !self.shared.plan.set_aside.contains_key(&key)
    }

    /// The runs of `keys` that no earlier run has done.
    pub fn pending(&self, keys: Range<u64>) -> Vec<Range<u64>> {
        self.shared.was_asked.store(true, Relaxed);
        if keys.is_empty() {
            return Vec::new();
        }
        if self.shared.plan.outputs.are_live() {
            return vec![keys];
        }
        self.shared.done.gaps(keys)
    }

    /// Saves bytes with the work, at once. Result files get them as the dataset `name`.
    pub fn attach(&self, name: &str, bytes: &[u8]) -> Result<(), Failure> {
        let Plan { folder, run, .. } = &self.shared.plan;
        if *run == 0 { Ok(()) } else { Ok(folder.write_bytes(&format!("{name}.{ATTACHMENT}"), bytes)?) }
    }

    /// What this run or an earlier one has [attached](Self::attach).
    pub fn attached(&self, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.shared.plan.folder.read_bytes(&format!("{name}.{ATTACHMENT}"))?)
    }

    /// Gives the job its writers, runs it, and merges the results if all are there. *Collective.*
    pub fn run(&self, world: &World, mut job: Job<'_>) -> Result<Outcome, Failure> {
        let shared = &self.shared;
        // Other programs wait for the job to start.
        let is_needed =
            shared.plan.job.stage == Stage::Working || shared.peers.len() < world.ranks() as usize;

        let watch = job.watch();
        watch.stops_at = Some(shared.task_table.clone()).filter(|_| shared.only.is_none());
        watch.deadline =
            shared.deadline.map(|at| (at, time_to_drain(at.saturating_duration_since(Instant::now()))));
        watch.failed_before = if shared.stand_in.is_some() { 0 } else { shared.plan.set_aside.len() as u64 };
        (watch.total, watch.done_before) =
            (watch.total.or(shared.plan.outputs.total_keys()), shared.inherited.totals().keys);
        if shared.plan.run > 0 && watch.status_file.is_none() {
            watch.status_file = Some(shared.plan.folder.path(STATUS));
            watch.status_drafts = Some(shared.plan.folder.private("")?);
        }
        let writer = shared.clone();
        job.role(&shared.writer, move |handle| match writer.only {
            None => writer.store(|store| writer.write(handle, store)),
            Some(_) => writer.show_results(handle),
        });
        job.supervise(Tasks {
            table: shared.tasks,
            results: shared.results,
            key: shared.key.clone(),
            is_live: shared.plan.outputs.are_live(),
            in_place: shared.only.is_some(),
            books: shared.clone(),
        });
        shared.conduct(world, || is_needed.then(|| job.run(world)).transpose())
    }

    /// Stores and merges the results that `fill` makes by itself, with no tables, on a single rank.
    pub fn run_alone(
        &self,
        world: &World,
        fill: impl FnOnce(&mut Store<'_>) -> Result<(), Failure>,
    ) -> Result<Outcome, Failure> {
        self.shared.conduct(world, || {
            self.shared.store(fill)?;
            let stored = self.shared.stored.lock().expect("storing does not panic");
            self.shared.notes().taken = stored.as_ref().map(|stored| stored.1.clone()).unwrap_or_default();
            Ok(None)
        })
    }
}

impl Shared {
    fn conduct(
        &self,
        world: &World,
        work: impl FnOnce() -> Result<Option<Summary>, Failure>,
    ) -> Result<Outcome, Failure> {
        let possession = self.possession.lock().expect("taking does not panic").take();
        let (_claim, signals) =
            possession.ok_or_else(|| Failure::new("durable work runs once; open it again"))?;
        // A debugger needs Ctrl-C for itself.
        let _signals = self.only.is_none().then_some(signals);
        self.close(world, work()?)
    }

    fn store(&self, fill: impl FnOnce(&mut Store<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        *self.stored.lock().expect("storing does not panic") =
            Some(Store::run(&self.plan, self.own_inheritance(), fill)?);
        Ok(())
    }

    fn own_inheritance(&self) -> Stock {
        let own =
            self.inherited.segments.iter().filter(|(part, _)| self.plan.keeper_of(**part) == self.plan.rank);
        Stock {
            segments: own.map(|(part, segments)| (*part, segments.clone())).collect(),
            ..Stock::default()
        }
    }

    fn write(&self, handle: &Handle<'_>, store: &mut Store<'_>) -> Result<(), Failure> {
        loop {
            let rows = match handle.select_and_delete_batch(self.results, ALL, WRITER_BATCH) {
                Err(Error::Stopped) => Vec::new(),
                rows => rows?,
            };
            if rows.is_empty() {
                return Ok(());
            }
            let now = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos() as i128;
            let dues = self
                .due_column
                .iter()
                .flat_map(|&column| rows.iter().map(move |row| integer(&self.plan.schema, &row.0, column)));
            handle.note_done(
                rows.len() as u64,
                dues.filter(|&due| due > 0).map(|due| Duration::from_nanos((now - due).max(1) as u64)),
            );
            store.add(&rows)?;
        }
    }
}

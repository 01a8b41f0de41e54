//! A file system for tests, on which the real code of durable work and saved tables runs.
//!
//! Everything follows from a seed. A job's call may fail, kill the job, or cut the power, which loses
//! any part of what was not synced. A write may be lost with an error only at its sync or close. Jobs run
//! side by side, one at a time, and each may be suspended at any call for long enough to be taken for dead.

mod host;
mod tree;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rand::prelude::*;
use spidercube_files::Disk;

use host::{Host, Life};
use tree::Tree;

/// The folder that is there from the start.
pub const ROOT: &str = Tree::ROOT;

/// The chance of each mishap at each call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mishaps {
    /// The call fails.
    pub error: f64,
    /// The job is killed.
    pub kill: f64,
    /// All jobs are, and what was not synced may be lost.
    pub power_cut: f64,
    /// Another job runs instead.
    pub suspension: f64,
}

impl Mishaps {
    /// Each kind is often absent, and otherwise comes about once in so many `calls`.
    pub fn random(random: &mut SmallRng, calls: u32) -> Self {
        let mut chance = |present| {
            f64::from(u8::from(random.random_bool(present)))
                / f64::from(random.random_range(calls / 8..2 * calls))
        };
        Self { error: chance(0.4), kill: chance(0.4), power_cut: chance(0.4), suspension: 3.0 * chance(1.0) }
    }
}

/// One file system, and the jobs on it.
#[derive(Clone)]
pub struct Simulation(Arc<(Mutex<State>, Condvar)>);

struct State {
    tree: Tree,
    random: SmallRng,
    mishaps: Mishaps,
    now: Duration,
    /// Each job so far, and the one that may run.
    lives: Vec<Life>,
    turn: Option<usize>,
    has_links: bool,
    /// How many mishaps have come.
    count: u64,
}

/// A job's code, which is given its view of the disk.
pub type Job<'a> = Box<dyn FnOnce(Arc<dyn Disk>) + Send + 'a>;

impl Simulation {
    /// An empty one.
    pub fn new(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed ^ 0xd15c);
        let (tree, mishaps, now, lives) = Default::default();
        let state =
            State { has_links: random.random(), tree, random, mishaps, now, lives, turn: None, count: 0 };
        Self(Arc::new((Mutex::new(state), Condvar::new())))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs jobs until all have ended. The first starts, and each is on one of two hosts.
    pub fn run(&self, mishaps: Mishaps, jobs: Vec<Job<'_>>) {
        let mut state = self.state();
        let first = state.lives.len();
        for _ in &jobs {
            let host = state.random.random_range(0..2);
            state.lives.push(Life {
                host,
                is_killed: false,
                has_ended: false,
                has_claimed: false,
                displaced_at: None,
                written: Vec::new(),
            });
        }
        (state.mishaps, state.turn) = (mishaps, Some(first));
        drop(state);
        std::thread::scope(|scope| {
            let threads = jobs.into_iter().zip(first..).map(|(job, id)| {
                let host = Host { simulation: self.clone(), id: Some(id) };
                scope.spawn(move || host.live(job))
            });
            let ends: Vec<_> = Vec::from_iter(threads).into_iter().map(|thread| thread.join()).collect();
            ends.into_iter().for_each(|end| end.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        });
    }

    /// A view of the disk to which nothing happens.
    pub fn observer(&self) -> Arc<dyn Disk> {
        Arc::new(Host { simulation: self.clone(), id: None })
    }

    /// Notes that a job holds the claim now. If an earlier holder goes on to change a file's name
    /// outside a private folder, or to write to a file that is made from now on, that call panics.
    pub fn note_claim(&self, disk: &dyn Disk) {
        let id = disk.process().pid as usize;
        let State { lives, tree, .. } = &mut *self.state();
        for life in lives.iter_mut().filter(|life| life.has_claimed) {
            life.displaced_at.get_or_insert(tree.files.len());
        }
        lives[id].has_claimed = true;
    }

    /// Each file and page that a job has overwritten any part of since this was last asked.
    pub fn take_written_pages(&self, disk: &dyn Disk, page_bytes: u64) -> BTreeSet<(usize, u64)> {
        let id = disk.process().pid as usize;
        let written = std::mem::take(&mut self.state().lives[id].written).into_iter();
        let pages = |bytes: Range<u64>| bytes.start / page_bytes..bytes.end.div_ceil(page_bytes);
        written.flat_map(|(file, bytes)| pages(bytes).map(move |page| (file, page))).collect()
    }

    /// How many mishaps have come.
    pub fn mishaps(&self) -> u64 {
        self.state().count
    }

    /// The path of every file.
    pub fn files(&self) -> Vec<PathBuf> {
        self.state().tree.paths(Path::new(ROOT))
    }

    /// Flips a bit of a file, on the disk too.
    pub fn damage(&self, path: &Path) {
        let State { tree, random, .. } = &mut *self.state();
        let file = tree.file(path).expect("it exists");
        let tree::File { content, synced } = &mut tree.files[file];
        let at = random.random_range(0..content.len().max(1));
        [content, synced].into_iter().filter_map(|bytes| bytes.get_mut(at)).for_each(|byte| *byte ^= 4);
    }

    /// Loses any of what has not been synced, while no job runs.
    pub fn cut_power(&self) {
        let State { tree, random, .. } = &mut *self.state();
        tree.lose_power(random);
    }
}

/// Calls `test` with each seed: the one in `SPIDERCUBE_SEED`, or as many as `SPIDERCUBE_SEEDS` or `usual` says.
pub fn for_each_seed(usual: u64, mut test: impl FnMut(u64)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("it is a number"));
    let seeds = number("SPIDERCUBE_SEED")
        .map_or(0..number("SPIDERCUBE_SEEDS").unwrap_or(usual), |seed| seed..seed + 1);
    for seed in seeds {
        if let Err(panic) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(seed))) {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            panic!("seed {seed} fails: {}", cause.unwrap_or_default());
        }
    }
}

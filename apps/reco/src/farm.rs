//! Puts the roles and tables together, and runs them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use spidercube::{Failure, Job, Layout, Summary, World};
use spidercube_events::{Provenance, RecoWriter, check_output};
use spidercube_tracking::{Reconstructor, Settings};

use crate::input::Input;
use crate::worker::Worker;
use crate::{file_failure, generator, writer};

/// The built-in layout, as TOML.
pub const FARM_LAYOUT: &str = include_str!("../layouts/farm.toml");

/// What to reconstruct, and how.
#[derive(Clone, Debug)]
pub struct Request {
    /// Raw files of one detector.
    pub inputs: Vec<PathBuf>,
    /// The result file.
    pub output: PathBuf,
    /// Whether to replace one that exists.
    pub force: bool,
    /// Where the roles and tables live.
    pub layout: Layout,
    /// The threads of each worker, or `None` for the cores that its rank has to itself.
    pub threads: Option<usize>,
    /// The physics.
    pub settings: Settings,
}

/// Hears how far a job has come, on one of its ranks.
pub trait Progress: Sync {
    /// `done` of `total` events have their result.
    fn update(&self, done: u64, total: u64);
}

/// What a finished job did.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Events in the result, failed ones included.
    pub events: u64,
    /// Tracks in it.
    pub tracks: u64,
    /// How many events failed with each status.
    pub failed: BTreeMap<u32, u64>,
    /// The counters of its tables.
    pub tables: Summary,
}

/// Runs the job on every rank of `world`. *Collective.*
pub fn reconstruct(world: &World, request: &Request, progress: &dyn Progress) -> Result<Outcome, Failure> {
    let Request { inputs, output, force, settings, .. } = request;
    let assignment = world.agree(request.layout.assign(world.hosts()).map_err(Failure::from))?;
    let writes = assignment.ranks_of("writer")?.contains(&world.rank());
    let input = Input::survey(world, inputs, settings.true_hits)?;
    world.agree(check_output(output, *force, inputs).map_err(file_failure))?;
    let reconstructor =
        world.agree(Reconstructor::new(&input.detector, *settings).map_err(Failure::bad_input))?;
    let worker = world.agree(Worker::new(reconstructor, request.threads.unwrap_or(world.cores())))?;
    let file = writes.then(|| {
        RecoWriter::create(output, *force, &Provenance::of_this_process(inputs), &input.detector, *settings)
    });
    let mut file = world.agree(file.transpose().map_err(file_failure))?;

    let mut job = Job::new(request.layout.clone());
    let (raw, results, input) = (job.table("raw")?, job.table("results")?, &input);
    job.role("generator", move |handle| generator::generate(handle, raw, input, settings.true_hits));
    job.threaded_role("worker", move |handle| worker.work(handle, raw, results));
    if let Some(file) = &mut file {
        job.role("writer", move |handle| writer::write(handle, results, input, file, progress));
    }
    let tables = job.run(world)?;
    let totals = world.agree(file.map(RecoWriter::finish).transpose().map_err(file_failure))?;
    let totals = world.first(totals.map(|totals| (totals.events, totals.tracks, totals.failed)))?;
    let (events, tracks, failed) = totals.expect("a role has a rank");
    Ok(Outcome { events, tracks, failed, tables })
}

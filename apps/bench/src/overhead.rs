//! What the tables cost a reconstruction that has one core.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use spidercube::{Failure, World};
use spidercube_reco::{
    Request, Source, Start, TimeLimit, load_layout, reconstruct, reconstruct_sequentially,
};
use spidercube_tracking::Settings;

use crate::measurement::{Measurement, medians};

const DURATION: Duration = Duration::from_secs(15);

/// Measures events a second of the whole farm, files included, and of a plain loop.
pub fn overhead(world: &World, input: &Path) -> Result<Measurement, Failure> {
    if world.ranks() != 1 {
        return Err(Failure::bad_input("this benchmark needs 1 rank; start it without a launcher"));
    }
    // The roles' threads inherit this, so the farm gains nothing from a second core.
    let mut one_core = CpuSet::new();
    one_core.set(sched_getcpu());
    sched_setaffinity(None, &one_core)?;

    let folder = tempfile::tempdir()?;
    let request = Request {
        source: Source::Files {
            paths: vec![input.to_owned()],
            per_input: false,
            skip_unreadable: false,
            rate: None,
        },
        output: folder.path().join("reco.h5"),
        start: Start::Force,
        time_limit: TimeLimit::Never,
        keep: spidercube::Predicate::All,
        calibration: None,
        layout: load_layout("farm")?,
        threads: Some(1),
        settings: Settings::default(),
        beam: None,
    };
    let round = || {
        let start = Instant::now();
        let events = reconstruct(world, &request, None)?.work.totals.keys as f64;
        let (farm, start) = (events / start.elapsed().as_secs_f64(), Instant::now());
        reconstruct_sequentially(world, &request)?.work.check()?;
        Ok([farm, events / start.elapsed().as_secs_f64()])
    };
    let warm_up = Instant::now();
    round()?;
    let [farm, plain] = medians((DURATION.div_duration_f64(warm_up.elapsed()) as usize).clamp(3, 99), round)?;
    Ok(Measurement::new("events/s", ("the farm on one core", farm), ("a plain loop", plain)))
}

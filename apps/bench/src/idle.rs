//! The processor time that ranks use while they wait.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use spidercube::mpi::traits::CommunicatorCollectives;
use spidercube::topology::Members;
use spidercube::{ALL, Failure, Job, Layout, Ranks, Row, TableLayout, World};

use crate::measurement::Measurement;

const WAIT: Duration = Duration::from_secs(3);

#[derive(Row)]
struct Task;

/// Measures the cores that all ranks use while they wait for a row, and while they wait in MPI.
pub fn idle(world: &World) -> Result<Measurement, Failure> {
    let layout = Layout::new()
        .role("generator", Ranks::First)
        .role("worker", Ranks::All)
        .table("tasks", TableLayout::new(["generator"], ["worker"]));
    let mut in_table = 0.0;
    let mut job = Job::new(layout);
    let (tasks, everyone) = (job.table::<Task>("tasks")?, job.group(["generator", "worker"])?);
    job.role("generator", |handle| {
        handle.barrier(everyone)?;
        std::thread::sleep(WAIT);
        Ok(())
    });
    job.role("worker", |handle| {
        handle.barrier(everyone)?;
        let cores_since = start_measuring();
        handle.select_and_delete(tasks, ALL)?;
        in_table = cores_since();
        Ok(())
    });
    job.run(world)?;

    let communicator = world.communicator();
    let cores_since = start_measuring();
    if world.rank() == 0 {
        std::thread::sleep(WAIT);
    }
    communicator.barrier();
    let add = |sum: &mut (f64, f64), other: (f64, f64)| *sum = (sum.0 + other.0, sum.1 + other.1);
    let (in_table, in_mpi) = world.combine((in_table, cores_since()), add)?;
    Ok(Measurement::new(
        "cores",
        (&format!("{} ranks waiting for a row", world.ranks()), in_table),
        ("waiting in MPI_Barrier", in_mpi),
    )
    .with("cores_a_host", in_table / Members::all(world.hosts()).hosts() as f64))
}

fn start_measuring() -> impl Fn() -> f64 {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let (start, used_before) = (Instant::now(), used());
    move || (used() - used_before).div_duration_f64(start.elapsed())
}

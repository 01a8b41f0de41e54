//! How busy a farm keeps its workers. Tasks sleep, so that many workers fit on few cores.

use std::time::{Duration, Instant};

use rand::prelude::*;
use spidercube::{ALL, Failure, Job, Layout, Placement, Ranks, Row, TableLayout, World};

use crate::measurement::Measurement;

const PARETO_SHAPE: f64 = 1.5;
const LONGEST_SKEWED_TASK: Duration = Duration::from_millis(100);

/// The work of a farm.
#[derive(Clone, Copy, Debug)]
pub struct Tasks {
    /// How long one sleeps, or the mean before capping if they are skewed.
    pub length: Duration,
    /// How many there are for each worker.
    pub per_worker: u64,
    /// Whether lengths follow a Pareto law, and all tasks start in one worker's part.
    pub skewed: bool,
}

impl Tasks {
    /// Only the worker that has taken a task learns its length.
    fn length_of(self, id: u64) -> Duration {
        if !self.skewed {
            return self.length;
        }
        let shortest = self.length.mul_f64((PARETO_SHAPE - 1.0) / PARETO_SHAPE);
        let survival = 1.0 - SmallRng::seed_from_u64(id).random::<f64>();
        shortest.mul_f64(survival.powf(-1.0 / PARETO_SHAPE)).min(LONGEST_SKEWED_TASK)
    }
}

#[derive(Row)]
struct Task {
    id: u64,
}

#[derive(Row)]
struct Done {
    id: u64,
    slept_s: f64,
}

/// Measures tasks a second, from before the first insert until the results have ended.
pub fn farm(world: &World, tasks: Tasks) -> Result<Measurement, Failure> {
    let (workers, placement) =
        if tasks.skewed { (Ranks::All, Placement::Local) } else { (Ranks::Rest, Placement::RoundRobin) };
    let layout = Layout::new()
        .role("generator", Ranks::First)
        .role("writer", Ranks::First)
        .role("worker", workers)
        .table("tasks", TableLayout::new(["generator"], ["worker"]).placement(placement))
        .table("results", TableLayout::new(["worker"], ["writer"]));
    let workers = layout.assign(world.hosts())?.ranks_of("worker")?.len() as u64;
    let count = workers * tasks.per_worker;
    let (mut elapsed_s, mut slept_s) = (0.0, 0.0);
    let mut job = Job::new(layout);
    let (queue, results) = (job.table::<Task>("tasks")?, job.table::<Done>("results")?);
    let everyone = job.group(["generator", "writer", "worker"])?;
    job.role("generator", |handle| {
        handle.barrier(everyone)?;
        Ok((0..count).try_for_each(|id| handle.insert(queue, &Task { id }))?)
    });
    job.role("worker", |handle| {
        handle.barrier(everyone)?;
        while let Some(Task { id }) = handle.select_and_delete(queue, ALL)? {
            let (length, start) = (tasks.length_of(id), Instant::now());
            std::thread::sleep(length);
            handle.insert(results, &Done { id, slept_s: start.elapsed().as_secs_f64() })?;
        }
        Ok(())
    });
    job.role("writer", |handle| {
        handle.barrier(everyone)?;
        let (start, mut times_done) = (Instant::now(), vec![0; count as usize]);
        while let Some(done) = handle.select_and_delete(results, ALL)? {
            times_done[done.id as usize] += 1;
            slept_s += done.slept_s;
        }
        elapsed_s = start.elapsed().as_secs_f64();
        times_done
            .iter()
            .all(|&times| times == 1)
            .then_some(())
            .ok_or_else(|| Failure::new("a task was lost or done twice"))
    });
    let summary = job.run(world)?;
    let stolen = summary.table("tasks").map_or(0, |table| table.total(|rank| rank.stolen_takes));
    let mean_task_s = if tasks.skewed { slept_s / count as f64 } else { tasks.length.as_secs_f64() };
    let what = format!("{count} sleeping tasks on {workers} workers");
    Ok(Measurement::new(
        "tasks/s",
        (&what, count as f64 / elapsed_s),
        ("workers that never wait", workers as f64 / mean_task_s),
    )
    .with("share_stolen", stolen as f64 / count as f64))
}

//! The farm as durable work. Run it again after any failure, until it has written `primes.h5`.

use spidercube::{Job, Layout, Row};
use spidercube_durable::Durable;

#[derive(Row)]
struct Task {
    start: u64,
}

#[derive(Row)]
struct Count {
    start: u64,
    primes: i32,
}

fn main() -> std::process::ExitCode {
    spidercube::launch(|world| {
        let mut job = Job::new(Layout::from_file("durable.toml")?);
        let (tasks, results) = (job.table("tasks")?, job.table("results")?);
        let work = Durable::new("primes.h5").open(world, &job, tasks, results, "start")?;
        job.role("generator", move |handle| {
            Ok(handle.insert_batch(tasks, (0..1000).map(|n| Task { start: n * 1000 }))?)
        });
        job.role("worker", work.worker(|Task { start }| Ok(Count { start, primes: count_primes(start) })));
        work.run(world, job)?.check()
    })
}

fn count_primes(start: u64) -> i32 {
    (start.max(2)..start + 1000).map(|n| i32::from((2..=n.isqrt()).all(|d| !n.is_multiple_of(d)))).sum()
}

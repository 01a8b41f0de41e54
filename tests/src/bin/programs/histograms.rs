//! A durable farm that stores a number for each task and sums weighted histograms, in one stage or two.

use std::io::Write;
use std::time::Duration;

use spidercube::{ALL, Failure, Job, Layout, Ranks, Record, RoleLayout, Row, TableLayout, Threads, World};
use spidercube_durable::{Durable, Finished, Start};
use spidercube_tests::histogram;

use crate::Options;

#[derive(Row)]
struct Task {
    key: u64,
    seed: u64,
    process: u32,
}

#[derive(Row)]
struct Filled {
    key: u64,
    seed: u64,
    count: u8,
    weights: Vec<f64>,
}

#[derive(Row)]
struct Earlier {
    seed: u64,
}

pub fn run(world: &World, options: &Options) -> Result<(), Failure> {
    let (bins, has_two_stages) = (options.get("bins").unwrap_or(2), options.get("stages") == Some(2));
    let mut columns = Filled::schema();
    columns.0[3].shape = vec![2, bins / 2];
    let everywhere =
        RoleLayout { processes: options.get("processes").map(Threads::Count), ..Ranks::All.into() };
    let results = TableLayout::new(["worker"], ["writer"]).with_columns(columns);
    let mut layout = Layout::new()
        .role("generator", Ranks::First)
        .role("worker", everywhere.clone())
        .role("writer", options.get("writers").unwrap_or(Ranks::Last))
        .table(
            "tasks",
            TableLayout::new(["generator"], [if has_two_stages { "relay" } else { "worker" }])
                .capacity(1 << 16),
        )
        .table("results", results.sums(["count", "weights"]).capacity(1 << 20));
    if has_two_stages {
        layout = layout.role("relay", everywhere).table("relayed", TableLayout::new(["relay"], ["worker"]));
    }
    let mut job = Job::new(layout);
    let (tasks, results) = (job.table("tasks")?, job.table("results")?);
    let inputs = if has_two_stages { job.table("relayed")? } else { tasks };
    let durable = Durable::new(options.get("out").unwrap_or("out.h5".to_owned()))
        .start(if options.get("retry") == Some(true) { Start::Retry } else { Start::Resume })
        .setting("function", "histogram")
        .ignore("process");
    let durable = if options.get("accumulate") == Some(true) { durable.accumulate() } else { durable };
    let work = durable.open(world, &job, tasks, results, "key")?;
    job.role("generator", move |handle| {
        let seeds: Box<dyn Iterator<Item = u64>> = match options.get::<String>("after") {
            Some(path) => {
                Box::new(Finished::open(path)?.rows()?.into_iter().map(|Earlier { seed }| seed + 1))
            }
            None => Box::new(options.get("first").unwrap_or(0)..options.get("tasks").unwrap_or(100)),
        };
        let (spread, changed, process) =
            (options.get("spread").unwrap_or(1), options.get("changed"), std::process::id());
        let task = |seed: u64| Task {
            key: seed.wrapping_mul(spread),
            seed: seed + u64::from(changed == Some(seed)),
            process,
        };
        Ok(handle.insert_batch(tasks, seeds.map(task))?)
    });
    if has_two_stages {
        job.role("relay", move |handle| {
            while let Some(task) = handle.select_and_delete::<Record>(tasks.records(), ALL)? {
                handle.insert(inputs.records(), &task)?;
            }
            Ok(())
        });
    }
    job.role("worker", move |handle| {
        let open = |log: String| std::fs::File::options().append(true).create(true).open(log);
        let mut log = options.get("log").map(open).transpose()?;
        let (pause, bad, extra) =
            (options.get("us").map(Duration::from_micros), options.get("bad"), options.get("extra"));
        while let Some(Task { key, seed, .. }) = handle.select_and_delete(inputs, ALL)? {
            log.iter_mut().try_for_each(|log| log.write_all(format!("{seed}\n").as_bytes()))?;
            pause.into_iter().for_each(std::thread::sleep);
            for key in std::iter::once(key).chain(extra.filter(|_| seed == 3)) {
                handle.insert(results, &Filled { key, seed, count: 1, weights: histogram(seed, bins) })?;
            }
            assert!(Some(seed) != bad, "a bad task");
        }
        Ok(())
    });
    work.run(world, job)?.check()
}

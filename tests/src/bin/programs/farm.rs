//! A durable farm of squares, whose tasks misbehave on request.

use std::io::Write;
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};
use spidercube::{Failure, Job, Layout, Ranks, RoleLayout, Row, TableLayout, Threads, World};
use spidercube_durable::{Dataset, Durable, Parts, Source, Start, TimeLimit};

use spidercube_saved::{Existing, save};

use crate::Options;

#[derive(Row)]
struct Task {
    key: i32,
}

#[derive(Row)]
struct Square {
    key: i32,
    square: u64,
    padding: Vec<u8>,
}

pub fn run(world: &World, options: &Options) -> Result<(), Failure> {
    let row_time_limit = options.get("row_ms").map(Duration::from_millis);
    let layout = Layout::new()
        .role("generator", Ranks::First)
        .role(
            "worker",
            RoleLayout {
                row_time_limit,
                processes: options.get("processes").map(Threads::Count),
                ..Ranks::All.into()
            },
        )
        .role("writer", options.get("writers").unwrap_or(Ranks::Last))
        .table("tasks", TableLayout::new(["generator"], ["worker"]).capacity(1 << 14))
        .table("results", TableLayout::new(["worker"], ["writer"]));
    let mut job = Job::new(layout);
    let (tasks, results) = (job.table("tasks")?, job.table("results")?);
    let mut durable = Durable::new(options.get::<String>("out").expect("there is an output"))
        .start(if options.get("retry") == Some(true) { Start::Retry } else { Start::Resume })
        .inputs(options.get::<String>("input"))
        // The other arguments plant faults, and may differ between runs.
        .setting("function", "square")
        .parts(options.get("live").map_or(Parts::One, Parts::Live))
        .time_limit(
            options.get("limit_ms").map(Duration::from_millis).map_or(TimeLimit::FromSlurm, TimeLimit::After),
        );
    if let Some(column) = options.get("only_column") {
        durable = durable.datasets(vec![Dataset::new("only", "", Source::Values(column))]);
    }
    let work = durable.open(world, &job, tasks, results, "key")?;
    let generator = work.clone();
    job.role("generator", move |handle| {
        if let Some(delay) = options.get("generator_aborts_ms") {
            let _ = handle.insert(tasks, &Task { key: 0 });
            std::thread::sleep(Duration::from_millis(delay));
            std::process::abort();
        }
        if options.get("asks") == Some(true) {
            let pending = generator.pending(0..options.get("tasks").unwrap_or(100)).into_iter().flatten();
            let keys = pending.filter(|&key| !generator.is_done(key));
            return Ok(handle.insert_batch(tasks, keys.map(|key| Task { key: key as i32 }))?);
        }
        let keys = (0..options.get("tasks").unwrap_or(100)).chain(options.get("again"));
        Ok(handle.insert_batch(tasks, keys.map(|key| Task { key }))?)
    });
    let (worker, workers) = (work.clone(), job.group(["worker"])?);
    job.role("worker", move |handle| {
        let mut tasks = worker.tasks(handle)?;
        loop {
            let batch = tasks.take_batch(options.get("batch").unwrap_or(1))?;
            if batch.is_empty() {
                let save = |folder: String| save(handle, workers, results, folder, Existing::Refuse);
                return options.get("save").map(save).transpose().map(drop);
            }
            for Task { key } in batch.into_iter().filter(|task| Some(task.key) != options.get("forget")) {
                compute(key, options)?;
                let padding = vec![key as u8; options.get("padding").unwrap_or(0)];
                handle.insert(results, &Square { key, square: (key as u64).pow(2), padding })?;
                if options.get("abort_after_insert") == Some(key) {
                    handle.flush(results)?;
                    std::process::abort();
                }
            }
        }
    });
    work.run(world, job)?.check()
}

fn compute(key: i32, options: &Options) -> Result<(), Failure> {
    if let Some(log) = options.get::<String>("log") {
        std::fs::File::options()
            .append(true)
            .create(true)
            .open(log)?
            .write_all(format!("{key}\n").as_bytes())?;
    }
    std::thread::sleep(Duration::from_micros(options.get("us").unwrap_or(0)));
    let faults = ["overflow", "abort", "exit", "panic", "loop", "kill", "error"];
    match faults.into_iter().find(|fault| options.get(fault) == Some(key)) {
        Some("overflow") => println!("{}", overflow(0)),
        Some("abort") => std::process::abort(),
        Some("exit") => std::process::exit(0),
        Some("panic") => panic!("a bad task"),
        Some("loop") => std::thread::sleep(Duration::MAX),
        Some("kill") => kill_process(getpid(), Signal::KILL)?,
        Some(_) => return Err(Failure::new("the licence server is down")),
        None => {}
    }
    Ok(())
}

fn overflow(depth: u64) -> u64 {
    let frame = std::hint::black_box([depth; 1000]);
    if frame[0] == u64::MAX { 0 } else { overflow(depth + 1) + frame[999] }
}

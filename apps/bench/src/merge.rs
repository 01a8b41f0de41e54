//! How much sooner the results of a job are merged into one file when all its writers share that.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::time::Instant;

use spidercube::{Failure, Job, Layout, Ranks, RoleLayout, Row, TableLayout, Threads, World};
use spidercube_durable::{Durable, TimeLimit};

use crate::measurement::{Measurement, medians};

const ROUNDS: usize = 5;
/// Those of a [`Fit`] without its residuals.
const FIXED_BYTES: u64 = 48;
const PIECE_BYTES: usize = 1 << 20;

#[derive(Row)]
struct Task {
    key: u64,
}

#[derive(Row)]
struct Fit {
    key: u64,
    mass: f64,
    width: f64,
    chi2: f32,
    pt: f32,
    ndf: u32,
    status: i32,
    residuals: Vec<f32>,
}

/// Measures the megabytes of a result that are merged in a second, from the last commit until the file
/// has its name and the segments have gone, with every rank as a writer and with one.
///
/// It makes about `bytes` of results in `folder`, which all ranks must see, in rows of `row_bytes` on average.
pub fn merge(world: &World, folder: &Path, bytes: u64, row_bytes: u64) -> Result<Measurement, Failure> {
    if world.ranks() < 2 {
        return Err(Failure::bad_input("this benchmark needs 2 ranks or more; start it with mpirun -n 2"));
    }
    let (leads, mut scratch) = (world.rank() == 0, None);
    let output = world.once(leads, || {
        let made = tempfile::Builder::new().prefix("bench-merge").tempdir_in(folder);
        let made =
            made.map_err(|error| Failure::bad_input(format!("cannot use {}: {error}", folder.display())))?;
        Ok(scratch.insert(made).path().join("fits.h5"))
    })?;
    let residuals = row_bytes.saturating_sub(FIXED_BYTES) / 4;
    let rows = bytes.div_ceil(FIXED_BYTES + 4 * residuals);
    let round = |writers| {
        let seconds = merge_once(world, &output, writers, rows, residuals)?;
        let size = world.once(leads, || {
            let size = output.metadata()?.len();
            Ok(std::fs::remove_file(&output).map(|()| size)?)
        })?;
        Ok::<_, Failure>((size, size as f64 / 1e6 / seconds))
    };
    let [shared, alone, plain] = medians(ROUNDS, || {
        let ((size, shared), (_, alone)) = (round(Ranks::All)?, round(Ranks::First)?);
        Ok([shared, alone, size as f64 / 1e6 / world.once(leads, || write_and_read(&output, size))?])
    })?;
    let what = format!("{rows} results merged by {} writers", world.ranks());
    Ok(Measurement::new("MB/s", (&what, shared), ("by one", alone))
        .with("plain_write_sync_and_read_back", plain)
        .with("share_of_plain", shared / plain))
}

/// Runs a job, and gives the seconds of its merge.
fn merge_once(
    world: &World,
    output: &Path,
    writers: Ranks,
    rows: u64,
    residuals: u64,
) -> Result<f64, Failure> {
    let layout = Layout::new()
        .role("generator", Ranks::First)
        .role("worker", RoleLayout { processes: Some(Threads::Count(0)), ..Ranks::All.into() })
        .role("writer", writers)
        .table("tasks", TableLayout::new(["generator"], ["worker"]))
        .table("results", TableLayout::new(["worker"], ["writer"]));
    let mut job = Job::new(layout);
    let (tasks, results) = (job.table("tasks")?, job.table("results")?);
    let durable = Durable::new(output).build("bench").time_limit(TimeLimit::Never);
    let work = durable.open(world, &job, tasks, results, "key")?;
    job.role("generator", |handle| Ok(handle.insert_batch(tasks, (0..rows).map(|key| Task { key }))?));
    job.role(
        "worker",
        work.worker(|Task { key }| {
            let (x, length) =
                (key as f64, (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % (2 * residuals + 1));
            let residuals = vec![x as f32; length as usize];
            Ok(Fit { key, mass: x, width: 1.0, chi2: 2.0, pt: 3.0, ndf: length as u32, status: 0, residuals })
        }),
    );
    let outcome = work.run(world, job)?;
    outcome.check().map(|()| outcome.merge_time.as_secs_f64())
}

/// The seconds that the disk needs for what any merge must ask of it.
fn write_and_read(path: &Path, bytes: u64) -> Result<f64, Failure> {
    let (mut piece, start, mut file) = (vec![1; PIECE_BYTES], Instant::now(), File::create(path)?);
    for written in (0..bytes).step_by(PIECE_BYTES) {
        file.write_all(&piece[..PIECE_BYTES.min((bytes - written) as usize)])?;
    }
    file.sync_data()?;
    let mut file = File::open(path)?;
    while file.read(&mut piece)? > 0 {}
    let seconds = start.elapsed().as_secs_f64();
    Ok(std::fs::remove_file(path).map(|()| seconds)?)
}

//! Reading one row by key from another rank.

use std::hint::black_box;
use std::time::{Duration, Instant};

use spidercube::mpi::topology::Process;
use spidercube::mpi::traits::{Destination, Source};
use spidercube::{ALL, Bytes, Failure, Job, Row, TableLayout, World, column};

use crate::measurement::{Measurement, median, medians};
use crate::pair::{Pair, Stop, compute_until};

const ROW_BYTES: usize = 1024;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(100);
const QUIET: Duration = Duration::from_millis(50);
const GETS_AFTER_QUIET: u64 = 21;

#[derive(Row)]
struct Record {
    key: u64,
    payload: Bytes,
}

/// A table, of whose `rows` the last `read` are on the owner's rank and are read.
struct Setup {
    table: TableLayout,
    rows: u64,
    read: u64,
}

/// Gives the microseconds of a get, from a power of two of keys and a way to get one.
type Timing = fn(u64, &mut dyn FnMut(u64) -> Result<(), Failure>) -> Result<f64, Failure>;

/// Times a remote `select_one` of a 1 KiB row of a hashed table, and a request and reply in plain MPI.
pub fn select(world: &World) -> Result<Measurement, Failure> {
    let table = TableLayout::new(["owner"], ["reader"]).held_by(["owner"]).key("key");
    compare(world, "remote select of 1 KiB", &Setup { table, rows: 256, read: 256 })
}

/// The same in an ordered table that both ranks hold a part of.
pub fn lookup(world: &World) -> Result<Measurement, Failure> {
    let table = TableLayout::new(["owner"], ["reader"]).held_by(["reader", "owner"]).ordered_by(["key"]);
    compare(world, "remote lookup of 1 KiB by key", &Setup { table, rows: 4096, read: 1024 })
}

fn compare(world: &World, what: &str, setup: &Setup) -> Result<Measurement, Failure> {
    let pair = Pair::new(world)?;
    let [raw, waiting, computing] = medians(ROUNDS, || {
        Ok([
            raw_round(&pair, setup.read, back_to_back)?,
            table_round(&pair, setup, back_to_back, false)?,
            table_round(&pair, setup, back_to_back, true)?,
        ])
    })?;
    let (quiet_raw, quiet) =
        (raw_round(&pair, setup.read, after_quiet)?, table_round(&pair, setup, after_quiet, true)?);
    Ok(Measurement::new(
        "µs",
        (&format!("{what}, from an owner that waits"), waiting),
        ("MPI request and reply", raw),
    )
    .led_by(&format!("{what}, from an owner that computes"), computing)
    .with("value_with_owner_computing", computing)
    .with("ratio_with_owner_computing", computing / raw)
    .with("value_after_quiet", quiet)
    .with("baseline_after_quiet", quiet_raw)
    .with("ratio_after_quiet", quiet / quiet_raw))
}

/// The mean, over the keys in a scattered order.
fn back_to_back(keys: u64, get: &mut dyn FnMut(u64) -> Result<(), Failure>) -> Result<f64, Failure> {
    let mut lap = || (0..keys).try_for_each(|step| get((step * 101) & (keys - 1)));
    lap()?;
    let (start, mut gets) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        lap()?;
        gets += keys;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / gets as f64)
}

/// The median, with a pause before each.
fn after_quiet(keys: u64, get: &mut dyn FnMut(u64) -> Result<(), Failure>) -> Result<f64, Failure> {
    let time = |step: u64| {
        std::thread::sleep(QUIET);
        let start = Instant::now();
        get((step * 101) & (keys - 1)).map(|()| start.elapsed().as_secs_f64() * 1e6)
    };
    Ok(median((0..GETS_AFTER_QUIET).map(time).collect::<Result<Vec<f64>, _>>()?))
}

fn raw_round(pair: &Pair<'_>, keys: u64, timing: Timing) -> Result<f64, Failure> {
    let read = |owner: Process<'_>| {
        let mut row = [0_u8; ROW_BYTES];
        let time = timing(keys, &mut |key| {
            owner.send(&key);
            owner.receive_into(black_box(&mut row));
            Ok(())
        });
        owner.send(&keys);
        time.unwrap_or(f64::NAN)
    };
    pair.by_hand(read, |reader| {
        let rows = vec![[1_u8; ROW_BYTES]; keys as usize];
        while let Some(row) = rows.get(reader.receive::<u64>().0 as usize) {
            reader.send(row);
        }
    })
}

fn table_round(pair: &Pair<'_>, setup: &Setup, timing: Timing, owner_computes: bool) -> Result<f64, Failure> {
    let mut time = 0.0;
    let mut job = Job::new(pair.layout(["reader", "owner"]).table("records", setup.table.clone()));
    let (records, stop) = (job.table::<Record>("records")?, job.table::<Stop>("stop")?);
    let both = job.group(["reader", "owner"])?;
    job.role("owner", |handle| {
        let payload = Bytes::from(vec![1; ROW_BYTES - size_of::<u64>()]);
        handle.insert_batch(records, (0..setup.rows).map(|key| Record { key, payload: payload.clone() }))?;
        handle.barrier(both)?;
        Ok(if owner_computes {
            compute_until(handle, stop)
        } else {
            handle.select_and_delete(stop, ALL).map(drop)
        }?)
    });
    job.role("reader", |handle| {
        handle.barrier(both)?;
        time = timing(setup.read, &mut |number| {
            let key = setup.rows - setup.read + number;
            match handle.select_one(records, &column("key").eq(key))? {
                Some(record) if record.key == key => Ok(()),
                _ => Err(Failure::new(format!("row {key} is missing"))),
            }
        })?;
        Ok(())
    });
    if job.run(pair.world)?.tables[0].ranks[pair.second_rank()].held_rows < setup.read {
        return Err(Failure::new("some of the rows read were not remote"));
    }
    pair.figure_of_first(time)
}

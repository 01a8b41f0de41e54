//! Reading one row by key from another rank.

use std::hint::black_box;
use std::time::{Duration, Instant};

use spidercube::mpi::traits::{Communicator, Destination, Source};
use spidercube::{ALL, Bytes, Failure, Found, Job, Layout, Ranks, Row, TableLayout, World, column};

use crate::measurement::{Measurement, medians, require_two_ranks};

const ROW_BYTES: usize = 1024;
const ROUNDS: usize = 9;
const ROUND: Duration = Duration::from_millis(100);

#[derive(Row)]
struct Record {
    key: u64,
    payload: Bytes,
}

#[derive(Row)]
struct Stop;

/// A table, of whose `rows` the last `read` are on the owner's rank and are read.
struct Setup {
    table: TableLayout,
    rows: u64,
    read: u64,
}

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
    require_two_ranks(world)?;
    let [raw, waiting, computing] = medians(ROUNDS, || {
        Ok([
            raw_round(world, setup.read),
            table_round(world, setup, false)?,
            table_round(world, setup, true)?,
        ])
    })?;
    Ok(Measurement::new("µs", (what, waiting), ("MPI request and reply", raw))
        .with("value_with_owner_computing", computing)
        .with("ratio_with_owner_computing", computing / raw))
}

/// The mean microseconds of `get`, over a power of two of keys in a scattered order.
fn time_gets(keys: u64, mut get: impl FnMut(u64) -> Result<(), Failure>) -> Result<f64, Failure> {
    let mut lap = || (0..keys).try_for_each(|step| get((step * 101) & (keys - 1)));
    lap()?;
    let (start, mut gets) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        lap()?;
        gets += keys;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / gets as f64)
}

fn raw_round(world: &World, keys: u64) -> f64 {
    let communicator = world.communicator();
    let peer = communicator.process_at_rank(1 - communicator.rank());
    if world.rank() == 1 {
        let rows = vec![[1_u8; ROW_BYTES]; keys as usize];
        while let Some(row) = rows.get(peer.receive::<u64>().0 as usize) {
            peer.send(row);
        }
        return 0.0;
    }
    let mut row = [0_u8; ROW_BYTES];
    let time = time_gets(keys, |key| {
        peer.send(&key);
        peer.receive_into(black_box(&mut row));
        Ok(())
    });
    peer.send(&keys);
    time.unwrap_or(f64::NAN)
}

fn table_round(world: &World, setup: &Setup, owner_computes: bool) -> Result<f64, Failure> {
    let layout = Layout::new()
        .role("reader", Ranks::First)
        .role("owner", Ranks::Last)
        .table("records", setup.table.clone())
        .table("stop", TableLayout::new(["reader"], ["owner"]));
    let mut time = 0.0;
    let mut job = Job::new(layout);
    let (records, stop) = (job.table::<Record>("records")?, job.table::<Stop>("stop")?);
    let both = job.group(["reader", "owner"])?;
    job.role("owner", |handle| {
        let payload = Bytes::from(vec![1; ROW_BYTES - size_of::<u64>()]);
        handle.insert_batch(records, (0..setup.rows).map(|key| Record { key, payload: payload.clone() }))?;
        handle.barrier(both)?;
        while owner_computes
            && matches!(handle.try_select_and_delete(stop, ALL, Duration::ZERO)?, Found::NotYet)
        {
            let start = Instant::now();
            while start.elapsed() < ROUND / 2 {}
        }
        handle.select_and_delete(stop, ALL)?;
        Ok(())
    });
    job.role("reader", |handle| {
        handle.barrier(both)?;
        time = time_gets(setup.read, |number| {
            let key = setup.rows - setup.read + number;
            match handle.select_one(records, &column("key").eq(key))? {
                Some(record) if record.key == key => Ok(()),
                _ => Err(Failure::new(format!("row {key} is missing"))),
            }
        })?;
        Ok(())
    });
    let on_owner = job.run(world)?.tables[0].ranks[1].held_rows;
    if on_owner >= setup.read { Ok(time) } else { Err(Failure::new("some of the rows read were not remote")) }
}

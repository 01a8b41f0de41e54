//! Reading one row by key from another rank.

use std::hint::black_box;
use std::time::{Duration, Instant};

use spidercube::mpi::traits::{Communicator, Destination, Source};
use spidercube::{ALL, Bytes, Failure, Found, Job, Layout, Ranks, Row, TableLayout, World, column};

use crate::measurement::{Measurement, medians, require_two_ranks};

const ROWS: u64 = 256;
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

/// Times a remote `select_one` of a 1 KiB row, and a request and reply in plain MPI.
pub fn select(world: &World) -> Result<Measurement, Failure> {
    require_two_ranks(world)?;
    let [raw, waiting, computing] =
        medians(ROUNDS, || Ok([raw_round(world), table_round(world, false)?, table_round(world, true)?]))?;
    Ok(Measurement::new("µs", ("remote select of 1 KiB", waiting), ("MPI request and reply", raw))
        .with("value_with_owner_computing", computing)
        .with("ratio_with_owner_computing", computing / raw))
}

/// The mean microseconds of `get`, over the keys in a scattered order.
fn time_gets(mut get: impl FnMut(u64) -> Result<(), Failure>) -> Result<f64, Failure> {
    let mut lap = || (0..ROWS).try_for_each(|step| get(step * 101 % ROWS));
    lap()?;
    let (start, mut gets) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        lap()?;
        gets += ROWS;
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / gets as f64)
}

fn raw_round(world: &World) -> f64 {
    let communicator = world.communicator();
    let peer = communicator.process_at_rank(1 - communicator.rank());
    if world.rank() == 1 {
        let rows = vec![[1_u8; ROW_BYTES]; ROWS as usize];
        while let Some(row) = rows.get(peer.receive::<u64>().0 as usize) {
            peer.send(row);
        }
        return 0.0;
    }
    let mut row = [0_u8; ROW_BYTES];
    let time = time_gets(|key| {
        peer.send(&key);
        peer.receive_into(black_box(&mut row));
        Ok(())
    });
    peer.send(&ROWS);
    time.unwrap_or(f64::NAN)
}

fn table_round(world: &World, owner_computes: bool) -> Result<f64, Failure> {
    let layout = Layout::new()
        .role("reader", Ranks::First)
        .role("owner", Ranks::Last)
        .table("records", TableLayout::new(["owner"], ["reader"]).held_by(["owner"]).key("key"))
        .table("stop", TableLayout::new(["reader"], ["owner"]));
    let mut time = 0.0;
    let mut job = Job::new(layout);
    let (records, stop) = (job.table::<Record>("records")?, job.table::<Stop>("stop")?);
    let both = job.group(["reader", "owner"])?;
    job.role("owner", |handle| {
        let payload = Bytes::from(vec![1; ROW_BYTES - size_of::<u64>()]);
        handle.insert_batch(records, (0..ROWS).map(|key| Record { key, payload: payload.clone() }))?;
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
        time = time_gets(|key| match handle.select_one(records, &column("key").eq(key))? {
            Some(record) if record.key == key => Ok(()),
            _ => Err(Failure::new(format!("row {key} is missing"))),
        })?;
        Ok(())
    });
    job.run(world)?;
    Ok(time)
}

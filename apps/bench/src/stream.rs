//! Rows inserted on one rank and taken on another.

use std::time::Instant;

use spidercube::mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use spidercube::{ALL, Bytes, Failure, Job, Layout, Ranks, Row, TableLayout, World};

use crate::measurement::{Measurement, medians, require_two_ranks};

const ROUNDS: usize = 7;
const BYTES_A_ROUND: usize = 400 << 20;
const MOST_ROWS: usize = 2_000_000;
/// The baseline is slower, and gets fewer rows.
const RAW_SHARE: usize = 8;
const ROWS_A_CALL: usize = 256;
const LARGEST_ROW: usize = 64 << 20;

#[derive(Row)]
struct Record {
    payload: Bytes,
}

/// Measures rows a second through a table, in batch calls and in a call a row, and as one MPI message a row.
pub fn stream(world: &World, row_bytes: usize) -> Result<Measurement, Failure> {
    require_two_ranks(world)?;
    if !(1..=LARGEST_ROW).contains(&row_bytes) {
        return Err(Failure::bad_input(format!("--row-bytes is from 1 to {LARGEST_ROW}")));
    }
    let rows = (BYTES_A_ROUND / row_bytes).clamp(RAW_SHARE, MOST_ROWS);
    let [raw, batched, single] = medians(ROUNDS, || {
        Ok([
            raw_round(world, row_bytes, rows / RAW_SHARE),
            table_round(world, row_bytes, rows, true)?,
            table_round(world, row_bytes, rows, false)?,
        ])
    })?;
    let what = format!("rows of {row_bytes} bytes through a table, in batch calls");
    Ok(Measurement::new("rows/s", (&what, batched), ("one MPI message a row", raw))
        .with("value_with_a_call_a_row", single)
        .with("ratio_with_a_call_a_row", single / raw))
}

fn raw_round(world: &World, row_bytes: usize, rows: usize) -> f64 {
    let communicator = world.communicator();
    let peer = communicator.process_at_rank(1 - communicator.rank());
    let mut row = vec![1_u8; row_bytes];
    communicator.barrier();
    let start = Instant::now();
    for _ in 0..rows {
        if world.rank() == 1 {
            peer.send(&row[..]);
        } else {
            peer.receive_into(&mut row[..]);
        }
    }
    rows as f64 / start.elapsed().as_secs_f64()
}

fn table_round(world: &World, row_bytes: usize, rows: usize, in_batches: bool) -> Result<f64, Failure> {
    let layout = Layout::new()
        .role("consumer", Ranks::First)
        .role("producer", Ranks::Last)
        .table("records", TableLayout::new(["producer"], ["consumer"]));
    let mut rate = 0.0;
    let mut job = Job::new(layout);
    let (records, both) = (job.table::<Record>("records")?, job.group(["consumer", "producer"])?);
    job.role("producer", |handle| {
        let record = Record { payload: vec![1; row_bytes].into() };
        handle.barrier(both)?;
        match in_batches {
            true => handle.insert_batch(records, std::iter::repeat_n(&record, rows))?,
            false => (0..rows).try_for_each(|_| handle.insert(records, &record))?,
        }
        Ok(())
    });
    job.role("consumer", |handle| {
        handle.barrier(both)?;
        let (start, mut taken) = (Instant::now(), 0);
        let last_byte = |record: &Record| usize::from(record.payload[row_bytes - 1]);
        loop {
            taken += match match in_batches {
                true => {
                    handle.select_and_delete_batch(records, ALL, ROWS_A_CALL)?.iter().map(last_byte).sum()
                }
                false => handle.select_and_delete(records, ALL)?.as_ref().map_or(0, last_byte),
            } {
                0 => break,
                count => count,
            };
        }
        rate = rows as f64 / start.elapsed().as_secs_f64();
        if taken == rows { Ok(()) } else { Err(Failure::new(format!("{taken} of {rows} rows arrived"))) }
    });
    job.run(world)?;
    Ok(rate)
}

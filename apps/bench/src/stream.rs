//! Rows inserted on one rank and taken on another.

use std::hint::black_box;
use std::time::Instant;

use spidercube::mpi::datatype::Equivalence;
use spidercube::mpi::topology::Process;
use spidercube::mpi::traits::{Destination, Source};
use spidercube::{ALL, Bytes, Failure, Job, Row, TableLayout, World};

use crate::measurement::{Measurement, medians};
use crate::pair::{Pair, Stop, compute_until};

const ROUNDS: usize = 7;
const BYTES_A_ROUND: usize = 400 << 20;
const MOST_ROWS: usize = 2_000_000;
const FEWEST_ROWS: usize = 8;
const ROWS_A_CALL: usize = 256;
const LARGEST_ROW: usize = 64 << 20;
/// The largest message that MPI sends over TCP without a handshake.
const PACKED_BYTES: usize = 63 << 10;
/// What flows into a rank that takes none of it, in rows of 1 KiB.
const INTAKE_MIB: usize = 64;

#[derive(Row)]
struct Record {
    payload: Bytes,
}

/// Measures rows a second through a table, in batch calls and in a call a row, and packed by hand
/// into large MPI messages.
pub fn stream(world: &World, row_bytes: usize) -> Result<Measurement, Failure> {
    let pair = Pair::new(world)?;
    if !(1..=LARGEST_ROW).contains(&row_bytes) {
        return Err(Failure::bad_input(format!("--row-bytes is from 1 to {LARGEST_ROW}")));
    }
    let rows = (BYTES_A_ROUND / row_bytes).clamp(FEWEST_ROWS, MOST_ROWS);
    let [packed, batched, single] = medians(ROUNDS, || {
        Ok([
            packed_round(&pair, row_bytes, rows)?,
            table_round(&pair, row_bytes, rows, true)?,
            table_round(&pair, row_bytes, rows, false)?,
        ])
    })?;
    let what = format!("rows of {row_bytes} bytes through a table, in batch calls");
    Ok(Measurement::new("rows/s", (&what, batched), ("packed by hand into large MPI messages", packed))
        .with("value_with_a_call_a_row", single)
        .with("ratio_with_a_call_a_row", single / packed))
}

/// The rows of a program written by hand have one known size, and no lengths.
fn packed_round(pair: &Pair<'_>, row_bytes: usize, rows: usize) -> Result<f64, Failure> {
    let rows_a_message = (PACKED_BYTES / row_bytes).max(1);
    let message = || vec![0_u8; rows_a_message * row_bytes];
    let take = |producer: Process<'_>| {
        let (mut message, mut taken) = (message(), 0);
        producer.send(&0_u8);
        let start = Instant::now();
        while taken < rows {
            let bytes = producer.receive_into(&mut message[..]).count(u8::equivalent_datatype()) as usize;
            taken += message[..bytes]
                .chunks_exact(row_bytes)
                .map(|row| usize::from(row[row_bytes - 1]))
                .sum::<usize>();
        }
        rows as f64 / start.elapsed().as_secs_f64()
    };
    pair.by_hand(take, |consumer| {
        let (mut message, row) = (message(), vec![1_u8; row_bytes]);
        consumer.receive::<u8>();
        for sent in (0..rows).step_by(rows_a_message) {
            let filled = &mut message[..rows_a_message.min(rows - sent) * row_bytes];
            filled.chunks_exact_mut(row_bytes).for_each(|place| place.copy_from_slice(black_box(&row)));
            consumer.send(&*filled);
        }
    })
}

fn table_round(pair: &Pair<'_>, row_bytes: usize, rows: usize, in_batches: bool) -> Result<f64, Failure> {
    let layout =
        pair.layout(["consumer", "producer"]).table("records", TableLayout::new(["producer"], ["consumer"]));
    let mut rate = 0.0;
    let mut job = Job::new(layout);
    job.table::<Stop>("stop")?;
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
    job.run(pair.world)?;
    pair.figure_of_first(rate)
}

/// Measures how fast rows flow into the part of a rank that computes, and of one that waits in a call.
pub fn intake(world: &World) -> Result<Measurement, Failure> {
    let pair = Pair::new(world)?;
    let [computing, waiting] =
        medians(ROUNDS, || Ok([intake_round(&pair, true)?, intake_round(&pair, false)?]))?;
    Ok(Measurement::new(
        "MiB/s",
        ("rows into a rank that computes", computing),
        ("into one that waits", waiting),
    ))
}

fn intake_round(pair: &Pair<'_>, holder_computes: bool) -> Result<f64, Failure> {
    let table = TableLayout::new(["producer"], ["holder"]).capacity((2 * INTAKE_MIB as u64) << 20);
    let mut rate = 0.0;
    let mut job = Job::new(pair.layout(["producer", "holder"]).table("records", table));
    let (records, stop) = (job.table::<Record>("records")?, job.table::<Stop>("stop")?);
    let both = job.group(["producer", "holder"])?;
    job.role("producer", |handle| {
        let record = Record { payload: vec![1; 1 << 10].into() };
        handle.barrier(both)?;
        let start = Instant::now();
        handle.insert_batch(records, std::iter::repeat_n(&record, INTAKE_MIB << 10))?;
        handle.flush(records)?;
        rate = INTAKE_MIB as f64 / start.elapsed().as_secs_f64();
        Ok(())
    });
    job.role("holder", |handle| {
        handle.barrier(both)?;
        Ok(if holder_computes {
            compute_until(handle, stop)
        } else {
            handle.select_and_delete(stop, ALL).map(drop)
        }?)
    });
    job.run(pair.world)?;
    pair.figure_of_first(rate)
}

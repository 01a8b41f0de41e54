//! `stream.c` in Rust. Unlike `spidercube bench stream`, whose one row stays in the fastest cache,
//! its batches hold 256 different rows, as a batch of columns must.

use std::time::Instant;

use spidercube::{ALL, Bytes, Failure, Job, Layout, Row, World};

const ROWS_A_CALL: usize = 256;

#[derive(Row)]
struct Record {
    payload: Bytes,
}

fn main() -> std::process::ExitCode {
    spidercube::launch(|world| {
        let sizes: Vec<usize> =
            std::env::args().skip(1).map(|word| word.parse()).collect::<Result<_, _>>()?;
        let [row_bytes, rows, rounds] = sizes[..] else {
            return Err(Failure::bad_input("give the bytes of a row, the rows of a round, and the rounds"));
        };
        let payloads = Bytes::from(vec![1; ROWS_A_CALL * row_bytes]);
        let batch: Vec<Record> =
            payloads.chunks(row_bytes).map(|row| Record { payload: payloads.slice_ref(row) }).collect();
        (0..rounds).try_for_each(|_| round(world, &batch, rows))
    })
}

fn round(world: &World, batch: &[Record], rows: usize) -> Result<(), Failure> {
    let mut job = Job::new(Layout::from_file("stream.toml")?);
    let (records, both) = (job.table::<Record>("records")?, job.group(["consumer", "producer"])?);
    job.role("producer", |handle| {
        handle.barrier(both)?;
        for sent in (0..rows).step_by(ROWS_A_CALL) {
            handle.insert_batch(records, batch.iter().take(rows - sent))?;
        }
        Ok(())
    });
    job.role("consumer", |handle| {
        handle.barrier(both)?;
        let (start, mut taken) = (Instant::now(), 0);
        while let found @ [_, ..] = &handle.select_and_delete_batch(records, ALL, ROWS_A_CALL)?[..] {
            taken += found.iter().filter(|record| record.payload.last() == Some(&1)).count();
        }
        println!("batches {}", rows as f64 / start.elapsed().as_secs_f64());
        if taken == rows { Ok(()) } else { Err(Failure::new("rows were lost")) }
    });
    job.run(world).map(drop)
}

//! Large rows, many rows, and the memory that they take.

use spidercube::{ALL, Bytes, Error, Job, Layout, Ranks, Row, TableLayout, World, column};

use crate::{Item, Outcome, pipeline};

#[derive(Row)]
struct Blob {
    to: u32,
    bytes: Bytes,
}

fn pattern(size: usize, seed: u32) -> Bytes {
    (0..size as u32).map(|at| (at.wrapping_mul(2_654_435_761).wrapping_add(seed) >> 13) as u8).collect()
}

pub fn all_to_all(world: &World) -> Outcome {
    const SIZE: usize = 10 << 20;
    let ranks = world.ranks();
    let table = TableLayout::new(["worker"], ["worker"]).capacity(u64::from(ranks) * (11 << 20));
    let mut job = Job::new(Layout::new().role("worker", Ranks::All).table("blobs", table));
    let blobs = job.table::<Blob>("blobs")?;
    job.role("worker", |handle| {
        let others = (0..ranks).filter(|&to| to != handle.rank());
        handle.insert_batch(blobs, others.map(|to| Blob { to, bytes: pattern(SIZE, to) }))?;
        handle.close(blobs)?;
        let (expected, mut arrived) = (pattern(SIZE, handle.rank()), 0);
        while let Some(blob) = handle.select_and_delete(blobs, &column("to").eq(handle.rank()))? {
            assert!(blob.bytes == expected);
            arrived += 1;
        }
        assert_eq!(arrived, ranks - 1);
        Ok(())
    });
    job.run(world).map(drop)
}

pub fn large_rows(world: &World) -> Outcome {
    const SIZES: [usize; 4] = [0, 300 << 20, 1, 64_500];
    let (mut job, blobs) = pipeline::<Blob>(Ranks::Last, |table| table.capacity(1 << 20));
    job.role("producer", |handle| {
        let refused = handle
            .insert(blobs, &Blob { to: 0, bytes: vec![0; (2 << 30) + 1].into() })
            .expect_err("it is too large");
        assert!(matches!(refused, Error::RowTooLarge(..)) && refused.to_string().contains("1 GiB"));
        Ok(handle.insert_batch(blobs, SIZES.map(|size| Blob { to: 0, bytes: pattern(size, 0) }))?)
    });
    job.role("consumer", |handle| {
        for size in SIZES {
            assert!(handle.select_and_delete(blobs, ALL)?.is_some_and(|blob| blob.bytes == pattern(size, 0)));
        }
        Ok(())
    });
    job.run(world).map(drop)
}

/// More than 2^23 inserts and takes, through a table that holds few rows at a time.
pub fn many_operations(world: &World) -> Outcome {
    const ROWS: u64 = (1 << 23) + 1000;
    let (mut job, items) = pipeline::<Item>(Ranks::Last, |table| table.capacity(2000));
    job.role("producer", |handle| {
        Ok((0..ROWS).try_for_each(|number| handle.insert(items, &Item { number }))?)
    });
    job.role("consumer", |handle| {
        for number in (0..ROWS).map(Some).chain([None]) {
            assert_eq!(handle.select_and_delete(items, ALL)?.map(|item| item.number), number);
        }
        Ok(())
    });
    job.run(world).map(drop)
}

/// 600 MB pass a slow consumer, which also leaves one row in a hundred behind.
pub fn flat_memory(world: &World) -> Outcome {
    let (mut job, blobs) = pipeline::<Blob>(Ranks::Last, |table| table);
    let before = peak_memory();
    job.role("producer", |handle| {
        let bytes = pattern(1000, 0);
        Ok(handle.insert_batch(
            blobs,
            (0..600_000).map(|number| Blob { to: number % 100, bytes: bytes.clone() }),
        )?)
    });
    job.role("consumer", |handle| {
        while !handle.select_and_delete_batch(blobs, &column("to").ne(0), 1000)?.is_empty() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(())
    });
    assert_eq!(job.run(world)?.tables[0].rows_left, 6000);
    let grown = peak_memory() - before;
    assert!(grown < 80 << 20, "rank {} grew by {grown} bytes", world.rank());
    Ok(())
}

fn peak_memory() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux has it");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("it is listed");
    line.trim_end_matches("kB").trim().parse::<u64>().expect("it is a number") << 10
}

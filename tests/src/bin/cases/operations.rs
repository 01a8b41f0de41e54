//! What the API promises beyond the simulator's model.

use std::time::Duration;

use spidercube::{
    ALL, Bytes, Found, Job, Layout, Numbers, ROW_OVERHEAD, Ranks, Row, TableLayout, World, column,
};

use crate::{Item, Outcome, pipeline};

#[derive(Row, Clone, Debug, Default, PartialEq)]
struct Track {
    pt: f32,
    ntracks: i16,
    r#type: String,
    good: bool,
    hits: Vec<f64>,
    raw: Vec<u8>,
}

#[derive(Row)]
struct BorrowedTrack {
    pt: f32,
    ntracks: i16,
    r#type: String,
    good: bool,
    hits: Numbers<f64>,
    raw: Bytes,
}

fn track(number: i16) -> Track {
    let hits = (0..number).map(|hit| f64::from(hit) - 0.5).collect();
    Track {
        pt: f32::from(number) / 10.0,
        ntracks: number % 5,
        r#type: format!("π{}", number % 2),
        good: number < 30,
        hits,
        raw: vec![7; 3],
    }
}

pub fn typed_rows(world: &World) -> Outcome {
    let (mut job, tracks) =
        pipeline::<Track>(Ranks::Last, |table| table.held_by(["producer", "consumer"]).indexes(["type"]));
    job.role("producer", |handle| Ok(handle.insert_batch(tracks, (0..40).map(track))?));
    job.role("consumer", |handle| {
        let wanted = "pt > 0.5 and ntracks == 4 and type == 'π1' and good == true".parse()?;
        let mut taken = Vec::new();
        while let Some(row) = handle.select_and_delete(tracks, &wanted)? {
            taken.push(row);
        }
        taken.sort_by_key(|row| row.hits.len());
        assert_eq!(taken, [9, 19, 29].map(track));
        assert_eq!(handle.select_one(tracks, &column("pt").eq(0.1))?, Some(track(1)));
        assert_eq!(handle.select(tracks, &column("type").eq("π0"))?.count(), 20);
        assert_eq!(handle.delete(tracks, &column("good").eq(false))?, 10);
        assert_eq!(handle.try_select_and_delete(tracks, &wanted, Duration::ZERO)?, Found::Ended);
        Ok(())
    });
    assert_eq!(job.run(world)?.tables[0].rows_left, 27);
    Ok(())
}

pub fn borrowing(world: &World) -> Outcome {
    let (mut job, tracks) = pipeline::<Track>(Ranks::Last, |table| table);
    let borrowed = job.table::<BorrowedTrack>("items")?;
    job.role("producer", |handle| Ok(handle.insert(tracks, &track(3))?));
    job.role("consumer", |handle| {
        let first = handle.wait_for(borrowed, ALL)?.expect("it was inserted");
        let second = handle.select(borrowed, ALL)?.next().expect("it is still there");
        assert_eq!(first.raw.as_ptr(), second.raw.as_ptr());
        assert_eq!(handle.delete(tracks, ALL)?, 1);
        assert_eq!(
            (first.hits.iter().collect::<Vec<_>>(), first.hits.get(2), first.hits.get(3)),
            (track(3).hits, Some(1.5), None)
        );
        Ok(())
    });
    job.run(world).map(drop)
}

/// Round-robin and hashing both spread rows evenly.
pub fn dealing(world: &World) -> Outcome {
    let parts = u64::from(world.ranks());
    // Longer round-robin runs end by the clock, so the simulator checks those.
    for (rows_a_part, is_hashed, tolerance) in [(5, false, 0), (10_000, true, 500)] {
        let (mut job, items) =
            pipeline(Ranks::All, |table| if is_hashed { table.key("number") } else { table });
        job.role("producer", |handle| {
            Ok((0..rows_a_part * parts).try_for_each(|number| handle.insert(items, &Item { number }))?)
        });
        job.role("consumer", |_| Ok(()));
        for part in &job.run(world)?.tables[0].ranks {
            assert!(
                part.held_rows.abs_diff(rows_a_part) <= tolerance,
                "{} rows, not {rows_a_part}",
                part.held_rows
            );
        }
    }
    Ok(())
}

/// One of several producers can fill every part to the last row, and no further.
pub fn capacity(world: &World) -> Outcome {
    const ROWS_A_PART: u64 = 100;
    let table = TableLayout::new(["worker"], ["worker"]).capacity(ROWS_A_PART * (8 + ROW_OVERHEAD));
    let mut job = Job::new(Layout::new().role("worker", Ranks::All).table("items", table));
    let (items, workers, parts) =
        (job.table::<Item>("items")?, job.group(["worker"])?, u64::from(world.ranks()));
    job.role("worker", |handle| {
        if handle.rank() == 1 {
            let rows: Vec<Item> = (0..2 * ROWS_A_PART * parts).map(|number| Item { number }).collect();
            assert_eq!(handle.try_insert_batch(items, &rows, Duration::ZERO)? as u64, ROWS_A_PART * parts);
            assert!(!handle.try_insert(items, &rows[0], Duration::from_millis(5))?);
            assert_eq!(handle.delete(items, &column("number").eq(17))?, 1);
            assert!(handle.try_insert(items, &rows[0], Duration::ZERO)?);
        }
        Ok(handle.barrier(workers)?)
    });
    job.run(world).map(drop)
}

/// A rank sends what its caller left in a batch, and answers others, while that caller computes.
/// The producer computes until a file says that both happened, so otherwise this hangs.
pub fn computing(world: &World) -> Outcome {
    let layout = Layout::new()
        .role("producer", Ranks::First)
        .role("consumer", Ranks::Last)
        .table("sent", TableLayout::new(["producer"], ["consumer"]))
        .table("kept", TableLayout::new(["producer"], ["consumer"]).held_by(["producer"]));
    let flag = std::env::temp_dir()
        .join(format!("spidercube-computing-{}", world.first(Some(std::process::id()))?.unwrap_or(0)));
    let mut job = Job::new(layout);
    let (sent, kept) = (job.table::<Item>("sent")?, job.table::<Item>("kept")?);
    job.role("producer", |handle| {
        handle.insert(kept, &Item { number: 9 })?;
        (0..3).try_for_each(|number| handle.insert(sent, &Item { number }))?;
        while std::fs::remove_file(&flag).is_err() {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    });
    job.role("consumer", |handle| {
        for number in 0..3 {
            assert_eq!(handle.select_and_delete(sent, ALL)?, Some(Item { number }));
        }
        assert_eq!(handle.select_and_delete(kept, ALL)?, Some(Item { number: 9 }));
        Ok(std::fs::write(&flag, "")?)
    });
    job.run(world).map(drop)
}

pub fn collectives(world: &World) -> Outcome {
    let mut job = Job::new("roles.worker = { ranks = 'all', threads = 2 }".parse()?);
    let (workers, threads) = (job.group(["worker"])?, 2 * i64::from(world.ranks()));
    job.threaded_role("worker", |handle| {
        let place = 2 * i64::from(handle.rank()) + handle.thread() as i64;
        assert_eq!(
            handle.sum(workers, &[0.5, place as f64])?,
            [threads as f64 / 2.0, (threads * (threads - 1) / 2) as f64]
        );
        assert_eq!(handle.prefix_sum(workers, &[1, -place])?, [place, -place * (place - 1) / 2]);
        assert_eq!(handle.broadcast(workers, (place == threads - 1).then_some(&track(4)))?, track(4));
        assert_eq!(handle.sum(workers, &vec![1_u64; 1 + handle.thread()]), Err(spidercube::Error::Mismatch));
        Ok(handle.barrier(workers)?)
    });
    job.run(world).map(drop)
}

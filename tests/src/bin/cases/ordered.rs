//! Ordered tables and saved tables.

use std::path::Path;
use std::time::Duration;

use spidercube::{ALL, Job, Layout, Placement, Ranks, Record, Row, TableLayout, World, column};
use spidercube_saved::{Existing, load, save};

use crate::Outcome;

const ROWS: i64 = 20_000;

#[derive(Row, Clone, Debug, PartialEq)]
struct Condition {
    device: String,
    time: i64,
    good: bool,
    values: Vec<f32>,
}

/// They ascend by device and time as `number` does. One is larger than a block of a saved part.
fn condition(number: i64) -> Condition {
    let length = if number == 777 { 400_000 } else { number % 4 };
    Condition {
        device: ["", "chamber", "chamber 2", "µ"][(number * 4 / ROWS) as usize].to_owned(),
        time: number - ROWS / 3,
        good: number % 3 == 0,
        values: (0..length).map(|at| (number + at) as f32).collect(),
    }
}

fn workers_with<'a>(placement: &str) -> Job<'a> {
    let table = TableLayout::new(["worker"], ["worker"]);
    let table = match placement {
        "ordered" => table.ordered_by(["device", "time"]),
        "hash" => table.key("time"),
        "local" => table.placement(Placement::Local),
        "replicated" => table.placement(Placement::Replicated),
        _ => table,
    };
    Job::new(Layout::new().role("worker", Ranks::All).role("first", Ranks::First).table("conditions", table))
}

/// Every rank inserts scattered rows, reading its own back meanwhile, and then all read ranges.
pub fn ranges(world: &World) -> Outcome {
    let mut job = workers_with("ordered");
    let (table, workers) = (job.table::<Condition>("conditions")?, job.group(["worker"])?);
    job.role("first", |_| Ok(()));
    job.role("worker", |handle| {
        let (place, ranks) = handle.place_in_role();
        for step in (place as i64..ROWS).step_by(ranks) {
            let row = condition(step * 7919 % ROWS);
            handle.insert(table, &row)?;
            if step % 50 == 0 {
                let key = column("device").eq(&*row.device).and(column("time").eq(row.time));
                assert_eq!(handle.select_one(table, &key)?, Some(row));
            }
        }
        handle.barrier(workers)?;
        assert!(handle.select(table, ALL)?.eq((0..ROWS).map(condition)));
        let range = "device == 'chamber' and time > -100.5 and time <= 2000 and good == true".parse()?;
        let expected = (ROWS / 3 - 100..=ROWS / 3 + 2000).map(condition).filter(|row| row.good);
        assert!(handle.select(table.records(), &range)?.eq(expected.map(|row| Record::of(&row))));
        handle.barrier(workers)?;
        let deleted = handle.delete(table, &"device >= 'chamber 2'".parse()?)?;
        assert_eq!(handle.sum(workers, &[deleted])?, [ROWS as u64 / 2]);
        Ok(())
    });
    let summary = job.run(world)?;
    assert_eq!(summary.tables[0].rows_left, ROWS as u64 / 2);
    assert!(summary.tables[0].ranks.iter().filter(|part| part.held_rows > 0).count() > 2);
    Ok(())
}

const PLACEMENTS: [&str; 5] = ["round-robin", "local", "hash", "replicated", "ordered"];

/// Saves the same rows from each placement.
pub fn save_each(world: &World, folder: &Path) -> Outcome {
    for placement in PLACEMENTS {
        let mut job = workers_with(placement);
        let (table, workers) = (job.table::<Condition>("conditions")?, job.group(["worker"])?);
        job.role("first", |_| Ok(()));
        job.role("worker", |handle| {
            let (place, ranks) = handle.place_in_role();
            assert_eq!(save(handle, workers, table, folder.join(placement), Existing::Refuse)?, 0);
            assert_eq!(load(handle, workers, table, folder.join(placement))?, 0);
            handle.insert_batch(table, (place as i64..ROWS).step_by(ranks).map(condition))?;
            let refused = save(handle, workers, table, folder.join(placement), Existing::Refuse)
                .expect_err("it exists");
            assert!(refused.status == 2 && refused.message.contains("a table is already saved here"));
            assert_eq!(save(handle, workers, table, folder.join(placement), Existing::Replace)?, ROWS as u64);
            Ok(())
        });
        job.run(world)?;
    }
    Ok(())
}

/// Loads what each placement saved into the next, as encoded rows.
pub fn load_each(world: &World, folder: &Path) -> Outcome {
    for (saved, placement) in PLACEMENTS.iter().zip(PLACEMENTS.iter().cycle().skip(1)) {
        let mut job = workers_with(placement);
        let (table, workers) = (job.table::<Condition>("conditions")?, job.group(["worker"])?);
        job.role("first", |_| Ok(()));
        job.role("worker", |handle| {
            let loaded = load(handle, workers, table.records(), folder.join(saved));
            let mut rows: Vec<Condition> = handle.select(table, ALL)?.collect();
            assert!(loaded.is_ok() || rows.is_empty(), "a load that fails inserts nothing");
            assert_eq!(loaded?, ROWS as u64);
            rows.sort_by_key(|row| row.time);
            assert!(rows.into_iter().eq((0..ROWS).map(condition)));
            Ok(())
        });
        job.run(world)?;
    }
    Ok(())
}

#[derive(Row)]
struct Stamp {
    number: i64,
    version: u64,
}

/// Loads a table whose rows all have one version, and prints that. Then, unless `kill_after` is zero,
/// one thread saves version after version of it from all parts, until the last rank dies.
pub fn save_until_killed(world: &World, folder: &Path, kill_after: Duration) -> Outcome {
    let table = TableLayout::new(["saver"], ["saver"]).held_by(["holder"]).ordered_by(["number"]);
    let mut job =
        Job::new(Layout::new().role("saver", Ranks::Last).role("holder", Ranks::All).table("stamps", table));
    let (table, saver) = (job.table::<Stamp>("stamps")?, job.group(["saver"])?);
    job.role("holder", |_| Ok(()));
    job.role("saver", |handle| {
        let mut first = 0;
        if folder.exists() {
            load(handle, saver, table, folder)?;
            let rows: Vec<Stamp> = handle.select(table, ALL)?.collect();
            first = rows[0].version;
            assert!(
                rows.iter().map(|row| (row.number, row.version)).eq((0..ROWS).map(|number| (number, first)))
            );
            println!("{first}");
        }
        for version in (first + 1..).take_while(|_| !kill_after.is_zero()) {
            handle.delete(table, ALL)?;
            handle.insert_batch(table, (0..ROWS).map(|number| Stamp { number, version }))?;
            if version == first + 2 {
                // Timed from the first new file, so that it strikes during a save.
                let folder = folder.to_owned();
                let files = move || std::fs::read_dir(&folder).map_or(0, Iterator::count);
                let before = files();
                std::thread::spawn(move || {
                    while files() == before {}
                    std::thread::sleep(kill_after);
                    rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)
                });
            }
            save(handle, saver, table, folder, Existing::Replace)?;
        }
        Ok(())
    });
    job.run(world).map(drop)
}

//! The Rust lines of `docs/tables-reference.md`, in a job. A test holds the page against this file.

use spidercube::{ALL, Job, Layout, Predicate, Row, World, column};
use spidercube_saved::{Existing, load, save};

use crate::Outcome;

#[derive(Row)]
struct Track {
    event: u64,
    pt: f32,
    kind: String,
    hits: Vec<f64>,
}

#[derive(Row)]
struct Condition {
    device: String,
    time: i64,
}

#[derive(Row)]
struct Task {
    cost: f32,
}

/// The file has the page's tables `tasks` and `conditions`, and a table `tracks` between the same roles.
pub fn tables(world: &World, layout: &str) -> Outcome {
    let mut job = Job::new(Layout::from_file(layout)?);
    let tracks = job.table::<Track>("tracks")?;
    let tasks = job.table::<Task>("tasks")?;
    let conditions = job.table::<Condition>("conditions")?;
    let (workers, all) = (job.group(["worker"])?, job.group(["loader", "worker"])?);
    job.role("loader", move |handle| {
        for (event, (pt, kind)) in (0..).zip([(0.4, "muon"), (1.0, "muon"), (2.0, "pion"), (3.0, "pion")]) {
            handle.insert(tracks, &Track { event, pt, kind: kind.into(), hits: Vec::new() })?;
        }
        handle.insert_batch(tasks, [f32::NAN, 2.0, -7.0, 9.5].map(|cost| Task { cost }))?;
        for device in ["magnet", "chamber"] {
            handle.insert_batch(
                conditions,
                (0..100).rev().map(|time| Condition { device: device.into(), time }),
            )?;
        }
        Ok(handle.barrier(all)?)
    });
    job.role("worker", move |handle| {
        handle.barrier(all)?;
        if handle.rank() == 1 {
            let costs = handle.select_and_delete_batch(tasks, ALL, 3)?.into_iter().map(|task| task.cost);
            assert!(costs.eq([9.5, 2.0, -7.0]));
        }
        let built = column("pt").gt(0.5).and(column("kind").eq("muon"));
        let parsed: Predicate = "0.5 < pt <= 2 and not kind == 'muon'".parse()?;
        for (predicate, event) in [(built, 1), (parsed, 2)] {
            assert_eq!(Vec::from_iter(handle.select(tracks, &predicate)?.map(|track| track.event)), [event]);
        }
        let (start, end, mut times) = (10, 20, Vec::new());
        let range = column("device").eq("chamber").and(column("time").ge(start)).and(column("time").lt(end));
        for row in handle.select(conditions, &range)? {
            times.push(row.time);
        }
        assert_eq!(times, Vec::from_iter(start..end));
        let until_now = column("device").eq("chamber").and(column("time").le(end));
        let in_force = handle.select_last(conditions, &until_now)?;
        assert_eq!(in_force.map(|row| (row.device, row.time)), Some(("chamber".to_owned(), end)));
        save(handle, workers, conditions, "conditions", Existing::Replace)?;
        load(handle, workers, conditions, "conditions")?;
        handle.barrier(workers)?;
        assert_eq!(handle.select(conditions, &range)?.count(), 20);
        Ok(())
    });
    job.run(world).map(drop)
}

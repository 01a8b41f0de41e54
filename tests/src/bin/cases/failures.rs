//! Programs that go wrong. Most end the job, and the test reads the message.

use spidercube::{ALL, Failure, Job, Layout, Placement, Ranks, Row, TableLayout, World, column};

use crate::{Item, Outcome, pipeline};

pub fn misuse(world: &World) -> Outcome {
    let (mut job, items) = pipeline::<Item>(Ranks::Last, |table| table.placement(Placement::Replicated));
    let (_, foreign) = pipeline::<Item>(Ranks::Last, |table| table);
    let (row, consumers) = (Item { number: 1 }, job.group(["consumer"])?);
    let says = |error: Option<spidercube::Error>, message: &str| {
        assert_eq!(error.expect("it fails").to_string(), message)
    };
    job.role("producer", |handle| {
        says(handle.delete(items, ALL).err(), "role `producer` cannot take or delete from table `items`; add it to that table's `consumers` in the layout");
        says(handle.barrier(consumers).err(), "role `producer` called a collective on a group that it is not in");
        says(handle.insert(foreign, &row).err(), "a table or group of another job was used; declare it on this one");
        handle.close(items)?;
        says(handle.insert(items, &row).err(), "table `items` is closed, so no row can be inserted");
        Ok(())
    });
    job.role("consumer", |handle| {
        says(handle.insert(items, &row).err(), "role `consumer` cannot insert into table `items`; add it to that table's `producers` in the layout");
        says(handle.select_and_delete(items, ALL).err(), "rows cannot be taken from table `items`, which is replicated; use select or delete");
        says(handle.select_last(items, ALL).err(), "table `items` has no last row; give it placement = \"ordered\" and a `key` in the layout");
        says(handle.select_one(items, &column("pt").gt(1)).err(), "in table `items`, there is no column `pt`; the columns are (number: u64)");
        says(handle.delete(items, &column("number").eq("x")).err(), "in table `items`, column `number` holds u64, which cannot be compared with 'x'");
        Ok(())
    });
    job.run(world).map(drop)
}

pub fn panic_on_rank_5(world: &World) -> Outcome {
    let (mut job, _) = pipeline::<Item>(Ranks::All, |table| table);
    job.role("producer", |_| Ok(()));
    job.role("consumer", |handle| {
        assert!(handle.rank() != 5, "the calibration is missing");
        loop {
            std::thread::park();
        }
    });
    job.run(world).map(drop)
}

pub fn all_fail(world: &World) -> Outcome {
    let mut job = Job::new(Layout::new().role("worker", Ranks::All));
    job.role("worker", |_| Err(Failure::bad_input("the constants are damaged")));
    job.run(world).map(drop)
}

pub fn deadlock(world: &World) -> Outcome {
    let (mut job, items) = pipeline::<Item>(Ranks::Rest, |table| table.capacity(1000));
    job.role("producer", |handle| Ok(handle.insert_batch(items, (0..).map(|number| Item { number }))?));
    job.role("consumer", |handle| {
        Ok(handle.select_and_delete(items, &column("number").gt(5000)).map(drop)?)
    });
    job.run(world).map(drop)
}

pub fn abandoned(world: &World) -> Outcome {
    let (mut job, items) = pipeline::<Item>(Ranks::Rest, |table| table.capacity(1000));
    job.role("producer", |handle| Ok(handle.insert_batch(items, (0..).map(|number| Item { number }))?));
    job.role("consumer", |handle| Ok(handle.select_and_delete(items, ALL).map(drop)?));
    job.run(world).map(drop)
}

/// The last rank differs from the others.
pub fn disagree(world: &World, on: &str) -> Outcome {
    #[derive(Row)]
    struct Other {
        number: f32,
    }
    let on = if world.rank() + 1 == world.ranks() { on } else { "" };
    let capacity = |table: TableLayout| table.capacity(if on == "capacity" { 2000 } else { 1000 });
    let mut job = if on == "columns" {
        pipeline::<Other>(Ranks::All, capacity).0
    } else {
        pipeline::<Item>(Ranks::All, capacity).0
    };
    job.role("producer", |_| Ok(()));
    match on {
        "failing" => return Err(Failure::bad_input("this host lacks the file")),
        "leaving" => return Ok(()),
        "code" => {}
        _ => job.role("consumer", |_| Ok(())),
    }
    job.run(world).map(drop)
}

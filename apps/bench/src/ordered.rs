//! How evenly an ordered table settles, and how its queries scale.

use std::time::Instant;

use spidercube::{Failure, Job, Layout, Ranks, Row, TableLayout, World};
use spidercube_sim::{Balance, Keys, query_rate};

use crate::measurement::Measurement;

const FEWEST_RANKS: u32 = 32;
const MOST_RANKS: u32 = 4096;
const QUERIES_A_RANK: usize = 400;

#[derive(Row)]
struct Entry {
    key: u64,
    value: u64,
}

/// Counts the rows in the largest part once one rank has inserted `rows` into a table that all hold.
pub fn balance(world: &World, keys: Keys, rows: u64) -> Result<Measurement, Failure> {
    let table = TableLayout::new(["loader"], ["holder"]).ordered_by(["key"]).capacity(1 << 40);
    let mut job = Job::new(
        Layout::new().role("loader", Ranks::First).role("holder", Ranks::All).table("entries", table),
    );
    let entries = job.table::<Entry>("entries")?;
    job.role("holder", |_| Ok(()));
    job.role("loader", |handle| {
        Ok(handle.insert_batch(entries, (0..rows).map(|value| Entry { key: keys.key(value), value }))?)
    });
    let start = Instant::now();
    let balance = Balance::of(job.run(world)?.tables[0].ranks.iter());
    if balance.rows != rows {
        return Err(Failure::new(format!("{} of {rows} rows arrived", balance.rows)));
    }
    let what = format!("the largest of {} parts", world.ranks());
    Ok(Measurement::new(
        "rows",
        (&what, balance.largest as f64),
        ("the mean", rows as f64 / f64::from(world.ranks())),
    )
    .with("moves_a_row", balance.moves as f64 / rows as f64)
    .with("rows_a_second", rows as f64 / start.elapsed().as_secs_f64()))
}

/// Counts the queries that each of `ranks` simulated ranks completes in a second, and each of 32.
pub fn lookup_scale(ranks: u32) -> Result<Measurement, Failure> {
    if !(FEWEST_RANKS..=MOST_RANKS).contains(&ranks) {
        return Err(Failure::bad_input(format!("--simulate takes {FEWEST_RANKS} to {MOST_RANKS} ranks")));
    }
    let rate = |ranks| query_rate(ranks, QUERIES_A_RANK).map_err(Failure::new);
    let (what, against) = (format!("simulated: each of {ranks} ranks"), format!("each of {FEWEST_RANKS}"));
    Ok(Measurement::new("queries/s", (&what, rate(ranks)?), (&against, rate(FEWEST_RANKS)?)))
}

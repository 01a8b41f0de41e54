//! Jobs on one ordered table: how evenly it settles, and how its queries scale.

use std::sync::Arc;

use rand::prelude::*;
use spidercube_engine::{Counters, Plan, Rank, RolePlan, Time};

use crate::history::{Call, Collective, Op, Reply};
use crate::network::Network;
use crate::row::{Condition, ModelRow};
use crate::scenario::{Scenario, Thread, order_by, table_plan};
use crate::script::{Script, Step, row};
use crate::world::simulate;

const LATENCY: Time = 2_000;
/// What a rank spends on each message and each call, so that a busy one holds others up.
const SERVICE: Time = 1_000;
const ROWS_A_CALL: usize = 500;
/// Long enough for any rebalancing to finish.
const REST: Time = 10_000_000_000;

/// How the keys of a load are drawn. They are distinct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Keys {
    /// Each above the last
    Ascending,
    /// Evenly over all 64-bit numbers
    Uniform,
    /// From a million groups, of which the kth has a share of about 1/k
    Zipf,
}

impl Keys {
    /// The key of row `number`, which is below 2^40.
    pub fn key(self, number: u64) -> u64 {
        // Both steps can be undone, so different numbers stay different.
        let mix = |bits: u64| (bits ^ bits >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let scattered = mix(mix(number + 1));
        match self {
            Self::Ascending => number,
            Self::Uniform => scattered,
            Self::Zipf => (1e6_f64.powf(scattered as f64 / u64::MAX as f64) as u64) << 40 | number,
        }
    }
}

/// What a load left behind.
#[derive(Clone, Copy, Debug)]
pub struct Balance {
    /// The rows in the largest part.
    pub largest: u64,
    /// The rows in all parts.
    pub rows: u64,
    /// The times that a row went from a part to its neighbour.
    pub moves: u64,
}

impl Balance {
    /// From each rank's counters for the table.
    pub fn of<'a>(parts: impl Iterator<Item = &'a Counters> + Clone) -> Self {
        Self {
            largest: parts.clone().map(|part| part.held_rows).max().unwrap_or(0),
            rows: parts.clone().map(|part| part.held_rows).sum(),
            moves: parts.map(|part| part.rebalanced_rows).sum(),
        }
    }
}

impl Scenario {
    /// Every rank holds a part of a table ordered by the columns `key`, and has a thread that makes `calls`.
    pub fn ordered(ranks: u32, key: &[usize], capacity: u64, mut calls: impl FnMut(Rank) -> Vec<Op>) -> Self {
        let scripts: Vec<Vec<Op>> = (0..ranks).map(&mut calls).collect();
        let inserts = |rank: &Rank| scripts[*rank as usize].iter().any(|op| matches!(op, Op::Insert { .. }));
        let (loaders, readers) = (0..ranks).partition(inserts);
        let roles = [("loader", loaders), ("reader", readers)]
            .map(|(name, ranks)| RolePlan { name: name.to_owned(), ranks });
        let mut plan = Plan::new((0..ranks).collect(), roles.to_vec());
        let mut table = table_plan(&plan, &[0], &[0, 1]);
        table.capacity = capacity;
        order_by(&mut table, key.to_vec(), 1);
        plan.tables.push(Arc::new(table));
        let thread = |(rank, ops): (Rank, &Vec<Op>)| Thread {
            rank,
            role: usize::from(!inserts(&rank)),
            script: Script::new(ops.iter().cloned().map(Step::Once).collect()),
        };
        Self { threads: (0..).zip(&scripts).map(thread).collect(), plan: Arc::new(plan) }
    }
}

fn inserts(keys: Keys, numbers: impl Iterator<Item = u64>) -> Vec<Op> {
    let rows: Vec<ModelRow> = numbers.map(|number| row(keys.key(number), 0)).collect();
    rows.chunks(ROWS_A_CALL).map(|rows| Op::Insert { table: 0, rows: rows.to_vec(), timeout: None }).collect()
}

/// Simulates one rank loading a table on `ranks` ranks. It fails if a row leaves the cube's edges.
pub fn balance_after(ranks: u32, keys: Keys, rows: u64) -> Result<Balance, String> {
    let calls = |rank| if rank == 0 { inserts(keys, 0..rows) } else { Vec::new() };
    let run = simulate(&Scenario::ordered(ranks, &[0], 1 << 30, calls), Network::steady(LATENCY), false)?;
    Ok(Balance::of(run.history.counters.iter().map(|tables| &tables[0])))
}

/// Simulates every rank asking for random keys and short ranges at once, in a table that has grown
/// from nothing. Gives the queries that a rank completes in a second.
pub fn query_rate(ranks: u32, queries_a_rank: usize) -> Result<f64, String> {
    const ROWS_A_RANK: u64 = 16;
    const RANKS_A_LOADER: u32 = 32;
    const ROWS_A_RANGE: usize = 4;
    let (rows, loaders) = (ROWS_A_RANK * u64::from(ranks), ranks.div_ceil(RANKS_A_LOADER) as usize);
    let mut ids: Vec<u64> = (0..rows).map(|number| Keys::Uniform.key(number)).collect();
    ids.sort_unstable();
    let barrier = Op::Combine([0, 1].into_iter().collect(), Collective::Sum, 0);
    let mut random = SmallRng::seed_from_u64(1);
    let scenario = Scenario::ordered(ranks, &[0], 1 << 30, |rank| {
        let mut ops = Vec::new();
        // The first rows cross half of the sequence on average, and later ones land near their place.
        for numbers in [0..u64::from(ranks), u64::from(ranks)..rows] {
            if rank % RANKS_A_LOADER == 0 {
                ops.extend(inserts(
                    Keys::Uniform,
                    numbers.skip((rank / RANKS_A_LOADER) as usize).step_by(loaders),
                ));
            }
            ops.extend([barrier.clone(), Op::Compute(REST)]);
        }
        ops.push(barrier.clone());
        ops.extend((0..queries_a_rank).map(|query| {
            let at = random.random_range(0..ids.len() - ROWS_A_RANGE);
            match query % 4 {
                0 => Op::Select {
                    table: 0,
                    condition: Condition::Ids(ids[at], ids[at + ROWS_A_RANGE]),
                    most: usize::MAX,
                    dawdle: 0,
                },
                _ => Op::Fetch {
                    table: 0,
                    condition: Condition::Id(ids[at]),
                    most: 1,
                    remove: false,
                    timeout: Some(0),
                },
            }
        }));
        ops
    });
    let run = simulate(&scenario, Network::steady(LATENCY).with_service(SERVICE), true)?;
    let queries =
        || run.history.threads.iter().flat_map(|thread| &thread.calls[thread.calls.len() - queries_a_rank..]);
    let is_answered = |call: &Call| {
        let expected = if matches!(call.op, Op::Select { .. }) { ROWS_A_RANGE } else { 1 };
        matches!(&call.reply, Reply::Rows(rows) if rows.len() == expected)
    };
    if let Some(wrong) = queries().find(|call| !is_answered(call)) {
        return Err(format!("a query went wrong: {wrong:?}"));
    }
    let (start, end) =
        queries().fold((Time::MAX, 0), |(start, end), call| (start.min(call.start), end.max(call.end)));
    Ok(queries_a_rank as f64 * 1e9 / (end - start) as f64)
}

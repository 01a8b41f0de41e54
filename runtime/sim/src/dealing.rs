//! Where round-robin puts rows, which depends on the clock.

use std::sync::Arc;

use spidercube_engine::{Plan, RolePlan};

use crate::history::Op;
use crate::network::Network;
use crate::scenario::{Scenario, Thread, table_plan};
use crate::script::{Script, Step};
use crate::world::simulate;

/// Simulates rank 0 making `calls` on a round-robin table that nobody takes from. Gives each part's rows.
pub fn rows_dealt(parts: u32, calls: Vec<Op>) -> Result<Vec<u64>, String> {
    let roles = [("producer", vec![0]), ("consumer", (0..parts).collect())]
        .map(|(name, ranks)| RolePlan { name: name.to_owned(), ranks });
    let mut plan = Plan { hosts: (0..parts).collect(), roles: roles.to_vec(), tables: Vec::new() };
    plan.tables.push(Arc::new(table_plan(&plan, &[0], &[1])));
    let producer =
        Thread { rank: 0, role: 0, script: Script::new(calls.into_iter().map(Step::Once).collect()) };
    let consumers = (0..parts).map(|rank| Thread { rank, role: 1, script: Script::new(Vec::new()) });
    let scenario =
        Scenario { threads: std::iter::once(producer).chain(consumers).collect(), plan: Arc::new(plan) };
    let run = simulate(&scenario, Network::steady(2_000), false)?;
    Ok(run.history.counters.iter().map(|tables| tables[0].held_rows).collect())
}

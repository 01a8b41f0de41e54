//! Jobs on one round-robin table, whose threads make the calls that a test gives them.

use std::sync::Arc;

use spidercube_engine::{Plan, Rank, RolePlan};

use crate::history::Op;
use crate::scenario::{Scenario, Thread, table_plan};
use crate::script::{Script, Step};

impl Scenario {
    /// Ranks on these `hosts`, each with a part of a queue and a consumer, and some with a producer.
    /// `calls` is given a rank, and whether the thread is its producer.
    pub fn queue(
        hosts: Vec<u32>,
        producers: &[Rank],
        capacity: u64,
        mut calls: impl FnMut(Rank, bool) -> Vec<Op>,
    ) -> Self {
        let ranks = 0..hosts.len() as Rank;
        let roles = [("consumer", ranks.clone().collect()), ("producer", producers.to_vec())];
        let mut plan =
            Plan::new(hosts, roles.map(|(name, ranks)| RolePlan { name: name.to_owned(), ranks }).into());
        let mut table = table_plan(&plan, &[1], &[0]);
        table.capacity = capacity;
        plan.tables.push(Arc::new(table));
        let places =
            ranks.flat_map(|rank| (0..=usize::from(producers.contains(&rank))).map(move |role| (rank, role)));
        let thread = |(rank, role)| Thread {
            rank,
            role,
            script: Script::new(calls(rank, role == 1).into_iter().map(Step::Once).collect()),
        };
        Self { threads: places.map(thread).collect(), plan: Arc::new(plan) }
    }
}

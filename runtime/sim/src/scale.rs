//! The protocol's traffic in a farm larger than any machine at hand.

use std::sync::Arc;

use spidercube_engine::{Plan, Rank, RolePlan, Time};

use crate::network::Network;
use crate::row::Condition;
use crate::scenario::{Scenario, Thread, table_plan};
use crate::script::{Script, Step, Yield};
use crate::world::simulate;

/// Each run of this many ranks is a host, with a generator, a writer and workers.
const RANKS_A_HOST: Rank = 64;
const ROW_BYTES: u32 = 1024;
const MEAN_TASK: Time = 5_000_000;
const LATENCY: Time = 20_000;

/// Frames sent and received, over rows handled.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    /// On the worker with the most frames, for each row that it took.
    pub busiest_worker: f64,
    /// On the rank of any role with the most frames, for each row that it took or inserted.
    pub busiest_rank: f64,
    /// That rank's frames.
    pub busiest_rank_frames: u64,
    /// The mean work of a worker, over the duration of the job.
    pub efficiency: f64,
}

/// Simulates a farm of `hosts` times 64 ranks, in which tasks take from 0 to 10 ms.
pub fn farm_traffic(hosts: u32, rows_a_worker: u64) -> Result<Traffic, String> {
    let [generator, worker, writer] = [0, 1, 2];
    let role_of = |rank: Rank| match rank % RANKS_A_HOST {
        0 => generator,
        last if last == RANKS_A_HOST - 1 => writer,
        _ => worker,
    };
    let ranks = 0..hosts * RANKS_A_HOST;
    let role = |(role, name): (usize, &str)| RolePlan {
        name: name.to_owned(),
        ranks: ranks.clone().filter(|&rank| role_of(rank) == role).collect(),
    };
    let mut plan = Plan {
        hosts: ranks.clone().map(|rank| rank / RANKS_A_HOST).collect(),
        roles: ["generator", "worker", "writer"].into_iter().enumerate().map(role).collect(),
        tables: Vec::new(),
    };
    for (producer, consumer) in [(generator, worker), (worker, writer)] {
        plan.tables.push(Arc::new(table_plan(&plan, &[producer], &[consumer])));
    }
    let rows_a_host = rows_a_worker * u64::from(RANKS_A_HOST - 2);
    let thread = |rank: Rank| {
        let drain = |table, work, yields| Step::Drain {
            table,
            condition: Condition::All,
            most: 1,
            timeout: None,
            work,
            yields,
        };
        let first_id = u64::from(rank / RANKS_A_HOST) * rows_a_host;
        let steps = [
            Step::Generate { table: 0, ids: first_id..first_id + rows_a_host, size: ROW_BYTES },
            drain(0, MEAN_TASK, Yield::Forward(1)),
            drain(1, 0, Yield::Nothing),
        ];
        Thread { rank, role: role_of(rank), script: Script::new(vec![steps[role_of(rank)].clone()]) }
    };
    let scenario = Scenario { threads: ranks.clone().map(thread).collect(), plan: Arc::new(plan) };
    let run = simulate(&scenario, Network::steady(LATENCY), false)?;

    let written: u64 =
        run.history.counters.iter().map(|tables| tables[1].local_takes + tables[1].stolen_takes).sum();
    if written != rows_a_host * u64::from(hosts) {
        return Err(format!("{written} results arrived for {} tasks", rows_a_host * u64::from(hosts)));
    }
    let per_row = |rank: Rank| {
        let tables = &run.history.counters[rank as usize];
        let taken: u64 = tables.iter().map(|table| table.local_takes + table.stolen_takes).sum();
        run.frames[rank as usize] as f64 / (taken + tables[0].inserted_rows) as f64
    };
    let frames = |rank: &Rank| run.frames[*rank as usize];
    let busiest_worker =
        ranks.clone().filter(|&rank| role_of(rank) == worker).max_by_key(frames).ok_or("no ranks")?;
    let busiest_rank = ranks.max_by_key(frames).ok_or("no ranks")?;
    Ok(Traffic {
        busiest_worker: per_row(busiest_worker),
        busiest_rank: per_row(busiest_rank),
        busiest_rank_frames: frames(&busiest_rank),
        efficiency: (rows_a_worker * MEAN_TASK) as f64 / run.duration as f64,
    })
}

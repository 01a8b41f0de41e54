//! The protocol's costs in a farm larger than any machine at hand.

use std::sync::Arc;

use spidercube_engine::{Plan, Rank, RolePlan, Time};

use crate::network::{Network, Path};
use crate::row::Condition;
use crate::scenario::{Scenario, Thread, table_plan};
use crate::script::{Script, Step, Yield};
use crate::world::simulate;

/// A farm with a generator on the first rank of each host, a writer on its last, and workers between.
#[derive(Clone, Copy, Debug)]
pub struct Farm {
    /// How many hosts it has, on Ethernet.
    pub hosts: u32,
    /// At least 3.
    pub ranks_a_host: u32,
    /// Tasks take from nothing to twice this.
    pub mean_task: Time,
    /// How many there are for each worker.
    pub tasks_a_worker: u64,
    /// The size of a task, and of its result.
    pub row_bytes: u32,
}

/// What a [`Farm`] cost its ranks.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// The frames that the worker with the most sent and received, for each row that it took.
    pub busiest_worker: f64,
    /// The same on the rank of any role with the most, for each row that it took or made.
    pub busiest_rank: f64,
    /// That rank's frames.
    pub busiest_rank_frames: u64,
    /// The most ranks that any worker exchanged frames with.
    pub worker_peers: u64,
    /// The most memory that any worker's engine took.
    pub worker_bytes: u64,
    /// The share of all frames that went between hosts.
    pub share_between_hosts: f64,
    /// The mean work of a worker, over the duration of the job.
    pub efficiency: f64,
}

const GENERATOR: usize = 0;
const WORKER: usize = 1;
const WRITER: usize = 2;

impl Farm {
    fn ranks(self) -> std::ops::Range<Rank> {
        0..self.hosts * self.ranks_a_host
    }

    fn role_of(self, rank: Rank) -> usize {
        match rank % self.ranks_a_host {
            0 => GENERATOR,
            last if last == self.ranks_a_host - 1 => WRITER,
            _ => WORKER,
        }
    }

    fn tasks_a_host(self) -> u64 {
        self.tasks_a_worker * u64::from(self.ranks_a_host - 2)
    }

    fn scenario(self) -> Scenario {
        let role = |(role, name): (usize, &str)| RolePlan {
            name: name.to_owned(),
            ranks: self.ranks().filter(|&rank| self.role_of(rank) == role).collect(),
        };
        let mut plan = Plan::new(
            self.ranks().map(|rank| rank / self.ranks_a_host).collect(),
            ["generator", "worker", "writer"].into_iter().enumerate().map(role).collect(),
        );
        for (producer, consumer) in [(GENERATOR, WORKER), (WORKER, WRITER)] {
            plan.tables.push(Arc::new(table_plan(&plan, &[producer], &[consumer])));
        }
        let drain = |table, work, yields| Step::Drain {
            table,
            condition: Condition::All,
            most: 1,
            timeout: None,
            work,
            yields,
        };
        let thread = |rank: Rank| {
            let first = u64::from(rank / self.ranks_a_host) * self.tasks_a_host();
            let step = match self.role_of(rank) {
                GENERATOR => {
                    Step::Generate { table: 0, ids: first..first + self.tasks_a_host(), size: self.row_bytes }
                }
                WORKER => drain(0, self.mean_task, Yield::Forward(1)),
                _ => drain(1, 0, Yield::Nothing),
            };
            Thread { rank, role: self.role_of(rank), script: Script::new(vec![step]) }
        };
        Scenario { threads: self.ranks().map(thread).collect(), plan: Arc::new(plan) }
    }

    /// Simulates it.
    pub fn costs(self) -> Result<Costs, String> {
        let run = simulate(&self.scenario(), Network::of_hosts(Path::ON_HOST, Path::ETHERNET), false)?;
        let (counters, tasks) = (&run.history.counters, self.tasks_a_host() * u64::from(self.hosts));
        let written: u64 = counters.iter().map(|tables| tables[1].local_takes + tables[1].stolen_takes).sum();
        if written != tasks {
            return Err(format!("{written} results arrived for {tasks} tasks"));
        }
        let per_row = |rank: usize| {
            let taken: u64 = counters[rank].iter().map(|table| table.local_takes + table.stolen_takes).sum();
            run.frames[rank] as f64 / (taken + counters[rank][0].inserted_rows) as f64
        };
        let workers = || self.ranks().filter(|&rank| self.role_of(rank) == WORKER).map(|rank| rank as usize);
        let busiest_rank = (0..counters.len()).max_by_key(|&rank| run.frames[rank]).ok_or("no ranks")?;
        let most = |figures: &[u64]| workers().map(|rank| figures[rank]).max().unwrap_or(0);
        Ok(Costs {
            busiest_worker: per_row(workers().max_by_key(|&rank| run.frames[rank]).ok_or("no workers")?),
            busiest_rank: per_row(busiest_rank),
            busiest_rank_frames: run.frames[busiest_rank],
            worker_peers: most(&run.peers),
            worker_bytes: most(&run.peak_bytes),
            share_between_hosts: 2.0 * run.frames_between_hosts as f64
                / run.frames.iter().sum::<u64>() as f64,
            efficiency: (self.tasks_a_worker * self.mean_task) as f64 / run.duration as f64,
        })
    }
}

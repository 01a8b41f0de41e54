//! Random jobs: farms, self-feeding searches, and threads that call anything in any order.

use std::sync::Arc;

use rand::prelude::*;
use spidercube_engine::{Placement, Plan, Rank, RoleId, RolePlan, RoleSet, TableId, TablePlan, Time};
use spidercube_topology::{Cube, Sequence};

use crate::history::{Collective, Op};
use crate::row::{Condition, ModelRow};
use crate::script::{Script, Step, Yield, row};

/// One caller.
#[derive(Clone, Debug)]
pub struct Thread {
    /// Where it runs.
    pub rank: Rank,
    /// As what.
    pub role: RoleId,
    /// What it does.
    pub script: Script,
}

/// A job to run.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// Its roles and tables, each in the order of their names, as a layout would have them.
    pub plan: Arc<Plan>,
    /// By rank and then by role. A role has as many threads on each of its ranks.
    pub threads: Vec<Thread>,
}

impl Scenario {
    /// The job of `seed`, on `ranks` ranks or on a number that the seed chooses.
    pub fn random(seed: u64, ranks: Option<u32>) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let ranks = ranks
            .unwrap_or(*[1, 2, 2, 3, 4, 5, 6, 7, 8, 8, 11, 16, 28].choose(&mut random).expect("not empty"));
        let largest_host = if random.random() { ranks } else { ranks.div_ceil(4) };
        let host_size = random.random_range(1..=largest_host);
        let plan = Plan::new((0..ranks).map(|rank| rank / host_size).collect(), Vec::new());
        let mut draft = Draft { random, plan, threads: Vec::new(), next_id: 1 };
        match seed % 5 {
            0 | 1 => draft.farm(),
            2 => draft.search(),
            _ => draft.anything(),
        }
        draft.threads.sort_by_key(|thread| (thread.0, thread.1));
        let threads = draft.threads.into_iter().map(|(rank, role, steps)| Thread {
            rank,
            role,
            script: Script::new(steps),
        });
        Self { plan: Arc::new(draft.plan), threads: threads.collect() }
    }
}

pub(crate) fn table_plan(plan: &Plan, producers: &[RoleId], consumers: &[RoleId]) -> TablePlan {
    let [producers, consumers] =
        [producers, consumers].map(|roles| roles.iter().copied().collect::<RoleSet>());
    plan.queue(&format!("table{}", plan.tables.len()), ModelRow::schema(), producers, consumers)
}

/// Makes `table` ordered by these columns, along the `number`th sequence of its parts.
pub(crate) fn order_by(table: &mut TablePlan, key: Vec<usize>, number: usize) {
    let cube = Cube::new(table.parts.len() as u32);
    let job = Sequence::natural(cube.dimension());
    let own = job.alternative(number, cube);
    table.sequence = own.nodes(cube).map(|node| job.position(node) as usize).collect();
    (table.placement, table.key) = (Placement::Ordered, key);
}

struct Draft {
    random: SmallRng,
    plan: Plan,
    threads: Vec<(Rank, RoleId, Vec<Step>)>,
    next_id: u64,
}

impl Draft {
    /// Generators, workers and writers, while a meddler reads and deletes among them.
    fn farm(&mut self) {
        let [generator, meddler, worker, writer] =
            [("generator", 4), ("meddler", 2), ("worker", 28), ("writer", 3)]
                .map(|(name, most)| self.role(name, most));
        let raw = self.table(&[generator], &[worker, meddler], |_| {});
        let results = self.table(&[worker], &[writer], |_| {});
        self.each_thread(generator, |draft| {
            let pause = draft.pick(&[0, 0, 30_000, 1_000_000]);
            (0..draft.pick(&[0, 3, 12, 25]))
                .flat_map(|_| [draft.insert(raw, None), draft.pick(&[Op::Flush(raw), Op::Compute(pause)])])
                .map(Step::Once)
                .collect()
        });
        // Workers that take only some tags would leave the others to fill the table.
        let mut picky_workers = self.threads.iter().filter(|thread| thread.1 == worker).count() - 1;
        self.each_thread(worker, |draft| {
            let is_picky = picky_workers > 0 && draft.random.random_bool(0.3);
            picky_workers -= usize::from(is_picky);
            let condition = if is_picky { draft.condition() } else { Condition::All };
            vec![draft.drain(raw, condition, Yield::Forward(results), true)]
        });
        self.each_thread(writer, |draft| vec![draft.drain(results, Condition::All, Yield::Nothing, true)]);
        self.each_thread(meddler, |draft| {
            (0..draft.pick(&[0, 8, 20]))
                .flat_map(|_| [draft.pause(), draft.read(raw, true)])
                .map(Step::Once)
                .collect()
        });
    }

    /// Workers that feed their own table, as in a tree search.
    fn search(&mut self) {
        let [planter, worker] = [("planter", 1), ("worker", 28)].map(|(name, most)| self.role(name, most));
        let nodes = self.table(&[planter, worker], &[worker], |table| {
            (table.self_feeding, table.capacity) = (true, table.capacity.max(3000));
        });
        let (mut roots, below) = (1..2, self.pick(&[2, 9, 60, 200]));
        self.each_thread(planter, |draft| {
            vec![
                Step::Once(draft.pause()),
                Step::Generate { table: nodes, ids: std::mem::take(&mut roots), size: 8 },
            ]
        });
        self.each_thread(worker, |draft| {
            vec![draft.drain(nodes, Condition::All, Yield::Split(below), false)]
        });
    }

    /// Random calls, which often deadlock or leave rows behind.
    fn anything(&mut self) {
        let roles = [("blue", 2), ("green", 3), ("red", 5)].map(|(name, most)| self.role(name, most));
        for _ in 0..self.random.random_range(1..=2) {
            let [producers, consumers] = [(); 2].map(|()| self.some_of(&roles));
            let is_replicated = self.random.random_bool(0.25);
            self.table(&producers, &consumers, |table| {
                table.placement = if is_replicated { Placement::Replicated } else { table.placement };
            });
        }
        let untimed_share = self.pick(&[0.0, 0.05, 0.4]);
        for role in roles {
            self.each_thread(role, |draft| draft.random_calls(role, untimed_share));
        }
        if self.random.random_bool(0.1) {
            self.long_wait();
        }
        let group: RoleSet = self.some_of(&roles).into_iter().collect();
        for _ in 0..self.pick(&[0, 1, 4]) {
            self.collective(group);
        }
    }

    fn random_calls(&mut self, role: RoleId, untimed_share: f64) -> Vec<Step> {
        let mut ops = Vec::new();
        for _ in 0..self.random.random_range(0..25) {
            let table = self.random.random_range(0..self.plan.tables.len());
            let plan = self.plan.tables[table].clone();
            let (produces, consumes) = (plan.producers.contains(role), plan.consumers.contains(role));
            let timeout = self.timeout().or(Some(0)).filter(|_| !self.random.random_bool(untimed_share));
            ops.push(match self.random.random_range(0..20) {
                0..8 if produces => self.insert(table, timeout),
                8..10 if produces => Op::Flush(table),
                10 if produces => Op::Close(table),
                11..15 if produces || consumes => {
                    let remove = consumes && plan.placement != Placement::Replicated && self.random.random();
                    let most = if remove { self.pick(&[1, 3]) } else { 1 };
                    Op::Fetch { table, condition: self.condition(), most, remove, timeout }
                }
                15..19 if produces || consumes => self.read(table, consumes),
                _ => self.pause(),
            });
        }
        ops.into_iter().map(Step::Once).collect()
    }

    /// Makes one consumer wait in vain for longer than it takes to find a deadlock.
    fn long_wait(&mut self) {
        let consumers = self.plan.tables[0].consumers;
        let consumer = self.threads.iter_mut().find(|thread| consumers.contains(thread.1));
        let op = Op::Fetch {
            table: 0,
            condition: Condition::Id(0),
            most: 1,
            remove: false,
            timeout: Some(300_000_000),
        };
        consumer.expect("a table has one").2.insert(0, Step::Once(op));
    }

    /// Adds one collective to every member, somewhere after its previous one.
    fn collective(&mut self, group: RoleSet) {
        let kind = self.pick(&[Collective::Sum, Collective::PrefixSum, Collective::Broadcast]);
        let members: Vec<_> = self.threads.iter_mut().filter(|thread| group.contains(thread.1)).collect();
        let speaker = self.random.random_range(0..members.len());
        for (member, (_, _, steps)) in members.into_iter().enumerate() {
            let is_silent = kind == Collective::Broadcast && member != speaker;
            let number = if is_silent { 0 } else { self.random.random_range(1..1000) };
            let previous = steps.iter().rposition(|step| matches!(step, Step::Once(Op::Combine(..))));
            let at = self.random.random_range(previous.map_or(0, |at| at + 1)..=steps.len());
            steps.insert(at, Step::Once(Op::Combine(group, kind, number)));
        }
    }

    fn role(&mut self, name: &str, most_ranks: usize) -> RoleId {
        let count = self.random.random_range(1..=most_ranks);
        let ranks = self.some_ranks(count);
        let (role, threads) = (self.plan.roles.len(), self.pick(&[1, 1, 1, 2]));
        self.threads.extend(ranks.iter().flat_map(|&rank| vec![(rank, role, Vec::new()); threads]));
        self.plan.roles.push(RolePlan { name: name.to_owned(), ranks });
        role
    }

    fn table(
        &mut self,
        producers: &[RoleId],
        consumers: &[RoleId],
        adjust: impl FnOnce(&mut TablePlan),
    ) -> TableId {
        let mut table = table_plan(&self.plan, producers, consumers);
        table.placement = self.pick(&[
            Placement::RoundRobin,
            Placement::RoundRobin,
            Placement::Local,
            Placement::Local,
            Placement::Hash(0),
            Placement::Hash(1),
        ]);
        table.capacity = self.pick(&[64, 300, 1000, 4000, 100_000, 16 << 20]);
        table.indexes = self.pick(&[vec![], vec![], vec![0], vec![1], vec![0, 1]]);
        let mut holders: Vec<RoleId> = match self.random.random_bool(0.3) {
            true => self.some_of(&(0..self.plan.roles.len()).collect::<Vec<_>>()),
            false => consumers.to_vec(),
        };
        if table.placement == Placement::Local {
            holders.extend(producers);
        }
        table.parts = self.plan.ranks_of(holders.into_iter().collect());
        adjust(&mut table);
        if self.random.random_bool(0.3) {
            let (key, number) = (self.pick(&[vec![0], vec![1], vec![1, 0]]), self.random.random_range(0..8));
            order_by(&mut table, key, number);
        } else if table.placement != Placement::Replicated {
            table.priority = self.pick(&[None, None, None, Some(0), Some(1)]);
        }
        self.plan.tables.push(Arc::new(table));
        self.plan.tables.len() - 1
    }

    fn each_thread(&mut self, role: RoleId, mut steps: impl FnMut(&mut Self) -> Vec<Step>) {
        for at in 0..self.threads.len() {
            if self.threads[at].1 == role {
                self.threads[at].2 = steps(self);
            }
        }
    }

    fn insert(&mut self, table: TableId, timeout: Option<Time>) -> Op {
        let ids = self.next_id..self.next_id + self.pick(&[1, 1, 1, 3, 12]);
        self.next_id = ids.end;
        let largest = self.pick(&[0, 8, 8, 8, 100, 100, 900, 70_000]);
        Op::Insert {
            table,
            rows: ids.map(|id| row(id, self.random.random_range(0..=largest))).collect(),
            timeout,
        }
    }

    fn drain(&mut self, table: TableId, condition: Condition, yields: Yield, may_time_out: bool) -> Step {
        let timeout = self.timeout().filter(|_| may_time_out && self.random.random_bool(0.15));
        Step::Drain {
            table,
            condition,
            most: self.pick(&[1, 1, 4]),
            timeout,
            work: self.pick(&[0, 50_000, 1_000_000]),
            yields,
        }
    }

    fn read(&mut self, table: TableId, may_delete: bool) -> Op {
        let condition = self.condition();
        let is_ordered = self.plan.tables[table].placement == Placement::Ordered;
        match self.random.random_range(0..8) {
            6 | 7 if is_ordered => Op::Last(table, condition),
            0 if may_delete => Op::Delete(table, condition),
            1 | 6 => Op::Fetch { table, condition, most: 1, remove: false, timeout: Some(0) },
            2 => Op::Snapshot(table),
            _ => Op::Select {
                table,
                condition,
                most: self.pick(&[usize::MAX, usize::MAX, 1]),
                dawdle: self.pick(&[0, 2_000_000]),
            },
        }
    }

    fn pause(&mut self) -> Op {
        let longest = self.pick(&[10_000, 300_000, 3_000_000]);
        Op::Compute(self.random.random_range(0..longest))
    }

    fn timeout(&mut self) -> Option<Time> {
        self.pick(&[None, Some(0), Some(20_000), Some(3_000_000)])
    }

    fn condition(&mut self) -> Condition {
        let (tag, id) =
            (self.random.random_range(0..ModelRow::TAGS), self.random.random_range(0..self.next_id + 5));
        self.pick(&[
            Condition::All,
            Condition::Id(id),
            Condition::Tag(tag),
            Condition::TagBelow(tag),
            Condition::TagFrom(tag),
            Condition::Ids(id, id + 20),
            Condition::TagAndIds(tag, id / 2, id + 20),
        ])
    }

    fn some_ranks(&mut self, most: usize) -> Vec<Rank> {
        let mut ranks = (0..self.plan.hosts.len() as Rank).choose_multiple(&mut self.random, most);
        ranks.sort_unstable();
        ranks
    }

    fn some_of(&mut self, roles: &[RoleId]) -> Vec<RoleId> {
        let count = self.random.random_range(1..=roles.len());
        roles.choose_multiple(&mut self.random, count).copied().collect()
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).expect("there is a choice").clone()
    }
}

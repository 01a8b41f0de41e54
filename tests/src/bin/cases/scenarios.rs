//! The simulator's scenarios through the public API, checked by the simulator's model.

use std::sync::Mutex;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use spidercube::{
    Error, Failure, Found, Group, Handle, Job, Layout, Placement, RoleLayout, Row, Table, TableLayout,
    Threads, World,
};
use spidercube_engine::{self as engine, Plan, RoleSet};
use spidercube_sim::{
    Call, Collective, History, ModelRow, Op, Reply, Scenario, Script, ThreadHistory, check,
};

use crate::{Item, Outcome};

#[derive(Row)]
struct Record {
    id: u64,
    tag: u32,
    payload: Vec<u8>,
}

pub fn run(world: &World, seeds: std::ops::Range<u64>) -> Outcome {
    for seed in seeds {
        let scenario = Scenario::random(seed, Some(world.ranks()));
        let history = run_scenario(world, &scenario)?;
        if world.rank() == 0 {
            check(&scenario, &history).map_err(|broken| Failure::new(format!("seed {seed}: {broken}")))?;
        }
    }
    Ok(())
}

fn run_scenario(world: &World, scenario: &Scenario) -> Result<History, Failure> {
    let plan = &scenario.plan;
    let histories = Mutex::new(Vec::new());
    let mut job = Job::new(layout_of(scenario));
    let tables: Vec<Table<Record>> =
        plan.tables.iter().map(|table| job.table(&table.name)).collect::<Result<_, _>>()?;
    let subsets = (0..1 << plan.roles.len())
        .map(|bits| (0..plan.roles.len()).filter(|role| bits >> role & 1 == 1).collect());
    let groups: Vec<(RoleSet, Group)> =
        subsets.map(|roles| (roles, job.group(names(plan, roles)).expect("they exist"))).collect();
    for (role, role_plan) in plan.roles.iter().enumerate() {
        let threads = scenario
            .threads
            .iter()
            .enumerate()
            .filter(|(_, thread)| (thread.rank, thread.role) == (world.rank(), role));
        let threads: Vec<_> = threads.collect();
        let (tables, groups, histories) = (tables.clone(), groups.clone(), &histories);
        job.threaded_role(&role_plan.name, move |handle| {
            let (index, thread) = threads[handle.thread()];
            let history = follow(thread.script.clone(), &Caller { handle, tables: &tables, groups: &groups });
            histories.lock().unwrap().push((index, history));
            Ok(())
        });
    }
    let summary = job.run(world)?;
    let mut threads: Vec<(usize, ThreadHistory)> = world.all(&histories.into_inner()?)?.concat();
    threads.sort_by_key(|(index, _)| *index);
    let counters = (0..world.ranks() as usize)
        .map(|rank| summary.tables.iter().map(|table| table.ranks[rank].clone()).collect());
    Ok(History {
        threads: threads.into_iter().map(|(_, history)| history).collect(),
        counters: counters.collect(),
    })
}

fn names(plan: &Plan, roles: RoleSet) -> Vec<&str> {
    roles.iter().map(|role| plan.roles[role].name.as_str()).collect()
}

fn layout_of(scenario: &Scenario) -> Layout {
    let (plan, mut layout) = (&scenario.plan, Layout::new());
    for (id, role) in plan.roles.iter().enumerate() {
        let threads = scenario.threads.iter().filter(|thread| thread.role == id).count() / role.ranks.len();
        layout = layout.role(
            &role.name,
            RoleLayout {
                threads: Threads::Count(threads),
                ..spidercube::Ranks::from_iter(role.ranks.iter().copied()).into()
            },
        );
    }
    for table in &plan.tables {
        let holds = |&role: &usize| plan.roles[role].ranks.iter().all(|rank| table.parts.contains(rank));
        let column = |at: usize| table.schema.0[at].name.as_str();
        let built = TableLayout::new(names(plan, table.producers), names(plan, table.consumers))
            .held_by(names(plan, (0..plan.roles.len()).filter(holds).collect()))
            .capacity(table.capacity)
            .indexes(table.indexes.iter().map(|&at| column(at)))
            .self_feeding(table.self_feeding);
        let placed = match table.placement {
            engine::Placement::RoundRobin => built,
            engine::Placement::Local => built.placement(Placement::Local),
            engine::Placement::Hash(key) => built.key(column(key)),
            engine::Placement::Replicated => built.placement(Placement::Replicated),
            engine::Placement::Ordered => built.ordered_by(table.key.iter().map(|&at| column(at))),
        };
        layout = layout
            .table(&table.name, table.priority.map(column).into_iter().fold(placed, TableLayout::priority));
    }
    layout
}

/// Every process of a host reads the same monotonic clock.
fn now() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap().as_nanos() as u64
}

fn follow(mut script: Script, caller: &Caller<'_>) -> ThreadHistory {
    let (mut calls, mut reply) = (Vec::new(), Reply::Done);
    while let Some(op) = script.next(&reply) {
        let start = now();
        reply = match caller.call(&op) {
            Ok(reply) => reply,
            Err(Error::Deadlock(_)) => Reply::Deadlock,
            Err(Error::Abandoned(_)) => Reply::Abandoned,
            Err(Error::Closed(_)) => Reply::Closed,
            Err(other) => panic!("{op:?}: {other}"),
        };
        calls.push(Call { op, start, reply: reply.clone(), end: now() });
    }
    ThreadHistory { calls, ended: now() }
}

struct Caller<'a> {
    handle: &'a Handle<'a>,
    tables: &'a [Table<Record>],
    groups: &'a [(RoleSet, Group)],
}

impl Caller<'_> {
    fn call(&self, op: &Op) -> Result<Reply, Error> {
        let Self { handle, tables, groups } = self;
        let sleep = |nanoseconds| std::thread::sleep(Duration::from_nanos(nanoseconds));
        Ok(match *op {
            Op::Compute(duration) => {
                sleep(duration);
                Reply::Done
            }
            Op::Insert { table, ref rows, timeout } => {
                let records: Vec<Record> = rows
                    .iter()
                    .map(|row| Record { id: row.id, tag: row.tag, payload: row.payload() })
                    .collect();
                let accepted = match timeout {
                    None => handle.insert_batch(tables[table], &records).map(|()| rows.len())?,
                    Some(timeout) => {
                        handle.try_insert_batch(tables[table], &records, Duration::from_nanos(timeout))?
                    }
                };
                if accepted == rows.len() { Reply::Done } else { Reply::Full(accepted) }
            }
            Op::Flush(table) => handle.flush(tables[table]).map(|()| Reply::Done)?,
            Op::Close(table) => handle.close(tables[table]).map(|()| Reply::Done)?,
            Op::Fetch { table, condition, most, remove, timeout } => {
                let (table, predicate) = (tables[table], &condition.predicate());
                let at_hand =
                    |rows: Vec<Record>| if rows.is_empty() { Found::Ended } else { Found::Some(rows) };
                let found = match (remove, timeout.map(Duration::from_nanos)) {
                    (true, None) => at_hand(handle.select_and_delete_batch(table, predicate, most)?),
                    (true, Some(timeout)) => {
                        handle.try_select_and_delete_batch(table, predicate, most, timeout)?
                    }
                    (false, None) => at_hand(Vec::from_iter(handle.wait_for(table, predicate)?)),
                    (false, Some(timeout)) => {
                        handle.try_wait_for(table, predicate, timeout)?.map(|row| vec![row])
                    }
                };
                match found {
                    Found::Some(rows) => model_rows(rows),
                    Found::NotYet => Reply::NotYet,
                    Found::Ended => Reply::Ended,
                }
            }
            Op::Select { table, condition, most, dawdle } => {
                let selection = handle.select(tables[table], &condition.predicate())?;
                sleep(dawdle);
                model_rows(selection.take(most))
            }
            Op::Last(table, condition) => handle
                .select_last(tables[table], &condition.predicate())?
                .map_or(Reply::Ended, |row| model_rows([row])),
            // The library takes snapshots only as a group, which the tests of saved tables cover.
            Op::Snapshot(table) => model_rows(handle.select(tables[table], spidercube::ALL)?),
            Op::Delete(table, condition) => {
                Reply::Number(handle.delete(tables[table], &condition.predicate())?)
            }
            Op::Combine(roles, kind, number) => {
                let group = groups.iter().find(|group| group.0 == roles).expect("every group is declared").1;
                Reply::Number(match kind {
                    Collective::Sum => handle.sum(group, &[number])?[0],
                    Collective::PrefixSum => handle.prefix_sum(group, &[number])?[0],
                    Collective::Broadcast => {
                        handle.broadcast(group, (number > 0).then_some(&Item { number }))?.number
                    }
                })
            }
        })
    }
}

fn model_rows(records: impl IntoIterator<Item = Record>) -> Reply {
    Reply::Rows(
        records
            .into_iter()
            .map(|record| ModelRow::from_columns(record.id, record.tag, &record.payload))
            .collect(),
    )
}

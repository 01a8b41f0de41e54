//! Holds a history against the promises of each operation.
//!
//! The model is a plain set of rows a table. Calls overlap, so it knows each row's arrival and
//! departure only within bounds, and a reply must be right for some moment inside them.

mod collectives;
mod deadlock;
mod lives;
mod replies;

use spidercube_engine::{Placement, TableId};

use crate::history::{Call, History, Op, Reply};
use crate::scenario::Scenario;
use lives::TableModel;

type Checked = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}
use ensure;

/// Checks every call of `history`. The error names the first broken promise.
pub fn check(scenario: &Scenario, history: &History) -> Checked {
    let tables = 0..scenario.plan.tables.len();
    let models: Vec<TableModel> =
        tables.map(|table| TableModel::new(scenario, history, table)).collect::<Result<_, _>>()?;
    for (thread, call) in calls(history) {
        match call.reply {
            Reply::Deadlock => deadlock::check(history, &models, call),
            _ if follows_close(history, thread, call) => (call.reply == Reply::Closed)
                .then_some(())
                .ok_or_else(|| "the thread had closed the table".to_owned()),
            _ => table_of(&call.op).map_or(Ok(()), |table| replies::check(&models[table], thread, call)),
        }
        .map_err(|broken| format!("{broken}, in thread {thread}'s {call:?}"))?;
    }
    models.iter().enumerate().try_for_each(|(table, model)| check_accounts(history, table, model))?;
    collectives::check(scenario, history)
}

fn follows_close(history: &History, thread: usize, call: &Call) -> bool {
    let Op::Insert { table, .. } = call.op else { return false };
    let mut earlier = history.threads[thread].calls.iter().take_while(|&other| !std::ptr::eq(other, call));
    earlier.any(|other| other.op == Op::Close(table))
}

/// Every row that went in was taken, was deleted or is still there, and no part overflowed.
fn check_accounts(history: &History, table: TableId, model: &TableModel) -> Checked {
    let counters = || history.counters.iter().map(|tables| &tables[table]);
    let peak = counters().map(|counters| counters.peak_bytes).max().unwrap_or(0);
    ensure!(peak <= model.plan.capacity, "a part of table {table} held {peak} bytes");

    let mut held: u64 = counters().map(|counters| counters.held_rows).sum();
    if model.plan.placement == Placement::Replicated {
        held /= model.plan.parts.len() as u64;
        let differs = |&part: &u32| history.counters[part as usize][table].held_rows != held;
        ensure!(!model.plan.parts.iter().any(differs), "the replicas of table {table} differ");
    }
    let count =
        |wanted: fn(&lives::Life) -> bool| model.lives.values().filter(|life| wanted(life)).count() as u64;
    let inserted: u64 = counters().map(|counters| counters.inserted_rows).sum();
    let accepted = count(|life| life.accepted.is_some())..=count(|_| true);
    ensure!(accepted.contains(&inserted), "table {table} counts {inserted} inserts, not {accepted:?}");
    let taken = count(|life| life.taken.is_some());
    let counted_takes: u64 = counters().map(|counters| counters.local_takes + counters.stolen_takes).sum();
    ensure!(counted_takes == taken, "table {table} counts {counted_takes} takes, not {taken}");
    let deleted: u64 = counters().map(|counters| counters.deleted_rows).sum();
    ensure!(deleted == model.deleted, "table {table} counts {deleted} deletes, not {}", model.deleted);
    ensure!(
        inserted == taken + deleted + held,
        "table {table} had {inserted} rows, of which {taken} were taken, {deleted} deleted and {held} left"
    );
    let left = count(|life| life.accepted.is_some() && life.may_leave.is_none())..=count(|life| {
        life.has_left.is_none()
    });
    ensure!(left.contains(&held), "table {table} has {held} rows left, not {left:?}");
    Ok(())
}

fn calls(history: &History) -> impl Iterator<Item = (usize, &Call)> {
    history
        .threads
        .iter()
        .enumerate()
        .flat_map(|(thread, life)| life.calls.iter().map(move |call| (thread, call)))
}

fn table_of(op: &Op) -> Option<TableId> {
    match *op {
        Op::Insert { table, .. } | Op::Fetch { table, .. } | Op::Select { table, .. } => Some(table),
        Op::Flush(table) | Op::Close(table) | Op::Snapshot(table) => Some(table),
        Op::Last(table, _) | Op::Delete(table, _) => Some(table),
        Op::Combine(..) | Op::Compute(_) => None,
    }
}

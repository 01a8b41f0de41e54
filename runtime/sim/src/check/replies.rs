//! Whether one reply from a table keeps its promise.

use std::collections::BTreeSet;

use super::lives::TableModel;
use super::{Checked, ensure};
use crate::history::{Call, Op, Reply};
use crate::row::{Condition, ModelRow};

pub(super) fn check(model: &TableModel, thread: usize, call: &Call) -> Checked {
    let &Call { start, end, .. } = call;
    let stayed = |condition| {
        model.matching(condition).filter(|life| life.is_visible(thread, start) && life.stays_until(end))
    };
    match (&call.op, &call.reply) {
        (Op::Insert { .. } | Op::Flush(_) | Op::Close(_), Reply::Done) => {}
        (Op::Insert { rows, timeout: Some(timeout), .. }, &Reply::Full(accepted)) => {
            ensure!(end >= start + timeout, "it gave up early");
            ensure!(model.may_be_full(rows[accepted], start, end), "the table was not full");
        }
        (Op::Insert { rows, .. }, Reply::Abandoned) => {
            ensure!(model.abandoned <= end, "a consumer was left");
            ensure!(rows.iter().any(|&row| model.may_be_full(row, start, end)), "the table was not full");
        }
        (&Op::Fetch { condition, most, .. }, Reply::Rows(rows)) => {
            ensure!((1..=most).contains(&rows.len()), "it returned {} rows", rows.len());
            let ids = check_rows(model, condition, rows, call)?;
            let priority = |row: &ModelRow| row.key(model.plan.priority.as_slice());
            ensure!(rows.iter().rev().is_sorted_by_key(priority), "the highest priority is not first");
            // Among several parts, the model cannot tell which of them had a row.
            let mut left =
                stayed(condition).filter(|life| model.plan.parts.len() == 1 && !ids.contains(&life.row.id));
            let passed_over = left.find(|life| Some(priority(&life.row)) > rows.last().map(priority));
            ensure!(passed_over.is_none(), "it passed over {passed_over:?}");
        }
        (&Op::Last(_, condition), Reply::Rows(_) | Reply::Ended) => {
            let rows = if let Reply::Rows(rows) = &call.reply { &rows[..] } else { &[] };
            ensure!(check_rows(model, condition, rows, call)?.len() <= 1, "it returned several rows");
            let key = |row: &ModelRow| row.key(&model.plan.key);
            let later = stayed(condition).find(|life| Some(key(&life.row)) > rows.first().map(key));
            ensure!(later.is_none(), "it missed {later:?}");
        }
        (&Op::Fetch { condition, timeout: Some(timeout), .. }, Reply::NotYet) => {
            ensure!(end >= start + timeout, "it gave up early");
            let missed = stayed(condition).next();
            ensure!(missed.is_none(), "it missed {missed:?}");
        }
        (&Op::Fetch { condition, .. }, Reply::Ended) => {
            ensure!(model.plan.self_feeding || model.closed <= end, "a producer was still open");
            let left =
                model.matching(condition).find(|life| life.accepted.is_some() && life.stays_until(end));
            ensure!(left.is_none(), "it ended before {left:?}");
        }
        (Op::Select { .. } | Op::Snapshot(_), Reply::Rows(rows)) => {
            let (condition, most) = match call.op {
                Op::Select { condition, most, .. } => (condition, most),
                _ => (Condition::All, usize::MAX),
            };
            let ids = check_rows(model, condition, rows, call)?;
            let key = |row: &ModelRow| row.key(&model.plan.key);
            ensure!(rows.is_sorted_by_key(key), "the rows are not in the order of their keys");
            let was_passed = |row: &ModelRow| rows.len() < most || Some(key(row)) < rows.last().map(key);
            let missed = stayed(condition).find(|life| !ids.contains(&life.row.id) && was_passed(&life.row));
            ensure!(missed.is_none(), "it missed {missed:?}");
        }
        (&Op::Delete(_, condition), &Reply::Number(count)) => {
            let candidates = model
                .matching(condition)
                .filter(|life| life.taken.is_none() && life.may_be_there(start, end));
            ensure!(count <= candidates.count() as u64, "it counted rows that were not there");
        }
        _ => return Err("that call never has that reply".to_owned()),
    }
    Ok(())
}

fn check_rows(
    model: &TableModel,
    condition: Condition,
    rows: &[ModelRow],
    call: &Call,
) -> Result<BTreeSet<u64>, String> {
    let mut ids = BTreeSet::new();
    for row in rows {
        ensure!(ids.insert(row.id), "{row:?} came twice");
        ensure!(condition.holds_for(*row), "{row:?} does not match");
        let life = model.lives.get(&row.id).filter(|life| life.row == *row);
        ensure!(
            life.is_some_and(|life| life.may_be_there(call.start, call.end)),
            "{row:?} was not there: {life:?}"
        );
    }
    Ok(ids)
}

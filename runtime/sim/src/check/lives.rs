//! What the calls on one table imply about when each row was in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use spidercube_engine::{TableId, TablePlan, Time};

use super::{calls, ensure, table_of};
use crate::history::{History, Op, Reply};
use crate::row::{Condition, ModelRow};
use crate::scenario::Scenario;

/// Times of `None` never come.
#[derive(Debug)]
pub(super) struct Life {
    pub row: ModelRow,
    pub producer: usize,
    /// The start of its insert.
    pub offered: Time,
    /// The end of its insert, unless that failed after an unknown number of rows.
    pub accepted: Option<Time>,
    pub flushed: Option<Time>,
    /// The end of the call that took it.
    pub taken: Option<Time>,
    /// It was not removed before the first of these, and was by the second.
    pub may_leave: Option<Time>,
    pub has_left: Option<Time>,
}

pub(super) fn is_before(moment: Option<Time>, time: Time) -> bool {
    moment.is_some_and(|moment| moment < time)
}

impl Life {
    pub fn is_visible(&self, thread: usize, time: Time) -> bool {
        is_before(if thread == self.producer { self.accepted } else { self.flushed }, time)
    }

    pub fn stays_until(&self, time: Time) -> bool {
        !is_before(self.may_leave, time + 1)
    }

    pub fn may_be_there(&self, start: Time, end: Time) -> bool {
        self.offered <= end && !is_before(self.has_left, start)
    }
}

pub(super) struct TableModel {
    pub plan: Arc<TablePlan>,
    pub lives: BTreeMap<u64, Life>,
    pub deleted: u64,
    /// When the last producer began to close, and the last consumer to end.
    pub closed: Time,
    pub abandoned: Time,
}

impl TableModel {
    pub fn new(scenario: &Scenario, history: &History, table: TableId) -> Result<Self, String> {
        let plan = scenario.plan.tables[table].clone();
        let mut model = Self { plan, lives: BTreeMap::new(), deleted: 0, closed: 0, abandoned: 0 };
        for (index, (thread, life)) in scenario.threads.iter().zip(&history.threads).enumerate() {
            let first =
                |op: Op, after: Time| life.calls.iter().find(|call| call.op == op && call.start >= after);
            if model.plan.producers.contains(thread.role) {
                model.closed =
                    model.closed.max(first(Op::Close(table), 0).map_or(life.ended, |call| call.start));
            }
            if model.plan.consumers.contains(thread.role) {
                model.abandoned = model.abandoned.max(life.ended);
            }
            for call in life.calls.iter().filter(|call| table_of(&call.op) == Some(table)) {
                let Op::Insert { rows, .. } = &call.op else { continue };
                let (count, accepted) = match call.reply {
                    Reply::Done => (rows.len(), Some(call.end)),
                    Reply::Full(count) => (count, Some(call.end)),
                    Reply::Closed => (0, None),
                    _ => (rows.len() - 1, None),
                };
                let flushed = accepted.and(first(Op::Flush(table), call.end)).map(|flush| flush.end);
                let life = |row| Life {
                    row,
                    producer: index,
                    offered: call.start,
                    accepted,
                    flushed,
                    taken: None,
                    may_leave: None,
                    has_left: None,
                };
                model.lives.extend(rows[..count].iter().map(|&row| (row.id, life(row))));
            }
        }
        model.add_departures(history, table)?;
        Ok(model)
    }

    fn add_departures(&mut self, history: &History, table: TableId) -> Result<(), String> {
        let on_table = || calls(history).filter(|(_, call)| table_of(&call.op) == Some(table));
        for (_, call) in on_table() {
            let (Op::Fetch { remove: true, .. }, Reply::Rows(rows)) = (&call.op, &call.reply) else {
                continue;
            };
            for row in rows {
                let life =
                    self.lives.get_mut(&row.id).ok_or(format!("{row:?} was taken but never inserted"))?;
                ensure!(life.taken.is_none(), "{row:?} was taken twice");
                (life.taken, life.may_leave, life.has_left) =
                    (Some(call.end), Some(call.start), Some(call.end));
            }
        }
        let earlier = |moment: Option<Time>, time: Time| Some(moment.map_or(time, |moment| moment.min(time)));
        for (thread, call) in on_table() {
            let (&Op::Delete(_, condition), &Reply::Number(count)) = (&call.op, &call.reply) else {
                continue;
            };
            self.deleted += count;
            for life in self.lives.values_mut().filter(|life| condition.holds_for(life.row)) {
                if life.taken.is_none() && life.offered <= call.end {
                    life.may_leave = earlier(life.may_leave, call.start);
                }
                // A rival delete may have removed it and still be making that visible.
                if life.is_visible(thread, call.start) {
                    life.has_left = earlier(life.has_left, call.end);
                }
            }
        }
        Ok(())
    }

    pub fn matching(&self, condition: Condition) -> impl Iterator<Item = &Life> {
        self.lives.values().filter(move |life| condition.holds_for(life.row))
    }

    /// Whether the rows that may have been there between two times could leave no room for `row`.
    pub fn may_be_full(&self, row: ModelRow, start: Time, end: Time) -> bool {
        let others = self.lives.values().filter(|life| life.may_be_there(start, end));
        let charged: u64 =
            others.map(|life| life.row).chain([row]).map(|row| self.plan.charge(row.encoded_len())).sum();
        charged > self.plan.capacity
    }
}

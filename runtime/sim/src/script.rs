//! The program of one thread, which chooses each call from the reply to the last.

use std::collections::VecDeque;

use spidercube_engine::{TableId, Time};

use crate::history::{Op, Reply};
use crate::row::{Condition, ModelRow};

/// What a worker does with each row that it takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Yield {
    Nothing,
    /// Inserts it into this table.
    Forward(TableId),
    /// Inserts rows 2·id and 2·id + 1 into the same table, while they are below this id.
    Split(u64),
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Once(Op),
    /// Inserts these ids, one call each.
    Generate {
        table: TableId,
        ids: std::ops::Range<u64>,
        size: u32,
    },
    /// Takes rows until the table ends. Each costs `work` on average.
    Drain {
        table: TableId,
        condition: Condition,
        most: usize,
        timeout: Option<Time>,
        work: Time,
        yields: Yield,
    },
}

/// The calls of one thread.
#[derive(Clone, Debug)]
pub struct Script {
    steps: VecDeque<Step>,
    is_draining: bool,
}

impl Script {
    pub(crate) fn new(steps: Vec<Step>) -> Self {
        Self { steps: steps.into(), is_draining: false }
    }

    /// The next call, or `None` at the end. Start with [`Reply::Done`].
    pub fn next(&mut self, reply: &Reply) -> Option<Op> {
        if matches!(reply, Reply::Deadlock | Reply::Abandoned) {
            return None;
        }
        if std::mem::take(&mut self.is_draining) {
            self.follow_up(reply);
        }
        loop {
            match self.steps.front_mut()? {
                Step::Once(op) => {
                    let op = op.clone();
                    self.steps.pop_front();
                    return Some(op);
                }
                Step::Generate { table, ids, size } => match ids.next() {
                    Some(id) => {
                        return Some(Op::Insert { table: *table, rows: vec![row(id, *size)], timeout: None });
                    }
                    None => drop(self.steps.pop_front()),
                },
                &mut Step::Drain { table, condition, most, timeout, .. } => {
                    self.is_draining = true;
                    return Some(Op::Fetch { table, condition, most, remove: true, timeout });
                }
            }
        }
    }

    fn follow_up(&mut self, reply: &Reply) {
        let Some(&Step::Drain { table, work, yields, .. }) = self.steps.front() else { return };
        let Reply::Rows(taken) = reply else {
            match reply {
                Reply::NotYet => self.steps.push_front(Step::Once(Op::Compute(3_000_000))),
                _ => drop(self.steps.pop_front()),
            }
            return;
        };
        let (table, rows) = match yields {
            Yield::Nothing => (table, Vec::new()),
            Yield::Forward(to) => (to, taken.clone()),
            Yield::Split(below) => {
                let children =
                    |parent: &ModelRow| [2 * parent.id, 2 * parent.id + 1].map(|id| row(id, parent.size));
                (table, taken.iter().flat_map(children).filter(|child| child.id < below).collect())
            }
        };
        if !rows.is_empty() {
            self.steps.push_front(Step::Once(Op::Insert { table, rows, timeout: None }));
        }
        let cost = taken.iter().map(|row| work * (scramble(row.id) % 201) / 100).sum();
        self.steps.push_front(Step::Once(Op::Compute(cost)));
    }
}

pub(crate) fn row(id: u64, size: u32) -> ModelRow {
    ModelRow { id, tag: (scramble(id) % u64::from(ModelRow::TAGS)) as u32, size }
}

fn scramble(id: u64) -> u64 {
    id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40
}

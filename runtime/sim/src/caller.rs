//! Turns one thread's operations into calls on the engine, as the library does.

use spidercube_engine::{
    Contribution, CursorId, Engine, Fetch, Filter, HandleId, Limit, Outcome, Packed, Reach, Rows, Time, Wait,
};

use crate::history::{Collective, Op, Reply};
use crate::row::{Condition, ModelRow};

/// Where an operation stands.
pub(crate) enum Progress {
    Replied(Reply),
    /// The engine will give an outcome.
    Waiting,
    /// Call `resume` after this long.
    Sleeping(Time),
}

pub(crate) struct Caller {
    handle: HandleId,
    /// The select in progress, and the rows read.
    cursor: Option<(CursorId, Vec<ModelRow>)>,
}

impl Caller {
    pub fn new(handle: HandleId) -> Self {
        Self { handle, cursor: None }
    }

    pub fn start(&mut self, op: &Op, engine: &mut Engine, now: Time) -> Progress {
        let wait =
            |timeout: Option<Time>| timeout.map_or(Wait::Forever, |timeout| Wait::Until(now + timeout));
        match *op {
            Op::Compute(duration) => return Progress::Sleeping(duration),
            Op::Insert { table, ref rows, timeout } => {
                let mut packed = Packed::default();
                rows.iter().for_each(|row| row.pack(&mut packed));
                if engine.insert(self.handle, table, &mut packed, wait(timeout)) {
                    return Progress::Replied(Reply::Done);
                }
            }
            Op::Close(table) => {
                engine.close(self.handle, table);
                return Progress::Replied(Reply::Done);
            }
            Op::Fetch { table, condition, most, remove, timeout } => {
                let fetch = Fetch { filter: filter(condition), limit: Limit::rows(most), remove };
                let mut rows = Rows::default();
                if engine.fetch_local(table, &fetch, &mut rows) {
                    return Progress::Replied(Reply::Rows(decode(&rows)));
                }
                engine.advance(now);
                engine.fetch(self.handle, table, fetch, wait(timeout));
            }
            Op::Flush(table) => engine.flush(self.handle, table),
            Op::Select { table, condition, .. } => engine.select(self.handle, table, filter(condition)),
            Op::Last(table, condition) => engine.select_last(self.handle, table, filter(condition)),
            Op::Snapshot(table) => engine.snapshot(self.handle, table),
            Op::Delete(table, condition) => engine.delete(self.handle, table, filter(condition)),
            Op::Combine(roles, kind, number) => {
                let reach = if kind == Collective::PrefixSum { Reach::Earlier } else { Reach::Everyone };
                let contribution = match kind {
                    Collective::Broadcast => {
                        Contribution::Broadcast((number > 0).then(|| number.to_le_bytes().to_vec()))
                    }
                    _ => Contribution::Counts(vec![number]),
                };
                engine.combine(self.handle, roles, reach, contribution);
            }
        }
        Progress::Waiting
    }

    /// Carries on after an outcome or a sleep.
    pub fn resume(&mut self, op: &Op, engine: &mut Engine) -> Progress {
        let outcome = engine.take_outcome(self.handle);
        let reading = match *op {
            Op::Select { table, most, dawdle, .. } => Some((table, most, dawdle)),
            Op::Snapshot(table) => Some((table, usize::MAX, 0)),
            _ => None,
        };
        if let Some((table, most, dawdle)) = reading {
            let opened = match &outcome {
                Some(Outcome::Cursor(cursor)) => Some(*cursor),
                Some(Outcome::Snapshot(snapshot)) => Some(engine.open_snapshot(table, snapshot.clone())),
                _ => None,
            };
            if let Some(cursor) = opened {
                self.cursor = Some((cursor, Vec::new()));
                return Progress::Sleeping(dawdle);
            }
            let (cursor, mut rows) = self.cursor.take().expect("a select opens a cursor first");
            if let Some(Outcome::Rows(page)) = &outcome {
                rows.extend(decode(page));
            }
            if outcome == Some(Outcome::Ended) || rows.len() >= most {
                engine.close_cursor(table, cursor);
                return Progress::Replied(Reply::Rows(rows));
            }
            engine.next_page(self.handle, table, cursor);
            self.cursor = Some((cursor, rows));
            return Progress::Waiting;
        }
        Progress::Replied(match outcome {
            None | Some(Outcome::Done) => Reply::Done,
            Some(Outcome::Rows(rows)) => Reply::Rows(decode(&rows)),
            Some(Outcome::NotYet) => Reply::NotYet,
            Some(Outcome::Ended) => Reply::Ended,
            Some(Outcome::Deleted(count)) => Reply::Number(count),
            Some(Outcome::Full(accepted)) => Reply::Full(accepted),
            Some(Outcome::Abandoned) => Reply::Abandoned,
            Some(Outcome::Closed) => Reply::Closed,
            Some(Outcome::Deadlock(_)) => Reply::Deadlock,
            Some(Outcome::Combined(Contribution::Counts(sums))) => Reply::Number(sums[0]),
            Some(Outcome::Combined(Contribution::Broadcast(Some(bytes)))) => {
                Reply::Number(u64::from_le_bytes(bytes.try_into().expect("a number was sent")))
            }
            Some(other) => panic!("{op:?} ended with {other:?}"),
        })
    }

    pub fn end(&self, engine: &mut Engine) {
        engine.end(self.handle);
    }
}

fn filter(condition: Condition) -> Filter {
    Filter::bind(&condition.predicate(), &ModelRow::schema()).expect("conditions name the model's columns")
}

fn decode(rows: &Rows) -> Vec<ModelRow> {
    rows.iter().map(|row| ModelRow::decode(row.bytes())).collect()
}

//! Holding a task's rows back, and passing on what became of it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use spidercube_engine::{BATCH_BYTES, Bytes, Outcome, Packed, TableId, Time, Wait, row_at};
use spidercube_supervisor::Use;

use super::{Cause, Output, Overseer};
use crate::error::{Error, Failure};
use crate::fatal::warn;
use crate::monitor::{MOST_NAMED, TimedTask};
use crate::record::Record;
use crate::row::Row;
use crate::tasks::TaskRow;
use crate::worker::channel::Channel;
use crate::worker::protocol::Garbled;

/// Past this, what a task inserts beside its results no longer waits for it to succeed.
const MOST_BYTES_ASIDE: usize = 16 << 20;
/// After so many, a rank gives a failure one line.
const MOST_REPORTED_IN_FULL: u64 = 10;

/// What the monitor has yet to hear of the times that tasks took.
#[derive(Default)]
pub(super) struct Timings {
    /// The longest since the last trip.
    longest: Option<Time>,
    /// Those that may be among the job's slowest, and the time that a further one must exceed.
    slowest: Vec<TimedTask>,
    threshold: Time,
    longest_failure: Time,
}

impl Timings {
    pub fn fail(&mut self, spent: Time) {
        self.longest_failure = self.longest_failure.max(spent);
    }
}

impl Overseer<'_> {
    /// The worker's latest tasks have succeeded.
    #[inline]
    pub(super) fn finish(&mut self, now: Time, spent: Time) {
        if let latest @ [first, ..] = self.supervisor.latest() {
            self.timings.longest = self.timings.longest.max(Some(spent));
            if let Some(key) = first.key.filter(|_| spent > self.timings.threshold) {
                self.note_slow_task(key, latest.len() as u64, spent);
            }
        }
        self.supervisor.finish(now, spent);
        self.named.clear();
        (self.bytes_aside, self.evidence) = (0, None);
    }

    #[cold]
    fn note_slow_task(&mut self, key: u64, rows: u64, spent: Time) {
        let Timings { slowest, threshold, .. } = &mut self.timings;
        let task = TimedTask { key, rows, role: self.handle.role().to_owned(), seconds: spent as f64 * 1e-9 };
        TimedTask::keep_slowest(slowest, [task.clone()]);
        *threshold = slowest.get(MOST_NAMED - 1).map_or(0, |last| (last.seconds * 1e9) as Time);
        TimedTask::keep_slowest(&mut self.caller.activity().notes().slowest, [task]);
    }

    /// Checks rows that come from a worker, whose code may have written anywhere.
    #[inline]
    pub(super) fn withhold(&mut self, table: TableId, rows: Bytes) -> Result<(), Garbled> {
        let (plan, supervision) = (self.caller.plan, self.supervision);
        let schema = &plan
            .tables
            .get(table)
            .filter(|table| table.producers.contains(self.caller.role))
            .ok_or(Garbled)?
            .schema;
        let is_onward = self.stage.uses[table] == Use::Onward;
        let mut offset = 0;
        while offset < rows.len() {
            let (row, next) = row_at(&rows, offset).ok_or(Garbled)?;
            Record(rows.slice_ref(row)).fits(schema).then_some(()).ok_or(Garbled)?;
            if is_onward && let Some(Ok(key)) = supervision.key_of(plan, table, row) {
                self.supervisor.note_answer(key);
            }
            offset = next;
        }
        self.bytes_aside += if is_onward { 0 } else { rows.len() };
        self.supervisor.withhold(Output { table, rows });
        Ok(())
    }

    /// Inserts what is withheld for these tables, unless it leads to results.
    pub(super) fn release(&mut self, is_needed: impl Fn(TableId) -> bool) -> Result<(), Failure> {
        let uses = &self.stage.uses;
        let outputs =
            self.supervisor.release(|output| uses[output.table] == Use::Aside && is_needed(output.table));
        self.insert(&outputs)
    }

    /// Passes on what is settled by now.
    pub(super) fn settle(&mut self) -> Result<(), Failure> {
        let settled = self.supervisor.settled(self.caller.driver.now());
        let (mut outputs, set_aside) =
            (std::mem::take(&mut settled.outputs), std::mem::take(&mut settled.set_aside));
        if !settled.finished.is_empty() {
            self.supervision.finish(&settled.finished);
            settled.finished.clear();
        }
        self.insert(&outputs)?;
        outputs.clear();
        self.supervisor.settled(0).outputs = outputs;
        if let Some(longest) = self.timings.longest.take() {
            self.caller.activity().notes().task_times.count(Duration::from_nanos(longest.max(1)));
        }
        if self.bytes_aside > MOST_BYTES_ASIDE {
            self.release(|_| true)?;
        }
        set_aside.into_iter().try_for_each(|(task, cause)| self.set_aside(&task, cause))
    }

    /// Waits for what is in quarantine too, unless a stop signal comes meanwhile.
    pub(super) fn settle_all(&mut self, channel: &Channel) -> Result<(), Failure> {
        while let Some(due) = self.supervisor.alarm() {
            std::thread::sleep(Duration::from_nanos(due.saturating_sub(self.caller.driver.now())));
            if self.must_give_up(channel) && !self.supervision.tasks.is_live {
                self.supervisor.give_up();
            }
            self.settle()?;
        }
        self.settle()
    }

    fn insert(&mut self, outputs: &[Output]) -> Result<(), Failure> {
        let mut packed = Packed::default();
        for (at, Output { table, rows }) in outputs.iter().enumerate() {
            match self.supervision.carries_tags(self.caller.role, *table) {
                true => self.supervision.tag(self.caller.plan, *table, rows, &mut packed),
                false => packed.extend(rows),
            }
            let goes_on = outputs.get(at + 1).is_some_and(|next| next.table == *table);
            if goes_on && packed.byte_len() < BATCH_BYTES || self.caller.driver.is_cancelled() {
                continue;
            }
            match self.caller.insert(*table, &mut packed, Wait::Forever) {
                Outcome::Done => {}
                _ if self.handle.is_stopping() => {}
                Outcome::Deadlock(report) => return Err(Error::Deadlock(report).into()),
                // The worker hears of it at its next insert.
                refusal if self.refused.iter().all(|(own, _)| own != table) => {
                    self.refused.push((*table, refusal))
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn set_aside(&mut self, task: &TaskRow, Cause { failure, named }: Cause) -> Result<(), Failure> {
        let (table, row) = (task.row.0, task.row.1.shared());
        let row = Record(row.buffer.slice_ref(row.bytes()));
        self.supervision.finish([task]);
        if let Some((_, handler)) = self.supervision.failure_handlers.iter().find(|(own, _)| *own == table) {
            return handler(self.handle, row, &failure);
        }
        let keys = task.key.map_or(named, |key| vec![key]);
        if keys.is_empty() {
            let (table, key) = (&self.caller.plan.tables[table].name, &self.supervision.tasks.key);
            return Err(Failure::new(format!(
                "a row of table `{table}` {failure}\nits task cannot be set aside unless that table has the column `{key}`"
            )));
        }
        for key in keys {
            self.supervision.tasks.books.set_aside(key, task.is_first_hand.then(|| row.clone()), &failure)?;
            let is_in_full = self.crew.reported.fetch_add(1, Relaxed) < MOST_REPORTED_IN_FULL;
            let (role, rank) = (self.handle.role(), self.handle.rank());
            let text = if is_in_full { failure.to_string() } else { failure.cause.clone() };
            warn(format_args!("role `{role}` on rank {rank} has set a task aside: row {key} {text}"));
            self.caller.activity().notes().fail(key, &failure, self.timings.longest_failure);
        }
        Ok(())
    }
}

//! How a worker takes tasks, so that it is always known which it holds.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use spidercube::{ALL, Failure, Handle, Limit, Record, Row};

use crate::blame::{Hold, MOST_HELD};
use crate::store::Ledger;
use crate::work::Shared;

/// A batch is sized to take no longer than this, or than an eighth of the time limit for a row.
const LONGEST_BATCH: Duration = Duration::from_secs(1);

/// The tasks that workers have met in this run.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Intake {
    /// Those that need a result.
    pub taken: Ledger,
    /// Those that an earlier run has done.
    pub skipped: u64,
}

impl Intake {
    pub fn add(&mut self, other: Self) {
        self.taken.add(other.taken);
        self.skipped += other.skipped;
    }
}

/// One thread's way to the tasks that are not yet done. Insert a result for each before taking more.
pub struct Taker<'a, T> {
    shared: &'a Shared,
    handle: &'a Handle<'a>,
    hold: Hold<'a>,
    /// Rows that were taken with a suspect, which runs alone.
    waiting: VecDeque<(u64, Record)>,
    intake: Intake,
    longest_batch: Duration,
    most_rows: usize,
    /// The size of the batch in hand, and when it was handed out.
    last_batch: Option<(usize, Instant)>,
    task: std::marker::PhantomData<fn() -> T>,
}

impl<'a, T: Row> Taker<'a, T> {
    pub(crate) fn new(shared: &'a Shared, handle: &'a Handle<'a>) -> Result<Self, Failure> {
        if !shared.plan.outputs.are_live() {
            handle.refuse_sums();
        }
        let limit = shared.row_time_limits.get(handle.role());
        Ok(Self {
            shared,
            handle,
            hold: Hold::new(shared, handle)?,
            waiting: VecDeque::new(),
            intake: Intake::default(),
            longest_batch: limit.map_or(LONGEST_BATCH, |&limit| LONGEST_BATCH.min(limit / 8)),
            most_rows: 1,
            last_batch: None,
            task: std::marker::PhantomData,
        })
    }

    /// The next task, or `None` once there are no more or the run has stopped.
    pub fn take(&mut self) -> Result<Option<T>, Failure> {
        Ok(self.take_batch(1)?.pop())
    }

    /// The tasks that are at hand, up to `limit` and to about a second of work. Gives none at the end.
    pub fn take_batch(&mut self, limit: impl Into<Limit>) -> Result<Vec<T>, Failure> {
        self.hold.rows(&[])?;
        if let Some((rows, start)) = self.last_batch.take() {
            let fitting = (rows as f64 * self.longest_batch.div_duration_f64(start.elapsed())) as usize;
            self.most_rows = fitting.clamp(1, MOST_HELD.min(4 * self.most_rows));
        }
        let limit: Limit = limit.into();
        let rows = limit.rows.clamp(1, self.most_rows);
        if self.discards() {
            self.waiting.clear();
        }
        while self.waiting.is_empty() {
            if !self.fetch(if self.discards() { Limit::rows(MOST_HELD) } else { Limit { rows, ..limit } })? {
                return Ok(Vec::new());
            }
        }
        let innocent =
            self.waiting.iter().take(rows).take_while(|(key, _)| !self.shared.suspects.contains(key));
        let (keys, rows): (Vec<u64>, Vec<Record>) = self.waiting.drain(..innocent.count().max(1)).unzip();
        keys.iter().for_each(|&key| self.intake.taken.count(key));
        self.hold.rows(&keys)?;
        self.last_batch = Some((keys.len(), Instant::now()));
        Ok(rows.iter().map(Record::to).collect())
    }

    /// The record of the rows in hand, which can be narrowed to the one being worked on.
    pub fn hold(&mut self) -> &mut Hold<'a> {
        &mut self.hold
    }

    /// A run that stops leaves its tasks to the next, which makes them again.
    fn discards(&self) -> bool {
        self.handle.is_stopping() && !self.shared.plan.outputs.are_live()
    }

    /// Says whether the table has not ended.
    fn fetch(&mut self, limit: Limit) -> Result<bool, Failure> {
        let (Shared { tasks, results, task_schema, task_key, stand_in, plan, .. }, handle) =
            (self.shared, self.handle);
        let rows = handle.select_and_delete_batch(*tasks, ALL, limit)?;
        let (goes_on, discards) = (!rows.is_empty(), self.discards());
        for row in rows.into_iter().filter(|_| !discards) {
            let key = plan.key_of(task_schema, &row.0, *task_key)?;
            match stand_in {
                _ if self.shared.done.contains(&key) => self.intake.skipped += 1,
                _ if !plan.set_aside.contains_key(&key) => self.waiting.push_back((key, row)),
                Some(stand_in) => {
                    self.intake.taken.count(key);
                    handle.insert(*results, &stand_in(&row))?;
                }
                None => {}
            }
        }
        Ok(goes_on)
    }
}

impl<T> Drop for Taker<'_, T> {
    fn drop(&mut self) {
        // Rows that are left here have no result, and must show as such.
        self.waiting.iter().for_each(|(key, _)| self.intake.taken.count(*key));
        if let Ok(mut intake) = self.shared.intake.lock() {
            intake.add(self.intake);
        }
    }
}

//! Gets one writer's results onto disk every few seconds, in any order and in bounded memory.

mod keeper;
mod merge;
mod plan;
mod result_file;
mod segment;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use spidercube::{Failure, Record, StopSignals};

pub(crate) use keeper::Stock;
pub(crate) use plan::{Plan, integer, put_away};
pub(crate) use result_file::{Checkpoint, ResultFile, Stamp};
pub(crate) use segment::{ReadError, Segment, SegmentReader};

use crate::{Keys, Totals, claim};
use merge::two_results;
use segment::SegmentWriter;

const COMMIT_EVERY: Duration = Duration::from_secs(2);
/// The first commit comes sooner, so that even a run that soon crashes gets somewhere.
const FIRST_COMMIT: Duration = Duration::from_millis(500);
/// After a signal, the process may be killed at any moment.
const HURRIED_COMMIT: Duration = Duration::from_millis(100);
/// One batch of this size fills while another is written.
const BATCH_BYTES: usize = 8 << 20;

/// Adds keys up, so that those taken and those stored can be compared without a list of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub count: u64,
    pub sum: u64,
    mixed_sum: u64,
}

impl Ledger {
    pub fn count(&mut self, key: u64) {
        self.add(Self { count: 1, sum: key, mixed_sum: xxhash_rust::xxh3::xxh3_64(&key.to_le_bytes()) });
    }

    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.sum = self.sum.wrapping_add(other.sum);
        self.mixed_sum = self.mixed_sum.wrapping_add(other.mixed_sum);
    }
}

#[derive(Default)]
struct Batch {
    rows: Vec<u8>,
    /// Each key, and where its row is if it is kept.
    entries: Vec<(u64, Option<Range<usize>>)>,
    /// By part, and by whether the rows are stand-ins.
    totals: BTreeMap<(u64, bool), Totals>,
}

impl Batch {
    fn is_full(&self) -> bool {
        self.rows.len() + size_of_val(&self.entries[..]) >= BATCH_BYTES
    }
}

/// Takes the results of one writer.
pub struct Store<'a> {
    plan: &'a Plan,
    shared: &'a Shared,
    /// The keys so far, unless other writers leave gaps in them.
    seen: Option<Keys>,
    ledger: Ledger,
}

#[derive(Default)]
struct Shared {
    batch: Mutex<Batch>,
    changed: Condvar,
    is_closing: AtomicBool,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Batch> {
        self.batch.lock().expect("a panic has ended the job")
    }
}

impl Store<'_> {
    /// Gives `fill` a store, and returns once all that it added is on disk. A failure to write ends the job.
    pub(crate) fn run(
        plan: &Plan,
        inherited: Stock,
        seen: Option<Keys>,
        fill: impl FnOnce(&mut Store<'_>) -> Result<(), Failure>,
    ) -> Result<(Stock, Ledger), Failure> {
        let (shared, (sender, committed)) = (&Shared::default(), channel());
        std::thread::scope(|scope| {
            scope.spawn(move || or_abort(commit_batches(plan, shared, &sender)));
            let keeper =
                scope.spawn(move || or_abort(keeper::keep(plan, inherited, committed, &shared.is_closing)));
            let mut store = Store { plan, shared, seen, ledger: Ledger::default() };
            let (filled, ledger) = (fill(&mut store), store.ledger);
            drop(store);
            let stock = keeper.join().expect("keeping does not panic");
            filled.map(|()| (stock, ledger))
        })
    }

    /// Adds results. It waits while the disk is behind.
    pub fn add(&mut self, rows: &[Record]) -> Result<(), Failure> {
        let Plan { schema, outputs, .. } = self.plan;
        let mut batch = self
            .shared
            .changed
            .wait_while(self.shared.lock(), |batch| batch.is_full())
            .expect("a panic has ended the job");
        let keys = rows
            .iter()
            .map(|Record(row)| self.plan.key_of(schema, row, self.plan.key))
            .collect::<Result<Vec<_>, _>>()?;
        self.refuse_repeats(&keys)?;
        for (key, Record(row)) in keys.into_iter().zip(rows) {
            let part = outputs
                .part_of(key)
                .ok_or_else(|| Failure::new(format!("key {key} is past the job's last")))?;
            let (start, is_kept) = (batch.rows.len(), self.plan.keep.matches(schema, row));
            let totals = batch.totals.entry((part, self.plan.set_aside.contains_key(&key))).or_default();
            totals.keys += 1;
            if let Some(column) = self.plan.count_by {
                *totals.counts.entry(integer(schema, row, column) as i64).or_default() += 1;
            }
            if is_kept {
                totals.kept.count(schema, row);
                batch.rows.extend_from_slice(row);
            }
            batch.entries.push((key, is_kept.then_some(start..start + row.len())));
            self.ledger.count(key);
        }
        if batch.is_full() {
            self.shared.changed.notify_all();
        }
        Ok(())
    }

    fn refuse_repeats(&mut self, keys: &[u64]) -> Result<(), Failure> {
        let Some(seen) = &mut self.seen else { return Ok(()) };
        for run in keys
            .chunk_by(|key, next| key.checked_add(1) == Some(*next))
            .map(|run| run[0]..=run[run.len() - 1])
        {
            if let Some(earlier) = seen.overlapping(&run).next() {
                return Err(two_results(*earlier.start().max(run.start())));
            }
            seen.insert(run);
        }
        Ok(())
    }
}

impl Drop for Store<'_> {
    fn drop(&mut self) {
        let _no_wait_begins_meanwhile = self.shared.batch.lock();
        self.shared.is_closing.store(true, Relaxed);
        self.shared.changed.notify_all();
    }
}

/// The writer may be waiting for rows, and would not hear of it.
fn or_abort<T>(result: Result<T, Failure>) -> T {
    result.unwrap_or_else(|failure| {
        spidercube::abort(&Failure {
            message: format!("{failure}\nWhat was saved before is kept for a resume."),
            ..failure
        })
    })
}

fn commit_batches(plan: &Plan, shared: &Shared, committed: &Sender<Segment>) -> Result<(), Failure> {
    let (mut spare, mut due) = (Batch::default(), Instant::now() + FIRST_COMMIT);
    loop {
        let waits = |batch: &mut Batch| !batch.is_full() && !shared.is_closing.load(Relaxed);
        let (mut batch, _) = shared
            .changed
            .wait_timeout_while(shared.lock(), HURRIED_COMMIT, waits)
            .expect("a panic has ended the job");
        let is_last = shared.is_closing.load(Relaxed);
        let is_due = !batch.entries.is_empty() && (Instant::now() >= due || StopSignals::caught().is_some());
        if !(is_last || is_due || batch.is_full()) {
            continue;
        }
        std::mem::swap(&mut *batch, &mut spare);
        drop(batch);
        shared.changed.notify_all();
        due = Instant::now() + COMMIT_EVERY;
        commit(plan, &mut spare, committed)?;
        if is_last {
            return Ok(());
        }
    }
}

/// Writes a batch as one segment for each part, and empties it.
fn commit(plan: &Plan, batch: &mut Batch, committed: &Sender<Segment>) -> Result<(), Failure> {
    if batch.entries.is_empty() {
        return Ok(());
    }
    batch.entries.sort_by_key(|(key, _)| *key);
    if let Some(pair) = batch.entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(two_results(pair[0].0));
    }
    claim::confirm(&plan.folder, plan.run)?;
    for ((part, stands_in), totals) in std::mem::take(&mut batch.totals) {
        let first = batch.entries.partition_point(|(key, _)| plan.outputs.part_of(*key) < Some(part));
        let own =
            batch.entries[first..].iter().filter(|(key, _)| plan.set_aside.contains_key(key) == stands_in);
        let mut own = own.take(totals.keys as usize).peekable();
        let first_key = own.peek().expect("it has been counted").0;
        let mut writer =
            SegmentWriter::create(&plan.folder, plan.new_segment(part, stands_in, first_key, totals))?;
        own.try_for_each(|(key, row)| writer.push(*key, row.clone().map(|row| &batch.rows[row])))?;
        committed.send(writer.commit()?)?;
    }
    batch.rows.clear();
    batch.entries.clear();
    Ok(())
}

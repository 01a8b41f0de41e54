//! Gets one writer's results onto disk every few seconds, in any order and in bounded memory.

mod base;
mod batch;
mod bookmark;
mod checked;
mod entries;
mod index;
mod keeper;
mod merge;
mod merger;
mod plan;
mod result_file;
mod segment;
mod shares;
mod sources;
mod stamp;
mod stock;
mod sums_file;
mod team;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use spidercube::{Failure, Record, StopSignals, untag};

pub(crate) use base::{Base, SUMS as SUMS_ANNEX};
pub(crate) use batch::{Batch, Writer};
pub(crate) use bookmark::Bookmark;
pub(crate) use entries::{Entries, Entry, ReadError, Segment};
pub(crate) use keeper::Keeper;
pub(crate) use merge::Merge;
pub(crate) use plan::{Fault, Pace, Plan, integer};
pub(crate) use result_file::ResultFile;
pub(crate) use segment::SegmentReader;
pub(crate) use stamp::Stamp;
pub(crate) use stock::Stock;
pub(crate) use sums_file::SumsFile;
pub(crate) use team::{Alone, Team};

use crate::Keys;
use crate::digest::UNKNOWN;
use crate::ledger::Ledger;

/// The first commit comes sooner, so that even a run that soon crashes gets somewhere.
const FIRST_COMMIT: Duration = Duration::from_millis(500);
/// After a signal, the process may be killed at any moment.
const HURRIED_COMMIT: Duration = Duration::from_millis(100);
/// Past this many runs of keys, one that comes twice is left for a compaction or the merge to find.
const MOST_RUNS_SEEN: usize = 1 << 16;

/// Takes the results of one writer.
pub struct Store<'a> {
    plan: &'a Plan,
    shared: &'a Shared,
    /// The keys of this run.
    seen: Keys,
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
        fill: impl FnOnce(&mut Store<'_>) -> Result<(), Failure>,
    ) -> Result<(Stock, Ledger), Failure> {
        let shared = &Shared { batch: Batch::with_room().into(), ..Shared::default() };
        let (writer, (sender, committed)) = (&Writer::new(plan, &inherited)?, channel());
        std::thread::scope(|scope| {
            scope.spawn(move || or_abort(commit_batches(writer, shared, &sender)));
            let keeper =
                scope.spawn(move || or_abort(keep(writer, inherited, &committed, &shared.is_closing)));
            let mut store = Store { plan, shared, seen: Keys::new(), ledger: Ledger::default() };
            let (filled, ledger) = (fill(&mut store), std::mem::take(&mut store.ledger));
            drop(store);
            let stock = keeper.join().expect("keeping does not panic");
            filled.map(|()| (stock, ledger))
        })
    }

    /// Adds results. It waits while the disk is behind.
    pub fn add(&mut self, rows: &[Record]) -> Result<(), Failure> {
        let keys = rows.iter().map(|Record(row)| self.plan.key_of(row)).collect::<Result<Vec<_>, _>>()?;
        self.refuse_repeats(&keys)?;
        let mut batch = self
            .shared
            .changed
            .wait_while(self.shared.lock(), |batch| batch.is_full())
            .expect("a panic has ended the job");
        for (key, Record(row)) in keys.into_iter().zip(rows) {
            let (row, digest) = untag(&self.plan.schema, row);
            batch.add(self.plan, key, digest.unwrap_or(UNKNOWN), row)?;
            self.ledger.count(key);
        }
        if batch.is_full() {
            self.shared.changed.notify_all();
        }
        Ok(())
    }

    fn refuse_repeats(&mut self, keys: &[u64]) -> Result<(), Failure> {
        for run in keys
            .chunk_by(|key, next| key.checked_add(1) == Some(*next))
            .map(|run| run[0]..=run[run.len() - 1])
        {
            if self.seen.len() >= MOST_RUNS_SEEN {
                break;
            }
            if let Some(earlier) = self.seen.overlapping(&run).next() {
                return Err(self.plan.two_results(*earlier.start().max(run.start())));
            }
            self.seen.insert(run);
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
            message: format!("{failure}\nWhat was saved before is kept."),
            ..failure
        })
    })
}

fn commit_batches(
    writer: &Writer<'_>,
    shared: &Shared,
    committed: &Sender<Vec<Segment>>,
) -> Result<(), Failure> {
    let (mut spare, mut due) = (Batch::with_room(), Instant::now() + FIRST_COMMIT);
    loop {
        let waits = |batch: &mut Batch| !batch.is_full() && !shared.is_closing.load(Relaxed);
        let (mut batch, _) = shared
            .changed
            .wait_timeout_while(shared.lock(), HURRIED_COMMIT, waits)
            .expect("a panic has ended the job");
        let is_last = shared.is_closing.load(Relaxed);
        let is_due = !batch.is_empty() && (Instant::now() >= due || StopSignals::caught().is_some());
        if !(is_last || is_due || batch.is_full()) {
            continue;
        }
        std::mem::swap(&mut *batch, &mut spare);
        drop(batch);
        shared.changed.notify_all();
        due = Instant::now() + writer.plan.pace.commit_every;
        committed.send(writer.commit(&mut spare)?)?;
        if is_last {
            return Ok(());
        }
    }
}

/// Runs until no more segments can come.
fn keep(
    writer: &Writer<'_>,
    inherited: Stock,
    committed: &Receiver<Vec<Segment>>,
    is_closing: &AtomicBool,
) -> Result<Stock, Failure> {
    let mut keeper = Keeper::new(writer, inherited, is_closing)?;
    while let Ok(first) = committed.recv() {
        keeper.accept(Vec::from_iter(first.into_iter().chain(committed.try_iter().flatten())))?;
    }
    Ok(keeper.stock)
}

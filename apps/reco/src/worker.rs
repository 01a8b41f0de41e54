//! The role that takes raw events, reconstructs them and inserts the results.

use rayon::{ThreadPool, ThreadPoolBuilder};
use spidercube::{ALL, Failure, Handle, Limit, Table};
use spidercube_tracking::{RawEvent, RecoEvent, Reconstructor};

use crate::rows::{RawRow, ResultRow};

/// Enough small events to fill the vector lanes, and few enough to share the last ones out.
const BYTES_A_THREAD: usize = 256 << 10;

pub(crate) struct Worker {
    reconstructor: Reconstructor,
    pool: Option<ThreadPool>,
    batch: Limit,
}

impl Worker {
    pub fn new(reconstructor: Reconstructor, threads: usize) -> Result<Self, Failure> {
        let pool =
            (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build()).transpose()?;
        Ok(Self { reconstructor, pool, batch: Limit::bytes(threads * BYTES_A_THREAD) })
    }

    pub fn work(
        &self,
        handle: &Handle<'_>,
        raw: Table<RawRow>,
        results: Table<ResultRow>,
    ) -> Result<(), Failure> {
        loop {
            let rows = handle.select_and_delete_batch(raw, ALL, self.batch)?;
            if rows.is_empty() {
                return Ok(());
            }
            let (positions, events): (Vec<u64>, Vec<RawEvent>) = rows.into_iter().map(Into::into).unzip();
            handle.insert_batch(
                results,
                positions.into_iter().zip(self.reconstruct(&events)).map(ResultRow::from),
            )?;
        }
    }

    fn reconstruct(&self, events: &[RawEvent]) -> Vec<RecoEvent> {
        match &self.pool {
            Some(pool) => pool.install(|| self.reconstructor.reconstruct(events)),
            None => self.reconstructor.reconstruct(events),
        }
    }
}

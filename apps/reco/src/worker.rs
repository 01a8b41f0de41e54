//! The role that takes raw events, reconstructs them and inserts the results.

use spidercube::{Failure, Handle, Limit, Table};
use spidercube_tracking::{RawEvent, RecoEvent, Reconstructor, status};

use crate::calibration::{Calibrated, CalibrationSet};
use crate::outputs::Outputs;
use crate::raw_row::Origin;
use crate::result_row::ResultRows;
use crate::spread::Spread;
use crate::threads::Threads;
use crate::{RawRow, Work, fitter};

/// Enough small events to fill the vector lanes, and few enough to share the last ones out.
const BYTES_A_THREAD: usize = 512 << 10;

pub(crate) struct Worker<'a> {
    pub reconstructor: &'a Reconstructor,
    pub rows: &'a ResultRows,
    pub work: &'a Work,
    pub threads: Option<usize>,
    pub is_live: bool,
    pub outputs: Outputs,
    pub sets: Option<Table<CalibrationSet>>,
    pub spread: Option<Spread>,
}

impl Worker<'_> {
    pub fn work(&self, handle: &Handle<'_>) -> Result<(), Failure> {
        let (mut tasks, mut calibrated, mut outputs) =
            (self.work.tasks(handle)?, self.calibrated(), self.outputs);
        let threads = Threads::new(handle, self.threads)?;
        let batch = Limit::bytes(BYTES_A_THREAD * threads.count());
        loop {
            let (origins, events): (Vec<Origin>, Vec<RawEvent>) =
                tasks.take_batch(batch)?.into_iter().map(RawRow::split).unzip();
            if events.is_empty() {
                return Ok(());
            }
            let results = self.reconstruct(handle, &threads, &mut calibrated, &origins, &events)?;
            outputs.insert(handle, &self.rows.encode(&origins, &events, &results))?;
        }
    }

    /// A reconstructor for one thread.
    pub fn calibrated(&self) -> Calibrated<'_> {
        Calibrated::new(self.reconstructor, self.sets)
    }

    /// Each run of events that share a calibration goes through the vectors together.
    fn reconstruct(
        &self,
        handle: &Handle<'_>,
        threads: &Threads,
        calibrated: &mut Calibrated<'_>,
        origins: &[Origin],
        events: &[RawEvent],
    ) -> Result<Vec<RecoEvent>, Failure> {
        let mut results = Vec::with_capacity(events.len());
        while let Some(first) = events.get(results.len()) {
            let start = results.len();
            if first.status != status::OK || !calibrated.turn_to(handle, (first.run, first.id))? {
                // The set may be missing only because its maker has stopped, and then the next run has it.
                if handle.is_stopping() && !self.is_live {
                    break;
                }
                let status = if first.status == status::OK { status::NO_CALIBRATION } else { first.status };
                results.push(RecoEvent::failed(first.id, status));
                continue;
            }
            let count =
                events[start..].iter().take_while(|event| calibrated.covers((event.run, event.id))).count();
            let alike = start..start + count;
            let (reconstructor, events) = (calibrated.reconstructor(), &events[alike.clone()]);
            results.extend(match &self.spread {
                None => threads.run(|| reconstructor.reconstruct(events)),
                Some(spread) => {
                    fitter::reconstruct(handle, spread, threads, reconstructor, &origins[alike], events)?
                }
            });
        }
        Ok(results)
    }
}

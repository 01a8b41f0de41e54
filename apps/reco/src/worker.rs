//! The roles that compute: a worker takes raw events, reconstructs them and inserts the results.

use rayon::{ThreadPool, ThreadPoolBuilder};
use spidercube::{Error, Failure, Handle, Limit, Record, Table};
use spidercube_tracking::{RawEvent, RecoEvent, Reconstructor, status};

use crate::calibration::{Calibrated, CalibrationSet};
use crate::input::Input;
use crate::raw_row::Origin;
use crate::result_row::{ResultRow, encode};
use crate::spread::{Spread, Tracks};
use crate::{RawRow, Work};

/// Enough small events to fill the vector lanes, and few enough to share the last ones out.
const BYTES_A_THREAD: usize = 256 << 10;

pub(crate) struct Worker<'a> {
    pub reconstructor: &'a Reconstructor,
    pub layers: usize,
    pub input: &'a Input,
    pub work: &'a Work,
    pub threads: Threads,
    pub is_live: bool,
    pub results: Table<Record>,
    pub copies: Option<Table<Record>>,
    pub sets: Option<Table<CalibrationSet>>,
    pub spread: Option<Spread>,
}

pub(crate) struct Threads(Option<ThreadPool>);

impl Threads {
    pub fn new(count: usize) -> Result<Self, Failure> {
        Ok(Self((count > 1).then(|| ThreadPoolBuilder::new().num_threads(count).build()).transpose()?))
    }

    fn run<T: Send>(&self, compute: impl FnOnce() -> T + Send) -> T {
        match &self.0 {
            Some(pool) => pool.install(compute),
            None => compute(),
        }
    }
}

impl Worker<'_> {
    pub fn work(&self, handle: &Handle<'_>) -> Result<(), Failure> {
        let (mut tasks, mut copies) = (self.work.tasks(handle)?, self.copies);
        let mut calibrated = Calibrated::new(self.reconstructor, self.layers, self.sets);
        let batch =
            Limit::bytes(BYTES_A_THREAD * self.threads.0.as_ref().map_or(1, ThreadPool::current_num_threads));
        loop {
            let (origins, events): (Vec<Origin>, Vec<RawEvent>) =
                tasks.take_batch(batch)?.into_iter().map(RawRow::split).unzip();
            if events.is_empty() {
                return Ok(());
            }
            let results = self.reconstruct(handle, &mut calibrated, &origins, &events)?;
            let rows = result_rows(self.input, &origins, &events, &results);
            handle.insert_batch(self.results, &rows)?;
            match copies.map(|copies| handle.insert_batch(copies, &rows)) {
                // An analysis that has seen enough does not end the reconstruction.
                Some(Err(Error::Abandoned(_))) => copies = None,
                copied => copied.unwrap_or(Ok(()))?,
            }
        }
    }

    /// Each run of events that share a calibration goes through the vectors together.
    fn reconstruct(
        &self,
        handle: &Handle<'_>,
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
                results.push(RecoEvent { id: first.id, status, ..RecoEvent::default() });
                continue;
            }
            let alike = start
                ..start
                    + events[start..]
                        .iter()
                        .take_while(|event| calibrated.covers((event.run, event.id)))
                        .count();
            let (reconstructor, events) = (calibrated.reconstructor(), &events[alike.clone()]);
            results.extend(match &self.spread {
                None => self.threads.run(|| reconstructor.reconstruct(events)),
                Some(spread) => {
                    self.reconstruct_with_fitters(handle, spread, reconstructor, &origins[alike], events)?
                }
            });
        }
        Ok(results)
    }

    fn reconstruct_with_fitters(
        &self,
        handle: &Handle<'_>,
        spread: &Spread,
        reconstructor: &Reconstructor,
        origins: &[Origin],
        events: &[RawEvent],
    ) -> Result<Vec<RecoEvent>, Failure> {
        let (mut raw, mut positions, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for (found, origin) in self.threads.run(|| reconstructor.find(events)).into_iter().zip(origins) {
            outcomes
                .push(found.as_ref().map_or_else(|&status| (status, 0), |tracks| (status::OK, tracks.len())));
            raw.extend(found.unwrap_or_default());
            positions.resize(raw.len(), origin.position);
        }
        let tracks = Tracks { raw: &raw, positions: &positions, moment: (events[0].run, events[0].id) };
        let fitted = spread.fit(handle, &tracks, |tracks| self.threads.run(|| reconstructor.fit(tracks)))?;
        let mut rest = &fitted[..];
        let results = events.iter().zip(outcomes).map(|(event, (status, count))| {
            reconstructor.assemble(event, status, rest.split_off(..count).unwrap_or_default())
        });
        Ok(results.collect())
    }

    pub fn fit(&self, handle: &Handle<'_>, spread: &Spread) -> Result<(), Failure> {
        let (mut hold, mut calibrated) =
            (self.work.hold(handle)?, Calibrated::new(self.reconstructor, self.layers, self.sets));
        spread.serve(handle, |bundle, tracks| {
            calibrated.turn_to(handle, (bundle.run, bundle.id))?;
            hold.rows(&bundle.positions)?;
            let reconstructor = calibrated.reconstructor();
            let fitted = self.threads.run(|| reconstructor.fit(tracks));
            hold.rows(&[]).map(|()| fitted)
        })
    }
}

pub(crate) fn result_rows(
    input: &Input,
    origins: &[Origin],
    events: &[RawEvent],
    results: &[RecoEvent],
) -> Vec<Record> {
    let rows = origins.iter().zip(events).zip(results);
    encode(rows.map(|((&origin, raw), event)| ResultRow {
        origin,
        file: input.file_in_result(origin.position),
        raw,
        event,
    }))
}

/// The result of an event that is set aside.
pub(crate) fn stand_in(input: &Input, row: &Record) -> Record {
    let (origin, event) = row.to::<RawRow>().split();
    let result = RecoEvent { id: event.id, status: status::SET_ASIDE, ..RecoEvent::default() };
    result_rows(input, &[origin], &[event], &[result]).swap_remove(0)
}

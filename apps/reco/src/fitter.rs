//! The role that fits a worker's tracks, and the worker's side of that. [`crate::spread`] carries them.

use spidercube::{Failure, Handle};
use spidercube_tracking::{RawEvent, RecoEvent, Reconstructor};

use crate::calibration::Calibrated;
use crate::raw_row::Origin;
use crate::spread::{Spread, Tracks};
use crate::threads::Threads;

/// The code of a fitter.
pub(crate) fn fit(
    handle: &Handle<'_>,
    spread: &Spread,
    threads: Option<usize>,
    mut calibrated: Calibrated<'_>,
) -> Result<(), Failure> {
    let threads = Threads::new(handle, threads)?;
    spread.serve(handle, |bundle, tracks| {
        calibrated.turn_to(handle, (bundle.run, bundle.id))?;
        handle.note_rows(&bundle.positions);
        let reconstructor = calibrated.reconstructor();
        Ok(threads.run(|| reconstructor.fit(tracks)))
    })
}

/// Finds the tracks of events that share a calibration, has the fitters fit them, and assembles the results.
pub(crate) fn reconstruct(
    handle: &Handle<'_>,
    spread: &Spread,
    threads: &Threads,
    reconstructor: &Reconstructor,
    origins: &[Origin],
    events: &[RawEvent],
) -> Result<Vec<RecoEvent>, Failure> {
    let (mut raw, mut positions, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
    for ((remarks, found), origin) in threads.run(|| reconstructor.find(events)).into_iter().zip(origins) {
        outcomes.push((remarks, found.len()));
        raw.extend(found);
        positions.resize(raw.len(), origin.position);
    }
    let tracks = Tracks { raw: &raw, positions: &positions, moment: (events[0].run, events[0].id) };
    let fitted = spread.fit(handle, &tracks, |tracks| threads.run(|| reconstructor.fit(tracks)))?;
    let mut rest = &fitted[..];
    let results = events.iter().zip(outcomes).map(|(event, (remarks, count))| {
        reconstructor.assemble(event, remarks, rest.split_off(..count).unwrap_or_default())
    });
    Ok(results.collect())
}

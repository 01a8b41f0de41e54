//! Measures the beam before the job starts.

use std::panic::{AssertUnwindSafe, catch_unwind};

use spidercube::{Failure, World};
use spidercube_events::RawReader;
use spidercube_tracking::{BeamPosition, BeamSurvey, RawEvent, Reconstructor};

use crate::calibration::Calibrator;
use crate::input::Input;

/// No more than this many blocks of this size are read, even if few of their events serve.
const MAX_BLOCKS: usize = 32;
const BLOCK_BYTES: usize = 1 << 20;
/// Nor are more trackers than this built for calibration sets.
const MAX_SETS: usize = 32;

/// Where the first events put the beam, unless that is the origin. *Collective.*
///
/// They are all of one file, the first that has hits. So the outcome is the same on any ranks, after a resume,
/// and with more inputs at the end of the list.
pub(crate) fn measure(
    world: &World,
    input: &Input,
    nominal: &Reconstructor,
    calibrator: Option<&Calibrator>,
) -> Result<Option<BeamPosition>, Failure> {
    if nominal.beam_is_given() {
        return Ok(None);
    }
    let leads = world.peers()?[0] == world.rank();
    let measured = world.once(leads, || {
        // An event that makes the tracker panic is for a worker to meet, where it costs only itself.
        let position =
            catch_unwind(AssertUnwindSafe(|| survey(input, nominal, calibrator).position(nominal)));
        let position = position.inspect_err(|_| log::warn!("the beam could not be measured")).ok().flatten();
        Ok(position.map(|BeamPosition { centre, error }| (centre, error)))
    })?;
    Ok(measured.map(|(centre, error)| BeamPosition { centre, error }))
}

/// What is wrong with a file is for the generator to report.
fn survey(input: &Input, nominal: &Reconstructor, calibrator: Option<&Calibrator>) -> BeamSurvey {
    let (mut survey, mut blocks, mut sets) = (BeamSurvey::default(), 0..MAX_BLOCKS, 0..MAX_SETS);
    let set_of = |event: &RawEvent| calibrator?.set_for((event.run, event.id));
    let with_events = input.files.iter().zip(input.starts.windows(2)).filter(|(_, ends)| ends[0] < ends[1]);
    for mut reader in with_events.filter_map(|(path, _)| RawReader::open(path, false).ok()) {
        while !survey.is_complete() {
            let (events, _) = reader.salvage_block(BLOCK_BYTES);
            if events.is_empty() || blocks.next().is_none() {
                break;
            }
            for alike in events.chunk_by(|one, next| set_of(one) == set_of(next)) {
                match (calibrator, set_of(&alike[0])) {
                    (None, _) => survey.add(nominal, alike),
                    (Some(calibrator), Some(set)) if sets.next().is_some() => {
                        let calibrated =
                            calibrator.constants(set).ok().and_then(|its| nominal.calibrated(&its).ok());
                        calibrated.inspect(|calibrated| survey.add(calibrated, alike));
                    }
                    _ => {}
                }
            }
        }
        if !survey.is_empty() || blocks.is_empty() {
            break;
        }
    }
    survey
}

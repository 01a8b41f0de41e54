//! Reconstruction as a plain loop in one thread, against which a parallel job can be checked and timed.

use std::path::{Path, PathBuf};

use spidercube_tracking::{Reconstructor, Settings};

use crate::{Error, Provenance, RawReader, RecoTotals, RecoWriter, Result};

/// A size for [`RawReader::read_block`] at which HDF5's cost a call no longer shows.
pub const BLOCK_BYTES: usize = 1 << 20;

/// Reads a block, reconstructs it and writes it, to the end of the inputs.
pub fn reconstruct_sequentially(
    inputs: &[PathBuf],
    output: &Path,
    force: bool,
    settings: Settings,
) -> Result<RecoTotals> {
    let (detector, _) = RawReader::survey(inputs, settings.true_hits)?;
    let reconstructor =
        Reconstructor::new(&detector, settings).map_err(|error| Error::BadInput(error.to_string()))?;
    let mut writer =
        RecoWriter::create(output, force, &Provenance::of_this_process(inputs), &detector, settings)?;
    for (path, file) in inputs.iter().zip(0..) {
        let mut reader = RawReader::open(path, settings.true_hits)?;
        loop {
            let events = reader.read_block(BLOCK_BYTES)?;
            if events.is_empty() {
                break;
            }
            writer.append(file, &reconstructor.reconstruct(&events))?;
        }
    }
    writer.finish()
}

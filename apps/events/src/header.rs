//! What every file says about itself: its kind, version, origin and detector.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use hdf5::types::{IntSize, TypeDescriptor};
use hdf5::{Dataset, File};
use spidercube_files::{CREATOR, command_line, only_string, open_hdf5, set_text, text};
use spidercube_tracking::{Detector, DetectorError};

use crate::source_column::open_dataset;
use crate::{ColumnReader, Error, Result};

/// The `format_version` of raw files.
const RAW_VERSION: i64 = 1;
/// That of new results. Version 1 lacks some datasets, and is otherwise the same.
pub const RECO_VERSION: i64 = 2;
const RAW: &str = "spidercube raw events";
/// The attribute `format` of a result.
pub const RECO: &str = "spidercube reconstructed events";
const MAX_DETECTOR_BYTES: usize = 1 << 29;

/// Where a file comes from.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The command line that made it.
    pub command: String,
    /// The files that it was made from, none of which it may replace.
    pub inputs: Vec<PathBuf>,
}

impl Provenance {
    /// That of a file which this process makes from `inputs`.
    pub fn of_this_process(inputs: &[PathBuf]) -> Self {
        Self { command: command_line(), inputs: inputs.to_vec() }
    }
}

/// Makes a file one of raw events.
pub fn write(file: &File, detector: &Detector, provenance: &Provenance) -> hdf5::Result<()> {
    set_text(file, "format", RAW)?;
    file.new_attr::<i64>().create("format_version")?.write_scalar(&RAW_VERSION)?;
    set_text(file, "creator", CREATOR)?;
    set_text(file, "command", &provenance.command)?;
    let inputs: Vec<_> = provenance.inputs.iter().map(|path| path.to_string_lossy()).collect();
    set_text(file, "inputs", &inputs.join("\n"))?;
    let dataset = file.new_dataset_builder().with_data(&detector.to_bytes()).create("detector")?;
    set_text(&dataset, "units", "")
}

/// Refuses a raw file as the output of anything else. Unlike a result, it may be past making again.
pub fn spare_raw_file(output: &Path) -> Result<()> {
    let format = output.is_file().then(|| text(&*open_hdf5(output).ok()?, "format")).flatten();
    if format.as_deref() == Some(RAW) {
        let cause = "this output is a file of raw events, which is never replaced; is it meant as an input?";
        return Err(Error::input(output, cause));
    }
    Ok(())
}

/// Checks that a file holds raw events, and returns its detector.
pub fn read_raw(raw: &ColumnReader) -> Result<Detector> {
    match raw.text("format").as_deref() {
        Some(RAW) => read_detector(raw, RAW_VERSION),
        Some(RECO) => Err(raw.refuse("this is a result of `reconstruct`, not a file of raw events")),
        _ => {
            Err(raw
                .refuse(format!("this HDF5 file holds no raw events: its attribute `format` is not '{RAW}'")))
        }
    }
}

/// Checks that a raw file or a result is of a version up to `newest`, and returns its detector.
pub fn read_detector(columns: &ColumnReader, newest: i64) -> Result<Detector> {
    let (file, refuse) = (&columns.file, |cause: &str| Err(columns.refuse(cause)));
    match version(file) {
        Some(version) if (1..=newest).any(|known| known as f64 == version) => {}
        Some(other) => {
            let known = if newest > 1 { format!("1 to {newest}") } else { newest.to_string() };
            return refuse(&format!("format_version is {other}, but this program reads {known}"));
        }
        None => return refuse("the attribute `format_version` is missing, or is not one number"),
    }
    let dataset = open_dataset(file, "detector").map_err(|cause| columns.refuse(cause))?;
    let Some(bytes) = text_bytes(&dataset) else {
        return refuse(
            "the dataset `detector` is not the text of a detector file, as one string or its bytes",
        );
    };
    detector_of(bytes).map_err(|error| columns.refuse(format!("its detector is not valid: {error}")))
}

/// Writers store it as an integer, a float or text, alone or in an array of one.
fn version(file: &File) -> Option<f64> {
    let attribute = file.attr("format_version").ok().filter(|attribute| attribute.size() == 1)?;
    match only_string(&attribute) {
        Some(text) => text.trim().parse().ok(),
        None => attribute.read_raw().ok()?.pop(),
    }
}

fn text_bytes(dataset: &Dataset) -> Option<Vec<u8>> {
    match dataset.dtype().ok()?.to_descriptor().ok()? {
        _ if dataset.size() > MAX_DETECTOR_BYTES => None,
        // HDF5 would turn the negative ones, which are parts of letters such as µ, into 0.
        TypeDescriptor::Integer(IntSize::U1) => {
            Some(dataset.read_raw().ok()?.into_iter().map(i8::cast_unsigned).collect())
        }
        TypeDescriptor::Integer(_) | TypeDescriptor::Unsigned(_) => dataset.read_raw().ok(),
        _ => only_string(dataset).map(String::into_bytes),
    }
}

/// The inputs of a job repeat one detector, and building it costs as much as fitting 500 tracks.
fn detector_of(bytes: Vec<u8>) -> std::result::Result<Detector, DetectorError> {
    static LAST: Mutex<Option<(Vec<u8>, Detector)>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, detector)) = last.as_ref().filter(|(known, _)| *known == bytes) {
        return Ok(detector.clone());
    }
    let detector = Detector::from_bytes(&bytes)?;
    *last = Some((bytes, detector.clone()));
    Ok(detector)
}

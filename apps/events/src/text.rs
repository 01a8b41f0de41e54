//! Opens users' text files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;
use spidercube_tracking::{BUILT_IN_DETECTORS, Detector};

use crate::{Error, Result};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_DETECTOR_BYTES: u64 = 1 << 28;

/// The text of a file, gzipped or not.
pub(crate) fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let mut file = BufReader::new(File::open(path)?);
    let bytes: Box<dyn Read> = if file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    Ok(DecodeReaderBytes::new(bytes))
}

/// The built-in detector of this name, or else the one in this file.
pub fn load_detector(name_or_path: &Path) -> Result<Detector> {
    if let Some(detector) = name_or_path.to_str().and_then(Detector::built_in) {
        return Ok(detector);
    }
    let refuse = |cause: String| Error::input(name_or_path, cause);
    let mut bytes = Vec::new();
    open(name_or_path).and_then(|text| text.take(MAX_DETECTOR_BYTES + 1).read_to_end(&mut bytes)).map_err(
        |error| {
            let names = BUILT_IN_DETECTORS.map(|(name, _)| name).join(", ");
            refuse(format!("this is neither a built-in detector ({names}) nor a readable file: {error}"))
        },
    )?;
    if bytes.len() as u64 > MAX_DETECTOR_BYTES {
        return Err(refuse(format!("a detector file may have at most {} MiB", MAX_DETECTOR_BYTES >> 20)));
    }
    Detector::from_toml(&String::from_utf8_lossy(&bytes)).map_err(|error| refuse(error.to_string()))
}

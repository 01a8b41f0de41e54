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

/// All of that text, unless it is longer than `most` bytes.
pub(crate) fn read_bounded(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if open(path)?.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("this file may have at most {} MiB", most >> 20)));
    }
    Ok(bytes)
}

/// The built-in detector of this name, or else the one in this file.
pub fn load_detector(name_or_path: &Path) -> Result<Detector> {
    if let Some(detector) = name_or_path.to_str().and_then(Detector::built_in) {
        return Ok(detector);
    }
    let refuse = |cause: String| Error::input(name_or_path, cause);
    let bytes = read_bounded(name_or_path, MAX_DETECTOR_BYTES).map_err(|error| {
        let names = BUILT_IN_DETECTORS.map(|(name, _)| name).join(", ");
        refuse(format!("this is neither a built-in detector ({names}) nor a readable file: {error}"))
    })?;
    Detector::from_toml(&String::from_utf8_lossy(&bytes)).map_err(|error| refuse(error.to_string()))
}

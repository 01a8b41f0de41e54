//! Opening an HDF5 file, and what it says about itself.

use std::path::Path;

use hdf5::types::{FixedAscii, VarLenUnicode};
use hdf5::{File, Location};

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// An `i64`.
    Integer(i64),
    /// UTF-8 text.
    Text(String),
}

impl Attribute {
    pub(crate) fn write(&self, location: &Location, name: &str) -> hdf5::Result<()> {
        match self {
            Self::Integer(value) => location.new_attr::<i64>().create(name)?.write_scalar(value),
            Self::Text(text) => set_text(location, name, text),
        }
    }
}

/// Opens a file read-only and without locks, which some shared file systems lack.
pub fn open_hdf5(path: &Path) -> hdf5::Result<File> {
    hdf5::silence_errors(true);
    File::with_options().with_fapl(|access| access.file_locking(false)).open(path)
}

/// That of the HDF5 library in use.
pub fn hdf5_version() -> String {
    let (major, minor, release) = hdf5::library_version();
    format!("{major}.{minor}.{release}")
}

/// Adds a text attribute.
pub fn set_text(location: &Location, name: &str, text: &str) -> hdf5::Result<()> {
    let text: VarLenUnicode = text.parse().map_err(|error| format!("attribute {name}: {error}"))?;
    location.new_attr::<VarLenUnicode>().create(name)?.write_scalar(&text)
}

/// A text attribute, as h5py writes a `str` or a `numpy.bytes_`.
pub fn text(location: &Location, name: &str) -> Option<String> {
    let attribute = location.attr(name).ok()?;
    match attribute.read_scalar::<VarLenUnicode>() {
        Ok(text) => Some(String::from_utf8_lossy(text.as_bytes()).into_owned()),
        Err(_) => attribute.read_scalar::<FixedAscii<64>>().ok().map(|text| text.to_string()),
    }
}

//! Opening an HDF5 file, and what it says about itself.

use std::path::Path;

use hdf5::types::{FixedAscii, FixedUnicode, TypeDescriptor, VarLenAscii, VarLenUnicode};
use hdf5::{Container, File, H5Type, Location};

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

/// Opens or makes files without locks, which some shared file systems lack. HDF5 before 1.10.7 cannot
/// be told so here, and heeds `HDF5_USE_FILE_LOCKING=FALSE` in the environment instead.
pub fn without_locks() -> hdf5::FileBuilder {
    hdf5::silence_errors(true);
    let builder = &mut File::with_options();
    #[cfg(has_file_locking)]
    builder.fapl().file_locking(false);
    builder.clone()
}

/// Opens a file read-only and [`without_locks`].
pub fn open_hdf5(path: &Path) -> hdf5::Result<File> {
    without_locks().open(path)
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

/// A text attribute, in any form that [`only_string`] reads.
pub fn text(location: &Location, name: &str) -> Option<String> {
    only_string(&*location.attr(name).ok()?)
}

/// The string of an attribute or dataset that holds just one: ASCII or UTF-8, of variable length or of a fixed
/// one up to 256 MiB, and a scalar or an array of one element.
pub fn only_string(container: &Container) -> Option<String> {
    fn read<T: H5Type>(container: &Container, bytes: fn(&T) -> &[u8]) -> Option<String> {
        Some(String::from_utf8_lossy(bytes(container.read_raw().ok()?.first()?)).into_owned())
    }
    // A fixed length is part of the type, so HDF5 pads the string to the next of a few.
    macro_rules! read_padded {
        ($kind:ident, $length:expr) => {
            read_padded!($kind, $length, 8 12 16 20 24 28)
        };
        ($kind:ident, $length:expr, $($bits:literal)*) => {
            match $length {
                $(length if length <= 1 << $bits => read(container, $kind::<{ 1 << $bits }>::as_bytes),)*
                _ => None,
            }
        };
    }
    match container.dtype().ok().filter(|_| container.size() == 1)?.to_descriptor().ok()? {
        TypeDescriptor::VarLenUnicode => read(container, VarLenUnicode::as_bytes),
        TypeDescriptor::VarLenAscii => read(container, VarLenAscii::as_bytes),
        TypeDescriptor::FixedUnicode(length) => read_padded!(FixedUnicode, length),
        TypeDescriptor::FixedAscii(length) => read_padded!(FixedAscii, length),
        _ => None,
    }
}

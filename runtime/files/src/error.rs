//! What can go wrong with a file.

use std::fmt::Display;
use std::path::Path;

/// A failure, as one message that names the file and the cause.
#[derive(Debug)]
pub enum Error {
    /// The user's input or arguments are at fault.
    BadInput(String),
    /// Anything else, such as a full disk.
    Other(String),
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::BadInput(message) | Self::Other(message)) = self;
        f.write_str(message)
    }
}

/// `?` then makes a program's failure of it, with the right status.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        matches!(self, Self::BadInput(_)).then_some(&spidercube_engine::BadInput)
    }
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The file at `path` is bad input.
    pub fn input(path: &Path, cause: impl Display) -> Self {
        Self::BadInput(format!("{}: {cause}", path.display()))
    }

    /// The file at `path` could not be written.
    pub fn writing(path: &Path, cause: impl Display) -> Self {
        Self::Other(format!("cannot write {}: {}", path.display(), root_cause(cause)))
    }

    /// The file at `path` could not be read, through no fault of the user's.
    pub fn reading(path: &Path, cause: impl Display) -> Self {
        Self::Other(format!("cannot read {}: {cause}", path.display()))
    }
}

/// HDF5 buries the system's message among addresses and buffer sizes.
pub fn root_cause(cause: impl Display) -> String {
    let text = cause.to_string();
    let system = text.split_once("error message = '").and_then(|(_, rest)| rest.split_once('\''));
    system.map_or(text.as_str(), |(message, _)| message).to_owned()
}

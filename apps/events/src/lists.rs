//! Small text files that go with a job.

use std::path::{Path, PathBuf};

use crate::{Error, Result, text};

const MAX_BYTES: u64 = 1 << 26;

/// The text of a file of up to 64 MiB.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = text::read_bounded(path, MAX_BYTES).map_err(|error| Error::input(path, error))?;
    String::from_utf8(bytes).map_err(|error| Error::input(path, format!("this is not text: {error}")))
}

/// One path a line. Blank lines, lines that begin with `#` and quotes around a path do not count.
pub fn read_input_list(path: &Path) -> Result<Vec<PathBuf>> {
    let content = read_text(path)?;
    let lines =
        content.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let paths: Vec<PathBuf> = lines
        .map(|line| line.strip_prefix('"').and_then(|line| line.strip_suffix('"')).unwrap_or(line).into())
        .collect();
    if paths.is_empty() { Err(Error::input(path, "the list names no file")) } else { Ok(paths) }
}

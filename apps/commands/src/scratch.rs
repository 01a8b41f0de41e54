//! An empty folder for each command, for codes that use fixed file names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use spidercube::Failure;
use tempfile::TempDir;

/// A rank's folder, with one in it for each worker. The rank removes it, since a worker may be killed.
pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self, Failure> {
        let place = std::env::var_os("SLURM_TMPDIR").map_or_else(std::env::temp_dir, PathBuf::from);
        let folder = tempfile::Builder::new().prefix("spidercube-").tempdir_in(&place);
        folder.map(Self).map_err(|error| {
            Failure::new(format!("cannot make a scratch folder in {}: {error}", place.display()))
        })
    }

    /// Empties the folder of a worker for its next command.
    pub fn renew(&self, worker: usize) -> Result<PathBuf, Failure> {
        let path = self.0.path().join(worker.to_string());
        let removed = if path.exists() { std::fs::remove_dir_all(&path) } else { Ok(()) };
        let made = removed.and_then(|()| std::fs::create_dir(&path));
        made.map_err(|error| Failure::new(format!("cannot empty {}: {error}", path.display())))?;
        Ok(path)
    }
}

/// An argument that names a file from here, or a new one in a folder here, must still do so from there.
pub(crate) fn anchored(word: OsString, is_program: bool) -> OsString {
    let path = Path::new(&word);
    let is_in_a_folder = path.parent().is_some_and(Path::is_dir);
    match is_in_a_folder || !is_program && path.is_file() {
        true => std::path::absolute(path).map_or(word, OsString::from),
        false => word,
    }
}

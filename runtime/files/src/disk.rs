//! The seam under every file that must survive a crash, which tests fill with a simulation.

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A file system as one process sees it, with the clock and the processes that a claim on it needs.
///
/// Content is safe from a crash once its file is synced, and a name once its folder is. No call takes a
/// name for missing because its host remembers it so.
pub trait Disk: Debug + Send + Sync {
    /// Opens a file.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// How many bytes a file has. This host then knows what has that name now, whatever it remembered.
    fn size(&self, path: &Path) -> io::Result<u64>;
    /// Renames a file or a folder in one step, and replaces a file of the new name.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Gives a file a second name, which must be free.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Makes a folder, which must not exist.
    fn make_folder(&self, path: &Path) -> io::Result<()>;
    /// Removes an empty folder.
    fn remove_folder(&self, path: &Path) -> io::Result<()>;
    /// The names in a folder.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Puts the names in a folder on disk.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Gives a library that opens files by itself a path at which it can read or make this one.
    fn lend(&self, path: &Path, library: &mut dyn FnMut(&Path)) -> io::Result<()>;

    /// The time since some fixed moment.
    fn now(&self) -> Duration;
    /// Waits.
    fn sleep(&self, time: Duration);
    /// A number that no other call gives, in any process.
    fn nonce(&self) -> u64;
    /// The calling process.
    fn process(&self) -> Process;
    /// `None` if that cannot be seen from here.
    fn is_alive(&self, process: &Process) -> Option<bool>;
}

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading.
    Read,
    /// Writing within a file that exists.
    Write,
    /// Writing a file that must not exist.
    Create,
}

/// An open file. A write may fail as late as `sync` or `close`, and only on the file that made it.
pub trait DiskFile: Send + Sync {
    /// Fills `bytes`, or fails with `UnexpectedEof`.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// How many bytes it has.
    fn size(&self) -> io::Result<u64>;
    /// Sets the disk to work on what has been written, without waiting.
    fn start_sync(&self) {}
    /// Puts its content on disk.
    fn sync(&self) -> io::Result<()>;
    /// Closes it. Dropping it does the same, and loses the error.
    fn close(self: Box<Self>) -> io::Result<()>;
}

/// Tells a process from all others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// The name of its host.
    pub host: String,
    /// Processes with the same one can see each other.
    pub process_space: Option<String>,
    /// Its id.
    pub pid: u32,
    /// Tells it from a later one with its id.
    pub process_start: Option<String>,
}

impl dyn Disk + '_ {
    /// The whole of a file, or `None` if there is none.
    pub fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let opened = self.size(path).and_then(|_| self.open(path, Access::Read));
        let Some(file) = if_found(opened)? else { return Ok(None) };
        let mut bytes = vec![0; file.size()? as usize];
        file.read_at(&mut bytes, 0).map(|()| Some(bytes))
    }

    /// Whether there is a file or folder of this name.
    pub fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(if_found(self.size(path))?.is_some())
    }

    /// [`lend`](Disk::lend), with the library's answer.
    pub fn lending<T>(&self, path: &Path, library: impl FnOnce(&Path) -> T) -> io::Result<T> {
        let (mut library, mut answer) = (Some(library), None);
        self.lend(path, &mut |path| answer = library.take().map(|library| library(path)))?;
        Ok(answer.expect("a disk that does not fail calls the library"))
    }
}

/// Turns the error of a missing file into `None`.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// The folder that a path lies in.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

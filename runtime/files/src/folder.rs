//! A folder that only the holder of its [`Claim`](crate::Claim) can change.
//!
//! A claim has a private folder within it. Every file is made there and renamed out, and is renamed
//! in there to be removed. A later claim removes that private folder first, so the file system
//! itself refuses each change by a job that has been displaced, wherever that was suspended.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Access, Disk, DiskFile, Error, Result, folder_of, if_found};

/// The extension of a claim's private folder.
pub(crate) const PRIVATE: &str = "run";

/// A folder on a [`Disk`].
#[derive(Clone, Debug)]
pub struct Folder {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    claim: Option<String>,
}

impl Folder {
    /// A folder that can only be read.
    pub fn new(disk: Arc<dyn Disk>, path: impl Into<PathBuf>) -> Self {
        Self { disk, path: path.into(), claim: None }
    }

    /// The same folder, which any rank that is told a claim's [name](crate::Claim::name) can change.
    #[must_use]
    pub fn under(&self, claim: &str) -> Self {
        Self { claim: Some(claim.to_owned()), ..self.clone() }
    }

    /// The name of the claim that it is changed under.
    pub fn claim(&self) -> Option<&str> {
        self.claim.as_deref()
    }

    /// What it lies on.
    pub fn disk(&self) -> &(dyn Disk + 'static) {
        &*self.disk
    }

    /// Its own path.
    pub fn place(&self) -> &Path {
        &self.path
    }

    /// The path of a file in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The path of a file that goes with the claim.
    pub fn private(&self, name: &str) -> Result<PathBuf> {
        let claim = self.claim.as_ref().ok_or_else(|| Error::writing(&self.path, "it is not writable"))?;
        Ok(self.path.join(format!("{claim}.{PRIVATE}")).join(name))
    }

    /// Every name in it, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        let names =
            if_found(self.disk.list(&self.path)).map_err(|error| Error::reading(&self.path, error))?;
        let mut names = names.unwrap_or_default();
        names.sort_unstable();
        Ok(names)
    }

    /// Those with this extension.
    pub fn list(&self, extension: &str) -> Result<Vec<String>> {
        Ok(self.names()?.into_iter().filter(|name| has_extension(name, extension)).collect())
    }

    /// The content of a file, or `None` if there is none.
    pub fn read_bytes(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.disk.read(&self.path(name)).map_err(|error| Error::reading(&self.path(name), error))
    }

    /// Starts a file that gets its name once it is whole.
    pub fn draft(&self, name: &str) -> Result<Draft<'_>> {
        let (temporary, path) = (self.private(&format!("{:x}.partial", self.disk.nonce()))?, self.path(name));
        let file = self.disk.open(&temporary, Access::Create).map_err(|error| self.failure(&path, error))?;
        Ok(Draft { folder: self, file: Some(file), temporary, path, bytes: 0 })
    }

    /// Makes or replaces a file, so that a crash leaves the old content or the new.
    pub fn write_bytes(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut draft = self.draft(name)?;
        draft.write(bytes)?;
        draft.commit()
    }

    /// Moves a file from anywhere on this file system to the private `name`. Gives its path there, if it exists.
    pub fn take_in(&self, from: &Path, name: &str) -> Result<Option<PathBuf>> {
        let private = self.private(name)?;
        match if_found(self.disk.rename(from, &private)).map_err(|error| self.failure(from, error))? {
            Some(()) => Ok(Some(private)),
            None => self.confirm().map(|()| None),
        }
    }

    /// Gives a private file a lasting name, anywhere on this file system.
    pub fn put_out(&self, private: &Path, to: &Path) -> Result<()> {
        let renamed = self.disk.rename(private, to).and_then(|()| self.disk.sync_folder(folder_of(to)));
        renamed.map_err(|error| self.failure(to, error))
    }

    /// Removes a file of this folder, if it exists.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.remove_path(&self.path(name))
    }

    /// The same for any file on this file system.
    pub fn remove_path(&self, path: &Path) -> Result<()> {
        let Some(private) = self.take_in(path, &format!("{:x}.removed", self.disk.nonce()))? else {
            return Ok(());
        };
        self.disk.remove_file(&private).map_err(|error| self.failure(path, error))
    }

    /// Puts the removals so far on disk.
    pub fn sync(&self) -> Result<()> {
        self.disk.sync_folder(&self.path).map_err(|error| self.failure(&self.path, error))
    }

    /// Fails if a later claim has taken over.
    pub fn confirm(&self) -> Result<()> {
        match self.disk.exists(&self.private("")?) {
            Ok(true) => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::StaleNetworkFileHandle => {
                Err(Error::reading(&self.path, error))
            }
            _ => Err(Error::Other(format!(
                "another job has taken over {}, or it was removed",
                self.path.display()
            ))),
        }
    }

    /// Why `path` could not be changed.
    pub fn failure(&self, path: &Path, cause: impl std::fmt::Display) -> Error {
        self.confirm().err().unwrap_or_else(|| Error::writing(path, cause))
    }
}

/// Whether a file's name ends in a dot and this.
pub fn has_extension(name: &str, extension: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, own)| own == extension)
}

/// The number that a file's name begins with.
pub fn leading_number(name: &str) -> Option<u64> {
    name.split(['-', '.']).next()?.parse().ok()
}

/// A file under a private name. Dropping it removes it.
pub struct Draft<'a> {
    folder: &'a Folder,
    file: Option<Box<dyn DiskFile>>,
    temporary: PathBuf,
    path: PathBuf,
    bytes: u64,
}

impl Draft<'_> {
    /// How many bytes it has.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Appends to it.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let file = self.file.as_ref().expect("it is open until it is committed");
        file.write_at(bytes, self.bytes).map_err(|error| self.folder.failure(&self.path, error))?;
        self.bytes += bytes.len() as u64;
        Ok(())
    }

    /// Puts it on disk, and only then gives it its name.
    pub fn commit(mut self) -> Result<()> {
        let file = self.file.take().expect("it is committed once");
        file.sync().and_then(|()| file.close()).map_err(|error| self.folder.failure(&self.path, error))?;
        self.folder.put_out(&self.temporary, &self.path)?;
        self.temporary.clear();
        Ok(())
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.file = None;
        if !self.temporary.as_os_str().is_empty() {
            // What stays goes with the private folder.
            let _ = self.folder.disk.remove_file(&self.temporary);
        }
    }
}

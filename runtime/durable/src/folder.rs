//! The work folder beside an output, and the names in it.

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::{self as files, Access, Disk, from_json, has_extension, to_json};
use xxhash_rust::xxh3::xxh3_64;

use crate::cannot;
use crate::identity::Identity;
use crate::libraries::Libraries;

pub(crate) const JOB: &str = "job.json";
pub(crate) const SET_ASIDE: &str = "set-aside.json";
pub(crate) const STRIKES: &str = "strikes.json";
pub(crate) const FAULT: &str = "fault.json";
pub(crate) const BASE: &str = "finished.base";
pub(crate) const STATUS: &str = "status.json";
pub(crate) const RUN_RECORD: &str = "run.json";
/// The extensions of the other files. Each name begins with a number or a word of ours.
pub(crate) const SEGMENT: &str = "segment";
pub(crate) const SUMS: &str = "sums";
pub(crate) const DAMAGED: &str = "damaged";
pub(crate) const PARTIAL: &str = "partial";
pub(crate) const MERGING: &str = "merging";
pub(crate) const BOOKMARK: &str = "bookmark";
pub(crate) const ATTACHMENT: &str = "attachment";
pub(crate) const LIBRARIES: &str = "libraries";
/// Only work folders of version 1 have these.
pub(crate) const HELD: &str = "held";

/// The name and content of a dataset of bytes.
pub(crate) type Attachment = (String, Vec<u8>);

/// What roles have saved beside their results, and every result file gets. One rank reads it, and tells the others.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Attached {
    pub datasets: Vec<Attachment>,
    pub libraries: Libraries,
}

/// The content of [`JOB`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JobFile {
    pub identity: Identity,
    /// When it first started, which tells its results from those that it replaces.
    pub started: u64,
    /// Whether it may replace the results of other jobs.
    pub replaces: bool,
    /// Whether rows that were set aside have their second chance now. They get no other until it has finished.
    pub is_retrying: bool,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    Working,
    /// Every task is done, and this many have a result.
    Merging {
        keys: u64,
    },
    /// The folder stays only for the rows that are set aside.
    Finished {
        keys: u64,
    },
}

impl Stage {
    pub fn keys(self) -> Option<u64> {
        match self {
            Self::Working => None,
            Self::Merging { keys } | Self::Finished { keys } => Some(keys),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Folder(pub files::Folder);

impl std::ops::Deref for Folder {
    type Target = files::Folder;

    fn deref(&self) -> &files::Folder {
        &self.0
    }
}

impl Folder {
    /// It lies on the file system of the results, so that they can be renamed out of it.
    pub fn of(disk: Arc<dyn Disk>, output: &Path, is_folder: bool) -> Self {
        let target = output.is_symlink().then(|| output.canonicalize().ok()).flatten();
        let mut path = target.unwrap_or_else(|| output.to_owned());
        if is_folder {
            path.push("spidercube");
        }
        path.as_mut_os_string().push(".work");
        Self(files::Folder::new(disk, path))
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Failure> {
        self.read_bytes(name)?.map(|bytes| from_json(&bytes)).transpose().map_err(|problem| {
            let without = match name {
                SET_ASIDE | STRIKES => "remove it to try the rows that were set aside again",
                _ => "remove its folder to start again",
            };
            Failure::bad_input(format!("{} {problem}; restore it, or {without}", self.path(name).display()))
        })
    }

    pub fn write(&self, name: &str, content: &impl Serialize) -> Result<(), Failure> {
        Ok(self.write_bytes(name, to_json(content).as_bytes())?)
    }

    /// It lists the folder, which may hold thousands of segments, so call it once for many result files.
    pub fn attached(&self) -> Result<Attached, Failure> {
        let mut datasets = Vec::new();
        for name in self.list(ATTACHMENT)? {
            let stem = name[..name.len() - ATTACHMENT.len() - 1].to_owned();
            let bytes =
                self.read_bytes(&name)?.ok_or_else(|| cannot("read", &self.path(&name), "it has gone"))?;
            datasets.push((stem, bytes));
        }
        Ok(Attached { datasets, libraries: self.libraries()? })
    }

    /// Those that the roles of the latest run have loaded by themselves.
    pub fn libraries(&self) -> Result<Libraries, Failure> {
        let mut all = Libraries::default();
        for name in self.list(LIBRARIES)? {
            all.add(self.read(&name)?.unwrap_or_default());
        }
        Ok(all)
    }

    /// Their file is named by its content, so ranks that load the same share it, and none undoes another's.
    pub fn add_libraries(&self, new: &Libraries) -> Result<(), Failure> {
        let name = format!("{:016x}.{LIBRARIES}", xxh3_64(to_json(new).as_bytes()));
        if self.read_bytes(&name)?.is_some() { Ok(()) } else { self.write(&name, new) }
    }

    /// Gives the folder a file as `name`: by a second link to it, where the file system has those.
    pub fn keep_copy(&self, path: &Path, name: &str) -> Result<(), Failure> {
        let private = self.private(name)?;
        if self.disk().link(path, &private).is_ok() {
            return Ok(self.put_out(&private, &self.path(name))?);
        }
        let unreadable = |error| files::Error::reading(path, error);
        let file = self.disk().open(path, Access::Read).map_err(unreadable)?;
        let (size, mut draft, mut piece) = (file.size().map_err(unreadable)?, self.draft(name)?, Vec::new());
        while draft.bytes() < size {
            piece.resize((size - draft.bytes()).min(1 << 20) as usize, 0);
            file.read_at(&mut piece, draft.bytes()).map_err(unreadable)?;
            draft.write(&piece)?;
        }
        Ok(draft.commit()?)
    }

    /// Takes a damaged file out of the work, and keeps it to be looked at.
    pub fn put_away(&self, name: &str) -> Result<(), Failure> {
        let Some(private) = self.take_in(&self.path(name), name)? else { return Ok(()) };
        Ok(self.put_out(&private, &self.path(name).with_extension(DAMAGED))?)
    }

    /// Removes the files with these extensions or names.
    pub fn remove_all(&self, kinds: &[&str]) -> Result<(), Failure> {
        let is_meant = |name: &&String| kinds.iter().any(|kind| name == kind || has_extension(name, kind));
        Ok(self.names()?.iter().filter(is_meant).try_for_each(|name| self.remove(name))?)
    }

    /// Removes the work, and leaves the claim and any file that is not ours. What speaks of the
    /// segments goes once they are gone for good.
    pub fn clear(&self) -> Result<(), Failure> {
        self.remove_all(&[BOOKMARK, MERGING, SEGMENT, SUMS, BASE, DAMAGED, PARTIAL, ATTACHMENT, HELD])?;
        self.sync()?;
        self.remove_all(&[SET_ASIDE, STRIKES, FAULT, LIBRARIES, STATUS, RUN_RECORD])?;
        self.sync()?;
        Ok(self.remove(JOB)?)
    }
}

#[cfg(test)]
impl Folder {
    pub fn for_test() -> (tempfile::TempDir, files::Claim, Self) {
        let place = tempfile::tempdir().unwrap();
        let claim =
            files::Claim::take(&files::Folder::new(Arc::new(files::RealDisk), place.path()), None).unwrap();
        let folder = Self(claim.folder().clone());
        (place, claim, folder)
    }
}

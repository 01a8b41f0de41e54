//! The work folder beside an output, and the names in it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::replace_own_file;

use crate::identity::Identity;
use crate::{FORMAT_VERSION, cannot, file_failure};

pub(crate) const JOB: &str = "job.json";
pub(crate) const SET_ASIDE: &str = "set-aside.json";
pub(crate) const STRIKES: &str = "strikes.json";
pub(crate) const STATUS: &str = "status.json";
pub(crate) const RUN_RECORD: &str = "run.json";
/// The extensions of the other files. Each name begins with a number or a word of ours.
pub(crate) const SEGMENT: &str = "segment";
pub(crate) const DAMAGED: &str = "damaged";
pub(crate) const PARTIAL: &str = "partial";
pub(crate) const MERGING: &str = "merging";
pub(crate) const BOOKMARK: &str = "bookmark";
pub(crate) const ATTACHMENT: &str = "attachment";
/// Only work folders of version 1 have these.
pub(crate) const HELD: &str = "held";
pub(crate) const CLAIM: &str = "claim";

/// The name and content of a dataset of bytes.
pub(crate) type Attachment = (String, Vec<u8>);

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

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format_version: u32,
    content: T,
}

pub(crate) fn to_json(content: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { format_version: FORMAT_VERSION, content })
        .expect("it has a fixed structure")
}

pub(crate) fn from_json<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    let damaged = |error: serde_json::Error| format!("it is damaged: {error}");
    match serde_json::from_slice::<Versioned<serde::de::IgnoredAny>>(text).map_err(damaged)?.format_version {
        FORMAT_VERSION => Ok(serde_json::from_slice::<Versioned<T>>(text).map_err(damaged)?.content),
        other => Err(format!("its format_version is {other}, but this program reads {FORMAT_VERSION}")),
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    /// It lies on the file system of the results, so that they can be renamed out of it.
    pub fn of(output: &Path, is_folder: bool) -> Self {
        let mut path = fs::canonicalize(output)
            .ok()
            .filter(|_| output.is_symlink())
            .unwrap_or_else(|| output.to_owned());
        if is_folder {
            path.push("spidercube");
        }
        path.as_mut_os_string().push(".work");
        Self(path)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The names with this extension, in order.
    pub fn list(&self, extension: &str) -> Result<Vec<String>, Failure> {
        let entries = self.0.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let names = match entries {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries.map_err(|error| cannot("read", &self.0, error))?,
        };
        let names = names.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<String> =
            names.filter(|name| name.rsplit_once('.').is_some_and(|(_, own)| own == extension)).collect();
        names.sort_unstable();
        Ok(names)
    }

    pub fn read_bytes(&self, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        match fs::read(self.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => bytes.map(Some).map_err(|error| cannot("read", &self.path(name), error)),
        }
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Failure> {
        let content = self.read_bytes(name)?.map(|bytes| from_json(&bytes)).transpose();
        content.map_err(|cause| Failure::bad_input(cannot("read", &self.path(name), cause)))
    }

    /// It lists the folder, which may hold thousands of segments, so call it once for many result files.
    pub fn attachments(&self) -> Result<Vec<Attachment>, Failure> {
        let mut attachments = Vec::new();
        for name in self.list(ATTACHMENT)? {
            let stem = name[..name.len() - ATTACHMENT.len() - 1].to_owned();
            attachments.extend(self.read_bytes(&name)?.map(|bytes| (stem, bytes)));
        }
        Ok(attachments)
    }

    pub fn write_bytes(&self, name: &str, bytes: &[u8]) -> Result<(), Failure> {
        replace_own_file(&self.path(name), bytes).map_err(file_failure)
    }

    pub fn write(&self, name: &str, content: &impl Serialize) -> Result<(), Failure> {
        self.write_bytes(name, to_json(content).as_bytes())
    }

    pub fn remove(&self, name: &str) -> Result<(), Failure> {
        match fs::remove_file(self.path(name)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(cannot("remove", &self.path(name), error))
            }
            _ => Ok(()),
        }
    }

    pub fn remove_all(&self, extension: &str) -> Result<(), Failure> {
        self.list(extension)?.iter().try_for_each(|name| self.remove(name))
    }

    /// Removes the work, and leaves the claim and any file that is not ours. [`JOB`] goes last,
    /// so that no segment is ever without it.
    pub fn clear(&self) -> Result<(), Failure> {
        for extension in [BOOKMARK, MERGING, SEGMENT, DAMAGED, PARTIAL, ATTACHMENT, HELD] {
            self.remove_all(extension)?;
        }
        [SET_ASIDE, STRIKES, STATUS, RUN_RECORD, JOB].into_iter().try_for_each(|name| self.remove(name))
    }
}

/// The number that a name begins with.
pub(crate) fn leading_number(name: &str) -> Option<u64> {
    name.split(['-', '.']).next()?.parse().ok()
}

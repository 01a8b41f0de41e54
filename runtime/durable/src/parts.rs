//! Which result file a key belongs to.

use std::num::NonZeroU64;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use spidercube::Failure;
use spidercube_files::{Disk, folder_of};

use crate::cannot;
use crate::identity::Identity;

/// How results are shared out among files.
#[derive(Clone, Debug, Default)]
pub enum Parts {
    /// One file takes any keys, and grows by new ones.
    #[default]
    One,
    /// One file, which has exactly the keys from 0 to below this. It grows if that does.
    OneOf(u64),
    /// The output is a folder with a file for each input. Each entry is such a file's name, and the
    /// number of its keys, which follow on from those of the file before.
    PerInput(Vec<(PathBuf, u64)>),
    /// Tasks cannot be made again. There is a file for each run of this many keys: `out-000000.h5`,
    /// `out-000001.h5` and so on for `out.h5`. Each run's keys start from 0, in the next free file,
    /// and a run that stops first finishes the tasks that it has accepted.
    Live(NonZeroU64),
}

impl Parts {
    /// The setting that holds [`describe`](Self::describe).
    pub(crate) const SETTING: &str = "result files";

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::One | Self::OneOf(_) => "one".to_owned(),
            Self::PerInput(_) => "one an input".to_owned(),
            Self::Live(keys) => format!("one every {keys} rows"),
        }
    }
}

/// The result files of a job, each known by its number.
#[derive(Debug)]
pub(crate) struct Outputs {
    pub output: PathBuf,
    pub parts: Parts,
    /// The first key of each file that is known beforehand, and then the number of keys.
    starts: Vec<u64>,
}

impl Outputs {
    pub fn new(output: PathBuf, parts: Parts) -> Self {
        let starts = match &parts {
            Parts::One | Parts::Live(_) => Vec::new(),
            Parts::OneOf(keys) => vec![0, *keys],
            Parts::PerInput(files) => {
                let ends = files.iter().scan(0, |end, (_, keys)| {
                    *end += keys;
                    Some(*end)
                });
                std::iter::once(0).chain(ends).collect()
            }
        };
        Self { output, parts, starts }
    }

    pub fn total_keys(&self) -> Option<u64> {
        self.starts.last().copied()
    }

    pub fn are_live(&self) -> bool {
        matches!(self.parts, Parts::Live(_))
    }

    /// Whether files are finished while the job runs.
    pub fn are_several(&self) -> bool {
        matches!(self.parts, Parts::PerInput(_) | Parts::Live(_))
    }

    pub fn part_of(&self, key: u64) -> Option<u64> {
        match self.parts {
            Parts::One => Some(0),
            Parts::Live(keys) => Some(key / keys),
            _ => (Some(key) < self.total_keys())
                .then(|| self.starts.partition_point(|&start| start <= key) as u64 - 1),
        }
    }

    /// How many keys a full part has.
    pub fn size(&self, part: u64) -> Option<u64> {
        match self.parts {
            Parts::One => None,
            Parts::Live(keys) => Some(keys.get()),
            _ => Some(self.starts[part as usize + 1] - self.starts[part as usize]),
        }
    }

    pub fn keys(&self, part: u64) -> Option<RangeInclusive<u64>> {
        let first = match self.parts {
            Parts::One => return Some(0..=u64::MAX),
            Parts::Live(keys) => part.checked_mul(keys.get())?,
            _ => self.starts[part as usize],
        };
        Some(first..=first.saturating_add(self.size(part)?.checked_sub(1)?))
    }

    pub fn path(&self, part: u64) -> PathBuf {
        match &self.parts {
            Parts::One | Parts::OneOf(_) => self.output.clone(),
            Parts::PerInput(files) => self.output.join(&files[part as usize].0),
            Parts::Live(_) => numbered(&self.output, part),
        }
    }

    /// What a part's file depends on.
    pub fn identity(&self, part: u64, job: &Identity) -> Identity {
        if matches!(self.parts, Parts::PerInput(_)) { job.with_only(part as usize) } else { job.clone() }
    }

    /// The parts that a job makes even if they get no row.
    pub fn fixed(&self) -> std::ops::Range<u64> {
        match &self.parts {
            Parts::One | Parts::OneOf(_) => 0..1,
            Parts::PerInput(files) => 0..files.len() as u64,
            Parts::Live(_) => 0..0,
        }
    }

    /// Those, and any other whose file exists.
    pub fn candidates(&self, disk: &dyn Disk) -> Result<Vec<u64>, Failure> {
        if self.are_live() { live_parts(disk, &self.output) } else { Ok(self.fixed().collect()) }
    }
}

/// A file of a live output.
pub(crate) fn numbered(output: &Path, part: u64) -> PathBuf {
    let mut name = output.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{part:06}"));
    if let Some(extension) = output.extension() {
        name.extend([".".as_ref(), extension]);
    }
    output.with_file_name(name)
}

/// The numbers of those that exist.
pub(crate) fn live_parts(disk: &dyn Disk, output: &Path) -> Result<Vec<u64>, Failure> {
    let folder = folder_of(output);
    let names =
        disk.list(folder).map_err(|error| Failure::bad_input(cannot("use the folder", folder, error)))?;
    let parts = names.iter().filter_map(|name| {
        let part = Path::new(name).file_stem()?.to_str()?.rsplit_once('-')?.1.parse().ok()?;
        (numbered(output, part).file_name()?.to_string_lossy() == **name).then_some(part)
    });
    Ok(parts.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_input_has_a_file_and_no_keys() {
        let files = [("a", 2), ("b", 0), ("c", 3)].map(|(name, keys)| (name.into(), keys));
        let outputs = Outputs::new("out".into(), Parts::PerInput(files.into()));
        let parts: Vec<_> = (0..6).map(|key| outputs.part_of(key)).collect();
        assert_eq!(parts, [Some(0), Some(0), Some(2), Some(2), Some(2), None]);
        assert_eq!([outputs.keys(1), outputs.keys(2)], [None, Some(2..=4)]);
        assert_eq!(outputs.path(1), Path::new("out/b"));
    }
}

//! What makes two runs the same job, and how they differ if they are not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::libraries::Libraries;

/// A file is known by its size, its time, and this many pieces spread over it.
const SAMPLES: u64 = 16;
const SAMPLE_BYTES: u64 = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub build: String,
    /// Those whose results a retry has kept.
    pub earlier_builds: Vec<String>,
    #[serde(default)]
    pub libraries: Libraries,
    pub settings: BTreeMap<String, String>,
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub path: String,
    /// `None` if it cannot be read.
    content: Option<Content>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Content {
    bytes: u64,
    /// `None` for a file that the samples cover.
    modified: Option<(i64, i64)>,
    samples: u64,
}

impl Input {
    pub fn of(path: &Path) -> Self {
        let content = Content::of(path, &mut BTreeSet::new()).ok();
        Self { path: path.to_string_lossy().into_owned(), content }
    }

    pub fn is_readable(&self) -> bool {
        self.content.is_some()
    }

    fn matches(&self, other: &Self) -> bool {
        self.content
            .zip(other.content)
            .map_or(self.content == other.content, |(one, other)| one.matches(other))
    }
}

impl Content {
    /// A copy may be on a file system that keeps fewer digits of its time.
    fn matches(self, other: Self) -> bool {
        let is_cut = |fine: i64, coarse: i64| {
            coarse == 0 || (0..9).any(|digits| fine - fine % 10_i64.pow(digits) == coarse)
        };
        let is_same_time = match (self.modified, other.modified) {
            (Some(one), Some(other)) => {
                one.0 == other.0 && (is_cut(one.1, other.1) || is_cut(other.1, one.1))
            }
            (one, other) => one == other,
        };
        is_same_time && (self.bytes, self.samples) == (other.bytes, other.samples)
    }

    /// `folders` has the device and inode of those seen so far, since links may lead in a circle.
    fn of(path: &Path, folders: &mut BTreeSet<(u64, u64)>) -> std::io::Result<Self> {
        let metadata = path.metadata()?;
        if metadata.is_file() {
            Self::of_file(&File::open(path)?)
        } else if metadata.is_dir() && folders.insert((metadata.dev(), metadata.ino())) {
            Self::of_folder(path, folders)
        } else {
            // Opening a pipe would wait for its writer.
            Err(std::io::ErrorKind::InvalidInput.into())
        }
    }

    /// The sum of its entries' sizes and times, and a hash of their names and samples.
    fn of_folder(path: &Path, folders: &mut BTreeSet<(u64, u64)>) -> std::io::Result<Self> {
        let names = path.read_dir()?.map(|entry| entry.map(|entry| entry.file_name()));
        let (mut bytes, mut time, mut hash) = (0_u64, (0_i64, 0_i64), Xxh3::new());
        for name in names.collect::<Result<BTreeSet<_>, _>>()? {
            hash.update(name.as_encoded_bytes());
            hash.update(b"/");
            let Ok(entry) = Self::of(&path.join(name), folders) else { continue };
            hash.update([entry.bytes, entry.samples].map(u64::to_le_bytes).as_flattened());
            let (seconds, nanoseconds) = entry.modified.unwrap_or_default();
            bytes = bytes.wrapping_add(entry.bytes);
            time = (time.0.wrapping_add(seconds), time.1.wrapping_add(nanoseconds));
        }
        Ok(Self { bytes, modified: Some(time), samples: hash.digest() })
    }

    fn of_file(file: &File) -> std::io::Result<Self> {
        // NFS knows the size and time only of a file that has been opened.
        let metadata = file.metadata()?;
        let (bytes, mut hash, mut piece) = (metadata.len(), Xxh3::new(), [0; SAMPLE_BYTES as usize]);
        let piece = &mut piece[..bytes.min(SAMPLE_BYTES) as usize];
        for sample in 0..SAMPLES {
            file.read_exact_at(piece, (bytes - piece.len() as u64) * sample / (SAMPLES - 1))?;
            hash.update(piece);
        }
        let modified = (bytes > SAMPLES * SAMPLE_BYTES).then(|| (metadata.mtime(), metadata.mtime_nsec()));
        Ok(Self { bytes, modified, samples: hash.digest() })
    }
}

impl Identity {
    /// That of a job on one of its inputs.
    pub fn with_only(&self, input: usize) -> Self {
        Self {
            build: self.build.clone(),
            earlier_builds: self.earlier_builds.clone(),
            libraries: self.libraries.clone(),
            settings: self.settings.clone(),
            inputs: self.inputs.get(input).cloned().into_iter().collect(),
        }
    }

    /// How the input or settings differ from those of `earlier`. Inputs may have moved, and more may follow.
    pub fn difference(&self, earlier: &Self) -> Option<String> {
        if self.inputs.len() < earlier.inputs.len() {
            return Some(format!(
                "there were {} inputs, and now there are {}",
                earlier.inputs.len(),
                self.inputs.len()
            ));
        }
        if let Some((now, then)) =
            self.inputs.iter().zip(&earlier.inputs).find(|(now, then)| !now.matches(then))
        {
            let how = match (now.content, then.content) {
                (None, _) => "it cannot be read any more".to_owned(),
                (_, None) => "it could not be read before".to_owned(),
                (Some(now), Some(then)) if now.bytes != then.bytes => {
                    format!("it had {} bytes, and now has {}", then.bytes, now.bytes)
                }
                (Some(now), Some(then)) if now.samples != then.samples => "its content differs".to_owned(),
                _ => "it was modified at another time (copy inputs with `cp -p`)".to_owned(),
            };
            let was = if now.path == then.path { String::new() } else { format!(" (before, {})", then.path) };
            return Some(format!("the input {}{was} has changed: {how}", now.path));
        }
        let names: BTreeSet<&String> = self.settings.keys().chain(earlier.settings.keys()).collect();
        let name = names.into_iter().find(|&name| self.settings.get(name) != earlier.settings.get(name))?;
        let value = |identity: &Self| {
            identity.settings.get(name).map_or("not set".to_owned(), |value| format!("`{value}`"))
        };
        Some(format!("the setting `{name}` was {}, and now is {}", value(earlier), value(self)))
    }

    pub fn build_difference(&self, earlier: &Self) -> Option<String> {
        // A build may be a list, with a word for each source file and one for the arguments.
        let only_in = |one: &Self, other: &Self| {
            let words = one.build.split(' ').filter(|word| !other.build.split(' ').any(|same| same == *word));
            let words = Vec::from_iter(words).join(" ");
            if words.is_empty() { "nothing more".to_owned() } else { format!("`{words}`") }
        };
        let (then, now) = (only_in(earlier, self), only_in(self, earlier));
        if self.build != earlier.build {
            return Some(format!("the program has changed (its build had {then}, and now has {now})"));
        }
        self.libraries.changed_since(&earlier.libraries).map(library_difference)
    }

    /// What the attribute `durable` lists among the earlier builds.
    pub fn whole_build(&self) -> String {
        Vec::from_iter([self.build.clone()].into_iter().chain(self.libraries.words())).join(" ")
    }

    /// Takes over what `earlier` knew of the code that has made results.
    pub fn inherit(&mut self, earlier: &Self) {
        let is_other = self.build_difference(earlier).is_some();
        for build in earlier.earlier_builds.iter().cloned().chain(is_other.then(|| earlier.whole_build())) {
            if !self.earlier_builds.contains(&build) {
                self.earlier_builds.push(build);
            }
        }
        if !is_other {
            self.libraries.remember(&earlier.libraries);
        }
    }
}

pub(crate) fn library_difference(name: &str) -> String {
    format!("the program has changed (its build has another `{name}`)")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn identity(input: Input) -> Identity {
        Identity { inputs: vec![input], ..Identity::default() }
    }

    #[test]
    fn a_folder_changes_with_any_file_below_it_but_not_by_moving() {
        let place = tempfile::tempdir().unwrap();
        let path = |name: &str| place.path().join(name);
        let mut before = identity(Input::of(&path("table")));
        let mut assert_change = |phrase: &str| {
            let now = identity(Input::of(&path("table")));
            let difference = now.difference(&before);
            assert!(difference.as_ref().is_some_and(|text| text.contains(phrase)), "{difference:?}");
            before = now;
        };
        fs::create_dir_all(path("table/below")).unwrap();
        std::os::unix::fs::symlink("..", path("table/below/circle")).unwrap();
        assert_change("could not be read before");
        fs::write(path("table/below/a"), vec![1; 100_000]).unwrap();
        assert_change("had 0 bytes, and now has 100000");
        fs::write(path("table/below/a"), vec![2; 100_000]).unwrap();
        assert_change("content differs");
        fs::rename(path("table/below/a"), path("table/below/b")).unwrap();
        assert_change("content differs");
        File::open(path("table/below/b")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_change("another time");
        fs::rename(path("table"), path("moved")).unwrap();
        assert_eq!(identity(Input::of(&path("moved"))).difference(&before), None);
    }

    #[test]
    fn a_time_may_lose_its_last_digits() {
        let at =
            |seconds, nanoseconds| Content { bytes: 1, modified: Some((seconds, nanoseconds)), samples: 2 };
        for (other, matches) in
            [(at(7, 0), true), (at(7, 123_456_700), true), (at(7, 123_456_788), false), (at(8, 0), false)]
        {
            assert_eq!([at(7, 123_456_789).matches(other), other.matches(at(7, 123_456_789))], [matches; 2]);
        }
    }
}

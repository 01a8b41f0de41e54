//! What makes two runs the same job, and how they differ if they are not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

/// An input is known by its size, its time, and this many pieces spread over it.
const SAMPLES: u64 = 16;
const SAMPLE_BYTES: u64 = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub build: String,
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
        Self { path: path.to_string_lossy().into_owned(), content: Content::of(path).ok() }
    }
}

impl Content {
    fn of(path: &Path) -> std::io::Result<Self> {
        let metadata = path.metadata()?;
        // Opening a pipe would wait for its writer.
        let file = if metadata.is_file() {
            File::open(path)?
        } else {
            return Err(std::io::ErrorKind::InvalidInput.into());
        };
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

/// A hash of the running program.
pub(crate) fn this_build() -> &'static str {
    static BUILD: OnceLock<String> = OnceLock::new();
    BUILD.get_or_init(|| {
        let mut hash = Xxh3::new();
        let hashed = File::open("/proc/self/exe")
            .and_then(|file| std::io::copy(&mut BufReader::with_capacity(1 << 17, file), &mut hash));
        hashed.map_or_else(|_| "unreadable".to_owned(), |_| format!("{:016x}", hash.digest()))
    })
}

impl Identity {
    /// That of a job on one of its inputs.
    pub fn with_only(&self, input: usize) -> Self {
        Self {
            build: self.build.clone(),
            settings: self.settings.clone(),
            inputs: self.inputs.get(input).cloned().into_iter().collect(),
        }
    }

    /// How the input or settings differ from those of `earlier`. Inputs may have moved.
    pub fn difference(&self, earlier: &Self) -> Option<String> {
        if self.inputs.len() != earlier.inputs.len() {
            return Some(format!(
                "there were {} inputs, and now there are {}",
                earlier.inputs.len(),
                self.inputs.len()
            ));
        }
        if let Some((now, then)) =
            self.inputs.iter().zip(&earlier.inputs).find(|(now, then)| now.content != then.content)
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
        (self.build != earlier.build)
            .then(|| format!("the program's build was {}, and now is {}", earlier.build, self.build))
    }
}

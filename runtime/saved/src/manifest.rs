//! The file that says which parts make up a saved table.

use serde::{Deserialize, Serialize};
use spidercube_files::{Error, Folder, Result};

pub(crate) const FORMAT_VERSION: i64 = 1;
pub(crate) const NAME: &str = "saved-table.toml";

#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    format_version: i64,
    pub columns: String,
    pub rows: u64,
    pub parts: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub file: String,
    pub rows: u64,
    /// The XXH3 hash of the whole file, in hexadecimal.
    pub xxh3: String,
}

/// A later format may lack the other keys.
#[derive(Deserialize)]
struct Version {
    format_version: i64,
}

/// Each save of a folder has a higher generation, so it never writes to a file that the manifest lists.
pub(crate) fn part_name(generation: u64, number: usize) -> String {
    format!("part-{generation}-{number:05}.h5")
}

/// The inverse of [`part_name`].
pub(crate) fn generation_of(name: &str) -> Option<u64> {
    let (generation, number) = name.strip_prefix("part-")?.split_once('-')?;
    let generation = generation.parse().ok()?;
    (part_name(generation, number.strip_suffix(".h5")?.parse().ok()?) == name).then_some(generation)
}

/// Whether `name` is that of a manifest that an earlier release left half written.
pub(crate) fn is_unfinished_manifest(name: &str) -> bool {
    name.starts_with(NAME) && name.ends_with(".partial")
}

impl Manifest {
    pub fn new(columns: String, parts: Vec<Part>) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            columns,
            rows: parts.iter().map(|part| part.rows).sum(),
            parts,
        }
    }

    pub fn write(&self, folder: &Folder) -> Result<()> {
        folder.write_bytes(NAME, toml::to_string(self).expect("it has a fixed structure").as_bytes())
    }

    pub fn read_text(folder: &Folder) -> Result<String> {
        let bytes = folder.disk().read(&folder.path(NAME));
        let bytes =
            bytes.and_then(|bytes| bytes.ok_or(std::io::ErrorKind::NotFound.into())).map_err(|error| {
                Error::input(folder.place(), format!("no saved table is here: cannot read {NAME}: {error}"))
            })?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn parse(folder: &Folder, text: &str) -> Result<Self> {
        let damaged = |cause: &str| {
            Error::input(
                &folder.path(NAME),
                format!("this manifest is damaged ({cause}); restore it, or save the table again"),
            )
        };
        let Version { format_version } = toml::from_str(text).map_err(|error| damaged(error.message()))?;
        if format_version != FORMAT_VERSION {
            let problem =
                format!("this spidercube reads format_version {FORMAT_VERSION}, not {format_version}");
            return Err(Error::input(&folder.path(NAME), problem));
        }
        let manifest: Self = toml::from_str(text).map_err(|error| damaged(error.message()))?;
        let listed = manifest.parts.iter().try_fold(0_u64, |sum, part| sum.checked_add(part.rows));
        if listed != Some(manifest.rows) {
            return Err(damaged(&format!("its parts do not add up to its {} rows", manifest.rows)));
        }
        let generation = manifest.parts.first().and_then(|part| generation_of(&part.file)).unwrap_or(0);
        match manifest
            .parts
            .iter()
            .enumerate()
            .find(|(number, part)| part.file != part_name(generation, *number))
        {
            Some((number, part)) => {
                Err(damaged(&format!("`{}` is not the name of part {number}", part.file)))
            }
            None => Ok(manifest),
        }
    }
}

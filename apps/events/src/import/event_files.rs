//! A directory of tables named like `event000000007-hits.csv`, as ACTS and TrackML have them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::Destination;
use super::table::Table;
use crate::{Error, Result, check_output};

/// The tables of one event.
pub struct EventFiles {
    directory: PathBuf,
    pub id: u64,
    /// By what follows the event's number in their names.
    paths: HashMap<String, PathBuf>,
}

impl EventFiles {
    /// The events of a directory in ascending order, of which one must have the table `needed`.
    /// No table of the directory may be the output.
    pub fn list(directory: &Path, needed: &str, to: Destination) -> Result<Vec<Self>> {
        let listing =
            directory.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut tables: Vec<PathBuf> = listing.map_err(|error| Error::input(directory, error))?;
        tables.retain(|path| table_name(path).is_some());
        // Of a table that is there both plain and gzipped, the plain one counts.
        tables.sort_by(|a, b| b.cmp(a));
        check_output(to.path, to.force, &tables)?;

        let mut events = BTreeMap::new();
        for path in tables {
            let parts = table_name(&path).and_then(|name| name.strip_prefix("event")?.split_once('-'));
            if let Some((Ok(id), stem)) = parts.map(|(number, stem)| (number.parse(), stem.to_owned())) {
                let empty = || Self { directory: directory.to_owned(), id, paths: HashMap::new() };
                events.entry(id).or_insert_with(empty).paths.insert(stem, path);
            }
        }
        if !events.values().any(|files| files.has(needed)) {
            return Err(Error::input(
                directory,
                format!("it has no file named like event000000000-{needed}.csv"),
            ));
        }
        Ok(events.into_values().collect())
    }

    pub fn has(&self, stem: &str) -> bool {
        self.paths.contains_key(stem)
    }

    /// The first of some tables that any of the events has.
    pub fn first_of<'a>(events: &[Self], stems: &[&'a str]) -> Option<&'a str> {
        stems.iter().copied().find(|stem| events.iter().any(|files| files.has(stem)))
    }

    pub fn path(&self, stem: &str) -> Result<&Path> {
        let expected = || self.directory.join(format!("event{:09}-{stem}.csv", self.id));
        Ok(self.paths.get(stem).ok_or_else(|| Error::input(&expected(), "this file is missing"))?)
    }

    pub fn open<const N: usize>(&self, stem: &str, names: [&str; N]) -> Result<(Table, [usize; N])> {
        Table::with_columns(self.path(stem)?, names)
    }
}

fn table_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.trim_end_matches(".gz").strip_suffix(".csv")
}

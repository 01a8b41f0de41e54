//! `save`

use std::fs::{self, File};
use std::path::Path;

use spidercube::{Failure, Group, Handle, Record, Row, Table};
use spidercube_files::Error;

use crate::agree::{agree, failure, on_first};
use crate::manifest::{Manifest, Part, generation_of, is_unfinished_manifest, part_name};
use crate::part;

/// What [`save`] does with a table that is already saved in its folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Existing {
    /// Fails, and leaves it as it is.
    Refuse,
    /// Removes it, once the new one is complete.
    Replace,
}

#[derive(Row)]
struct Number {
    value: u64,
}

/// Saves a [snapshot](Handle::snapshot) of `table` in `folder`, and counts its rows. *Collective.*
///
/// Each part is written by a member of `group` on its own rank, if there is one. All members get the
/// same result, and after a failure or a crash the folder still loads as it did before.
pub fn save<R>(
    handle: &Handle<'_>,
    group: Group,
    table: Table<R>,
    folder: impl AsRef<Path>,
    existing: Existing,
) -> Result<u64, Failure> {
    let folder = folder.as_ref();
    let schema = agree(handle, group, handle.columns(table).map_err(Failure::from))?;
    let generation = on_first(handle, group, || prepare(folder, existing))?.value;
    let share = handle.snapshot(group, table.records())?;

    // Each part's rows and hash. Only its writer's are not zero, so a sum gathers them.
    let mut facts = vec![[0_u64; 2]; share.pieces];
    let written = share.own.into_iter().try_for_each(|(number, rows)| {
        let rows: Vec<Record> = rows.collect();
        facts[number] =
            [rows.len() as u64, part::write(&folder.join(part_name(generation, number)), schema, &rows)?];
        Ok(())
    });
    let written = agree(handle, group, written.map_err(failure));
    let facts = handle.sum_of_this_run(group, facts.as_flattened())?;
    let committed = on_first(handle, group, || {
        if written.is_err() {
            remove_files(folder, |name| generation_of(name) == Some(generation));
            return Ok(Number { value: 0 });
        }
        let part = |(number, &[rows, hash]): (usize, &[u64; 2])| Part {
            file: part_name(generation, number),
            rows,
            xxh3: format!("{hash:016x}"),
        };
        let manifest =
            Manifest::new(schema.to_string(), facts.as_chunks().0.iter().enumerate().map(part).collect());
        commit(folder, &manifest, generation).map(|()| Number { value: manifest.rows })
    });
    written.and(committed).map(|rows| rows.value)
}

/// Makes the folder, and gives a generation that no file in it has.
fn prepare(folder: &Path, existing: Existing) -> Result<Number, Error> {
    if existing == Existing::Refuse && Manifest::path(folder).exists() {
        return Err(Error::input(
            folder,
            "a table is already saved here; choose another folder, or ask to replace it",
        ));
    }
    let names = fs::create_dir_all(folder).and_then(|()| names_in(folder));
    let names = names.map_err(|error| {
        Error::input(folder, format!("cannot use this folder for a saved table: {error}"))
    })?;
    Ok(Number {
        value: names.iter().filter_map(|name| generation_of(name)).max().unwrap_or(0).wrapping_add(1),
    })
}

fn commit(folder: &Path, manifest: &Manifest, generation: u64) -> Result<(), Error> {
    // The parts' names reach the disk before the manifest's, where a file system can sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    manifest.write(folder)?;
    remove_files(folder, |name| {
        generation_of(name).is_some_and(|other| other != generation) || is_unfinished_manifest(name)
    });
    Ok(())
}

/// A file that stays does no harm, and the next save tries again.
fn remove_files(folder: &Path, is_unwanted: impl Fn(&str) -> bool) {
    for name in names_in(folder).unwrap_or_default().into_iter().filter(|name| is_unwanted(name)) {
        let _ = fs::remove_file(folder.join(name));
    }
}

fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

//! `save`

use std::path::Path;
use std::sync::Arc;

use spidercube::{Failure, Group, Handle, Record, Row, Table};
use spidercube_files::{Claim, Error, Folder, RealDisk};

use crate::agree::{agree, on_first};
use crate::manifest::{self, Manifest, Part, generation_of, is_unfinished_manifest, part_name};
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

/// What the members need to write their parts.
#[derive(Row)]
struct Permit {
    claim: String,
    generation: u64,
}

/// Saves a [snapshot](Handle::snapshot) of `table` in `folder`, and counts its rows. *Collective.*
///
/// Each part is written by a member of `group` on its own rank, if there is one. All members get the
/// same result, and after a failure or a crash the folder still loads as it did before. It is
/// refused while another job saves there.
pub fn save<R>(
    handle: &Handle<'_>,
    group: Group,
    table: Table<R>,
    folder: impl AsRef<Path>,
    existing: Existing,
) -> Result<u64, Failure> {
    let (folder, mut claim) = (Folder::new(Arc::new(RealDisk), folder.as_ref()), None);
    let schema = agree(handle, group, handle.columns(table).map_err(Failure::from))?;
    let Permit { claim: name, generation } = on_first(handle, group, || {
        std::fs::create_dir_all(folder.place()).map_err(|error| {
            Error::input(folder.place(), format!("cannot use this folder for a saved table: {error}"))
        })?;
        let claim = claim.insert(Claim::take(&folder, None)?.kept_alive());
        Ok(Permit { claim: claim.name().to_owned(), generation: prepare(claim.folder(), existing)? })
    })?;
    let folder = &folder.under(&name);
    let share = handle.snapshot(group, table.records())?;

    // Each part's rows and hash. Only its writer's are not zero, so a sum gathers them.
    let mut facts = vec![[0_u64; 2]; share.pieces];
    let written = share.own.into_iter().try_for_each(|(number, rows)| -> Result<(), Failure> {
        let rows: Vec<Record> = rows.collect();
        facts[number] =
            [rows.len() as u64, part::write(folder, &part_name(generation, number), schema, &rows)?];
        Ok(())
    });
    let written = agree(handle, group, written);
    let facts = handle.sum_of_this_run(group, facts.as_flattened())?;
    let committed = on_first(handle, group, || {
        // It is given up before any member hears that the save is over.
        let _claim = claim.take();
        if written.is_err() {
            return remove_files(folder, |name| generation_of(name) == Some(generation))
                .map(|()| Number { value: 0 });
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

/// Gives a generation that no file in the folder has.
pub(crate) fn prepare(folder: &Folder, existing: Existing) -> Result<u64, Error> {
    let names = folder.names()?;
    if existing == Existing::Refuse && names.iter().any(|name| name == manifest::NAME) {
        return Err(Error::input(
            folder.place(),
            "a table is already saved here; choose another folder, or ask to replace it",
        ));
    }
    Ok(names.iter().filter_map(|name| generation_of(name)).max().unwrap_or(0).wrapping_add(1))
}

pub(crate) fn commit(folder: &Folder, manifest: &Manifest, generation: u64) -> Result<(), Error> {
    manifest.write(folder)?;
    // The save has succeeded. A file that stays does no harm, and the next save tries again.
    let _ = remove_files(folder, |name| {
        generation_of(name).is_some_and(|other| other != generation) || is_unfinished_manifest(name)
    });
    Ok(())
}

fn remove_files(folder: &Folder, is_unwanted: impl Fn(&str) -> bool) -> Result<(), Error> {
    folder.names()?.iter().filter(|name| is_unwanted(name)).try_for_each(|name| folder.remove(name))
}

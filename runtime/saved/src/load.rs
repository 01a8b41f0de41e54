//! `load`

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use spidercube::{Failure, Group, Handle, Record, Row, Schema, Table};
use spidercube_files::{ColumnReader, Dataset, Error, Folder, RealDisk};

use crate::agree::{agree, on_first};
use crate::manifest::Manifest;
use crate::part::verify;

/// What the first member finds: a manifest, or else a result with this many rows.
#[derive(Row)]
struct Found {
    is_result: bool,
    rows: u64,
    manifest: String,
}

/// Inserts the rows saved at `path` into `table`, and counts them. *Collective.*
///
/// That is the folder of a saved table, or the result file of durable work, of whose columns the
/// table may have any. The members of `group` are producers, and each inserts an equal share. On return
/// the rows are visible to all. A missing or damaged file fails the call on every member before any
/// row is inserted.
pub fn load<R>(
    handle: &Handle<'_>,
    group: Group,
    table: Table<R>,
    path: impl AsRef<Path>,
) -> Result<u64, Failure> {
    let (path, table) = (path.as_ref(), table.records());
    let folder = Folder::new(Arc::new(RealDisk), path);
    // Flushing refuses a member that is no producer.
    let schema = agree(
        handle,
        group,
        handle.flush(table).and_then(|()| handle.columns(table)).map_err(Failure::from),
    )?;
    let found = on_first(handle, group, || find(&folder, schema))?;
    let (place, members) = handle.place_in_group(group)?;
    let files = if found.is_result {
        vec![(path.to_owned(), found.rows)]
    } else {
        let manifest = Manifest::parse(&folder, &found.manifest)?;
        if manifest.columns != schema.to_string() {
            let problem =
                format!("the saved table has the columns {}, and this one has {schema}", manifest.columns);
            return Err(Failure::from(Error::input(path, problem)));
        }
        let mut own = manifest.parts.iter().skip(place).step_by(members);
        agree(handle, group, own.try_for_each(|part| verify(&folder, part, schema)).map_err(Failure::from))?;
        manifest.parts.iter().map(|part| (folder.path(&part.file), part.rows)).collect()
    };
    let rows: u64 = files.iter().map(|(_, rows)| rows).sum();
    let start_of = |member: usize| (u128::from(rows) * member as u128 / members as u128) as u64;
    let inserted = insert_share(handle, table, schema, &files, start_of(place)..start_of(place + 1));
    agree(handle, group, inserted).map(|()| rows)
}

fn find(folder: &Folder, schema: &Schema) -> Result<Found, Error> {
    if folder.disk().size(folder.place()).is_err() || !folder.place().is_file() {
        return Ok(Found { is_result: false, rows: 0, manifest: Manifest::read_text(folder)? });
    }
    let result = ColumnReader::open(folder.disk(), folder.place())?;
    if result.attribute("durable").is_none() {
        return Err(Error::input(
            folder.place(),
            "this is neither a saved table's folder nor a job's result",
        ));
    }
    let rows = result.rows(schema, &Dataset::for_each_column(schema))?.rows();
    result.check_rows().map(|()| Found { is_result: true, rows, manifest: String::new() })
}

fn insert_share(
    handle: &Handle<'_>,
    table: Table<Record>,
    schema: &Schema,
    files: &[(PathBuf, u64)],
    mut share: Range<u64>,
) -> Result<(), Failure> {
    for &(ref path, count) in files {
        let mut rows = share.start..share.end.min(count);
        if !rows.is_empty() {
            let file = ColumnReader::open(&RealDisk, path)?;
            let blocks = file.rows(schema, &Dataset::for_each_column(schema))?;
            while !rows.is_empty() {
                let block = blocks.read(rows.clone())?;
                rows.start += block.len() as u64;
                handle.insert_batch(table, block.into_iter().map(Record))?;
            }
        }
        share = share.start.saturating_sub(count)..share.end.saturating_sub(count);
    }
    Ok(handle.flush(table)?)
}

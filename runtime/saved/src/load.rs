//! `load`

use std::ops::Range;
use std::path::Path;

use spidercube::{Failure, Group, Handle, Record, Row, Schema, Table};
use spidercube_files::Error;

use crate::agree::{agree, failure, on_first};
use crate::manifest::Manifest;
use crate::part::{Reader, verify};

#[derive(Row)]
struct Text {
    text: String,
}

/// Inserts the rows saved in `folder` into `table`, and counts them. *Collective.*
///
/// The members of `group` are producers, and each inserts an equal share. On return the rows are
/// visible to all. A missing or damaged part fails the call on every member before any row is inserted.
pub fn load<R>(
    handle: &Handle<'_>,
    group: Group,
    table: Table<R>,
    folder: impl AsRef<Path>,
) -> Result<u64, Failure> {
    let (folder, table) = (folder.as_ref(), table.records());
    // Flushing refuses a member that is no producer.
    let schema = agree(
        handle,
        group,
        handle.flush(table).and_then(|()| handle.columns(table)).map_err(Failure::from),
    )?;
    let Text { text } = on_first(handle, group, || Ok(Text { text: Manifest::read_text(folder)? }))?;
    let manifest = Manifest::parse(folder, &text).map_err(failure)?;
    if manifest.columns != schema.to_string() {
        let problem =
            format!("the saved table has the columns {}, and this one has {schema}", manifest.columns);
        return Err(failure(Error::input(folder, problem)));
    }
    let (place, members) = handle.place_in_group(group)?;
    let verified =
        manifest.parts.iter().skip(place).step_by(members).try_for_each(|part| verify(folder, part, schema));
    agree(handle, group, verified.map_err(failure))?;

    let start_of = |member: usize| (u128::from(manifest.rows) * member as u128 / members as u128) as u64;
    let inserted =
        insert_share(handle, table, schema, folder, &manifest, start_of(place)..start_of(place + 1));
    agree(handle, group, inserted).map(|()| manifest.rows)
}

fn insert_share(
    handle: &Handle<'_>,
    table: Table<Record>,
    schema: &Schema,
    folder: &Path,
    manifest: &Manifest,
    mut share: Range<u64>,
) -> Result<(), Failure> {
    for part in &manifest.parts {
        let mut rows = share.start..share.end.min(part.rows);
        if !rows.is_empty() {
            let reader = Reader::open(folder.join(&part.file), schema).map_err(failure)?;
            while !rows.is_empty() {
                let block = reader.read(rows.clone()).map_err(failure)?;
                rows.start += block.len() as u64;
                handle.insert_batch(table, block)?;
            }
        }
        share = share.start.saturating_sub(part.rows)..share.end.saturating_sub(part.rows);
    }
    Ok(handle.flush(table)?)
}

//! One part of a saved table: an HDF5 file with a flat dataset, or values and offsets, for each column.

use std::path::Path;

use spidercube::{Record, Schema};
use spidercube_files::{
    Access, Attribute, ColumnReader, Dataset, Disk, Error, Folder, Header, Result, write_columns,
};
use xxhash_rust::xxh3::Xxh3;

use crate::manifest::{FORMAT_VERSION, Part};

const PIECE_BYTES: u64 = 1 << 20;

/// Writes the file, puts it on disk, and gives its hash.
pub(crate) fn write(folder: &Folder, name: &str, schema: &Schema, rows: &[Record]) -> Result<u64> {
    let attributes = [
        ("format_version", Attribute::Integer(FORMAT_VERSION)),
        ("columns", Attribute::Text(schema.to_string())),
        ("rows", Attribute::Integer(rows.len() as i64)),
    ];
    let header = Header {
        attributes: attributes.map(|(name, value)| (name.to_owned(), value)).to_vec(),
        ..Header::default()
    };
    let (temporary, path, datasets) =
        (folder.private(name)?, folder.path(name), Dataset::for_each_column(schema));
    let rows = rows.iter().map(|row| &row.0[..]);
    write_columns(folder.disk(), [&temporary, &path], (schema, &datasets), &header, rows)?;
    let hash = hash(folder.disk(), &temporary).map_err(|error| folder.failure(&path, error))?;
    folder.put_out(&temporary, &path).map(|()| hash)
}

fn hash(disk: &dyn Disk, path: &Path) -> std::io::Result<u64> {
    let (file, mut hasher, mut piece) = (disk.open(path, Access::Read)?, Xxh3::new(), Vec::new());
    let size = file.size()?;
    for start in (0..size).step_by(PIECE_BYTES as usize) {
        piece.resize(PIECE_BYTES.min(size - start) as usize, 0);
        file.read_at(&mut piece, start)?;
        hasher.update(&piece);
    }
    Ok(hasher.digest())
}

/// Checks that the file is the one that was saved, before HDF5 sees it, and that it has these columns.
pub(crate) fn verify(folder: &Folder, part: &Part, schema: &Schema) -> Result<()> {
    let path = folder.path(&part.file);
    let found = hash(folder.disk(), &path)
        .map_err(|error| Error::input(&path, format!("cannot read this part of the saved table: {error}")))?;
    if u64::from_str_radix(&part.xxh3, 16) != Ok(found) {
        return Err(Error::input(
            &path,
            "this part of the saved table is damaged, or was changed after the save",
        ));
    }
    let file = ColumnReader::open(folder.disk(), &path)?;
    if [file.attribute("rows"), file.attribute("columns")]
        != [Some(&*part.rows.to_string()), Some(&schema.to_string())]
    {
        return Err(Error::input(&path, "this part has other rows or columns than the manifest says"));
    }
    Ok(())
}

//! One part of a saved table: an HDF5 file with a flat dataset, or values and offsets, for each column.

use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use spidercube::{Bytes, ColumnType, Record, Schema};
use spidercube_files::{
    Attribute, ColumnFile, Dataset, Error, Header, Result, Tally, open_hdf5, root_cause, text,
};
use xxhash_rust::xxh3::Xxh3;

use crate::manifest::{FORMAT_VERSION, Part};

/// Rows are read this many at a time, or fewer if a column of theirs would exceed the bytes.
const BLOCK_ROWS: u64 = 8192;
const BLOCK_BYTES: u64 = 1 << 20;
const OFFSET_BYTES: u64 = 8;

/// Writes the file, puts it on disk, and gives its hash.
pub(crate) fn write(path: &Path, schema: &Schema, rows: &[Record]) -> Result<u64> {
    let mut tally = Tally::default();
    rows.iter().for_each(|row| tally.count(schema, &row.0));
    let attributes = [
        ("format_version", Attribute::Integer(FORMAT_VERSION)),
        ("columns", Attribute::Text(schema.to_string())),
        ("rows", Attribute::Integer(rows.len() as i64)),
    ];
    let header = Header {
        attributes: attributes.map(|(name, value)| (name.to_owned(), value)).to_vec(),
        ..Header::default()
    };
    let mut file = ColumnFile::create(path, schema, &Dataset::for_each_column(schema), &tally, &header)?;
    rows.iter().try_for_each(|row| file.push(&row.0))?;
    file.finish()?;
    File::open(path)
        .and_then(|file| file.sync_all())
        .and_then(|()| hash(path))
        .map_err(|error| Error::writing(path, error))
}

fn hash(path: &Path) -> std::io::Result<u64> {
    let mut hasher = Xxh3::new();
    std::io::copy(&mut BufReader::with_capacity(BLOCK_BYTES as usize, File::open(path)?), &mut hasher)?;
    Ok(hasher.digest())
}

/// Checks that the file is the one that was saved, before HDF5 sees it, and that it has these columns.
pub(crate) fn verify(folder: &Path, part: &Part, schema: &Schema) -> Result<()> {
    let path = folder.join(&part.file);
    let found = hash(&path)
        .map_err(|error| Error::input(&path, format!("cannot read this part of the saved table: {error}")))?;
    if u64::from_str_radix(&part.xxh3, 16) != Ok(found) {
        return Err(Error::input(
            &path,
            "this part of the saved table is damaged, or was changed after the save",
        ));
    }
    let file = open_hdf5(&path).map_err(|error| Error::input(&path, root_cause(error)))?;
    let rows = file.attr("rows").and_then(|rows| rows.read_scalar::<u64>()).ok();
    if (rows, text(&file, "columns")) != (Some(part.rows), Some(schema.to_string())) {
        return Err(Error::input(&path, "this part has other rows or columns than the manifest says"));
    }
    Ok(())
}

/// A column's type, where its numbers begin in the file, and where its offsets do if it has any.
struct Stored {
    kind: ColumnType,
    values: u64,
    offsets: Option<u64>,
}

/// Reads a verified part. Its datasets are contiguous, so threads need not queue for HDF5's one lock.
pub(crate) struct Reader {
    file: File,
    path: PathBuf,
    columns: Vec<Stored>,
}

impl Reader {
    pub fn open(path: PathBuf, schema: &Schema) -> Result<Self> {
        let hdf5 = open_hdf5(&path).map_err(|error| Error::input(&path, root_cause(error)))?;
        let mut starts = Dataset::for_each_column(schema).into_iter().map(|dataset| {
            // An empty dataset has no place.
            Ok(hdf5.dataset(&dataset.name).map_err(|error| Error::input(&path, error))?.offset().unwrap_or(0))
        });
        let mut next = || -> Result<u64> { starts.next().expect("every column has its datasets") };
        let columns = schema.0.iter().map(|column| {
            let has_offsets = !matches!(column.kind, ColumnType::Scalar(_));
            Ok(Stored {
                kind: column.kind,
                values: next()?,
                offsets: has_offsets.then(&mut next).transpose()?,
            })
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(Self {
            file: File::open(&path).map_err(|error| Error::input(&path, error))?,
            path: path.clone(),
            columns,
        })
    }

    /// The first rows of `rows`, and at least one.
    pub fn read(&self, rows: Range<u64>) -> Result<Vec<Record>> {
        let most = rows.start..rows.end.min(rows.start + BLOCK_ROWS);
        let bounds: Vec<Vec<u64>> =
            self.columns.iter().map(|column| self.bounds(column, most.clone())).collect::<Result<_>>()?;
        let fitting = |bounds: &Vec<u64>| bounds.partition_point(|&end| end - bounds[0] <= BLOCK_BYTES) - 1;
        let count = bounds.iter().map(fitting).min().unwrap_or(most.count()).max(1);
        let contents = self
            .columns
            .iter()
            .zip(&bounds)
            .map(|(column, bounds)| self.bytes(column.values, bounds[0]..bounds[count]));
        let contents: Vec<Vec<u8>> = contents.collect::<Result<_>>()?;

        let (mut buffer, mut ends) = (Vec::new(), vec![0]);
        for row in 0..count {
            for ((column, bounds), content) in self.columns.iter().zip(&bounds).zip(&contents) {
                let value =
                    &content[(bounds[row] - bounds[0]) as usize..(bounds[row + 1] - bounds[0]) as usize];
                column.kind.append(value, &mut buffer);
            }
            ends.push(buffer.len());
        }
        let buffer = Bytes::from(buffer);
        Ok(ends.windows(2).map(|row| Record(buffer.slice(row[0]..row[1]))).collect())
    }

    /// The byte among the column's values at which each of `rows` begins, and at which the last ends.
    fn bounds(&self, column: &Stored, rows: Range<u64>) -> Result<Vec<u64>> {
        let width = column.kind.element().width() as u64;
        let Some(offsets) = column.offsets else {
            return Ok((rows.start..=rows.end).map(|row| row * width).collect());
        };
        let bytes = self.bytes(offsets, rows.start * OFFSET_BYTES..(rows.end + 1) * OFFSET_BYTES)?;
        Ok(bytes.as_chunks().0.iter().map(|&offset| u64::from_le_bytes(offset) * width).collect())
    }

    fn bytes(&self, dataset: u64, within: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (within.end - within.start) as usize];
        self.file
            .read_exact_at(&mut bytes, dataset + within.start)
            .map_err(|error| Error::input(&self.path, error))?;
        Ok(bytes)
    }
}

//! Reads what a [`ColumnFile`](crate::ColumnFile) wrote. Its datasets are contiguous, so after the
//! opening they are read as plain bytes, and threads need not queue for HDF5's one lock.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5::types::TypeDescriptor;
use spidercube_engine::{Bytes, Column, Scalar, Schema};

use crate::checksums::{Checksums, PLACE, Reading};
use crate::structure::hdf5_type;
use crate::{Access, Dataset, Disk, DiskFile, Error, Result, Source, Tally, open_hdf5, root_cause, text};

/// Rows are read this many at a time, or fewer if a column of theirs would exceed the bytes.
const BLOCK_ROWS: u64 = 8192;
const BLOCK_BYTES: u64 = 1 << 20;
const OFFSET_BYTES: u64 = 8;

struct Stored {
    kind: Option<TypeDescriptor>,
    shape: Vec<usize>,
    /// `None` unless it is contiguous.
    start: Option<u64>,
}

/// An open file of columns.
pub struct ColumnReader {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    datasets: BTreeMap<String, Stored>,
    attributes: BTreeMap<String, String>,
    checksums: Option<Checksums>,
}

impl ColumnReader {
    /// Opens it, and reads its structure.
    pub fn open(disk: &dyn Disk, path: &Path) -> Result<Self> {
        let file = disk.size(path).and_then(|_| disk.open(path, Access::Read));
        let file = file.map_err(|error| Error::input(path, error))?;
        let structure = disk.lending(path, read_structure).map_err(|error| Error::reading(path, error))?;
        let (datasets, attributes) = structure.map_err(|error| Error::input(path, root_cause(error)))?;
        let place = attributes.get(PLACE).and_then(|place| {
            let (start, end) = place.split_once(' ')?;
            Some(start.parse().ok()?..end.parse().ok()?)
        });
        let checksums = place.map(|place| Checksums::read(&*file, place)).transpose();
        let checksums = checksums.map_err(|error| Error::reading(path, error))?.flatten();
        Ok(Self { file, path: path.to_owned(), datasets, attributes, checksums })
    }

    /// Where it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// An attribute of the root that is text or an integer.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }

    /// The name and shape of each dataset.
    pub fn datasets(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.datasets.iter().map(|(name, stored)| (&**name, &*stored.shape))
    }

    /// Whether no byte has changed since it was written. One that never had checksums passes.
    pub fn is_intact(&self) -> Result<bool> {
        Ok(self.is_intact_by(&[self.read_share(0, 1)?]))
    }

    /// Reads the share of one of so many readers.
    pub fn read_share(&self, reader: usize, readers: usize) -> Result<Reading> {
        let Some(checksums) = &self.checksums else { return Ok(Reading::default()) };
        checksums.read_share(&*self.file, reader, readers).map_err(|error| Error::reading(&self.path, error))
    }

    /// Whether it [is intact](Self::is_intact), by the readings of all its readers.
    pub fn is_intact_by(&self, readings: &[Reading]) -> bool {
        match &self.checksums {
            Some(checksums) => checksums.agree_with(readings),
            None => !self.attributes.contains_key(PLACE),
        }
    }

    /// Fails if its rows do not match the checksums that it has. Its attributes may have been edited.
    pub fn check_rows(&self) -> Result<()> {
        let hold = self.checksums.as_ref().map_or(Ok(true), |checksums| checksums.extents_hold(&*self.file));
        if hold.map_err(|error| Error::reading(&self.path, error))? { Ok(()) } else { Err(self.damaged()) }
    }

    /// Where its annexes lie, if it has any and they match their checksums.
    pub fn annexes(&self) -> Result<Option<Vec<Range<u64>>>> {
        let Some(Checksums { extents, annexes, .. }) = &self.checksums else { return Ok(None) };
        let annexes = extents[extents.len().saturating_sub(*annexes)..].iter().map(|annex| {
            let holds = annex.holds(&*self.file).map_err(|error| Error::reading(&self.path, error))?;
            Ok(holds.then(|| annex.bytes.clone()))
        });
        annexes.collect()
    }

    /// Where a dataset of these numbers lies.
    pub fn place_of(&self, name: &str, element: Scalar) -> Result<Range<u64>> {
        let refuse = |problem: String| Error::input(&self.path, problem);
        let stored =
            self.datasets.get(name).ok_or_else(|| refuse(format!("there is no dataset `{name}`")))?;
        if stored.kind != Some(hdf5_type(element)) {
            let (own, asked) = (stored.kind.as_ref(), hdf5_type(element));
            let own = own.map_or("another type".to_owned(), ToString::to_string);
            return Err(refuse(format!("dataset `{name}` holds {own}, not {asked}")));
        }
        let bytes = stored
            .shape
            .iter()
            .fold(element.width() as u64, |bytes, &length| bytes.saturating_mul(length as u64));
        let start = stored.start.or((bytes == 0).then_some(0));
        let start = start.ok_or_else(|| refuse(format!("dataset `{name}` has been rewritten in chunks")))?;
        Ok(start..start.saturating_add(bytes))
    }

    /// The bytes `within` a place.
    pub fn bytes(&self, place: &Range<u64>, within: Range<u64>) -> Result<Vec<u8>> {
        if within.start > within.end || within.end > place.end - place.start {
            return Err(self.damaged());
        }
        let mut bytes = vec![0; (within.end - within.start) as usize];
        let read = self.file.read_at(&mut bytes, place.start + within.start);
        read.map(|()| bytes).map_err(|error| Error::reading(&self.path, error))
    }

    /// All the bytes of a place.
    pub fn whole(&self, place: &Range<u64>) -> Result<Vec<u8>> {
        self.bytes(place, 0..place.end - place.start)
    }

    /// Reads rows of these columns from `datasets`. A column that is in none of them is zero or empty.
    pub fn rows<'a>(&'a self, schema: &'a Schema, datasets: &[Dataset]) -> Result<RowBlocks<'a>> {
        let mut rows = None;
        let mut place = |source: Source, row: &[usize], extra: usize| {
            let Some(Dataset { name, .. }) = datasets.iter().find(|dataset| dataset.source == source) else {
                return Ok(None);
            };
            let (place, shape) = (self.place_of(name, source.element(schema))?, &self.datasets[name].shape);
            let is_ragged =
                matches!(source, Source::Values(column) if schema.0[column].fixed_count().is_none());
            match shape.split_first() {
                Some((&length, own))
                    if own == row
                        && (is_ragged
                            || length >= extra && *rows.get_or_insert(length - extra) == length - extra) =>
                {
                    Ok(Some(place))
                }
                _ => Err(Error::input(
                    &self.path,
                    format!("dataset `{name}` has the shape {shape:?}, which does not suit {schema}"),
                )),
            }
        };
        let columns = schema.0.iter().enumerate().map(|(at, column)| {
            let values = place(Source::Values(at), &column.shape, 0)?;
            let offsets =
                if column.fixed_count().is_some() { None } else { place(Source::Offsets(at), &[], 1)? };
            Ok(Placed { column, values, offsets })
        });
        let columns = columns.collect::<Result<_>>()?;
        Ok(RowBlocks { reader: self, columns, rows: rows.unwrap_or(0) as u64 })
    }

    fn damaged(&self) -> Error {
        Error::input(&self.path, "this file is damaged, or was changed after it was written")
    }
}

type Structure = (BTreeMap<String, Stored>, BTreeMap<String, String>);

fn read_structure(path: &Path) -> hdf5::Result<Structure> {
    /// Links may lead in a circle.
    const DEEPEST: usize = 16;
    let file = open_hdf5(path)?;
    let (mut datasets, mut groups) = (BTreeMap::new(), vec![(String::new(), file.group("/")?)]);
    while let Some((prefix, group)) = groups.pop() {
        for name in group.member_names()? {
            if let Ok(dataset) = group.dataset(&name) {
                let kind = dataset.dtype().and_then(|kind| kind.to_descriptor()).ok();
                datasets.insert(
                    prefix.clone() + &name,
                    Stored { kind, shape: dataset.shape(), start: dataset.offset() },
                );
            } else if prefix.matches('/').count() < DEEPEST {
                groups.extend(group.group(&name).map(|group| (format!("{prefix}{name}/"), group)));
            }
        }
    }
    let attributes = file.attr_names()?.into_iter().filter_map(|name| {
        let integer = || Some(file.attr(&name).ok()?.read_scalar::<i64>().ok()?.to_string());
        text(&file, &name).or_else(integer).map(|value| (name, value))
    });
    Ok((datasets, attributes.collect()))
}

struct Placed<'a> {
    column: &'a Column,
    values: Option<Range<u64>>,
    offsets: Option<Range<u64>>,
}

/// The rows of a file, encoded as in a table.
pub struct RowBlocks<'a> {
    reader: &'a ColumnReader,
    columns: Vec<Placed<'a>>,
    rows: u64,
}

impl RowBlocks<'_> {
    /// How many rows there are.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Counts the rows before one.
    pub fn tally_before(&self, row: u64) -> Result<Tally> {
        let numbers = self.columns.iter().map(|placed| {
            Ok(self.bounds(placed, row..row)?[0] / placed.column.kind.element().width() as u64)
        });
        Ok(Tally { rows: row, numbers: numbers.collect::<Result<_>>()? })
    }

    /// The first of `rows`, and at least one.
    pub fn read(&self, rows: Range<u64>) -> Result<Vec<Bytes>> {
        let most = rows.start..rows.end.min(rows.start + BLOCK_ROWS);
        let bounds: Vec<Vec<u64>> =
            self.columns.iter().map(|column| self.bounds(column, most.clone())).collect::<Result<_>>()?;
        let fitting = |bounds: &Vec<u64>| bounds.partition_point(|&end| end - bounds[0] <= BLOCK_BYTES) - 1;
        let count = bounds.iter().map(fitting).min().unwrap_or(most.count()).max(1);
        let contents = self.columns.iter().zip(&bounds).map(|(column, bounds)| match &column.values {
            Some(values) => self.reader.bytes(values, bounds[0]..bounds[count]),
            None => Ok(vec![0; (bounds[count] - bounds[0]) as usize]),
        });
        let contents: Vec<Vec<u8>> = contents.collect::<Result<_>>()?;

        let (mut buffer, mut ends) = (Vec::new(), vec![0]);
        for row in 0..count {
            for ((placed, bounds), content) in self.columns.iter().zip(&bounds).zip(&contents) {
                let value =
                    &content[(bounds[row] - bounds[0]) as usize..(bounds[row + 1] - bounds[0]) as usize];
                placed.column.kind.append(value, &mut buffer);
            }
            ends.push(buffer.len());
        }
        let buffer = Bytes::from(buffer);
        Ok(ends.windows(2).map(|row| buffer.slice(row[0]..row[1])).collect())
    }

    /// The byte among the column's values at which each of `rows` begins, and at which the last ends.
    fn bounds(&self, Placed { column, values, offsets }: &Placed<'_>, rows: Range<u64>) -> Result<Vec<u64>> {
        let width = column.kind.element().width() as u64;
        let Some(offsets) = offsets else {
            let is_empty = values.is_none() && !column.shape.is_empty();
            let count = column.fixed_count().filter(|_| !is_empty).unwrap_or(0) as u64;
            return Ok((rows.start..=rows.end).map(|row| row * count * width).collect());
        };
        let bytes = self.reader.bytes(offsets, rows.start * OFFSET_BYTES..(rows.end + 1) * OFFSET_BYTES)?;
        let bound = |offset: &[u8; 8]| u64::from_le_bytes(*offset).saturating_mul(width);
        let bounds: Vec<u64> = bytes.as_chunks().0.iter().map(bound).collect();
        if bounds.is_sorted() { Ok(bounds) } else { Err(self.reader.damaged()) }
    }
}

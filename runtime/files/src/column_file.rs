//! Fills an HDF5 file with rows whose number and size are known beforehand.
//!
//! HDF5 lays out contiguous datasets and closes the file. Their content is then written as plain
//! bytes, so a crash cannot damage the file's structure, and the filling can be taken up again.
//! At the end the whole file is read back, and compared with checksums of what was meant to be in it.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use spidercube_engine::{Schema, Value};

use crate::checksums::{Checksums, Extent};
use crate::structure::lay_out;
use crate::{Access, ColumnReader, Dataset, Disk, DiskFile, Error, Header, Result, Source, Tally};

/// Rows are dealt out to the datasets' buffers until these hold this much together.
const BUFFER_BYTES: usize = 2 << 20;

/// The disk is set to work after this much, so that little is left for the sync at the end.
const WRITE_BACK_BYTES: usize = 16 << 20;

/// How far a [`ColumnFile`] has been filled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bookmark {
    rows: i64,
    /// What has been written to each dataset and annex, and where its room ends.
    written: Checksums,
    ends: Vec<u64>,
    /// The counts that offsets and indices go on from.
    totals: Vec<i64>,
}

impl Bookmark {
    /// The length of the file, which is fixed from the start.
    pub fn bytes(&self) -> u64 {
        self.written.bytes
    }
}

/// A file being filled. Write it under a temporary name.
pub struct ColumnFile<'a> {
    file: Box<dyn DiskFile>,
    reader: Box<dyn DiskFile>,
    /// What messages call it.
    name: PathBuf,
    schema: &'a Schema,
    datasets: &'a [Dataset],
    bookmark: Bookmark,
    buffers: Vec<Vec<u8>>,
    buffered: usize,
    cached: usize,
    /// The start and end of each column of the current row, and how many numbers it has.
    spans: Vec<(usize, usize, usize)>,
}

impl<'a> ColumnFile<'a> {
    /// Makes a file at `path`, which will be called `name`, with room for exactly the rows of `tally`.
    pub fn create(
        disk: &dyn Disk,
        [path, name]: [&Path; 2],
        (schema, datasets): (&'a Schema, &'a [Dataset]),
        tally: &Tally,
        header: &Header,
    ) -> Result<Self> {
        let laid_out = disk.lending(path, |path| lay_out(path, schema, datasets, tally, header));
        let laid_out = laid_out.map_err(|error| Error::writing(name, error))?;
        let (rooms, place) = laid_out.map_err(|error| Error::writing(name, error))?;
        let structure = disk.open(path, Access::Read).and_then(|file| {
            Ok((file.size()?, Checksums::rest_of(&*file, rooms.iter().cloned().chain([place.clone()]))?))
        });
        let (bytes, rest) = structure.map_err(|error| Error::writing(name, error))?;
        let extents = rooms.iter().map(|room| Extent { bytes: room.start..room.start, crc: 0 }).collect();
        let bookmark = Bookmark {
            rows: 0,
            written: Checksums { extents, annexes: header.annexes.len(), place, bytes, rest },
            ends: rooms.iter().map(|room| room.end).collect(),
            totals: vec![0; datasets.len()],
        };
        let mut file = Self::reopen(disk, [path, name], (schema, datasets), bookmark)?;
        for (dataset, buffer) in datasets.iter().zip(&mut file.buffers) {
            if matches!(dataset.source, Source::Offsets(_) | Source::RunningSum(_)) {
                buffer.extend(0_i64.to_le_bytes());
            }
        }
        Ok(file)
    }

    /// Goes on from a [`checkpoint`](Self::checkpoint).
    pub fn reopen(
        disk: &dyn Disk,
        [path, name]: [&Path; 2],
        (schema, datasets): (&'a Schema, &'a [Dataset]),
        bookmark: Bookmark,
    ) -> Result<Self> {
        let open = |access| disk.open(path, access).map_err(|error| Error::writing(name, error));
        Ok(Self {
            file: open(Access::Write)?,
            reader: open(Access::Read)?,
            name: name.to_owned(),
            schema,
            datasets,
            buffers: vec![Vec::new(); bookmark.ends.len()],
            bookmark,
            buffered: 0,
            cached: 0,
            spans: vec![(0, 0, 0); schema.0.len()],
        })
    }

    /// Copies a little more of `earlier`, whose rows `tally` counts, as this file's first rows. Says
    /// whether all have been copied, after which others can be pushed.
    pub fn copy_from(&mut self, earlier: &ColumnReader, tally: &Tally) -> Result<bool> {
        if self.bookmark.rows as u64 >= tally.rows {
            return Ok(true);
        }
        let mut totals = Vec::new();
        for (at, Dataset { name, source, .. }) in self.datasets.iter().enumerate() {
            let place = earlier.place_of(name, source.element(self.schema))?;
            let (written, bytes) = (&self.bookmark.written.extents[at].bytes, place.end - place.start);
            let copied = written.end - written.start + self.buffers[at].len() as u64;
            if copied < bytes {
                self.buffers[at]
                    .extend(earlier.bytes(&place, copied..bytes.min(copied + BUFFER_BYTES as u64))?);
                return self.write_buffers().map(|()| false);
            }
            totals.push(match *source {
                Source::Offsets(_) | Source::RunningSum(_) => {
                    let last = earlier.bytes(&place, bytes.saturating_sub(8)..bytes)?;
                    last.try_into().map_or(0, i64::from_le_bytes)
                }
                Source::Indices(_, into) => tally.numbers(into) as i64,
                _ => 0,
            });
        }
        (self.bookmark.rows, self.bookmark.totals) = (tally.rows as i64, totals);
        Ok(true)
    }

    /// Appends to one of the [annexes](Header::annexes).
    #[inline]
    pub fn annex(&mut self, number: usize, bytes: &[u8]) -> Result<()> {
        self.buffers[self.datasets.len() + number].extend_from_slice(bytes);
        self.note_buffered(bytes.len())
    }

    /// Appends an encoded row.
    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        let mut rest = row;
        for (column, span) in self.schema.0.iter().zip(&mut self.spans) {
            let content;
            (content, rest) = column.kind.split(rest);
            let end = row.len() - rest.len();
            *span =
                (end - content.len(), end, content.len() >> column.kind.element().width().trailing_zeros());
        }
        let content = |column: usize| &row[self.spans[column].0..self.spans[column].1];
        let count = |column: usize| self.spans[column].2;
        let integers = |column: usize| {
            let scalar = self.schema.0[column].kind.element();
            content(column).chunks_exact(scalar.width()).map(move |bytes| match scalar.read(bytes) {
                Value::Int(value) => value as i64,
                _ => unreachable!("counts and indices are integers"),
            })
        };
        let Bookmark { rows, totals, .. } = &mut self.bookmark;
        for ((Dataset { source, .. }, buffer), total) in
            self.datasets.iter().zip(&mut self.buffers).zip(totals)
        {
            let mut put = |value: i64| buffer.extend_from_slice(&value.to_le_bytes());
            match *source {
                Source::Values(column) | Source::Matrix(column, _) => {
                    buffer.extend_from_slice(content(column))
                }
                Source::Repeated(column, per) => {
                    (0..count(per)).for_each(|_| buffer.extend_from_slice(content(column)))
                }
                Source::RowNumbers(per) => (0..count(per)).for_each(|_| put(*rows)),
                Source::Offsets(column) => {
                    *total += count(column) as i64;
                    put(*total);
                }
                Source::RunningSum(column) => integers(column).for_each(|length| {
                    *total += length;
                    put(*total);
                }),
                Source::Indices(column, into) => {
                    integers(column).for_each(|index| put(*total + index));
                    *total += count(into) as i64;
                }
            }
        }
        *rows += 1;
        self.note_buffered(row.len())
    }

    #[inline]
    fn note_buffered(&mut self, bytes: usize) -> Result<()> {
        self.buffered += bytes;
        if self.buffered >= BUFFER_BYTES { self.write_buffers() } else { Ok(()) }
    }

    fn write_buffers(&mut self) -> Result<()> {
        let Bookmark { written, ends, .. } = &mut self.bookmark;
        for ((buffer, extent), end) in self.buffers.iter_mut().zip(&mut written.extents).zip(ends) {
            if buffer.is_empty() {
                continue;
            }
            if extent.bytes.end + buffer.len() as u64 > *end {
                return Err(Error::writing(&self.name, "it was given more rows than were counted"));
            }
            self.file
                .write_at(buffer, extent.bytes.end)
                .map_err(|error| Error::writing(&self.name, error))?;
            extent.append(buffer);
            self.cached += buffer.len();
            buffer.clear();
        }
        self.buffered = 0;
        if self.cached >= WRITE_BACK_BYTES {
            self.cached = 0;
            self.file.start_sync();
        }
        Ok(())
    }

    /// Puts the rows so far on disk.
    pub fn checkpoint(&mut self) -> Result<Bookmark> {
        self.write_buffers()?;
        self.file.sync().map_err(|error| Error::writing(&self.name, error))?;
        Ok(self.bookmark.clone())
    }

    /// Puts the last rows on disk, closes the file, and says whether all of it reads back as it should.
    pub fn finish(mut self) -> Result<bool> {
        self.write_buffers()?;
        let Self { file, reader, name, bookmark: Bookmark { written, ends, .. }, .. } = self;
        if !written.extents.iter().map(|extent| extent.bytes.end).eq(ends) {
            return Err(Error::writing(&name, "it was given fewer rows than were counted"));
        }
        let close = || -> io::Result<bool> {
            if !written.place.is_empty() {
                file.write_at(&written.encode(), written.place.start)?;
            }
            file.sync()?;
            file.close()?;
            written.hold(&*reader)
        };
        close().map_err(|error| Error::writing(&name, error))
    }
}

//! Fills an HDF5 file with rows whose number and size are known beforehand.
//!
//! HDF5 lays out contiguous datasets and closes the file. Their content is then written as plain
//! bytes, so a crash cannot damage the file's structure, and the filling can be taken up again.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hdf5::dataset::{AllocTime, FillTime};
use hdf5::types::{FloatSize, IntSize, TypeDescriptor};
use rustix::fs::{Advice, fadvise};
use serde::{Deserialize, Serialize};
use spidercube_engine::{Scalar, Schema, Value};

use crate::{Attribute, Dataset, Error, Result, Source, Tally, set_text};

/// Rows are dealt out to the datasets' buffers until these hold this much together.
const BUFFER_BYTES: usize = 2 << 20;

/// The disk is set to work after this much, so that little is left for the sync at the end.
const WRITE_BACK_BYTES: usize = 16 << 20;

/// What a file holds beside its rows.
#[derive(Clone, Debug, Default)]
pub struct Header {
    /// Attributes of the root.
    pub attributes: Vec<(String, Attribute)>,
    /// Datasets of bytes.
    pub attachments: Vec<(String, Vec<u8>)>,
}

/// How far a [`ColumnFile`] has been filled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bookmark {
    rows: i64,
    cursors: Vec<Cursor>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Cursor {
    /// Where in the file the dataset's next byte goes, and where it ends.
    next: u64,
    end: u64,
    /// The count that offsets and indices go on from.
    total: i64,
}

/// A file being filled. Write it under a temporary name.
pub struct ColumnFile {
    file: File,
    path: PathBuf,
    schema: Schema,
    sources: Vec<Source>,
    bookmark: Bookmark,
    buffers: Vec<Vec<u8>>,
    buffered: usize,
    cached: usize,
    /// The start and end of each column of the current row, and how many numbers it has.
    spans: Vec<(usize, usize, usize)>,
}

impl ColumnFile {
    /// Makes or replaces a file with room for exactly the rows of `tally`.
    pub fn create(
        path: &Path,
        schema: &Schema,
        datasets: &[Dataset],
        tally: &Tally,
        header: &Header,
    ) -> Result<Self> {
        let cursors =
            lay_out(path, schema, datasets, tally, header).map_err(|error| Error::writing(path, error))?;
        let mut file = Self::reopen(path, schema, datasets, Bookmark { rows: 0, cursors })?;
        for (source, buffer) in file.sources.iter().zip(&mut file.buffers) {
            if matches!(source, Source::Offsets(_) | Source::RunningSum(_)) {
                buffer.extend(0_i64.to_le_bytes());
            }
        }
        Ok(file)
    }

    /// Goes on from a [`checkpoint`](Self::checkpoint).
    pub fn reopen(path: &Path, schema: &Schema, datasets: &[Dataset], bookmark: Bookmark) -> Result<Self> {
        Ok(Self {
            file: File::options().write(true).open(path).map_err(|error| Error::writing(path, error))?,
            path: path.to_owned(),
            schema: schema.clone(),
            sources: datasets.iter().map(|dataset| dataset.source).collect(),
            bookmark,
            buffers: vec![Vec::new(); datasets.len()],
            buffered: 0,
            cached: 0,
            spans: vec![(0, 0, 0); schema.0.len()],
        })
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
        let Bookmark { rows, cursors } = &mut self.bookmark;
        for ((source, buffer), Cursor { total, .. }) in
            self.sources.iter().zip(&mut self.buffers).zip(cursors)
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
        self.buffered += row.len();
        if self.buffered >= BUFFER_BYTES { self.write_buffers() } else { Ok(()) }
    }

    fn write_buffers(&mut self) -> Result<()> {
        for (buffer, cursor) in self.buffers.iter_mut().zip(&mut self.bookmark.cursors) {
            if cursor.next + buffer.len() as u64 > cursor.end {
                return Err(Error::writing(&self.path, "it was given more rows than were counted"));
            }
            self.file.write_all_at(buffer, cursor.next).map_err(|error| Error::writing(&self.path, error))?;
            cursor.next += buffer.len() as u64;
            buffer.clear();
        }
        self.cached += std::mem::take(&mut self.buffered);
        if self.cached >= WRITE_BACK_BYTES {
            self.cached = 0;
            // Linux answers this advice by starting to write the dirty pages.
            let _ = fadvise(&self.file, 0, None, Advice::DontNeed);
        }
        Ok(())
    }

    /// Puts the rows so far on disk.
    pub fn checkpoint(&mut self) -> Result<Bookmark> {
        self.write_buffers()?;
        self.file.sync_data().map_err(|error| Error::writing(&self.path, error))?;
        Ok(self.bookmark.clone())
    }

    /// Writes the last rows and closes the file, which is not yet synced.
    pub fn finish(mut self) -> Result<()> {
        self.write_buffers()?;
        let is_full = self.bookmark.cursors.iter().all(|cursor| cursor.next == cursor.end);
        is_full
            .then_some(())
            .ok_or_else(|| Error::writing(&self.path, "it was given fewer rows than were counted"))
    }
}

fn lay_out(
    path: &Path,
    schema: &Schema,
    datasets: &[Dataset],
    tally: &Tally,
    header: &Header,
) -> hdf5::Result<Vec<Cursor>> {
    hdf5::silence_errors(true);
    let file = hdf5::File::with_options().with_fapl(|access| access.file_locking(false)).create(path)?;
    header.attributes.iter().try_for_each(|(name, value)| value.write(&file, name))?;
    for (name, bytes) in &header.attachments {
        let dataset =
            file.new_dataset_builder().obj_track_times(false).with_data(bytes).create(name.as_str())?;
        set_text(&dataset, "units", "")?;
    }
    let cursors = datasets.iter().map(|Dataset { name, units, source }| {
        let (scalar, shape) = (source.element(schema), source.shape(tally));
        let bytes = (shape.iter().product::<usize>() * scalar.width()) as u64;
        let builder = file.new_dataset_builder().obj_track_times(false).no_chunk();
        let builder = builder.alloc_time(Some(AllocTime::Early)).fill_time(FillTime::Never);
        let dataset = builder.empty_as(hdf5_type(scalar)).shape(shape).create(name.as_str())?;
        set_text(&dataset, "units", units)?;
        let next = dataset.offset().or((bytes == 0).then_some(0)).ok_or("HDF5 gave a dataset no place")?;
        Ok(Cursor { next, end: next + bytes, total: 0 })
    });
    let cursors = cursors.collect::<hdf5::Result<_>>()?;
    file.flush()?;
    file.close().map(|()| cursors)
}

fn hdf5_type(scalar: Scalar) -> TypeDescriptor {
    let size = IntSize::from_int(scalar.width()).expect("every width is an integer's");
    match scalar {
        Scalar::Bool => TypeDescriptor::Boolean,
        Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64 => TypeDescriptor::Integer(size),
        Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64 => TypeDescriptor::Unsigned(size),
        Scalar::F32 => TypeDescriptor::Float(FloatSize::U4),
        Scalar::F64 => TypeDescriptor::Float(FloatSize::U8),
    }
}

//! Writes an HDF5 file of growing columns, in large pieces and bounded memory.
//!
//! [`spidercube_files::Frame`] must know every size beforehand, which an importer or a simulation does not.

use std::any::Any;
use std::path::Path;

use hdf5::dataset::FillTime;
use hdf5::{Dataset, File, H5Type};
use spidercube_tracking::Detector;

use crate::header::{self, Provenance};
use crate::{Error, Result};
use spidercube_files::PendingFile;

/// The size of an HDF5 chunk, and so of a column's buffer.
const CHUNK_BYTES: usize = 1 << 18;

/// A column's path in the file, and its units.
type Label = (&'static str, &'static str);

pub struct GrowingColumns {
    // In the order of dropping: HDF5 lets go of the file before it is removed.
    columns: Vec<(&'static str, Box<dyn Buffered>)>,
    file: File,
    pending: PendingFile,
    /// Columns are filled in the same order again and again, so the search for one starts after the last.
    last: usize,
}

impl GrowingColumns {
    pub fn create(path: &Path, force: bool, detector: &Detector, provenance: &Provenance) -> Result<Self> {
        let pending = PendingFile::create(path, force, &provenance.inputs)?;
        let file = spidercube_files::without_locks()
            .with_fapl(|access| access.chunk_cache(1, 0, 1.0))
            .create(pending.temporary_path())
            .and_then(|file| header::write(&file, detector, provenance).map(|()| file))
            .map_err(|error| Error::writing(path, error))?;
        Ok(Self { columns: Vec::new(), file, pending, last: 0 })
    }

    /// Appends to a column, which its first use creates.
    pub fn put<T: H5Type + Copy + Send>(
        &mut self,
        label: Label,
        values: impl Iterator<Item = T>,
    ) -> Result<()> {
        self.fill(label, |column| values.for_each(|value| column.buffer.push(value)))
    }

    /// The same from whole slices.
    pub fn put_slices<'a, T: H5Type + Copy + Send>(
        &mut self,
        label: Label,
        slices: impl Iterator<Item = &'a [T]>,
    ) -> Result<()> {
        self.fill(label, |column| slices.for_each(|slice| column.buffer.extend_from_slice(slice)))
    }

    /// Appends the ends of lists of the given lengths to a column of offsets, which starts with 0.
    pub fn put_offsets(&mut self, name: &'static str, lengths: impl Iterator<Item = usize>) -> Result<()> {
        self.fill((name, ""), |column: &mut Column<i64>| {
            if column.written == 0 && column.buffer.is_empty() {
                column.buffer.push(0);
            }
            column.buffer.extend(lengths.map(|length| {
                column.total += length as i64;
                column.total
            }));
        })
    }

    fn fill<T: H5Type + Copy + Send>(
        &mut self,
        label: Label,
        fill: impl FnOnce(&mut Column<T>),
    ) -> Result<()> {
        let count = self.columns.len();
        let known = (self.last + 1..count).chain(0..count).find(|&index| self.columns[index].0 == label.0);
        self.last = known.unwrap_or(count);
        if known.is_none() {
            let column = Column::<T> { label, buffer: Vec::new(), dataset: None, written: 0, total: 0 };
            self.columns.push((label.0, Box::new(column)));
        }
        let column: &mut dyn Any = self.columns[self.last].1.as_mut();
        let column: &mut Column<T> = column.downcast_mut().expect("a column keeps its type");
        fill(column);
        column.write(&self.file, false).map_err(|error| Error::writing(self.pending.path(), error))
    }

    /// Writes what is buffered, closes the file and gives it its name.
    pub fn finish(self) -> Result<()> {
        let Self { columns, file, pending, .. } = self;
        let closed = columns.into_iter().try_for_each(|(_, mut column)| column.write(&file, true));
        closed
            .and_then(|()| file.flush())
            .and_then(|()| file.close())
            .map_err(|error| Error::writing(pending.path(), error))?;
        pending.commit()
    }
}

trait Buffered: Any + Send {
    /// Writes the buffer's whole chunks, or at the `end` all of it.
    fn write(&mut self, file: &File, end: bool) -> hdf5::Result<()>;
}

struct Column<T> {
    label: Label,
    buffer: Vec<T>,
    dataset: Option<Dataset>,
    /// Rows in the file.
    written: usize,
    /// The last offset, in a column of offsets.
    total: i64,
}

impl<T: H5Type + Copy + Send> Buffered for Column<T> {
    fn write(&mut self, file: &File, end: bool) -> hdf5::Result<()> {
        if !end && size_of_val(&self.buffer[..]) < CHUNK_BYTES {
            return Ok(());
        }
        let (chunk, buffered) = (CHUNK_BYTES / size_of::<T>(), self.buffer.len());
        let rows = if end { buffered } else { buffered - buffered % chunk };
        let dataset = match &mut self.dataset {
            Some(dataset) => dataset,
            unmade => {
                // A column that ends within its first chunk takes only the room that it needs.
                let builder = file.new_dataset::<T>().fill_time(FillTime::Never).obj_track_times(false);
                let builder =
                    if end { builder.no_chunk().shape(rows) } else { builder.chunk(chunk).shape(0..) };
                let dataset = builder.create(self.label.0)?;
                spidercube_files::set_text(&dataset, "units", self.label.1)?;
                unmade.insert(dataset)
            }
        };
        let range = self.written..self.written + rows;
        if dataset.is_chunked() {
            dataset.resize(range.end)?;
        }
        if rows > 0 {
            dataset.write_slice(&self.buffer[..rows], range)?;
        }
        self.buffer.drain(..rows);
        self.written += rows;
        Ok(())
    }
}

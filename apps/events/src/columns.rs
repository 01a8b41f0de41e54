//! Writes an HDF5 file of growing columns, in large pieces and bounded memory.

use std::any::Any;
use std::path::Path;

use hdf5::dataset::FillTime;
use hdf5::{Dataset, File, H5Type};
use ndarray::ArrayView2;
use spidercube_tracking::Detector;

use crate::header::{self, Provenance};
use crate::{Error, Result};
use spidercube_files::PendingFile;

/// The size of an HDF5 chunk, and so of a column's buffer.
const CHUNK_BYTES: usize = 1 << 18;

/// A column's path in the file, and its units.
pub type Label = (&'static str, &'static str);

pub struct Columns {
    // In the order of dropping: HDF5 lets go of the file before it is removed.
    columns: Vec<(&'static str, Box<dyn Buffered>)>,
    pub file: File,
    pending: PendingFile,
    /// Columns are filled in the same order again and again, so the search for one starts after the last.
    last: usize,
}

impl Columns {
    pub fn create(
        path: &Path,
        force: bool,
        kind: &str,
        detector: &Detector,
        provenance: &Provenance,
    ) -> Result<Self> {
        let pending = PendingFile::create(path, force, &provenance.inputs)?;
        hdf5::silence_errors(true);
        let file = File::with_options()
            .with_fapl(|access| access.file_locking(false).chunk_cache(1, 0, 1.0))
            .create(pending.temporary_path())
            .and_then(|file| header::write(&file, kind, detector, provenance).map(|()| file))
            .map_err(|error| Error::writing(path, error))?;
        Ok(Self { columns: Vec::new(), file, pending, last: 0 })
    }

    /// Appends to a column, which its first use creates.
    pub fn put<T: H5Type + Copy + Send>(
        &mut self,
        label: Label,
        values: impl Iterator<Item = T>,
    ) -> Result<()> {
        self.put_rows(label, 1, values)
    }

    /// The same for a column of `width` values a row.
    pub fn put_rows<T: H5Type + Copy + Send>(
        &mut self,
        label: Label,
        width: usize,
        values: impl Iterator<Item = T>,
    ) -> Result<()> {
        self.fill(label, width, |column| values.for_each(|value| column.buffer.push(value)))
    }

    /// The same from whole slices.
    pub fn put_slices<'a, T: H5Type + Copy + Send>(
        &mut self,
        label: Label,
        width: usize,
        slices: impl Iterator<Item = &'a [T]>,
    ) -> Result<()> {
        self.fill(label, width, |column| slices.for_each(|slice| column.buffer.extend_from_slice(slice)))
    }

    /// Appends the ends of lists of the given lengths to a column of offsets, which starts with 0.
    pub fn put_offsets(&mut self, name: &'static str, lengths: impl Iterator<Item = usize>) -> Result<()> {
        self.fill((name, ""), 1, |column: &mut Column<i64>| {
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
        width: usize,
        fill: impl FnOnce(&mut Column<T>),
    ) -> Result<()> {
        let count = self.columns.len();
        let known = (self.last + 1..count).chain(0..count).find(|&index| self.columns[index].0 == label.0);
        self.last = known.unwrap_or(count);
        if known.is_none() {
            let column =
                Column::<T> { label, width, buffer: Vec::new(), dataset: None, written: 0, total: 0 };
            self.columns.push((label.0, Box::new(column)));
        }
        let column: &mut dyn Any = self.columns[self.last].1.as_mut();
        let column: &mut Column<T> = column.downcast_mut().expect("a column keeps its type");
        fill(column);
        column.write(&self.file, false).map_err(|error| self.failure(error))
    }

    pub fn failure(&self, cause: hdf5::Error) -> Error {
        Error::writing(self.pending.path(), cause)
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
    width: usize,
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
        let (width, chunk) = (self.width, CHUNK_BYTES / size_of::<T>() / self.width);
        let buffered = self.buffer.len() / width;
        let rows = if end { buffered } else { buffered - buffered % chunk };
        let shape = |rows: usize| if width == 1 { vec![rows] } else { vec![rows, width] };
        let dataset = match &mut self.dataset {
            Some(dataset) => dataset,
            unmade => {
                // A column that ends within its first chunk takes only the room that it needs.
                let builder = file.new_dataset::<T>().fill_time(FillTime::Never).obj_track_times(false);
                let builder = match (end, width) {
                    (true, _) => builder.no_chunk().shape(shape(rows)),
                    (false, 1) => builder.chunk(chunk).shape(0..),
                    (false, _) => builder.chunk((chunk, width)).shape((0.., width)),
                };
                let dataset = builder.create(self.label.0)?;
                spidercube_files::set_text(&dataset, "units", self.label.1)?;
                unmade.insert(dataset)
            }
        };
        let (range, values) = (self.written..self.written + rows, &self.buffer[..rows * width]);
        if dataset.is_chunked() {
            dataset.resize(shape(range.end))?;
        }
        match (rows, width) {
            (0, _) => {}
            (_, 1) => dataset.write_slice(values, range)?,
            _ => dataset.write_slice(ArrayView2::from_shape((rows, width), values)?, (range, ..))?,
        }
        self.buffer.drain(..rows * width);
        self.written += rows;
        Ok(())
    }
}

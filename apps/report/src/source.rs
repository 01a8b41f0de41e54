//! Reads an HDF5 file's columns a piece at a time.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5::H5Type;
use spidercube_files::{Error, Result, open_hdf5, root_cause};

/// Rows read at once.
const PIECE: usize = 1 << 17;

pub struct Source {
    pub path: PathBuf,
    file: hdf5::File,
}

/// The N + 1 offsets of some consecutive lists.
pub struct Offsets(Vec<usize>);

impl Offsets {
    pub fn count(&self) -> usize {
        self.0.len() - 1
    }

    /// The rows of all the lists.
    pub fn span(&self) -> Range<usize> {
        self.0[0]..self.0[self.count()]
    }

    /// Where each list lies within the span.
    pub fn lists(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.windows(2).map(|ends| ends[0] - self.0[0]..ends[1] - self.0[0])
    }
}

impl Source {
    pub fn open_if_hdf5(path: &Path) -> Result<Option<Self>> {
        // Opening a pipe would wait for its writer.
        if !path.metadata().map_err(|error| Error::input(path, error))?.is_file() {
            return Err(Error::input(path, "this is no plain file"));
        }
        match open_hdf5(path).map_err(root_cause) {
            Ok(file) => Ok(Some(Self { path: path.to_owned(), file })),
            Err(cause) if cause.contains("signature") => Ok(None),
            Err(cause) => Err(Error::input(path, format!("cannot open it as HDF5: {cause}"))),
        }
    }

    pub fn refuse(&self, cause: impl Display) -> Error {
        Error::input(&self.path, cause)
    }

    pub fn text(&self, attribute: &str) -> Option<String> {
        spidercube_files::text(&self.file, attribute)
    }

    pub fn integer(&self, attribute: &str) -> Option<i64> {
        self.file.attr(attribute).ok()?.read_scalar().ok()
    }

    pub fn has(&self, name: &str) -> bool {
        self.file.dataset(name).is_ok()
    }

    pub fn rows(&self, name: &str) -> Result<usize> {
        self.with(name, |dataset| Ok(dataset.shape().first().copied().unwrap_or(0)))
    }

    pub fn read<T: H5Type>(&self, name: &str, rows: Range<usize>) -> Result<Vec<T>> {
        if rows.end > self.rows(name)? {
            return Err(self.refuse(format!("`{name}` has fewer than the {} rows that it needs", rows.end)));
        }
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        self.with(name, |dataset| Ok(dataset.read_slice_1d(rows)?.into_raw_vec_and_offset().0))
    }

    /// Rows of a dataset of `WIDTH` columns.
    pub fn read_matrix<const WIDTH: usize>(
        &self,
        name: &str,
        rows: Range<usize>,
    ) -> Result<Vec<[f64; WIDTH]>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let flat: Vec<f64> = self
            .with(name, |dataset| Ok(dataset.read_slice_2d((rows, 0..WIDTH))?.into_raw_vec_and_offset().0))?;
        Ok(flat.as_chunks().0.to_vec())
    }

    pub fn offsets(&self, name: &str, lists: Range<usize>) -> Result<Offsets> {
        let offsets: Vec<i64> = self.read(name, lists.start..lists.end + 1)?;
        if offsets[0] < 0 || !offsets.is_sorted() {
            return Err(self.refuse(format!("`{name}` must not decrease")));
        }
        Ok(Offsets(offsets.into_iter().map(|offset| offset as usize).collect()))
    }

    /// The offsets of the next lists from `first` on: at least one, and together of about `most` rows.
    pub fn next_lists(&self, name: &str, first: usize, most: usize) -> Result<Offsets> {
        let lists = self.rows(name)?.saturating_sub(1).max(first + 1);
        let Offsets(mut offsets) = self.offsets(name, first..lists.min(first + most))?;
        offsets.truncate(offsets.partition_point(|&offset| offset - offsets[0] <= most).max(2));
        Ok(Offsets(offsets))
    }

    /// Cuts a dataset's rows, but for the last `spared`, into ranges that fit into memory.
    pub fn pieces(&self, name: &str, spared: usize) -> Result<impl Iterator<Item = Range<usize>> + use<>> {
        let rows = self.rows(name)?.saturating_sub(spared);
        Ok((0..rows).step_by(PIECE).map(move |start| start..rows.min(start + PIECE)))
    }

    fn with<T>(&self, name: &str, call: impl FnOnce(&hdf5::Dataset) -> hdf5::Result<T>) -> Result<T> {
        let dataset = self
            .file
            .dataset(name)
            .map_err(|_| self.refuse(format!("the dataset `{name}` is missing or damaged")))?;
        call(&dataset).map_err(|error| self.refuse(format!("cannot read `{name}`: {}", root_cause(error))))
    }
}

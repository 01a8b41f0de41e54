//! Reads any column of an HDF5 file by its name, a piece at a time.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5::H5Type;
use spidercube_files::root_cause;

use crate::source_column::{SourceColumn, check_ascent};
use crate::{Error, Result};

/// Rows read at once.
const PIECE: usize = 1 << 17;

/// An HDF5 file that is open for reading. Its errors name it.
#[derive(Clone)]
pub struct ColumnReader {
    path: PathBuf,
    pub(crate) file: hdf5::File,
}

/// The N + 1 offsets of some consecutive lists.
pub struct Offsets(Vec<usize>);

impl Offsets {
    pub(crate) fn count(&self) -> usize {
        self.0.len() - 1
    }

    /// The rows of all the lists.
    pub(crate) fn span(&self) -> Range<usize> {
        self.0[0]..self.0[self.count()]
    }

    /// Where each list lies within the span.
    pub fn lists(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.windows(2).map(|ends| ends[0] - self.0[0]..ends[1] - self.0[0])
    }
}

impl ColumnReader {
    /// Opens a file read-only and without locks.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_if_hdf5(path)?.ok_or_else(|| Error::input(path, "this is not an HDF5 file"))
    }

    /// The same, but gives `None` for a file of another format.
    pub fn open_if_hdf5(path: &Path) -> Result<Option<Self>> {
        let refuse = |cause: &str| Err(Error::input(path, cause));
        let metadata = path.metadata().map_err(|error| Error::input(path, error))?;
        // Opening a pipe would wait for its writer.
        if !metadata.is_file() {
            return refuse(if metadata.is_dir() { "this is a directory" } else { "this is no plain file" });
        }
        match spidercube_files::open_hdf5(path).map_err(root_cause) {
            Ok(file) => Ok(Some(Self { path: path.to_owned(), file })),
            Err(_) if metadata.len() == 0 => refuse("the file is empty"),
            Err(cause) if cause.contains("truncated") => {
                refuse("the file is truncated; copy or make it again")
            }
            Err(cause) if cause.contains("signature") => Ok(None),
            Err(cause) => refuse(&format!("cannot open it as HDF5: {cause}")),
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The error that it is bad input for this cause.
    pub fn refuse(&self, cause: impl Display) -> Error {
        Error::input(&self.path, cause)
    }

    /// A text attribute of the root.
    pub fn text(&self, attribute: &str) -> Option<String> {
        spidercube_files::text(&self.file, attribute)
    }

    /// Whether the file has this dataset.
    pub fn has(&self, name: &str) -> bool {
        self.file.dataset(name).is_ok()
    }

    /// The length of a column.
    pub fn rows(&self, name: &str) -> Result<usize> {
        Ok(self.column(name)?.rows)
    }

    /// Some rows of a column, which must have them.
    pub fn read<T: H5Type>(&self, name: &str, rows: Range<usize>) -> Result<Vec<T>> {
        let column = self.column(name)?;
        if rows.end > column.rows {
            return Err(self.refuse(format!("`{name}` has fewer than the {} rows that it needs", rows.end)));
        }
        column.read(rows).map_err(|cause| self.refuse(cause))
    }

    /// The same rows of several columns of a group.
    pub fn read_each<const N: usize>(
        &self,
        group: &str,
        names: [&str; N],
        rows: Range<usize>,
    ) -> Result<[Vec<f64>; N]> {
        let mut columns = [const { Vec::new() }; N];
        for (column, name) in columns.iter_mut().zip(names) {
            *column = self.read(&format!("{group}/{name}"), rows.clone())?;
        }
        Ok(columns)
    }

    /// Rows of a dataset of `WIDTH` columns.
    pub(crate) fn read_matrix<const WIDTH: usize>(
        &self,
        name: &str,
        rows: Range<usize>,
    ) -> Result<Vec<[f64; WIDTH]>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let matrix = self.file.dataset(name).and_then(|dataset| dataset.read_slice_2d((rows, 0..WIDTH)));
        let matrix =
            matrix.map_err(|error| self.refuse(format!("cannot read `{name}`: {}", root_cause(error))))?;
        Ok(matrix.into_raw_vec_and_offset().0.as_chunks().0.to_vec())
    }

    /// Those of some lists, from a column of offsets.
    pub fn offsets(&self, name: &str, lists: Range<usize>) -> Result<Offsets> {
        let offsets: Vec<i64> = self.read(name, lists.start..lists.end + 1)?;
        check_ascent(name, lists.start, 0, &offsets).map_err(|cause| self.refuse(cause))?;
        Ok(Offsets(offsets.into_iter().map(|offset| offset as usize).collect()))
    }

    /// The offsets of the next lists from `first` on: at least one, and together of about `most` rows.
    pub(crate) fn next_lists(&self, name: &str, first: usize, most: usize) -> Result<Offsets> {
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

    /// Every event, from the blocks that `read` gives for their first rows. It ends after its first error.
    pub(crate) fn events<T>(
        &self,
        read: fn(&Self, usize) -> Result<Vec<T>>,
    ) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
        let (file, events, mut next) = (self.clone(), self.rows("events/id")?, 0);
        let blocks = std::iter::from_fn(move || {
            let block = (next < events).then(|| read(&file, next))?;
            next = block.as_ref().map_or(events, |block| next + block.len());
            Some(block.map_or_else(|error| vec![Err(error)], |block| block.into_iter().map(Ok).collect()))
        });
        Ok(blocks.flatten())
    }

    fn column(&self, name: &str) -> Result<SourceColumn> {
        SourceColumn::open(&self.file, name, None).map_err(|cause| self.refuse(cause))
    }
}

//! One checked column of an input file, which users may have written in any numeric type.

use std::ops::Range;

use hdf5::types::TypeDescriptor;
use hdf5::{Dataset, File, H5Type};

use spidercube_files::root_cause;

/// Offsets are checked in pieces of this many.
const PIECE: usize = 1 << 16;

/// Errors are causes, to which the reader adds the file's name.
type Result<T> = std::result::Result<T, String>;

pub struct SourceColumn {
    name: &'static str,
    dataset: Dataset,
    kind: TypeDescriptor,
    pub rows: usize,
}

impl SourceColumn {
    fn open(file: &File, name: &'static str, rows: Option<usize>) -> Result<Self> {
        let dataset =
            file.dataset(name).map_err(|_| format!("the dataset `{name}` is missing or damaged"))?;
        let kind = dataset
            .dtype()
            .and_then(|kind| kind.to_descriptor())
            .map_err(|_| format!("`{name}` holds no numbers"))?;
        match (&dataset.shape()[..], rows) {
            (&[found], Some(rows)) if found != rows => {
                Err(format!("`{name}` has {found} rows, but needs {rows}"))
            }
            (&[rows], _) => Ok(Self { name, dataset, kind, rows }),
            (shape, _) => Err(format!("`{name}` must have one dimension, but its shape is {shape:?}")),
        }
    }

    /// A column of integers, of the given length if there is one.
    pub fn integers(file: &File, name: &'static str, rows: Option<usize>) -> Result<Self> {
        let column = Self::open(file, name, rows)?;
        // An empty list has no type of its own in Python.
        if column.is_integer() || column.rows == 0 {
            Ok(column)
        } else {
            Err(format!("`{name}` must hold integers, but holds {}", column.kind))
        }
    }

    /// A column of lengths in mm.
    pub fn lengths(file: &File, name: &'static str, rows: usize) -> Result<Self> {
        let column = Self::open(file, name, Some(rows))?;
        if !column.is_integer() && !matches!(column.kind, TypeDescriptor::Float(_)) {
            return Err(format!("`{name}` must hold numbers, but holds {}", column.kind));
        }
        match spidercube_files::text(&column.dataset, "units") {
            Some(units) if units != "mm" => Err(format!("`{name}` is in '{units}', but must be in mm")),
            _ => Ok(column),
        }
    }

    /// A column of offsets that cuts `items` rows into lists; into `lists` of them, if that is given.
    pub fn offsets(
        file: &File,
        name: &'static str,
        lists: Option<usize>,
        items: Option<usize>,
    ) -> Result<(Self, usize)> {
        let column = Self::integers(file, name, lists.map(|lists| lists.saturating_add(1)))?;
        let mut last = 0;
        for start in (0..column.rows.max(1)).step_by(PIECE) {
            let piece: Vec<i64> = column.read(start..column.rows.min(start + PIECE))?;
            if start == 0 && piece.first() != Some(&0) {
                return Err(format!("`{name}` must start with 0"));
            }
            for (row, offset) in (start..).zip(piece) {
                if offset < last {
                    return Err(format!(
                        "`{name}` must not decrease, but row {row} is {offset}, after {last}"
                    ));
                }
                last = offset;
            }
        }
        match items {
            Some(items) if last as usize != items => {
                Err(format!("`{name}` ends with {last}, but there are {items} rows to share out"))
            }
            _ => Ok((column, last as usize)),
        }
    }

    fn is_integer(&self) -> bool {
        matches!(self.kind, TypeDescriptor::Integer(_) | TypeDescriptor::Unsigned(_))
    }

    pub fn read<T: H5Type>(&self, rows: Range<usize>) -> Result<Vec<T>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        match self.dataset.read_slice_1d(rows) {
            Ok(values) => Ok(values.into_raw_vec_and_offset().0),
            Err(error) => Err(format!("cannot read `{}`: {}", self.name, root_cause(error))),
        }
    }

    /// Ids, of which none may be negative.
    pub fn read_ids(&self, rows: Range<usize>) -> Result<Vec<u64>> {
        if let TypeDescriptor::Unsigned(_) = self.kind {
            return self.read(rows);
        }
        let negative = |row, id| format!("`{}` must not be negative, but row {row} is {id}", self.name);
        let ids = self.read::<i64>(rows.clone())?.into_iter().zip(rows);
        ids.map(|(id, row)| u64::try_from(id).map_err(|_| negative(row, id))).collect()
    }

    /// Numbers of layers, modules or hits. One out of range becomes the largest, which nothing has.
    pub fn read_indices(&self, rows: Range<usize>) -> Result<Vec<u32>> {
        if let TypeDescriptor::Unsigned(_) = self.kind {
            return self.read(rows);
        }
        Ok(self.read::<i64>(rows)?.into_iter().map(|index| index.try_into().unwrap_or(u32::MAX)).collect())
    }
}

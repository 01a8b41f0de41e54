//! One checked column of an input file, which users may have written in any numeric type.

use std::ops::Range;

use hdf5::types::{FloatSize, TypeDescriptor};
use hdf5::{Dataset, File, H5Type, Hyperslab, SliceOrIndex};

use spidercube_files::{hdf5_version, only_string, root_cause};

use crate::faults::Faults;

/// Offsets are checked in pieces of this many.
const PIECE: usize = 1 << 16;
/// A column without chunks is searched for damage in pieces of this many rows, about a disk's sector.
const SECTOR: usize = 512;
/// What a `units` attribute of lengths may say.
const MILLIMETRES: [&str; 6] = ["", "mm", "millimeter", "millimeters", "millimetre", "millimetres"];

/// Errors are causes, to which the reader adds the file's name.
type Result<T> = std::result::Result<T, String>;

pub struct SourceColumn {
    name: String,
    dataset: Dataset,
    kind: TypeDescriptor,
    dimensions: usize,
    /// The dimension along which the rows run. Any others have the length 1, as in a table of one column.
    axis: usize,
    pub rows: usize,
}

impl SourceColumn {
    pub fn open(file: &File, name: &str, rows: Option<usize>) -> Result<Self> {
        let dataset = open_dataset(file, name)?;
        // Floats of 2 and 16 bytes have no descriptor, but HDF5 converts them like any other.
        let kind = dataset.dtype().ok().and_then(|kind| {
            let odd_float = || kind.conv_to::<f64>().map(|_| TypeDescriptor::Float(FloatSize::U8));
            kind.to_descriptor().ok().or_else(odd_float)
        });
        let kind = kind.ok_or_else(|| format!("`{name}` holds no numbers"))?;
        if let Some(filter) = dataset.filters().iter().find(|filter| !filter.is_available()) {
            return Err(format!(
                "`{name}` needs the HDF5 filter {}, which is not installed; \
                 write it with gzip or lzf, or set HDF5_PLUGIN_PATH to the filter's folder",
                filter.id()
            ));
        }
        let (shape, found) = (dataset.shape(), dataset.size());
        if shape.iter().filter(|&&length| length != 1).count() > 1 {
            return Err(format!("`{name}` must have one dimension, but its shape is {shape:?}"));
        }
        if let Some(rows) = rows.filter(|&rows| rows != found) {
            return Err(format!("`{name}` has {found} rows, but needs {rows}"));
        }
        let axis = shape.iter().position(|&length| length != 1).unwrap_or(0);
        Ok(Self { name: name.to_owned(), dataset, kind, dimensions: shape.len(), axis, rows: found })
    }

    /// A column of integers, of the given length if there is one.
    pub fn integers(file: &File, name: &str, rows: Option<usize>) -> Result<Self> {
        let column = Self::open(file, name, rows)?;
        // An empty list has no type of its own in Python.
        if column.is_integer() || column.rows == 0 {
            Ok(column)
        } else {
            Err(format!("`{name}` must hold integers, but holds {}", column.kind))
        }
    }

    /// A column of lengths in mm.
    pub fn lengths(file: &File, name: &str, rows: usize) -> Result<Self> {
        let column = Self::open(file, name, Some(rows))?;
        if !column.is_integer() && !matches!(column.kind, TypeDescriptor::Float(_)) {
            return Err(format!("`{name}` must hold numbers, but holds {}", column.kind));
        }
        match column.dataset.attr("units").ok().as_deref().map(only_string) {
            Some(None) => Err(format!("the attribute `units` of `{name}` must be the text 'mm'")),
            Some(Some(units)) if !MILLIMETRES.contains(&units.trim().to_lowercase().as_str()) => {
                Err(format!("`{name}` is in '{units}', but must be in mm"))
            }
            _ => Ok(column),
        }
    }

    /// A column of offsets that cuts `items` rows into lists; into `lists` of them, if that is given.
    pub fn offsets(
        file: &File,
        name: &str,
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
            last = check_ascent(name, start, last, &piece)?;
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
        let along = |axis| if axis == self.axis { rows.clone().into() } else { SliceOrIndex::Index(0) };
        let values = match self.dimensions {
            0 => self.dataset.read_raw(),
            dimensions => {
                (self.dataset.read_slice_1d(Hyperslab::from(Vec::from_iter((0..dimensions).map(along)))))
                    .map(|values| values.into_raw_vec_and_offset().0)
            }
        };
        values.map_err(|error| format!("cannot read `{}`: {}", self.name, root_cause(error)))
    }

    /// Some of a checked column of offsets. HDF5 would clear a megabyte to convert them.
    pub fn read_offsets(&self, rows: Range<usize>) -> Result<Vec<u64>> {
        Ok(self.read(rows)?.into_iter().map(i64::cast_unsigned).collect())
    }

    /// The rows, with 0 for those that cannot be read, which go into `faults`.
    pub fn salvage<T: H5Type + Clone + Default>(&self, rows: Range<usize>, faults: &mut Faults) -> Vec<T> {
        self.read(rows.clone()).unwrap_or_else(|_| {
            // A chunk fails as a whole, so one try for each finds the same rows wherever the reading began.
            let chunk = self.dataset.chunk().map_or(SECTOR, |shape| shape[self.axis]);
            let mut values = Vec::with_capacity(rows.len());
            for start in (rows.start - rows.start % chunk..rows.end).step_by(chunk) {
                let piece = start.max(rows.start)..rows.end.min(start + chunk);
                values.extend(self.read(piece.clone()).unwrap_or_else(|cause| {
                    faults.damaged(piece.clone(), cause);
                    vec![T::default(); piece.len()]
                }));
            }
            values
        })
    }

    /// Ids. A negative one is a fault, and becomes 0.
    pub fn ids(&self, rows: Range<usize>, faults: &mut Faults) -> Vec<u64> {
        if let TypeDescriptor::Unsigned(_) = self.kind {
            return self.salvage(rows, faults);
        }
        let ids = self.salvage::<i64>(rows.clone(), faults).into_iter().zip(rows);
        ids.map(|(id, row)| u64::try_from(id).inspect_err(|_| faults.bad_value(row)).unwrap_or(0)).collect()
    }

    /// Numbers of layers, modules or hits. One out of range becomes the largest, which nothing has.
    pub fn indices(&self, rows: Range<usize>, faults: &mut Faults) -> Vec<u32> {
        if let TypeDescriptor::Unsigned(_) = self.kind {
            return self.salvage(rows, faults);
        }
        self.salvage::<i64>(rows, faults)
            .into_iter()
            .map(|index| index.try_into().unwrap_or(u32::MAX))
            .collect()
    }
}

/// An older HDF5 cannot tell a newer one's layout of a dataset from damage.
pub fn open_dataset(file: &File, name: &str) -> Result<Dataset> {
    file.dataset(name).map_err(|_| match file.link_exists(name) {
        false => format!("the dataset `{name}` is missing or damaged"),
        true => format!(
            "`{name}` is damaged, no dataset, or too new for HDF5 {}; in h5py, leave out libver='latest'",
            hdf5_version()
        ),
    })
}

/// Checks that the offsets from row `first` on go on from `last` without decreasing, and gives the new last.
pub fn check_ascent(name: &str, first: usize, last: i64, offsets: &[i64]) -> Result<i64> {
    (first..).zip(offsets).try_fold(last, |last, (row, &offset)| match offset < last {
        true => Err(format!("`{name}` must not decrease, but row {row} is {offset}, after {last}")),
        false => Ok(offset),
    })
}

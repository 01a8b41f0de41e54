//! Columns of the results that are added up instead of stored.

mod cell;
mod file;

use serde::{Deserialize, Serialize};
use spidercube::{ColumnType, Failure, Scalar, Schema, Value};
use spidercube_files::Array;

use cell::Cell;
pub(crate) use file::SumsFile;

/// The totals of every number of the summed columns, or nothing before the first term.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sums(Vec<Cell>);

/// The columns of the results, and the positions of those that are sums, in order.
#[derive(Clone, Copy)]
pub(crate) struct Summed<'a>(pub &'a Schema, pub &'a [usize]);

impl Summed<'_> {
    fn counts(self) -> impl Iterator<Item = usize> {
        self.1.iter().map(move |&at| self.0.0[at].fixed_count().expect("a sum has a shape"))
    }

    /// Appends a row to `rows`, with its arrays that are summed left empty.
    pub fn strip(self, mut row: &[u8], rows: &mut Vec<u8>) {
        for (at, column) in self.0.0.iter().enumerate() {
            let content;
            (content, row) = column.kind.split(row);
            let is_dropped = matches!(column.kind, ColumnType::Array(_)) && self.1.contains(&at);
            column.kind.append(if is_dropped { &[] } else { content }, rows);
        }
    }
}

impl Sums {
    pub fn add_row(&mut self, summed: Summed<'_>, row: &[u8]) {
        self.0.resize(summed.counts().sum(), Cell::default());
        let mut cells = self.0.iter_mut();
        for &column in summed.1 {
            let (scalar, content) = (summed.0.0[column].kind.element(), summed.0.content(row, column));
            for (bytes, cell) in content.chunks_exact(scalar.width()).zip(&mut cells) {
                match scalar.read(bytes) {
                    Value::Float(term) => cell.add_float(term),
                    Value::Int(term) => cell.add_integer(term),
                    Value::Bytes(_) => unreachable!("it has read a number"),
                }
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), Cell::default());
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| own.add(*other));
    }

    /// The name, shape and numbers of each column's dataset.
    pub fn arrays(mut self, summed: Summed<'_>) -> Result<Vec<(String, Vec<usize>, Array)>, Failure> {
        fn integers<T: TryFrom<i128>>(cells: &[Cell]) -> Option<Vec<T>> {
            cells.iter().map(|cell| cell.integer().try_into().ok()).collect()
        }
        self.0.resize(summed.counts().sum(), Cell::default());
        let mut rest = &self.0[..];
        let arrays = summed.1.iter().zip(summed.counts()).map(|(&at, count)| {
            let (column, cells) = (&summed.0.0[at], rest.split_off(..count).expect("it has been counted"));
            let array = match column.kind.element() {
                Scalar::F32 | Scalar::F64 => Some(Array::F64(cells.iter().map(Cell::float).collect())),
                Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64 => integers(cells).map(Array::I64),
                _ => integers(cells).map(Array::U64),
            };
            let overflow = || {
                Failure::new(format!("the sum `{}` does not fit into 64 bits; make it a float", column.name))
            };
            Ok((column.name.clone(), column.shape.clone(), array.ok_or_else(overflow)?))
        });
        arrays.collect()
    }
}

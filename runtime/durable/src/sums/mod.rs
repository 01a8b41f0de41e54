//! Columns of the results that are added up instead of stored.

mod cell;
mod labelled;

use serde::{Deserialize, Serialize};
use spidercube::{ColumnType, Failure, Scalar, Schema, Value};
use spidercube_files::Array;

use cell::Cell;
use labelled::widest;
pub use labelled::{LabelledSums, Term};

/// The totals of every number of the summed columns, or nothing before the first term.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sums(Vec<Cell>, pub LabelledSums);

/// The columns of the results, and the positions of those that are sums, in order.
#[derive(Clone, Copy)]
pub(crate) struct Summed<'a>(pub &'a Schema, pub &'a [usize]);

impl Summed<'_> {
    fn counts(self) -> impl Iterator<Item = usize> {
        self.1.iter().map(move |&at| self.0.0[at].fixed_count().unwrap_or(0))
    }

    /// Appends a row to `rows`, with its arrays that are summed left empty.
    pub fn strip(self, mut row: &[u8], rows: &mut Vec<u8>) {
        for (at, column) in self.0.0.iter().enumerate() {
            let content;
            (content, row) = column.kind.split(row);
            let is_dropped = !matches!(column.kind, ColumnType::Scalar(_)) && self.1.contains(&at);
            column.kind.append(if is_dropped { &[] } else { content }, rows);
        }
    }
}

impl Sums {
    pub fn add_row(&mut self, summed: Summed<'_>, row: &[u8]) -> Result<(), Failure> {
        self.0.resize(summed.counts().sum(), Cell::default());
        let mut rest = &mut self.0[..];
        for (&column, count) in summed.1.iter().zip(summed.counts()) {
            let (cells, content) =
                (rest.split_off_mut(..count).expect("it has been counted"), summed.0.content(row, column));
            match summed.0.0[column].fixed_count() {
                Some(_) => add_numbers(cells, summed.0.0[column].kind.element(), content),
                None => self.1.add_terms(content)?,
            }
        }
        Ok(())
    }

    pub fn add(&mut self, other: &Self) {
        add_cells(&mut self.0, &other.0);
        self.1.add(&other.1);
    }

    /// The name, shape and numbers of the dataset of each column that has a shape.
    pub fn arrays(mut self, summed: Summed<'_>) -> Result<Vec<(String, Vec<usize>, Array)>, Failure> {
        self.0.resize(summed.counts().sum(), Cell::default());
        let mut rest = &self.0[..];
        let columns = summed.1.iter().map(|&at| &summed.0.0[at]);
        let arrays =
            columns.filter_map(|column| Some((column, column.fixed_count()?))).map(|(column, count)| {
                let array =
                    rounded(column.kind.element(), rest.split_off(..count).expect("it has been counted"));
                let overflow = || {
                    Failure::new(format!(
                        "the sum `{}` does not fit into 64 bits; make it a float",
                        column.name
                    ))
                };
                Ok((column.name.clone(), column.shape.clone(), array.ok_or_else(overflow)?))
            });
        arrays.collect()
    }
}

#[inline]
fn add_numbers(cells: &mut [Cell], scalar: Scalar, numbers: &[u8]) {
    for (bytes, cell) in numbers.chunks_exact(scalar.width()).zip(cells) {
        match scalar.read(bytes) {
            Value::Float(term) => cell.add_float(term),
            Value::Int(term) => cell.add_integer(term),
            Value::Bytes(_) => unreachable!("it has read a number"),
        }
    }
}

fn add_cells(own: &mut Vec<Cell>, other: &[Cell]) {
    own.resize(own.len().max(other.len()), Cell::default());
    own.iter_mut().zip(other).for_each(|(own, other)| own.add(*other));
}

/// The totals of such numbers, unless one overflows.
fn rounded(scalar: Scalar, cells: &[Cell]) -> Option<Array> {
    let words = cells.iter().map(|cell| match widest(scalar) {
        Scalar::F64 => Some(cell.float().to_le_bytes()),
        Scalar::I64 => cell.integer().try_into().ok().map(i64::to_le_bytes),
        _ => cell.integer().try_into().ok().map(u64::to_le_bytes),
    });
    Some(Array(widest(scalar), words.collect::<Option<Vec<_>>>()?.into_flattened().into()))
}

//! Says how the rows of a table become flat datasets, and so how long those will be.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use spidercube_engine::{Column, ColumnType, Scalar, Schema};

/// One dataset of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dataset {
    /// Its path in the file.
    pub name: String,
    /// Its `units` attribute.
    pub units: String,
    /// What it holds.
    pub source: Source,
}

/// What a dataset holds, by the positions of columns in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The numbers of a column, row after row. A column with a shape gives it to the dataset, behind the rows.
    Values(usize),
    /// The same as a matrix of this width.
    Matrix(usize, usize),
    /// 0, and then where each row's numbers of this column end.
    Offsets(usize),
    /// 0, and then the running sum of the integers of this column.
    RunningSum(usize),
    /// The first column's number, once for each number of the second.
    Repeated(usize, usize),
    /// The row's position in the file, once for each number of this column.
    RowNumbers(usize),
    /// The first column's integers, which index the row's own numbers of the second, as indices into all those.
    Indices(usize, usize),
}

impl Dataset {
    /// A dataset with these units.
    pub fn new(name: &str, units: &str, source: Source) -> Self {
        Self { name: name.to_owned(), units: units.to_owned(), source }
    }

    /// A dataset `NAME` for each column of single numbers or with a shape, and `NAME/values` and
    /// `NAME/offsets` for each other.
    pub fn for_each_column(schema: &Schema) -> Vec<Self> {
        let datasets = schema.0.iter().enumerate().flat_map(|(at, column)| match column.fixed_count() {
            Some(_) => vec![Self::new(&column.name, "", Source::Values(at))],
            None => vec![
                Self::new(&format!("{}/values", column.name), "", Source::Values(at)),
                Self::new(&format!("{}/offsets", column.name), "", Source::Offsets(at)),
            ],
        });
        datasets.collect()
    }

    /// Whether the rows can be read back from these datasets well enough to fill them again.
    pub fn hold_whole_rows(datasets: &[Self], schema: &Schema) -> bool {
        let has = |source| datasets.iter().any(|dataset| dataset.source == source);
        datasets.iter().flat_map(|dataset| dataset.source.columns()).all(|at| {
            has(Source::Values(at)) && (schema.0[at].fixed_count().is_some() || has(Source::Offsets(at)))
        })
    }

    /// Says why rows of these columns cannot fill some datasets, if they cannot.
    pub fn check(datasets: &[Self], schema: &Schema) -> Result<(), String> {
        let mut names = BTreeSet::new();
        datasets.iter().try_for_each(|Self { name, source, .. }| {
            let checked =
                if names.insert(name) { source.check(schema) } else { Err("is given twice".to_owned()) };
            checked.map_err(|problem| format!("dataset `{name}` {problem}"))
        })
    }
}

impl Source {
    /// The columns that it is made from. They are the same if there is one.
    pub fn columns(self) -> [usize; 2] {
        match self {
            Self::Repeated(first, second) | Self::Indices(first, second) => [first, second],
            Self::Values(only)
            | Self::Matrix(only, _)
            | Self::Offsets(only)
            | Self::RunningSum(only)
            | Self::RowNumbers(only) => [only; 2],
        }
    }

    fn check(self, schema: &Schema) -> Result<(), String> {
        let [first, second] = self.columns().map(|at| {
            schema.0.get(at).ok_or_else(|| format!("names column {at}, counted from 0, of only {schema}"))
        });
        let Column { name, kind, .. } = first?;
        second?;
        match self {
            Self::Matrix(_, 0) => Err("is a matrix of width 0".to_owned()),
            Self::RunningSum(_) | Self::Indices(..)
                if matches!(kind.element(), Scalar::F32 | Scalar::F64) =>
            {
                Err(format!("needs integers, and column `{name}` is {kind}"))
            }
            Self::Repeated(..) if !matches!(kind, ColumnType::Scalar(_)) => {
                Err(format!("repeats a single number, and column `{name}` is {kind}"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn element(self, schema: &Schema) -> Scalar {
        match self {
            Self::Values(column) | Self::Matrix(column, _) | Self::Repeated(column, _) => {
                schema.0[column].kind.element()
            }
            _ => Scalar::I64,
        }
    }

    pub(crate) fn shape(self, schema: &Schema, tally: &Tally) -> Vec<usize> {
        let numbers = |column: usize| tally.numbers(column) as usize;
        match self {
            Self::Values(column) if !schema.0[column].shape.is_empty() => {
                [&[tally.rows as usize], &schema.0[column].shape[..]].concat()
            }
            Self::Matrix(column, width) => vec![numbers(column) / width, width],
            Self::Offsets(_) => vec![tally.rows as usize + 1],
            Self::RunningSum(column) => vec![numbers(column) + 1],
            Self::Values(column)
            | Self::Repeated(_, column)
            | Self::RowNumbers(column)
            | Self::Indices(column, _) => {
                vec![numbers(column)]
            }
        }
    }
}

/// Counts rows, and the numbers in each of their columns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// How many rows.
    pub rows: u64,
    pub(crate) numbers: Vec<u64>,
}

impl Tally {
    /// How many numbers, or bytes of text, a column has in all.
    pub fn numbers(&self, column: usize) -> u64 {
        self.numbers.get(column).copied().unwrap_or(0)
    }

    /// Counts an encoded row.
    pub fn count(&mut self, schema: &Schema, mut row: &[u8]) {
        self.rows += 1;
        self.numbers.resize(schema.0.len(), 0);
        for (column, numbers) in schema.0.iter().zip(&mut self.numbers) {
            let content;
            (content, row) = column.kind.split(row);
            *numbers += (content.len() >> column.kind.element().width().trailing_zeros()) as u64;
        }
    }

    /// Counts what `other` has counted.
    pub fn add(&mut self, other: &Self) {
        self.rows += other.rows;
        self.numbers.resize(self.numbers.len().max(other.numbers.len()), 0);
        self.numbers.iter_mut().zip(&other.numbers).for_each(|(own, other)| *own += other);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dataset_that_its_columns_cannot_fill_is_named() {
        let column = |(name, kind): (&str, &str)| Column::new(name, kind.parse().unwrap());
        let schema = Schema([("id", "u8"), ("x", "f32[]")].map(column).into());
        for (source, phrase) in [
            (Source::Values(2), "`bad` names column 2"),
            (Source::Indices(0, 7), "`bad` names column 7"),
            (Source::Matrix(1, 0), "width 0"),
            (Source::RunningSum(1), "needs integers, and column `x` is f32[]"),
            (Source::Indices(1, 0), "needs integers"),
            (Source::Repeated(1, 0), "a single number"),
        ] {
            let problem = Dataset::check(&[Dataset::new("bad", "", source)], &schema).unwrap_err();
            assert!(problem.contains(phrase), "{problem}");
        }
        let twice =
            [Source::Repeated(0, 1), Source::Matrix(1, 3)].map(|source| Dataset::new("a", "", source));
        assert_eq!(Dataset::check(&twice, &schema), Err("dataset `a` is given twice".into()));
    }
}

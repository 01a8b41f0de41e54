//! Where a row lies in each dataset, so that a file can be filled from any row on.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use spidercube_engine::{Scalar, Schema, Value};

use crate::{ColumnReader, Dataset, Result, Source, Tally};

/// All that the datasets need to know of the rows before one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// Counts those rows.
    pub tally: Tally,
    /// The total of each column that has a [`Source::RunningSum`].
    pub running_sums: BTreeMap<usize, i64>,
}

impl Position {
    /// That of the first row.
    pub fn first(datasets: &[Dataset]) -> Self {
        let summed = datasets.iter().filter_map(|dataset| match dataset.source {
            Source::RunningSum(column) => Some((column, 0)),
            _ => None,
        });
        Self { tally: Tally::default(), running_sums: summed.collect() }
    }

    /// That after the rows of `file` which `tally` counts.
    pub fn in_file(file: &ColumnReader, datasets: &[Dataset], tally: Tally) -> Result<Self> {
        let mut running_sums = BTreeMap::new();
        for Dataset { name, source, .. } in datasets {
            if let Source::RunningSum(column) = *source {
                let start = 8 * tally.numbers(column);
                let sum = file.bytes(&file.place_of(name, Scalar::I64)?, start..start + 8)?;
                running_sums.insert(column, sum.try_into().map_or(0, i64::from_le_bytes));
            }
        }
        Ok(Self { tally, running_sums })
    }

    /// Moves past an encoded row.
    pub fn pass(&mut self, schema: &Schema, row: &[u8]) {
        self.tally.count(schema, row);
        for (&column, sum) in &mut self.running_sums {
            let rest = schema.0[..column].iter().fold(row, |rest, earlier| earlier.kind.split(rest).1);
            let kind = schema.0[column].kind;
            *sum = integers(kind.element(), kind.split(rest).0).fold(*sum, i64::wrapping_add);
        }
    }

    /// Moves past the rows that come before `other`.
    pub fn add(&mut self, other: &Self) {
        self.tally.add(&other.tally);
        for (column, sum) in &mut self.running_sums {
            *sum = sum.wrapping_add(other.running_sums[column]);
        }
    }

    /// How many bytes the rows before it have in a dataset.
    pub fn offset(&self, schema: &Schema, source: Source) -> u64 {
        let numbers = match source {
            Source::Offsets(_) => self.tally.rows,
            Source::Repeated(_, column) => self.tally.numbers(column),
            _ => self.tally.numbers(source.columns()[0]),
        };
        numbers * source.element(schema).width() as u64
    }

    /// Where those bytes lie in a file that has just those rows. `None` if it has others.
    pub fn place_in(
        &self,
        file: &ColumnReader,
        schema: &Schema,
        Dataset { name, source, .. }: &Dataset,
    ) -> Result<Option<Range<u64>>> {
        let place = file.place_of(name, source.element(schema))?;
        let start = place.start + source.preamble().len() as u64;
        Ok((start + self.offset(schema, *source) == place.end).then_some(start..place.end))
    }

    /// The count that a dataset of offsets, indices or row numbers goes on from.
    pub(crate) fn count(&self, source: Source) -> i64 {
        match source {
            Source::Offsets(column) | Source::Indices(_, column) => self.tally.numbers(column) as i64,
            Source::RunningSum(column) => self.running_sums[&column],
            Source::RowNumbers(_) => self.tally.rows as i64,
            Source::Values(_) | Source::Matrix(..) | Source::Repeated(..) => 0,
        }
    }
}

impl Source {
    /// What a dataset has before its first row.
    pub(crate) fn preamble(self) -> &'static [u8] {
        if matches!(self, Self::Offsets(_) | Self::RunningSum(_)) { &[0; 8] } else { &[] }
    }
}

/// The content of a column of counts or indices.
pub(crate) fn integers(scalar: Scalar, content: &[u8]) -> impl Iterator<Item = i64> {
    content.chunks_exact(scalar.width()).map(move |bytes| match scalar.read(bytes) {
        Value::Int(value) => value as i64,
        _ => unreachable!("counts and indices are integers"),
    })
}

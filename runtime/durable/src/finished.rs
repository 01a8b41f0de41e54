//! Reads a result back, as the next job of a pipeline does.

use std::path::Path;

use spidercube::{Failure, Number, Record, Row, Schema};
use spidercube_files::{ColumnReader, Dataset, RealDisk};

use crate::LabelledSums;
use crate::store::{SUMS_ANNEX, Stamp};
use crate::sums::Sums;

/// A result file whose rows have been checked against its checksums.
pub struct Finished(ColumnReader);

impl Finished {
    /// Opens the output of durable work that has the default datasets.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Failure> {
        let path = path.as_ref();
        let file = ColumnReader::open(&RealDisk, path)?;
        if file.attribute(Stamp::NAME).is_none() {
            return Err(Failure::bad_input(format!("{} is no result of durable work", path.display())));
        }
        file.check_rows().map_err(Failure::from).map(|()| Self(file))
    }

    /// Its rows in the order of their keys, read a block at a time. They have `columns`, which are
    /// any of the results' but the sums.
    pub fn records<'a>(
        &'a self,
        columns: &'a Schema,
    ) -> Result<impl Iterator<Item = Result<Record, Failure>> + 'a, Failure> {
        let blocks = self.0.rows(columns, &Dataset::for_each_column(columns))?;
        let (mut left, mut block) = (0..blocks.rows(), Vec::new().into_iter());
        Ok(std::iter::from_fn(move || {
            if block.len() == 0 && !left.is_empty() {
                match blocks.read(left.clone()) {
                    Ok(rows) => (left.start, block) = (left.start + rows.len() as u64, rows.into_iter()),
                    Err(error) => {
                        left.start = left.end;
                        return Some(Err(Failure::from(error)));
                    }
                }
            }
            block.next().map(|row| Ok(Record(row)))
        }))
    }

    /// The same as structs, all at once.
    pub fn rows<R: Row>(&self) -> Result<Vec<R>, Failure> {
        let mut columns = R::schema();
        for column in columns.0.iter_mut().filter(|column| column.fixed_count().is_none()) {
            column.shape =
                self.shape(&column.name).and_then(|shape| shape.get(1..)).unwrap_or_default().to_vec();
        }
        self.records(&columns)?.map(|row| Ok(row?.to())).collect()
    }

    /// An attribute of its root that is text.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.0.attribute(name)
    }

    /// The sums of its [terms](crate::Term).
    pub fn labelled_sums(&self) -> Result<LabelledSums, Failure> {
        let annexes = self.0.annexes()?;
        let bytes = annexes.map(|annexes| self.0.whole(&annexes[SUMS_ANNEX])).transpose()?;
        let is_intact = self.0.is_intact()?;
        let sums = bytes.filter(|_| is_intact).and_then(|bytes| postcard::from_bytes::<Sums>(&bytes).ok());
        let path = self.0.path().display();
        sums.map(|sums| sums.1).ok_or_else(|| {
            Failure::bad_input(format!("{path} is damaged, or has been edited since it was made"))
        })
    }

    /// The shape of a dataset.
    pub fn shape(&self, dataset: &str) -> Option<&[usize]> {
        self.0.datasets().find(|(name, _)| *name == dataset).map(|(_, shape)| shape)
    }

    /// All the numbers of a dataset. Those of a sum are `f64`, `i64` or `u64`.
    pub fn numbers<T: Number>(&self, dataset: &str) -> Result<Vec<T>, Failure> {
        let bytes = self.0.place_of(dataset, T::SCALAR).and_then(|place| self.0.whole(&place));
        Ok(bytemuck::pod_collect_to_vec(&bytes?))
    }
}

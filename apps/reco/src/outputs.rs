//! The tables that a worker's results go into.

use spidercube::{Error, Failure, Handle, Job, Record, Schema, Table};

pub(crate) const COPIES: &str = "copies";

#[derive(Clone, Copy)]
pub(crate) struct Outputs {
    results: Table<Record>,
    /// For another program to analyse.
    copies: Option<Table<Record>>,
}

impl Outputs {
    /// Declares the table of copies, if the layout has one.
    pub fn declare(job: &mut Job<'_>, results: Table<Record>, columns: &Schema) -> Result<Self, Failure> {
        let has_copies = job.layout().tables().contains_key(COPIES);
        let copies = has_copies.then(|| job.records(COPIES, Some(columns))).transpose()?;
        Ok(Self { results, copies })
    }

    pub fn insert(&mut self, handle: &Handle<'_>, rows: &[Record]) -> Result<(), Error> {
        handle.insert_batch(self.results, rows)?;
        match self.copies.map_or(Ok(()), |copies| handle.insert_batch(copies, rows)) {
            // An analysis that has seen enough does not end the reconstruction.
            Err(Error::Abandoned(_)) => self.copies = None,
            copied => copied?,
        }
        Ok(())
    }
}

//! What every thread that stores a run's results knows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use spidercube::{Failure, Schema, Value};
use spidercube_engine::Filter;
use spidercube_files::{Dataset, Header};

use super::segment::{ReadError, Segment};
use crate::folder::{DAMAGED, Folder, JobFile, SEGMENT};
use crate::parts::Outputs;
use crate::set_aside::SetAside;
use crate::{Totals, cannot};

pub(crate) struct Plan {
    pub folder: Folder,
    pub outputs: Outputs,
    pub job: JobFile,
    pub run: u64,
    pub rank: u32,
    pub schema: Schema,
    pub key: usize,
    /// What is added to the keys of a live run, to put them after those of earlier ones.
    pub first_key: u64,
    pub keep: Filter,
    pub count_by: Option<usize>,
    pub datasets: Vec<Dataset>,
    pub header: Header,
    pub set_aside: SetAside,
    pub segments_made: AtomicU64,
}

impl Plan {
    /// Whether a retry could change the part.
    pub fn awaits_retry(&self, part: u64) -> bool {
        !self.outputs.are_live()
            && self.outputs.keys(part).is_some_and(|keys| self.set_aside.range(keys).next().is_some())
    }

    pub fn key_of(&self, schema: &Schema, row: &[u8], column: usize) -> Result<u64, Failure> {
        self.placed(integer(schema, row, column))
    }

    pub fn placed(&self, key: i128) -> Result<u64, Failure> {
        let placed = u64::try_from(key).ok().and_then(|key| key.checked_add(self.first_key));
        placed.ok_or_else(|| {
            Failure::new(format!("a row has the key {key}, and keys of durable work count up from 0"))
        })
    }

    pub(super) fn new_segment(&self, part: u64, stands_in: bool, first_key: u64, totals: Totals) -> Segment {
        let name = format!(
            "{first_key}-{}-{}-{}.{SEGMENT}",
            self.run,
            self.rank,
            self.segments_made.fetch_add(1, Relaxed)
        );
        Segment { name, job: self.job.started, part, stands_in, first_key, totals, ..Segment::default() }
    }

    /// A segment that is found damaged during a run is left to the next, which verifies them all.
    pub(super) fn read_failure(&self, error: ReadError) -> Failure {
        match error {
            ReadError::Other(failure) => failure,
            ReadError::Damaged(name, cause) => Failure {
                status: Failure::STOPPED,
                message: format!(
                    "{} is damaged ({cause}); resume the job to redo its rows",
                    self.folder.path(&name).display()
                ),
            },
        }
    }
}

/// Takes a damaged segment out of the work, and keeps it to be looked at.
pub(crate) fn put_away(folder: &Folder, name: &str) -> Result<(), Failure> {
    let path = folder.path(name);
    std::fs::rename(&path, path.with_extension(DAMAGED)).map_err(|error| cannot("rename", &path, error))
}

/// An integer column of an encoded row.
pub(crate) fn integer(schema: &Schema, row: &[u8], column: usize) -> i128 {
    match schema.value(row, column) {
        Value::Int(value) => value,
        _ => unreachable!("the column was checked to hold integers"),
    }
}

#[cfg(test)]
impl Plan {
    pub fn for_test(path: &std::path::Path) -> (Self, crate::claim::Claim) {
        let (folder, schema) = (Folder(path.to_owned()), Schema::default());
        let claim = crate::claim::Claim::take(&folder).unwrap();
        let plan = Self {
            outputs: Outputs::new(path.join("out.h5"), crate::Parts::One),
            job: JobFile {
                identity: Default::default(),
                started: 1,
                replaces: false,
                is_retrying: false,
                stage: crate::folder::Stage::Working,
            },
            run: claim.run,
            rank: 0,
            key: 0,
            first_key: 0,
            keep: Filter::bind(spidercube::ALL, &schema).unwrap(),
            count_by: None,
            datasets: Vec::new(),
            header: Header::default(),
            set_aside: SetAside::default(),
            segments_made: 0.into(),
            folder,
            schema,
        };
        (plan, claim)
    }
}

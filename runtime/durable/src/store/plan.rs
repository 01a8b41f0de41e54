//! What every thread that stores a run's results knows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spidercube::{Failure, Schema, Value};
use spidercube_engine::Filter;
use spidercube_files::{Dataset, Header};

use super::entries::{ReadError, Segment};
use super::segment::SegmentWriter;
use super::sums_file::SumsFile;
use crate::Totals;
use crate::folder::{FAULT, Folder, JobFile, SEGMENT};
use crate::parts::Outputs;
use crate::set_aside::SetAside;
use crate::sums::Summed;

pub(crate) struct Plan {
    pub folder: Folder,
    pub outputs: Outputs,
    pub job: JobFile,
    /// 0 if it has no claim on the folder.
    pub run: u64,
    pub rank: u32,
    /// The ranks of the role that writes.
    pub writers: Vec<u32>,
    pub schema: Schema,
    pub key: usize,
    /// What is added to the keys of a live run, to put them after those of earlier ones.
    pub first_key: u64,
    pub keep: Filter,
    /// Columns: the one that results are counted by, those that [`Totals`] add up, and the sums.
    pub count_by: Option<usize>,
    pub added_up: Vec<usize>,
    pub sums: Vec<usize>,
    pub datasets: Vec<Dataset>,
    pub header: Header,
    pub derived: Option<crate::options::Derived>,
    pub set_aside: SetAside,
    pub pace: Pace,
    pub segments_made: AtomicU64,
}

/// The sizes of a writer's steps, which a simulation makes small.
pub(crate) struct Pace {
    pub commit_every: Duration,
    /// This many segments of one level become one of the next.
    pub fan_in: usize,
    /// A merge looks at the clock and the request to stop after this much, with an entry as 64 bytes more.
    pub step_bytes: usize,
    /// A segment is read, and indexed, in blocks of this size.
    pub block_bytes: usize,
    /// A merge takes on a further writer for each so much work.
    pub share_bytes: u64,
    /// No two writers write to the same page. This is the largest that a host has.
    pub page_bytes: u64,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            commit_every: Duration::from_secs(2),
            fan_in: 16,
            step_bytes: 1 << 20,
            block_bytes: 256 << 10,
            share_bytes: 8 << 20,
            page_bytes: 64 << 10,
        }
    }
}

/// The content of [`FAULT`]: a wrong result that may have been saved, and would pass for right in a rerun.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fault {
    /// `None` if it could be any.
    pub key: Option<u64>,
    pub message: String,
}

impl Plan {
    /// Whether a retry could change the part.
    pub fn awaits_retry(&self, part: u64) -> bool {
        !self.outputs.are_live()
            && self.outputs.keys(part).is_some_and(|keys| self.set_aside.range(keys).next().is_some())
    }

    /// The writer that looks after a part's old segments.
    pub fn keeper_of(&self, part: u64) -> u32 {
        self.writers[(part % self.writers.len() as u64) as usize]
    }

    pub fn summed(&self) -> Summed<'_> {
        Summed(&self.schema, &self.sums)
    }

    /// That of a result.
    pub fn key_of(&self, row: &[u8]) -> Result<u64, Failure> {
        self.placed(integer(&self.schema, row, self.key))
    }

    pub fn placed(&self, key: i128) -> Result<u64, Failure> {
        let placed = u64::try_from(key).ok().and_then(|key| key.checked_add(self.first_key));
        placed.ok_or_else(|| {
            Failure::new(format!("a row has the key {key}, and keys of durable work count up from 0"))
        })
    }

    pub(super) fn new_segment(&self, part: u64, stands_in: bool, first_key: u64, totals: Totals) -> Segment {
        let (claim, number) =
            (self.folder.claim().unwrap_or_default(), self.segments_made.fetch_add(1, Relaxed));
        let name = format!("{first_key}-{claim}-{}-{number}.{SEGMENT}", self.rank);
        let sums =
            (!self.sums.is_empty() && !stands_in).then(|| SumsFile::name(&self.folder, part, self.rank));
        Segment {
            name,
            job: self.job.started,
            part,
            stands_in,
            first_key,
            totals,
            sums,
            ..Segment::default()
        }
    }

    pub(super) fn write_segment(&self, segment: Segment) -> Result<SegmentWriter<'_>, Failure> {
        SegmentWriter::create(&self.folder, (&self.schema, &self.datasets), self.pace.block_bytes, segment)
    }

    /// Fails this run, and every later one that is no retry. The results of a live run are all there is.
    pub fn fault(&self, key: Option<u64>, message: String) -> Failure {
        let fault = Fault { key, message };
        match if self.outputs.are_live() { Ok(()) } else { self.folder.write(FAULT, &fault) } {
            Ok(()) => Failure::new(fault.message),
            Err(also) => Failure::new(format!("{}\n{also}", fault.message)),
        }
    }

    pub fn two_results(&self, key: u64) -> Failure {
        self.fault(
            Some(key),
            format!("key {key} has two results; each task needs a key of its own, and one result"),
        )
    }

    /// A file that is found damaged during a run is left to the next, which verifies them all.
    pub fn read_failure(&self, error: ReadError) -> Failure {
        match error {
            ReadError::Other(failure) => failure,
            ReadError::Doubled(key, _) => self.two_results(key),
            ReadError::Damaged(name, cause) => {
                self.folder.confirm().map_or_else(Failure::from, |()| Failure {
                    status: Failure::STOPPED,
                    message: format!(
                        "{} is damaged ({cause}); resume the job to redo its rows",
                        self.folder.path(&name).display()
                    ),
                })
            }
        }
    }
}

/// An integer column of an encoded row.
pub(crate) fn integer(schema: &Schema, row: &[u8], column: usize) -> i128 {
    match schema.value(row, column) {
        Value::Int(value) => value,
        _ => unreachable!("the column was checked to hold integers"),
    }
}

//! Looks at durable work from outside its job, and changes nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use spidercube::Failure;

use crate::blame::Strikes;
use crate::claim::is_held;
use crate::folder::{BOOKMARK, Folder, JOB, JobFile, SEGMENT, STATUS, Stage};
use crate::store::{Checkpoint, SegmentReader, Stamp};

/// The state of the work on an output.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// Whether the result is there.
    pub is_finished: bool,
    /// Whether all tasks are done and the result is not yet there.
    pub is_merging: bool,
    /// Whether a job is at work, if that can be seen from this host.
    pub is_running: Option<bool>,
    /// Where a running job keeps its status.
    pub status_file: PathBuf,
    /// The results in the work folder, or in a single finished file.
    pub saved: u64,
    /// The rows that are set aside, and what they did.
    pub set_aside: BTreeMap<u64, String>,
    /// What ended the last run, if it is over and rows were in hand.
    pub findings: Vec<String>,
    /// Changes whenever a run has brought the job nearer to its end.
    pub progress: String,
}

impl Inspection {
    /// `None` if the output has neither work nor a result.
    pub fn of(output: &Path) -> Result<Option<Self>, Failure> {
        let folder = Folder::of(output, output.is_dir());
        let Some(job) = folder.read::<JobFile>(JOB)? else {
            return Ok(Stamp::read(output).map(|stamp| Self {
                is_finished: true,
                is_running: Some(false),
                saved: stamp.totals.keys,
                progress: "finished".to_owned(),
                ..Self::default()
            }));
        };
        let segments =
            folder.list(SEGMENT)?.into_iter().filter_map(|name| SegmentReader::describe(&folder, &name).ok());
        let (saved, key_sum) = segments.fold((0, 0_u64), |(keys, sum), segment| {
            (keys + segment.totals.keys, sum.wrapping_add(segment.part * segment.totals.keys))
        });
        let merged: Vec<u64> = folder
            .list(BOOKMARK)?
            .iter()
            .filter_map(|name| Some(folder.read::<Checkpoint>(name).ok()??.last_key))
            .collect();
        let (is_running, (strikes, findings)) = (is_held(&folder)?, Strikes::judge(&folder)?);
        let marks: u32 = strikes.suspects.values().map(|suspect| suspect.strikes + suspect.doubts).sum();
        let files = if output.is_dir() { output.read_dir().map_or(0, Iterator::count) } else { 0 };
        Ok(Some(Self {
            is_finished: matches!(job.stage, Stage::Finished { .. }),
            is_merging: matches!(job.stage, Stage::Merging { .. }),
            is_running,
            status_file: folder.path(STATUS),
            saved,
            set_aside: strikes.set_aside(),
            findings,
            progress: format!(
                "{:?} saved={saved}/{key_sum} strikes={marks} merged={merged:?} files={files}",
                job.stage
            ),
        }))
    }
}

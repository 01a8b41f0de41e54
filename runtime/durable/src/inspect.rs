//! Looks at durable work from outside its job, and changes nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use spidercube::{Failure, TaskFailure};
use spidercube_files::{Claim, RealDisk};

use crate::Parts;
use crate::folder::{BASE, BOOKMARK, Folder, JOB, JobFile, SEGMENT, STATUS, Stage};
use crate::parts::{live_parts, numbered};
use crate::paths::is_folder;
use crate::set_aside;
use crate::store::{Bookmark, SegmentReader, Stamp};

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
    /// The results in the work folder and in the file that they grow, or in the result files once that has gone.
    pub saved: u64,
    /// The rows that are set aside, and what they did.
    pub set_aside: BTreeMap<u64, TaskFailure>,
    /// The settings of the work, or of the result once that has gone.
    pub settings: BTreeMap<String, String>,
    /// Changes whenever a run has brought the job nearer to its end.
    pub progress: String,
}

impl Inspection {
    /// `None` if the output has neither work nor a result.
    pub fn of(output: &Path) -> Result<Option<Self>, Failure> {
        let folder = Folder::of(Arc::new(RealDisk), output, is_folder(&RealDisk, output));
        let Some(job) = folder.read::<JobFile>(JOB)? else { return Self::of_results(output) };
        let segments =
            folder.list(SEGMENT)?.into_iter().filter_map(|name| SegmentReader::describe(&folder, &name).ok());
        let stamps = [output, &folder.path(BASE)].map(|path| Stamp::read(&RealDisk, path).ok().flatten());
        let is_base = |stamp: &Stamp| stamp.is_final && (stamp.job == job.started || !job.replaces);
        let base = stamps.into_iter().flatten().find(is_base).map_or(0, |stamp| stamp.totals.keys);
        let (saved, key_sum) = segments.fold((base, 0_u64), |(keys, sum), segment| {
            (keys + segment.totals.keys, sum.wrapping_add(segment.part * segment.totals.keys))
        });
        let merged: Vec<_> = folder
            .list(BOOKMARK)?
            .iter()
            .filter_map(|name| Some(Bookmark::read(&folder, name).ok()??.points))
            .collect();
        let (is_running, set_aside) = (Claim::is_held(&folder)?, set_aside::read(&folder)?);
        let (failed, files) = (set_aside.len(), files_of(output).len());
        Ok(Some(Self {
            is_finished: matches!(job.stage, Stage::Finished { .. }),
            is_merging: matches!(job.stage, Stage::Merging { .. }),
            is_running,
            status_file: folder.path(STATUS),
            saved,
            set_aside: set_aside.iter().map(|(&key, failed)| (key, failed.into())).collect(),
            progress: format!(
                "{:?} saved={saved}/{key_sum} failed={failed} merged={merged:?} files={files}",
                job.stage
            ),
            settings: job.identity.settings,
        }))
    }

    fn of_results(output: &Path) -> Result<Option<Self>, Failure> {
        // A file that is the whole result of its job belongs to no other output.
        let is_part =
            |stamp: &Stamp| stamp.identity.settings.get(Parts::SETTING) != Some(&Parts::One.describe());
        let stamps = match Stamp::read(&RealDisk, output)? {
            Some(stamp) => vec![stamp],
            None => files_of(output)
                .iter()
                .filter_map(|path| Stamp::read(&RealDisk, path).ok()?)
                .filter(is_part)
                .collect(),
        };
        let saved = stamps.iter().map(|stamp| stamp.totals.keys).sum();
        Ok(stamps.last().map(|last| Self {
            settings: last.identity.settings.clone(),
            is_finished: true,
            is_running: Some(false),
            saved,
            progress: format!("finished saved={saved} files={}", stamps.len()),
            ..Self::default()
        }))
    }
}

/// What may be the results of an output of several files: those in a folder, or the numbered ones beside it.
fn files_of(output: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = match output.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => {
            live_parts(&RealDisk, output).into_iter().flatten().map(|part| numbered(output, part)).collect()
        }
    };
    paths.retain(|path| path.is_file());
    paths
}

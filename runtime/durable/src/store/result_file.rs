//! Merges the segments of one part into its HDF5 file, in steps that a later run can go on from.

use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::{Attribute, Bookmark, ColumnFile, Header, open_hdf5, rename_synced, text};

use super::merge::Merge;
use super::segment::{ReadError, Segment};
use super::{COMMIT_EVERY, Plan};
use crate::folder::{Attachment, BOOKMARK, MERGING, from_json, to_json};
use crate::identity::Identity;
use crate::{Totals, claim, file_failure};

/// The clock and the request to stop are looked at after this many bytes, with an entry as 64 more.
const LOOK_EVERY: usize = 1 << 20;

/// The attribute `durable` of a result file.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub identity: Identity,
    /// When its job first started.
    pub job: u64,
    /// Otherwise rows are set aside, and its segments are kept.
    pub is_final: bool,
    pub totals: Totals,
}

impl Stamp {
    /// `None` for a file that durable work did not make.
    pub fn read(path: &Path) -> Option<Self> {
        let file = open_hdf5(path).ok()?;
        from_json(text(&file, "durable")?.as_bytes()).ok()
    }
}

/// The content of a `.bookmark` file.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    segments: Vec<String>,
    is_final: bool,
    /// The length of the file, which is fixed from the start.
    bytes: u64,
    pub last_key: u64,
    bookmark: Bookmark,
}

pub(crate) struct ResultFile<'a> {
    pub plan: &'a Plan,
    pub part: u64,
    pub segments: &'a [Segment],
    pub is_final: bool,
    pub run_record: Option<&'a str>,
    pub attached: &'a [Attachment],
}

impl ResultFile<'_> {
    /// Says whether the file is finished. It is not if `should_stop`, which is told whether a whole
    /// step has been made since the start.
    pub fn write(&self, should_stop: impl Fn(bool) -> bool) -> Result<bool, Failure> {
        self.merge(should_stop).map_err(|error| self.plan.read_failure(error))
    }

    fn merge(&self, should_stop: impl Fn(bool) -> bool) -> Result<bool, ReadError> {
        let Plan { folder, schema, datasets, .. } = self.plan;
        let (temporary, marker) =
            (folder.path(&format!("{}.{MERGING}", self.part)), format!("{}.{BOOKMARK}", self.part));
        let mut names: Vec<String> = self.segments.iter().map(|segment| segment.name.clone()).collect();
        names.sort_unstable();
        let fits = |earlier: &Checkpoint| {
            earlier.segments == names
                && earlier.is_final == self.is_final
                && temporary.metadata().is_ok_and(|metadata| metadata.len() == earlier.bytes)
                && Stamp::read(&temporary).is_some()
        };
        let (file, merged) = match folder.read(&marker).ok().flatten().filter(fits) {
            Some(Checkpoint { last_key, bookmark, .. }) => {
                log::info!("going on with the merge after key {last_key}");
                (ColumnFile::reopen(&temporary, schema, datasets, bookmark), Some(last_key))
            }
            None => {
                folder.remove(&marker)?;
                let totals: Totals = self.segments.iter().map(|segment| &segment.totals).sum();
                (
                    ColumnFile::create(
                        &temporary,
                        schema,
                        datasets,
                        &totals.kept,
                        &self.header(totals.clone())?,
                    ),
                    None,
                )
            }
        };
        let mut file = file.map_err(file_failure)?;
        let mut merge =
            Merge::new(folder, self.segments.iter().filter(|segment| Some(segment.last_key) > merged));
        let (mut saved_at, mut unlooked) = (Instant::now(), 0);
        while let Some((key, row)) = merge.next_entry()? {
            if Some(key) <= merged {
                continue;
            }
            row.map(|row| file.push(row)).transpose().map_err(file_failure)?;
            unlooked += 64 + row.map_or(0, <[u8]>::len);
            if unlooked < LOOK_EVERY {
                continue;
            }
            unlooked = 0;
            let is_due = saved_at.elapsed() >= COMMIT_EVERY;
            let stops = should_stop(is_due);
            if is_due || stops {
                claim::confirm(folder, self.plan.run)?;
                let bookmark = file.checkpoint().map_err(file_failure)?;
                folder.write(
                    &marker,
                    &Checkpoint {
                        segments: names.clone(),
                        is_final: self.is_final,
                        bytes: temporary.metadata().map_err(Failure::from)?.len(),
                        last_key: key,
                        bookmark,
                    },
                )?;
                saved_at = Instant::now();
            }
            if stops {
                return Ok(false);
            }
        }
        file.finish().map_err(file_failure)?;
        self.publish(&temporary)?;
        folder.remove(&marker)?;
        Ok(true)
    }

    fn publish(&self, temporary: &Path) -> Result<(), Failure> {
        let Plan { folder, outputs, job, run, .. } = self.plan;
        // Replace what a link points to, as writing through it would.
        let path = outputs.path(self.part);
        let path = path.canonicalize().unwrap_or(path);
        let is_own = || Stamp::read(&path).is_some_and(|stamp| stamp.job == job.started || !stamp.is_final);
        if !job.replaces && path.exists() && !is_own() {
            let message =
                format!("another program has made {} meanwhile; move it away and resume", path.display());
            return Err(Failure::bad_input(message));
        }
        claim::confirm(folder, *run)?;
        rename_synced(temporary, &path).map_err(file_failure)?;
        self.segments.iter().filter(|_| self.is_final).try_for_each(|segment| folder.remove(&segment.name))
    }

    fn header(&self, totals: Totals) -> Result<Header, Failure> {
        let Plan { job, outputs, set_aside, .. } = self.plan;
        let (mut header, identity) = (self.plan.header.clone(), outputs.identity(self.part, &job.identity));
        let inputs: Vec<&str> = identity.inputs.iter().map(|input| &*input.path).collect();
        let own = set_aside.iter().filter(|(key, _)| outputs.part_of(**key) == Some(self.part));
        let texts = [
            ("inputs", Some(inputs.join("\n"))),
            ("set_aside", Some(own.map(|(key, failure)| format!("{key} {}\n", failure.cause)).collect())),
            ("run_record", self.run_record.map(str::to_owned)),
            (
                "durable",
                Some(to_json(&Stamp { identity, job: job.started, is_final: self.is_final, totals })),
            ),
        ];
        header.attributes.extend(
            texts.into_iter().filter_map(|(name, text)| Some((name.to_owned(), Attribute::Text(text?)))),
        );
        header.attachments.extend_from_slice(self.attached);
        Ok(header)
    }
}

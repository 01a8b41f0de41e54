//! The HDF5 file of one part: what it is made from, what it says beside its rows, and how it gets its name.

use std::collections::BTreeSet;
use std::path::PathBuf;

use spidercube::{Bytes, Failure, Record};
use spidercube_files::{Attribute, Header, if_found, to_json};
use xxhash_rust::xxh3::xxh3_64;

use super::base::{Base, BaseFile};
use super::entries::{ReadError, Segment};
use super::merge::Merge;
use super::sources::{Sources, weight};
use super::sums_file::SumsFile;
use super::{Plan, Stamp, Team};
use crate::folder::{Attached, BASE, MERGING};
use crate::sums::Sums;
use crate::{Totals, cannot};

/// Each writer may hold a block of every segment, and one file gains nothing from more.
const MOST_WRITERS: usize = 64;

pub(crate) struct ResultFile<'a> {
    pub plan: &'a Plan,
    pub part: u64,
    pub base: Option<&'a Base>,
    pub segments: &'a [Segment],
    pub run_record: Option<&'a str>,
    pub attached: &'a Attached,
}

impl ResultFile<'_> {
    pub(super) fn is_final(&self) -> bool {
        !self.plan.awaits_retry(self.part)
    }

    pub(super) fn name(&self, extension: &str) -> String {
        format!("{}.{extension}", self.part)
    }

    /// What a link points to is replaced, as writing through it would.
    fn path(&self) -> PathBuf {
        let path = self.plan.outputs.path(self.part);
        path.canonicalize().unwrap_or(path)
    }

    fn set_aside(&self) -> String {
        let own =
            self.plan.set_aside.iter().filter(|(key, _)| self.plan.outputs.part_of(**key) == Some(self.part));
        own.map(|(key, failure)| format!("{key} {}\n", failure.cause)).collect()
    }

    pub(super) fn made_from(&self) -> u64 {
        let Plan { job, outputs, datasets, .. } = self.plan;
        let segments = BTreeSet::from_iter(self.segments.iter().map(|segment| &segment.name));
        let (base, identity) =
            (self.base.map(|base| (base.job, base.made_from)), outputs.identity(self.part, &job.identity));
        let all = (job.started, segments, base, self.set_aside(), identity.inputs.len(), identity.build);
        xxh3_64(
            &postcard::to_stdvec(&(all, format!("{datasets:?}"), &self.attached.datasets))
                .expect("it has a fixed structure"),
        )
    }

    /// Whether the output is already what a merge would make.
    pub fn is_current(&self) -> Result<bool, Failure> {
        let Plan { folder, job, .. } = self.plan;
        if self.is_final() {
            let is_whole = |base: &Base| !base.is_in_folder && base.inputs == job.identity.inputs.len();
            return Ok(self.segments.is_empty() && self.base.is_some_and(is_whole));
        }
        Ok(Stamp::read(folder.disk(), &self.path())?.is_some_and(|stamp| stamp.made_from == self.made_from()))
    }

    pub(super) fn totals(&self) -> Totals {
        self.segments.iter().map(|segment| &segment.totals).chain(self.base.map(|base| &base.totals)).sum()
    }

    /// How many writers of a team it has work for.
    pub fn writers(&self, team: &impl Team) -> usize {
        let shares = weight(self.plan, &self.totals()) / self.plan.pace.share_bytes;
        (shares as usize).clamp(1, team.writers().min(MOST_WRITERS))
    }

    /// Gives the sums too, as they are before rounding.
    pub(super) fn header(&self, sources: &Sources<'_>) -> Result<(Header, Vec<u8>), ReadError> {
        let (&Sources { keys, lists_keys, .. }, base) = (sources, sources.base.as_ref());
        let Plan { job, outputs, .. } = self.plan;
        let (mut header, mut identity) =
            (self.plan.header.clone(), outputs.identity(self.part, &job.identity));
        identity.libraries.add(self.attached.libraries.clone());
        let inputs = Vec::from_iter(identity.inputs.iter().map(|input| &*input.path)).join("\n");
        let (is_final, made_from) = (self.is_final(), self.made_from());
        let stamp = Stamp { identity, job: job.started, is_final, totals: self.totals(), keys, made_from };
        let texts = [
            ("inputs", Some(inputs)),
            ("set_aside", Some(self.set_aside())),
            ("run_record", self.run_record.map(str::to_owned)),
            (Stamp::NAME, Some(to_json(&stamp))),
        ];
        header.attributes.extend(
            texts.into_iter().filter_map(|(name, text)| Some((name.to_owned(), Attribute::Text(text?)))),
        );
        header.attachments.extend_from_slice(&self.attached.datasets);
        let sums = self.sums(base)?;
        let (unrounded, count) = (postcard::to_stdvec(&sums).map_err(Failure::from)?, stamp.totals.keys);
        if let Some((_, make)) = &self.plan.derived {
            header.arrays = make(self.rows(base)?, &sums.1)?;
        }
        header.arrays.extend(sums.arrays(self.plan.summed())?);
        header.annexes = vec![if lists_keys { 8 * count } else { 0 }, 8 * count, unrounded.len() as u64];
        Ok((header, unrounded))
    }

    fn rows(&self, base: Option<&BaseFile<'_>>) -> Result<Vec<Record>, ReadError> {
        let old = base.map(|base| base.entries(true)).transpose()?;
        let (mut merge, mut rows) = (Merge::new(&self.plan.folder, old, self.segments, true), Vec::new());
        while let Some(entry) = merge.next_entry()? {
            rows.extend(entry.row.map(|row| Record(Bytes::copy_from_slice(row))));
        }
        Ok(rows)
    }

    pub(super) fn sums_files(&self) -> BTreeSet<&String> {
        self.segments.iter().flat_map(|segment| &segment.sums).collect()
    }

    fn sums(&self, base: Option<&BaseFile<'_>>) -> Result<Sums, ReadError> {
        if self.plan.sums.is_empty() {
            return Ok(Sums::default());
        }
        let sums = base.map(BaseFile::sums).transpose()?.unwrap_or_default();
        let mut all = SumsFile { sums, ..SumsFile::default() };
        for name in self.sums_files() {
            all.add(SumsFile::read(&self.plan.folder, name)?);
        }
        let terms = self.segments.iter().filter(|segment| !segment.stands_in).map(|segment| &segment.name);
        if !all.segments.iter().eq(BTreeSet::from_iter(terms)) {
            return Err(Failure::new("the saved sums are not those of the saved keys; resume the job").into());
        }
        Ok(all.sums)
    }

    /// They go for good before their file does, or they could be taken to speak of the next.
    pub(super) fn remove_bookmarks(&self, names: &[String]) -> Result<(), Failure> {
        names.iter().try_for_each(|name| self.plan.folder.remove(name))?;
        if names.is_empty() { Ok(()) } else { Ok(self.plan.folder.sync()?) }
    }

    pub(super) fn publish(&self, bookmarks: &[String]) -> Result<(), Failure> {
        let (Plan { folder, job, .. }, path) = (self.plan, self.path());
        let disk = folder.disk();
        let is_replaceable = |stamp: Stamp| {
            stamp.job == job.started || !stamp.is_final || self.base.is_some_and(|base| base.job == stamp.job)
        };
        let exists = if_found(disk.size(&path)).map_err(|error| cannot("read", &path, error))?.is_some();
        if !job.replaces && exists && !Stamp::read(disk, &path)?.is_some_and(is_replaceable) {
            folder.confirm()?;
            let message =
                format!("another program has made {} meanwhile; move it away and resume", path.display());
            return Err(Failure::bad_input(message));
        }
        if !self.is_final() && self.base.is_some_and(|base| !base.is_in_folder) {
            folder.keep_copy(&path, BASE)?;
        }
        self.remove_bookmarks(bookmarks)?;
        let name = self.name(MERGING);
        let merged = folder.take_in(&folder.path(&name), &name)?;
        Ok(folder
            .put_out(&merged.ok_or_else(|| cannot("read", &folder.path(&name), "it has gone"))?, &path)?)
    }
}

//! Merges the segments of one part into its HDF5 file, in steps that a later run can go on from.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spidercube::{Bytes, Failure, Record};
use spidercube_files::{Attribute, Bookmark, ColumnFile, Dataset, Header, if_found, to_json};
use xxhash_rust::xxh3::xxh3_64;

use super::base::{self, Base, BaseFile};
use super::merge::{Merge, ReadError};
use super::segment::Segment;
use super::{Plan, Stamp};
use crate::folder::{Attached, BASE, BOOKMARK, MERGING};
use crate::sums::{Sums, SumsFile};
use crate::{Totals, cannot, warn};

/// The content of a `.bookmark` file.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    made_from: u64,
    /// The length of the file, which is fixed from the start.
    bytes: u64,
    /// Counts the steps so far, of which the first copy the finished result.
    pub steps: u64,
    last_key: Option<u64>,
    bookmark: Bookmark,
}

pub(crate) struct ResultFile<'a> {
    pub plan: &'a Plan,
    pub part: u64,
    pub base: Option<&'a Base>,
    pub segments: &'a [Segment],
    pub run_record: Option<&'a str>,
    pub attached: &'a Attached,
}

#[derive(PartialEq)]
enum Filled {
    Whole,
    Stopped,
    Damaged,
}

impl ResultFile<'_> {
    fn is_final(&self) -> bool {
        !self.plan.awaits_retry(self.part)
    }

    fn name(&self, extension: &str) -> String {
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

    fn made_from(&self) -> u64 {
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

    /// Says whether the file is ready to be published. It is not if `should_stop`, which is told
    /// whether a whole step has been made since the start.
    pub fn merge(&self, should_stop: impl Fn(bool) -> bool) -> Result<bool, Failure> {
        let (folder, name) = (&self.plan.folder, self.name(MERGING));
        let fill = |earlier| self.fill(earlier, &should_stop).map_err(|error| self.plan.read_failure(error));
        let earlier = folder.read::<Checkpoint>(&self.name(BOOKMARK)).ok().flatten().filter(|earlier| {
            earlier.made_from == self.made_from()
                && folder.disk().size(&folder.path(&name)).ok() == Some(earlier.bytes)
        });
        let mut filled = fill(earlier)?;
        if filled == Filled::Damaged {
            folder.confirm()?;
            warn(format_args!("{} is damaged, so it is merged again", folder.path(&name).display()));
            filled = fill(None)?;
        }
        if filled == Filled::Damaged {
            return Err(cannot("write", &folder.path(&name), "it does not read back as it was written"));
        }
        Ok(filled == Filled::Whole)
    }

    fn fill(
        &self,
        earlier: Option<Checkpoint>,
        should_stop: &impl Fn(bool) -> bool,
    ) -> Result<Filled, ReadError> {
        let Plan { folder, schema, datasets, pace, .. } = self.plan;
        let base = self.base.map(|base| base.open(self.plan)).transpose()?;
        let base_keys = base.as_ref().map(BaseFile::key_range).transpose()?.flatten();
        let own_keys = self.segments.iter().map(|segment| [segment.first_key, segment.last_key]);
        let keys =
            own_keys.chain(base_keys).reduce(|one, other| [one[0].min(other[0]), one[1].max(other[1])]);
        // If all new keys come after the old, the old datasets are copied as they are.
        let copied_to = base_keys
            .map(|[_, last]| last)
            .filter(|&last| self.segments.iter().all(|new| new.first_key > last));
        let reads_old_rows = base_keys.is_some() && copied_to.is_none();
        if let Some(base) = &base {
            base.check_intact()?;
            if reads_old_rows && !Dataset::hold_whole_rows(datasets, schema) {
                return Err(base
                    .cannot_grow("has datasets that can take new keys only after its last")
                    .into());
            }
        }
        let totals: Totals = self
            .segments
            .iter()
            .map(|segment| &segment.totals)
            .chain(self.base.map(|base| &base.totals))
            .sum();
        let lists_keys = keys.is_some_and(|[first, last]| last - first != totals.keys - 1);
        let (mut steps, merged) =
            earlier.as_ref().map_or((0, None), |earlier| (earlier.steps, earlier.last_key));
        let mut file = self.open(earlier, || self.header(base.as_ref(), totals, keys, lists_keys))?;

        let mut saved_at = folder.disk().now();
        let mut stops_after = |file: &mut ColumnFile<'_>, last_key| -> Result<bool, Failure> {
            let is_due = folder.disk().now() - saved_at >= pace.commit_every;
            let stops = should_stop(is_due);
            steps += 1;
            if is_due || stops {
                let (made_from, bookmark) = (self.made_from(), file.checkpoint()?);
                folder.write(
                    &self.name(BOOKMARK),
                    &Checkpoint { made_from, bytes: bookmark.bytes(), steps, last_key, bookmark },
                )?;
                saved_at = folder.disk().now();
            }
            Ok(stops)
        };
        if let Some((file_of_base, base)) = base.as_ref().zip(self.base).filter(|_| copied_to.is_some()) {
            while !file.copy_from(&file_of_base.file, &base.totals.kept)? {
                if stops_after(&mut file, None)? {
                    return Ok(Filled::Stopped);
                }
            }
        }
        let old = base.as_ref().map(|base| base.entries(reads_old_rows)).transpose()?;
        let unmerged = self.segments.iter().filter(|segment| Some(segment.last_key) > merged);
        let (mut merge, mut unlooked) = (Merge::new(folder, old, unmerged, true), 0);
        while let Some(entry) = merge.next_entry()? {
            if Some(entry.key) <= merged {
                continue;
            }
            if let Some(row) = entry.row.filter(|_| Some(entry.key) > copied_to) {
                file.push(row)?;
            }
            if lists_keys {
                file.annex(base::KEYS, &entry.key.to_le_bytes())?;
            }
            file.annex(base::DIGESTS, &(entry.digest | u64::from(entry.row.is_some())).to_le_bytes())?;
            unlooked += 64 + entry.row.map_or(0, <[u8]>::len);
            if unlooked >= pace.step_bytes {
                unlooked = 0;
                if stops_after(&mut file, Some(entry.key))? {
                    return Ok(Filled::Stopped);
                }
            }
        }
        Ok(if file.finish()? { Filled::Whole } else { Filled::Damaged })
    }

    /// The file is opened in the private folder, where it cannot be that of a job which has taken over.
    /// A job that this one has displaced may still be writing to it, but only the very same bytes.
    fn open(
        &self,
        earlier: Option<Checkpoint>,
        header: impl FnOnce() -> Result<(Header, Totals, Vec<u8>), ReadError>,
    ) -> Result<ColumnFile<'_>, ReadError> {
        let (Plan { folder, schema, datasets, .. }, name) = (self.plan, self.name(MERGING));
        let (private, path) = (folder.private(&name)?, folder.path(&name));
        let file = match earlier {
            Some(Checkpoint { bookmark, steps, .. }) => {
                log::info!("going on with the merge after step {steps}");
                folder.take_in(&path, &name)?;
                ColumnFile::reopen(folder.disk(), [&private, &path], (schema, datasets), bookmark)
            }
            None => {
                [self.name(BOOKMARK), name].iter().try_for_each(|name| folder.remove(name))?;
                let (header, totals, sums) = header()?;
                let file = ColumnFile::create(
                    folder.disk(),
                    [&private, &path],
                    (schema, datasets),
                    &totals.kept,
                    &header,
                );
                file.and_then(|mut file| file.annex(base::SUMS, &sums).map(|()| file))
            }
        };
        let file = file.or_else(|error| folder.confirm().and(Err(error)))?;
        folder.put_out(&private, &path)?;
        Ok(file)
    }

    /// Gives the sums too, as they are before rounding.
    fn header(
        &self,
        base: Option<&BaseFile<'_>>,
        totals: Totals,
        keys: Option<[u64; 2]>,
        lists_keys: bool,
    ) -> Result<(Header, Totals, Vec<u8>), ReadError> {
        let Plan { job, outputs, .. } = self.plan;
        let (mut header, mut identity) =
            (self.plan.header.clone(), outputs.identity(self.part, &job.identity));
        identity.libraries.add(self.attached.libraries.clone());
        let inputs = Vec::from_iter(identity.inputs.iter().map(|input| &*input.path)).join("\n");
        let (is_final, made_from) = (self.is_final(), self.made_from());
        let stamp = Stamp { identity, job: job.started, is_final, totals, keys, made_from };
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
        Ok((header, stamp.totals, unrounded))
    }

    fn rows(&self, base: Option<&BaseFile<'_>>) -> Result<Vec<Record>, ReadError> {
        let old = base.map(|base| base.entries(true)).transpose()?;
        let (mut merge, mut rows) = (Merge::new(&self.plan.folder, old, self.segments, true), Vec::new());
        while let Some(entry) = merge.next_entry()? {
            rows.extend(entry.row.map(|row| Record(Bytes::copy_from_slice(row))));
        }
        Ok(rows)
    }

    fn sums_files(&self) -> BTreeSet<&String> {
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

    /// Gives the merged file its name, and removes what it was made from unless a retry needs that.
    pub fn publish(&self) -> Result<(), Failure> {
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
        let name = self.name(MERGING);
        let merged = folder.take_in(&folder.path(&name), &name)?;
        folder.put_out(&merged.ok_or_else(|| cannot("read", &folder.path(&name), "it has gone"))?, &path)?;
        folder.remove(&self.name(BOOKMARK))?;
        let used = self.sums_files().into_iter().chain(self.segments.iter().map(|segment| &segment.name));
        Ok(used.filter(|_| self.is_final()).try_for_each(|name| folder.remove(name))?)
    }
}

//! Decides which of the files that earlier runs have left can be trusted, and so what is done.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use spidercube::Failure;

use crate::done::{Index, IndexWriter};
use crate::folder::{FAULT, Folder, JOB, JobFile, SUMS, Stage};
use crate::recovery::Found;
use crate::set_aside::Failures;
use crate::store::SumsFile;
use crate::store::{Entries, Entry, Fault, Merge, Plan, ReadError, Segment, SegmentReader, Stock};
use crate::{Keys, warn};

/// What a run starts from. The leading rank finds it, and tells the others.
#[derive(Serialize, Deserialize)]
pub(crate) struct Inheritance {
    pub stock: Stock,
    pub index: Index,
    /// Whether the result is complete, and nothing says which keys it has.
    pub is_opaque: bool,
    stage: Stage,
    set_aside: Failures,
}

/// Reads segments through, and gives those that are sound. Ranks can share this work.
pub(crate) fn verify(plan: &Plan, names: &[String]) -> Result<Vec<Segment>, Failure> {
    let read_through = |name: &String| {
        let segment = SegmentReader::describe(&plan.folder, name)?;
        if segment.job != plan.job.started {
            return Err(ReadError::Damaged(name.clone(), "it belongs to another job"));
        }
        let mut reader = SegmentReader::new(&plan.folder, &segment, true);
        while reader.advance()?.is_some() {}
        Ok(segment)
    };
    names.iter().filter_map(|name| unless_damaged(plan, read_through(name)).transpose()).collect()
}

fn unless_damaged<T>(plan: &Plan, read: Result<T, ReadError>) -> Result<Option<T>, Failure> {
    match read {
        Err(ReadError::Damaged(name, cause)) => {
            plan.folder.put_away(&name)?;
            warn(format_args!(
                "{} is damaged ({cause}), so its rows are done again",
                plan.folder.path(&name).display()
            ));
            Ok(None)
        }
        read => read.map(Some).map_err(|error| plan.read_failure(error)),
    }
}

impl Inheritance {
    /// Removes what does not count of the `sound` segments, and lists the keys of the rest.
    pub fn settle(plan: &Plan, found: &Found, sound: Vec<Segment>) -> Result<Self, Failure> {
        let Plan { folder, outputs, job, .. } = plan;
        let may_grow = plan.run > 0 || outputs.total_keys().is_none();
        let base = found.base.as_ref().filter(|_| may_grow).map(|base| base.open(plan)).transpose()?;
        let is_opaque = base.as_ref().is_some_and(|base| !base.knows_its_keys());
        let base = base.filter(|_| !is_opaque);
        let mut segments = sound.clone();
        // Stand-ins go once their rows are to be tried again.
        segments.retain(|segment| {
            !found.finished.contains_key(&segment.part)
                && (!segment.stands_in || found.set_aside.contains_key(&segment.first_key))
        });
        if let Some(fault) = &found.fault {
            segments = without_fault(plan, segments, fault).map_err(|error| plan.read_failure(error))?;
        }
        let files = folder.list(SUMS)?.into_iter().filter(|_| plan.run > 0);
        let files = files.filter_map(|name| unless_damaged(plan, SumsFile::read(folder, &name)).transpose());
        let mut sums = files.collect::<Result<Vec<_>, _>>()?;
        let (mut index, saved) = loop {
            drop_uncounted(plan, &mut segments, &mut sums);
            let old = base.as_ref().map(|base| base.entries(false)).transpose()?;
            match list_keys(plan, found, old, &segments).map_err(|error| plan.read_failure(error))? {
                Ok(listed) => break listed,
                Err(doubled) => segments.retain(|segment| !doubled.contains(&segment.name)),
            }
        };
        fold_sums(plan, &mut segments, sums)?;
        let counted = BTreeSet::from_iter(segments.iter().map(|segment| &segment.name));
        sound
            .iter()
            .filter(|segment| !counted.contains(&segment.name))
            .try_for_each(|segment| folder.remove(&segment.name))?;
        if plan.run > 0 {
            // What has been dropped stays so, whatever is saved for its keys from now on.
            folder.sync()?;
        }
        if found.fault.is_some() {
            folder.remove(FAULT)?;
        }
        if let Some(base) = base.as_ref().filter(|_| plan.run > 0) {
            carry_over(folder, base.attachments()?)?;
        }

        // An earlier version could set a row aside whose result was already saved.
        let mut set_aside = found.set_aside.clone();
        index.unlisted.extend(found.finished.keys().filter_map(|&part| outputs.keys(part)));
        set_aside.retain(|key, _| !saved.contains(key) && !index.unlisted.contains(key));
        let mut stock =
            Stock { finished: found.finished.clone(), base: found.base.clone(), ..Stock::default() };
        segments.into_iter().for_each(|segment| stock.add(segment));
        let keys = stock.totals().keys;
        let stood_in: u64 = stock
            .segments
            .values()
            .flatten()
            .filter(|segment| segment.stands_in)
            .map(|segment| segment.totals.keys)
            .sum();
        // Only its generator knows whether a job with any keys has new ones.
        let is_done = job.stage.keys() == Some(keys)
            && outputs.total_keys() == Some(keys - stood_in + set_aside.len() as u64);
        let stage = if is_done { job.stage } else { Stage::Working };
        if stage != job.stage && plan.run > 0 {
            folder.write(JOB, &JobFile { stage, ..job.clone() })?;
        }
        if is_done || is_opaque {
            index.unlisted = Keys::from_iter([0..=u64::MAX]);
        }
        Ok(Self { stock, index, is_opaque, stage, set_aside })
    }

    /// Completes a rank's plan.
    pub fn apply_to(&mut self, plan: &mut Plan) {
        let Stock { segments, finished, .. } = &self.stock;
        let last_part = segments.keys().chain(finished.keys()).max().filter(|_| plan.outputs.are_live());
        let last_keys = last_part.and_then(|&part| plan.outputs.keys(part));
        plan.first_key = last_keys.map_or(0, |keys| keys.end().saturating_add(1));
        (plan.job.stage, plan.set_aside) = (self.stage, std::mem::take(&mut self.set_aside).into());
    }
}

/// Nothing says which of a key's results is right, so a retry makes its segments again.
fn without_fault(plan: &Plan, segments: Vec<Segment>, fault: &Fault) -> Result<Vec<Segment>, ReadError> {
    let (mut kept, Some(key)) = (Vec::new(), fault.key) else { return Ok(Vec::new()) };
    for segment in segments {
        let (mut reader, mut next) =
            (SegmentReader::new(&plan.folder, &segment, false), Some(segment.first_key));
        while next.is_some_and(|next| next < key && key <= segment.last_key) {
            next = reader.advance()?;
        }
        kept.extend((next != Some(key)).then_some(segment));
    }
    Ok(kept)
}

/// A crash can leave a segment beside the one that replaces it, or before its terms are in the sums.
fn drop_uncounted(plan: &Plan, segments: &mut Vec<Segment>, sums: &mut Vec<SumsFile>) {
    let has_terms = |segment: &Segment| !plan.sums.is_empty() && !segment.stands_in;
    let mut unclaimed = BTreeSet::from_iter(segments.iter().map(|segment| segment.name.clone()));
    // A file that others have been folded into has all their segments, and so comes first.
    sums.sort_by_key(|file| std::cmp::Reverse(file.segments.len()));
    sums.retain(|file| {
        let is_whole = file.job == plan.job.started && file.segments.is_subset(&unclaimed);
        unclaimed.retain(|name| !is_whole || !file.segments.contains(name));
        is_whole
    });
    let plain = segments.iter().filter(|segment| !has_terms(segment));
    let replaced = BTreeSet::from_iter(plain.flat_map(|segment| segment.replaces.clone()));
    segments
        .retain(|segment| !if has_terms(segment) { &unclaimed } else { &replaced }.contains(&segment.name));
}

/// Gives the index and those keys that are set aside and yet have results, or else the segments that
/// repeat keys for a harmless reason.
#[expect(clippy::type_complexity, reason = "it has one caller")]
fn list_keys<'a>(
    plan: &'a Plan,
    found: &Found,
    old: Option<Box<dyn Entries + 'a>>,
    segments: &'a [Segment],
) -> Result<Result<(Index, BTreeSet<u64>), BTreeSet<String>>, ReadError> {
    let totals =
        segments.iter().map(|segment| &segment.totals).chain(found.base.iter().map(|base| &base.totals));
    let mut index = IndexWriter::new(&plan.folder, totals.map(|totals| totals.keys).sum());
    let (mut merge, mut saved, mut doubled) =
        (Merge::new(&plan.folder, old, segments, false), BTreeSet::new(), BTreeSet::new());
    loop {
        match merge.next_entry() {
            Ok(None) => break,
            Ok(Some(Entry { key, digest, .. })) => {
                saved.extend(found.set_aside.contains_key(&key).then_some(key));
                index.push(key, digest)?;
            }
            Err(ReadError::Doubled(key, both)) => {
                let spare = match &both {
                    // The result was published, and its segments were not yet removed.
                    [None, Some(segment)] | [Some(segment), None] => Some(segment),
                    // Version 1 does not say what a compaction has replaced, and a person may copy a file.
                    both => {
                        let unvouched = both
                            .iter()
                            .flatten()
                            .filter(|segment| segment.is_version_1 || segment.is_renamed);
                        unvouched.min_by_key(|segment| (!segment.is_renamed, segment.totals.keys))
                    }
                };
                match spare {
                    Some(spare) => doubled.extend([spare.name.clone()]),
                    // The fault that a retry undoes may have had more keys than the one that was named.
                    None if found.fault.is_some() => {
                        doubled.extend(both.into_iter().flatten().map(|segment| segment.name))
                    }
                    None => return Err(ReadError::Doubled(key, both)),
                }
            }
            Err(other) => return Err(other),
        }
    }
    if !doubled.is_empty() {
        return Ok(Err(doubled));
    }
    let mut stand_ins =
        Merge::new(&plan.folder, None, segments.iter().filter(|segment| segment.stands_in), false);
    while let Some(entry) = stand_ins.next_entry()? {
        saved.remove(&entry.key);
    }
    Ok(Ok((index.finish()?, saved)))
}

/// Puts all the sums of a part into the file of the writer that keeps it.
fn fold_sums(plan: &Plan, segments: &mut [Segment], files: Vec<SumsFile>) -> Result<(), Failure> {
    if plan.sums.is_empty() || plan.run == 0 {
        return Ok(());
    }
    let name = |part: u64| SumsFile::name(&plan.folder, part, plan.keeper_of(part));
    let (earlier, mut folded) = (plan.folder.list(SUMS)?, BTreeMap::new());
    for file in files {
        let SumsFile { job, part, .. } = file;
        folded.entry(part).or_insert_with(|| SumsFile { job, part, ..SumsFile::default() }).add(file);
    }
    folded.iter().try_for_each(|(&part, file)| file.write(&plan.folder, &name(part)))?;
    segments
        .iter_mut()
        .filter(|segment| !segment.stands_in)
        .for_each(|segment| segment.sums = Some(name(segment.part)));
    Ok(earlier.iter().try_for_each(|name| plan.folder.remove(name))?)
}

/// What roles attached to a finished result is theirs again while it grows.
fn carry_over(folder: &Folder, attachments: Vec<crate::folder::Attachment>) -> Result<(), Failure> {
    for (name, bytes) in attachments {
        let name = format!("{name}.{}", crate::folder::ATTACHMENT);
        if folder.read_bytes(&name)?.is_none() {
            folder.write_bytes(&name, &bytes)?;
        }
    }
    Ok(())
}

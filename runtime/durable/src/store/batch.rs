//! Results on their way to disk, and committing them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use spidercube::Failure;

use super::entries::{Entry, ReadError, Segment};
use super::stock::Stock;
use super::sums_file::SumsFile;
use super::{Plan, integer};
use crate::Totals;
use crate::sums::Sums;

/// One batch of this size fills while another is written.
const BATCH_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Batch {
    rows: Vec<u8>,
    /// Each key, its task's digest, and where its row is if it is kept.
    entries: Vec<(u64, u64, Option<Range<usize>>)>,
    /// By part, and by whether the rows are stand-ins, which add to no sum.
    totals: BTreeMap<(u64, bool), (Totals, Sums)>,
}

impl Batch {
    /// Growing would copy the rows, and touch three times their memory. Room that stays empty costs nothing.
    pub fn with_room() -> Self {
        Self { rows: Vec::with_capacity(2 * BATCH_BYTES), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() + size_of_val(&self.entries[..]) >= BATCH_BYTES
    }

    pub fn add(&mut self, plan: &Plan, key: u64, digest: u64, row: &[u8]) -> Result<(), Failure> {
        let Plan { schema, outputs, .. } = plan;
        let part =
            outputs.part_of(key).ok_or_else(|| Failure::new(format!("key {key} is past the job's last")))?;
        let (start, is_kept) = (self.rows.len(), plan.keep.matches(schema, row));
        let stands_in = plan.set_aside.contains_key(&key);
        let (totals, sums) = self.totals.entry((part, stands_in)).or_default();
        totals.keys += 1;
        if let Some(column) = plan.count_by {
            *totals.counts.entry(integer(schema, row, column) as i64).or_default() += 1;
        }
        for &column in &plan.added_up {
            totals.add_to(&schema.0[column].name, integer(schema, row, column) as u64);
        }
        if !plan.sums.is_empty() && !stands_in {
            sums.add_row(plan.summed(), row)?;
        }
        if is_kept {
            if plan.sums.is_empty() {
                self.rows.extend_from_slice(row)
            } else {
                plan.summed().strip(row, &mut self.rows)
            }
        }
        self.entries.push((key, digest, is_kept.then_some(start..self.rows.len())));
        Ok(())
    }
}

/// What the thread that commits a writer's batches shares with the one that keeps its segments.
pub(crate) struct Writer<'a> {
    pub plan: &'a Plan,
    /// By part.
    sums: Mutex<BTreeMap<u64, SumsFile>>,
}

impl<'a> Writer<'a> {
    pub fn new(plan: &'a Plan, inherited: &Stock) -> Result<Self, Failure> {
        let files = inherited.segments.iter().filter_map(|(&part, segments)| {
            let name = segments.iter().find_map(|segment| segment.sums.as_ref())?;
            Some(SumsFile::read(&plan.folder, name).map(|file| (part, file)))
        });
        let sums = files.collect::<Result<_, ReadError>>().map_err(|error| plan.read_failure(error))?;
        Ok(Self { plan, sums: Mutex::new(sums) })
    }

    /// Writes a batch as one segment for each part, and empties it.
    pub fn commit(&self, batch: &mut Batch) -> Result<Vec<Segment>, Failure> {
        let (plan, mut committed) = (self.plan, Vec::new());
        batch.entries.sort_by_key(|(key, ..)| *key);
        if let Some(pair) = batch.entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(plan.two_results(pair[0].0));
        }
        for ((part, stands_in), (totals, sums)) in std::mem::take(&mut batch.totals) {
            let first = batch.entries.partition_point(|(key, ..)| plan.outputs.part_of(*key) < Some(part));
            let own = batch.entries[first..]
                .iter()
                .filter(|(key, ..)| plan.set_aside.contains_key(key) == stands_in);
            let mut own = own.take(totals.keys as usize).peekable();
            let first_key = own.peek().expect("it has been counted").0;
            let mut writer = plan.write_segment(plan.new_segment(part, stands_in, first_key, totals))?;
            own.try_for_each(|&(key, digest, ref row)| {
                writer.push(Entry { key, digest, row: row.clone().map(|row| &batch.rows[row]) })
            })?;
            let segment = writer.commit()?;
            self.save_sums(&segment, &sums)?;
            committed.push(segment);
        }
        batch.rows.clear();
        batch.entries.clear();
        Ok(committed)
    }

    /// Makes a new segment count, with the terms that it brings, in place of those that it replaces.
    pub(super) fn save_sums(&self, segment: &Segment, terms: &Sums) -> Result<(), Failure> {
        let Some(name) = &segment.sums else { return Ok(()) };
        let mut files = self.sums.lock().expect("a panic has ended the job");
        let file = files.entry(segment.part).or_default();
        (file.job, file.part) = (segment.job, segment.part);
        file.segments.retain(|name| !segment.replaces.contains(name));
        file.segments.insert(segment.name.clone());
        file.sums.add(terms);
        file.write(&self.plan.folder, name)
    }

    pub(super) fn forget(&self, part: u64) {
        self.sums.lock().expect("a panic has ended the job").remove(&part);
    }
}

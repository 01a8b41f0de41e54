//! Looks after a writer's segments: compacts them, and finishes the parts that they fill.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Receiver;

use serde::{Deserialize, Serialize};
use spidercube::Failure;

use super::Plan;
use super::merge::Merge;
use super::result_file::ResultFile;
use super::segment::{ReadError, Segment, SegmentWriter};
use crate::{Totals, claim};

/// This many segments of one level become one of the next, unless that would be too large.
const FAN_IN: usize = 16;
const LARGEST_SEGMENT: u64 = 16 << 30;

/// What is on disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stock {
    /// By part.
    pub segments: BTreeMap<u64, Vec<Segment>>,
    pub finished: BTreeMap<u64, Totals>,
}

impl Stock {
    pub fn add(&mut self, segment: Segment) {
        self.segments.entry(segment.part).or_default().push(segment);
    }

    pub fn append(&mut self, other: Self) {
        other.segments.into_values().flatten().for_each(|segment| self.add(segment));
        self.finished.extend(other.finished);
    }

    pub fn totals(&self) -> Totals {
        self.segments.values().flatten().map(|segment| &segment.totals).chain(self.finished.values()).sum()
    }
}

/// Runs until no more segments can come. Once `is_closing`, it leaves what is left to the final merge.
pub(super) fn keep(
    plan: &Plan,
    mut stock: Stock,
    committed: Receiver<Segment>,
    is_closing: &AtomicBool,
) -> Result<Stock, Failure> {
    // No more can come for the parts of an earlier live run.
    let inherited = stock
        .segments
        .iter()
        .filter(|(part, segments)| plan.outputs.are_live() || is_full(plan, **part, segments));
    let inherited = inherited.map(|(part, _)| *part).collect();
    finish(plan, &mut stock, inherited, is_closing)?;
    while let Ok(first) = committed.recv() {
        let mut full = Vec::new();
        for segment in Vec::from_iter(std::iter::once(first).chain(committed.try_iter())) {
            let part = segment.part;
            stock.add(segment);
            let segments = stock.segments.get_mut(&part).expect("it has just got one");
            if is_full(plan, part, segments) {
                full.push(part);
            } else if !is_closing.load(Relaxed) {
                while compact(plan, segments, is_closing).map_err(|error| plan.read_failure(error))? {}
            }
        }
        finish(plan, &mut stock, full, is_closing)?;
    }
    Ok(stock)
}

/// Whether these segments are all that one of several result files will ever get.
fn is_full(plan: &Plan, part: u64, segments: &[Segment]) -> bool {
    let keys = segments.iter().map(|segment| segment.totals.keys).sum();
    plan.outputs.are_several() && Some(keys) == plan.outputs.size(part) && !plan.awaits_retry(part)
}

fn finish(plan: &Plan, stock: &mut Stock, parts: Vec<u64>, is_closing: &AtomicBool) -> Result<(), Failure> {
    if parts.is_empty() {
        return Ok(());
    }
    let attached = &plan.folder.attachments()?;
    for part in parts.into_iter().take_while(|_| !is_closing.load(Relaxed)) {
        let segments = &stock.segments[&part];
        let file = ResultFile { plan, part, segments, is_final: true, run_record: None, attached };
        if file.write(|_| is_closing.load(Relaxed))? {
            stock.finished.insert(part, segments.iter().map(|segment| &segment.totals).sum());
            stock.segments.remove(&part);
        }
    }
    Ok(())
}

/// Replaces some segments by one, and says whether it did.
fn compact(plan: &Plan, segments: &mut Vec<Segment>, is_closing: &AtomicBool) -> Result<bool, ReadError> {
    let mut kinds = BTreeMap::<_, Vec<&Segment>>::new();
    segments
        .iter()
        .for_each(|segment| kinds.entry((segment.level, segment.stands_in)).or_default().push(segment));
    let is_ripe = |group: &Vec<&Segment>| {
        group.len() >= FAN_IN && group.iter().map(|segment| segment.bytes).sum::<u64>() <= LARGEST_SEGMENT
    };
    let Some(((level, stands_in), group)) = kinds.into_iter().find(|(_, group)| is_ripe(group)) else {
        return Ok(false);
    };
    let first_key = group.iter().map(|segment| segment.first_key).min().unwrap_or(0);
    let totals = group.iter().map(|segment| &segment.totals).sum();
    let merged =
        Segment { level: level + 1, ..plan.new_segment(group[0].part, stands_in, first_key, totals) };
    let mut writer = SegmentWriter::create(&plan.folder, merged)?;
    let mut merge = Merge::new(&plan.folder, group);
    while let Some((key, row)) = merge.next_entry()? {
        if is_closing.load(Relaxed) {
            return Ok(false);
        }
        writer.push(key, row)?;
    }
    let merged = writer.commit()?;
    claim::confirm(&plan.folder, plan.run)?;
    for replaced in
        segments.extract_if(.., |segment| (segment.level, segment.stands_in) == (level, stands_in))
    {
        plan.folder.remove(&replaced.name)?;
    }
    segments.push(merged);
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Parts;
    use crate::parts::Outputs;

    #[test]
    fn a_part_that_an_earlier_run_filled_is_finished_with_no_new_row() {
        let folder = tempfile::tempdir().unwrap();
        let (mut plan, _claim) = Plan::for_test(folder.path());
        let files = [("full.h5", 1), ("half.h5", 2), ("set-aside.h5", 1)];
        let parts = Parts::PerInput(files.map(|(name, keys)| (name.into(), keys)).into());
        plan.outputs = Outputs::new(folder.path().to_owned(), parts);
        plan.set_aside.add_last([(3, Default::default())].into());
        let mut inherited = Stock::default();
        for (part, key) in [(0, 0), (1, 1), (2, 3)] {
            let segment = plan.new_segment(part, key == 3, key, Totals { keys: 1, ..Totals::default() });
            let mut writer = SegmentWriter::create(&plan.folder, segment).unwrap();
            writer.push(key, None).unwrap();
            inherited.add(writer.commit().unwrap());
        }
        let (_, nothing) = std::sync::mpsc::channel();
        let stock = keep(&plan, inherited, nothing, &false.into()).unwrap();
        assert_eq!(plan.folder.list("h5").unwrap(), ["full.h5"]);
        assert_eq!(Vec::from_iter(stock.segments.into_keys()), [1, 2]);
    }

    #[test]
    fn a_long_job_leaves_few_segments_with_every_row() {
        let folder = tempfile::tempdir().unwrap();
        let (plan, _claim) = Plan::for_test(folder.path());
        let (sender, committed) = std::sync::mpsc::channel();
        for number in 0..300 {
            let totals = Totals { keys: 2, ..Totals::default() };
            let mut writer =
                SegmentWriter::create(&plan.folder, plan.new_segment(0, false, number, totals)).unwrap();
            [number, 599 - number]
                .into_iter()
                .for_each(|key| writer.push(key, Some(&key.to_le_bytes())).unwrap());
            sender.send(writer.commit().unwrap()).unwrap();
        }
        drop(sender);
        let stock = keep(&plan, Stock::default(), committed, &false.into()).unwrap();
        // 300 = 256 + 2 × 16 + 12
        assert_eq!(plan.folder.list("segment").unwrap().len(), 15);
        let mut merge = Merge::new(&plan.folder, &stock.segments[&0]);
        for key in 0..600_u64 {
            assert!(merge.next_entry().ok() == Some(Some((key, Some(&key.to_le_bytes()[..])))));
        }
        assert_eq!(stock.totals().keys, 600);
    }
}

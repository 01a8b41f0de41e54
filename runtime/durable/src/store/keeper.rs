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
    let inherited = Vec::from_iter(stock.segments.keys().copied().filter(|_| plan.outputs.are_live()));
    inherited.into_iter().try_for_each(|part| finish(plan, &mut stock, part, is_closing))?;
    for segment in committed {
        let part = segment.part;
        stock.add(segment);
        if is_closing.load(Relaxed) {
            continue;
        }
        let segments = stock.segments.get_mut(&part).expect("it has just got one");
        let keys = segments.iter().map(|segment| segment.totals.keys).sum();
        if plan.outputs.are_several() && Some(keys) == plan.outputs.size(part) && !plan.awaits_retry(part) {
            finish(plan, &mut stock, part, is_closing)?;
        } else {
            while compact(plan, segments, is_closing).map_err(|error| plan.read_failure(error))? {}
        }
    }
    Ok(stock)
}

fn finish(plan: &Plan, stock: &mut Stock, part: u64, is_closing: &AtomicBool) -> Result<(), Failure> {
    let segments = &stock.segments[&part];
    if (ResultFile { plan, part, segments, is_final: true, run_record: None })
        .write(|_| is_closing.load(Relaxed))?
    {
        stock.finished.insert(part, segments.iter().map(|segment| &segment.totals).sum());
        stock.segments.remove(&part);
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

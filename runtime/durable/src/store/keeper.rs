//! Looks after a writer's segments: compacts them, and finishes the parts that they fill.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use spidercube::Failure;

use super::batch::Writer;
use super::entries::{ReadError, Segment};
use super::merge::Merge;
use super::result_file::ResultFile;
use super::stock::Stock;
use super::team::Alone;
use crate::sums::Sums;

/// No compaction makes a larger one.
const LARGEST_SEGMENT: u64 = 16 << 30;

pub(crate) struct Keeper<'a> {
    writer: &'a Writer<'a>,
    pub stock: Stock,
    /// Once it is set, what is left is left to the final merge.
    is_closing: &'a AtomicBool,
}

impl<'a> Keeper<'a> {
    pub fn new(
        writer: &'a Writer<'a>,
        inherited: Stock,
        is_closing: &'a AtomicBool,
    ) -> Result<Self, Failure> {
        let mut keeper = Self { writer, stock: inherited, is_closing };
        // No more can come for the parts of an earlier live run.
        let parts = keeper.stock.segments.keys().copied();
        let full = parts.filter(|&part| writer.plan.outputs.are_live() || keeper.is_full(part)).collect();
        keeper.finish(full).map(|()| keeper)
    }

    pub fn accept(&mut self, committed: impl IntoIterator<Item = Segment>) -> Result<(), Failure> {
        let mut full = Vec::new();
        for segment in committed {
            let part = segment.part;
            self.stock.add(segment);
            if self.is_full(part) {
                full.push(part);
            } else if !self.is_closing.load(Relaxed) {
                while self.compact(part).map_err(|error| self.writer.plan.read_failure(error))? {}
            }
        }
        self.finish(full)
    }

    /// Whether it has all the segments that one of several result files will ever get.
    fn is_full(&self, part: u64) -> bool {
        let (plan, keys) =
            (self.writer.plan, self.stock.segments[&part].iter().map(|segment| segment.totals.keys));
        plan.outputs.are_several() && Some(keys.sum()) == plan.outputs.size(part) && !plan.awaits_retry(part)
    }

    fn finish(&mut self, parts: Vec<u64>) -> Result<(), Failure> {
        if parts.is_empty() {
            return Ok(());
        }
        let (plan, is_closing) = (self.writer.plan, self.is_closing);
        let attached = &plan.folder.attached()?;
        for part in parts.into_iter().take_while(|_| !is_closing.load(Relaxed)) {
            let Some(segments) = self.stock.segments.get(&part) else { continue };
            let file = ResultFile { plan, part, base: None, segments, run_record: None, attached };
            if file.make(&Alone, &|_| is_closing.load(Relaxed))? {
                self.stock.finished.insert(part, segments.iter().map(|segment| &segment.totals).sum());
                self.stock.segments.remove(&part);
                self.writer.forget(part);
            }
        }
        Ok(())
    }

    /// Replaces some segments by one, and says whether it did.
    fn compact(&mut self, part: u64) -> Result<bool, ReadError> {
        let (plan, segments) = (self.writer.plan, self.stock.segments.entry(part).or_default());
        let mut kinds = BTreeMap::<_, Vec<&Segment>>::new();
        segments
            .iter()
            .for_each(|segment| kinds.entry((segment.level, segment.stands_in)).or_default().push(segment));
        let is_ripe = |group: &Vec<&Segment>| {
            group.len() >= plan.pace.fan_in
                && group.iter().map(|segment| segment.bytes).sum::<u64>() <= LARGEST_SEGMENT
        };
        let Some(((level, stands_in), group)) = kinds.into_iter().find(|(_, group)| is_ripe(group)) else {
            return Ok(false);
        };
        let first_key = group.iter().map(|segment| segment.first_key).min().unwrap_or(0);
        let totals = group.iter().map(|segment| &segment.totals).sum();
        let replaces = group.iter().map(|segment| segment.name.clone()).collect();
        let merged =
            Segment { level: level + 1, replaces, ..plan.new_segment(part, stands_in, first_key, totals) };
        let mut writer = plan.write_segment(merged)?;
        let mut merge = Merge::new(&plan.folder, None, group, true);
        while let Some(entry) = merge.next_entry()? {
            if self.is_closing.load(Relaxed) {
                return Ok(false);
            }
            writer.push(entry)?;
        }
        drop(merge);
        let merged = writer.commit()?;
        self.writer.save_sums(&merged, &Sums::default())?;
        merged.replaces.iter().try_for_each(|name| plan.folder.remove(name))?;
        segments.retain(|segment| (segment.level, segment.stands_in) != (level, stands_in));
        segments.push(merged);
        Ok(true)
    }
}

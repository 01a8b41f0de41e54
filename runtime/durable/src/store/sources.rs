//! What one result file is merged from, and filling any part of it from that.

use std::ops::Range;
use std::path::Path;

use spidercube::Failure;
use spidercube_files::{ColumnFile, Dataset, DiskFile, Frame, Position, Reading, Stretch};

use super::Plan;
use super::base::{self, Base, BaseFile};
use super::entries::{Count, ReadError, Segment};
use super::index::seek;
use super::merge::Merge;
use super::segment::SegmentReader;
use super::shares::{Load, Point, lane_and_place, point};
use crate::Totals;

/// An entry costs a merge about as much as so many bytes of its row.
const ENTRY_WEIGHT: u64 = 64;
/// The keys of a finished result are looked at in so many places, to see how they are spread.
const BASE_LOADS: u64 = 256;

/// The work of making a file that has these totals.
pub(super) fn weight(plan: &Plan, totals: &Totals) -> u64 {
    ENTRY_WEIGHT * totals.keys + dataset_bytes(plan, totals).sum::<u64>()
}

fn dataset_bytes(plan: &Plan, totals: &Totals) -> impl Iterator<Item = u64> {
    let end = Position { tally: totals.kept.clone(), ..Position::default() };
    plan.datasets.iter().map(move |dataset| end.offset(&plan.schema, dataset.source))
}

/// Where a writer puts its rows.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub file: &'a dyn DiskFile,
    pub name: &'a Path,
    pub frame: &'a Frame,
    pub page_bytes: u64,
}

pub(super) struct Sources<'a> {
    plan: &'a Plan,
    segments: &'a [Segment],
    pub base: Option<BaseFile<'a>>,
    pub totals: Totals,
    /// The first key and the last, and whether any between them is missing.
    pub keys: Option<[u64; 2]>,
    pub lists_keys: bool,
    /// If all new keys come after the old, the old datasets are copied as they are. This is the last old key then.
    copied_to: Option<u64>,
    reads_old_rows: bool,
}

impl<'a> Sources<'a> {
    pub fn open(
        plan: &'a Plan,
        segments: &'a [Segment],
        base: Option<&'a Base>,
        totals: Totals,
    ) -> Result<Self, Failure> {
        let base = base.map(|base| base.open(plan)).transpose()?;
        let base_keys = base.as_ref().map(BaseFile::key_range).transpose()?.flatten();
        let own_keys = segments.iter().map(|segment| [segment.first_key, segment.last_key]);
        let keys =
            own_keys.chain(base_keys).reduce(|one, other| [one[0].min(other[0]), one[1].max(other[1])]);
        let copied_to =
            base_keys.map(|[_, last]| last).filter(|&last| segments.iter().all(|new| new.first_key > last));
        let reads_old_rows = base_keys.is_some() && copied_to.is_none();
        let lists_keys = keys.is_some_and(|[first, last]| last - first != totals.keys - 1);
        Ok(Self { plan, segments, base, totals, keys, lists_keys, copied_to, reads_old_rows })
    }

    /// Fails unless the finished result, of which these are all the readings, can grow.
    pub fn check_base(&self, readings: &[Reading]) -> Result<(), Failure> {
        let Some(base) = &self.base else { return Ok(()) };
        base.check_intact(readings)?;
        if self.reads_old_rows && !Dataset::hold_whole_rows(&self.plan.datasets, &self.plan.schema) {
            return Err(base.cannot_grow("has datasets that can take new keys only after its last"));
        }
        Ok(())
    }

    fn key(&self, key: u64) -> Point {
        point(self.plan.datasets.len(), key)
    }

    /// That of the line on which the work lies.
    pub fn end(&self) -> Point {
        self.key(u64::MAX) + 1
    }

    /// How the work is spread over that line.
    pub fn loads(&self) -> Result<Vec<Load>, ReadError> {
        let mut loads = Vec::new();
        for segment in self.segments {
            let index = SegmentReader::index(&self.plan.folder, segment)?;
            let marks = index.iter().map(|mark| (mark.last_key, mark.offset, mark.count.keys));
            let (mut start, mut before) = (self.key(segment.first_key), 0);
            for (last_key, bytes, keys) in
                marks.chain([(segment.last_key, segment.bytes, segment.totals.keys)])
            {
                let (end, so_far) = (self.key(last_key) + 1, bytes + ENTRY_WEIGHT * keys);
                loads.push(Load { points: start..end, weight: so_far - before });
                (start, before) = (end, so_far);
            }
        }
        let Some(base) = &self.base else { return Ok(loads) };
        let (old, mut keys_weight) = (base.totals(), weight(self.plan, base.totals()));
        for (lane, bytes) in dataset_bytes(self.plan, old).enumerate().filter(|_| self.copied_to.is_some()) {
            loads.push(Load { points: point(lane, 0)..point(lane, bytes), weight: bytes });
            keys_weight -= bytes;
        }
        let count = old.keys.min(BASE_LOADS);
        for load in 0..count {
            let [first, last] = [old.keys * load / count, old.keys * (load + 1) / count - 1];
            let (first, last) = (base.key_at(first)?, base.key_at(last)?);
            loads.push(Load {
                points: self.key(first)..self.key(last.max(first)) + 1,
                weight: keys_weight / count,
            });
        }
        Ok(loads)
    }

    /// The entries from a key on, and a count of all that the file has before them.
    fn entries_from(&self, key: u64) -> Result<(Merge<'_>, Count), ReadError> {
        let (mut count, mut old) = (Count::none(&self.plan.datasets), None);
        if let Some(base) = &self.base {
            count.keys = base.keys_before(key)?;
            if self.copied_to.is_some() {
                count.rows = base.position_after(base.totals().kept.clone())?;
            } else if self.reads_old_rows {
                count.rows = base.position_after(base.rows_before(count.keys)?)?;
            }
            old = Some(base.entries_from([count.keys, count.rows.tally.rows], self.reads_old_rows)?);
        }
        let (earlier, later): (Vec<_>, Vec<_>) =
            self.segments.iter().partition(|segment| segment.first_key < key);
        let mut merge = Merge::new(&self.plan.folder, old, later, true);
        for segment in earlier {
            seek(self.plan, segment, key, &mut count)?
                .into_iter()
                .for_each(|reader| merge.join(segment, reader));
        }
        Ok((merge, count))
    }

    /// Does the work of `points`. Now and then it tells `goes_on` the point before which all is done,
    /// and gives `None` if that says no.
    pub fn fill(
        &self,
        target: Target<'_>,
        points: Range<Point>,
        mut goes_on: impl FnMut(&mut ColumnFile<'_>, Point) -> Result<bool, Failure>,
    ) -> Result<Option<Stretch>, ReadError> {
        let Plan { schema, datasets, pace, .. } = self.plan;
        let (mut merge, count) = self.entries_from(lane_and_place(points.start.max(self.key(0))).1)?;
        // How many of a lane's first bytes lie before a point.
        let before =
            |end: Point, lane: usize, bytes: u64| end.saturating_sub(point(lane, 0)).min(bytes.into()) as u64;
        let lengths =
            Vec::from_iter(datasets.iter().map(|dataset| count.rows.offset(schema, dataset.source)));
        let offsets = lengths.iter().enumerate().map(|(lane, &bytes)| before(points.start, lane, bytes));
        let annexed = [if self.lists_keys { 8 * count.keys } else { 0 }, 8 * count.keys, 0];
        let (Target { file, name, frame, page_bytes }, offsets) =
            (target, Vec::from_iter(offsets.chain(annexed)));
        let mut file =
            ColumnFile::new((file, name), (schema, datasets), frame, (&count.rows, &offsets), page_bytes);

        if let Some(base) =
            self.base.as_ref().filter(|_| self.copied_to.is_some() && points.start < self.key(0))
        {
            for (lane, dataset) in datasets.iter().enumerate() {
                let (place, end) =
                    (base.place_of(dataset, &count.rows)?, before(points.end, lane, lengths[lane]));
                for start in (offsets[lane]..end).step_by(pace.step_bytes) {
                    let end = end.min(start + pace.step_bytes as u64);
                    file.append(lane, &base.file.bytes(&place, start..end)?)?;
                    if !goes_on(&mut file, point(lane, end))? {
                        return Ok(None);
                    }
                }
            }
        }
        let (annexes, mut unlooked) = (datasets.len(), 0);
        while let Some(entry) = merge.next_entry()?.filter(|entry| self.key(entry.key) < points.end) {
            if let Some(row) = entry.row.filter(|_| Some(entry.key) > self.copied_to) {
                file.push(row)?;
            }
            if self.lists_keys {
                file.append(annexes + base::KEYS, &entry.key.to_le_bytes())?;
            }
            let word = entry.digest | u64::from(entry.row.is_some());
            file.append(annexes + base::DIGESTS, &word.to_le_bytes())?;
            unlooked += ENTRY_WEIGHT as usize + entry.row.map_or(0, <[u8]>::len);
            if unlooked >= pace.step_bytes {
                unlooked = 0;
                if !goes_on(&mut file, self.key(entry.key) + 1)? {
                    return Ok(None);
                }
            }
        }
        Ok(Some(file.stretch()?))
    }
}

//! The index of a segment, by which a writer starts at any key and knows how many rows come before it.

use spidercube_files::Position;

use super::Plan;
use super::entries::{Count, Entries, ReadError, Segment};
use super::segment::SegmentReader;

/// Adds a segment's entries before `key` to `count`. Gives a reader that is at the next, if there is one.
pub(super) fn seek<'a>(
    plan: &'a Plan,
    segment: &'a Segment,
    key: u64,
    count: &mut Count,
) -> Result<Option<SegmentReader<'a>>, ReadError> {
    let mut reader = SegmentReader::new(&plan.folder, segment, true);
    // One of version 1, or of a run with other datasets, may have to be read from its start.
    if count.rows.running_sums.keys().all(|column| segment.running_sums.contains_key(column)) {
        if segment.last_key < key {
            let (tally, running_sums) = (segment.totals.kept.clone(), segment.running_sums.clone());
            count.add(&Count { keys: segment.totals.keys, rows: Position { tally, running_sums } });
            return Ok(None);
        }
        if let Some(mark) =
            SegmentReader::index(&plan.folder, segment)?.iter().rfind(|mark| mark.last_key < key)
        {
            reader.go_to(mark);
            count.add(&mark.count);
        }
    }
    while let Some(next) = reader.advance()? {
        if next >= key {
            return Ok(Some(reader));
        }
        count.pass(&plan.schema, reader.entry());
    }
    Ok(None)
}

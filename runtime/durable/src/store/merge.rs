//! Reads many segments as one, in the order of their keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use spidercube::Failure;

use super::segment::{ReadError, Segment, SegmentReader};
use crate::folder::Folder;

/// Only segments whose keys span the current one are in memory, a block each.
pub(super) struct Merge<'a> {
    folder: &'a Folder,
    /// The segments not yet begun, the next one last.
    unopened: Vec<&'a Segment>,
    readers: Vec<Option<SegmentReader>>,
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    current: Option<(u64, usize)>,
}

pub(super) type Entry<'a> = (u64, Option<&'a [u8]>);

impl<'a> Merge<'a> {
    pub fn new(folder: &'a Folder, segments: impl IntoIterator<Item = &'a Segment>) -> Self {
        let mut unopened = Vec::from_iter(segments);
        unopened.sort_unstable_by_key(|segment| Reverse(segment.first_key));
        Self { folder, unopened, readers: Vec::new(), queue: BinaryHeap::new(), current: None }
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>, ReadError> {
        if let Some((_, reader)) = self.current {
            self.advance(reader)?;
        }
        while let Some(segment) =
            self.unopened.pop_if(|segment| self.queue.peek().is_none_or(|next| segment.first_key <= next.0.0))
        {
            self.readers.push(Some(SegmentReader::new(self.folder, &segment.name, segment.bytes)));
            self.advance(self.readers.len() - 1)?;
        }
        let Some(Reverse((key, reader))) = self.queue.pop() else { return Ok(None) };
        if self.current.replace((key, reader)).is_some_and(|(before, _)| before == key) {
            return Err(two_results(key).into());
        }
        Ok(self.readers[reader].as_ref().map(|reader| (key, reader.row())))
    }

    fn advance(&mut self, number: usize) -> Result<(), ReadError> {
        let reader = self.readers[number].as_mut().expect("a queued reader has an entry");
        if reader.advance()? {
            self.queue.push(Reverse((reader.key, number)));
        } else {
            self.readers[number] = None;
        }
        Ok(())
    }
}

pub(super) fn two_results(key: u64) -> Failure {
    Failure::new(format!("key {key} has two results; each task needs a key of its own, and one result"))
}

//! Reads many segments, and the result that they grow, as one, in the order of their keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::entries::{Entries, Entry, ReadError, Segment};
use super::segment::SegmentReader;
use crate::folder::Folder;

/// A segment, or none for the finished result, and its entries until they end.
type Reader<'a> = (Option<&'a Segment>, Option<Box<dyn Entries + 'a>>);

/// Only segments whose keys span the current one are in memory, a block each.
pub(crate) struct Merge<'a> {
    folder: &'a Folder,
    reads_rows: bool,
    /// What has not yet been begun, with the next segment last.
    finished: Option<Box<dyn Entries + 'a>>,
    unopened: Vec<&'a Segment>,
    readers: Vec<Reader<'a>>,
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// The latest key and its reader, which stays first in the queue until it moves on.
    latest: Option<(u64, usize)>,
}

impl<'a> Merge<'a> {
    pub fn new(
        folder: &'a Folder,
        finished: Option<Box<dyn Entries + 'a>>,
        segments: impl IntoIterator<Item = &'a Segment>,
        reads_rows: bool,
    ) -> Self {
        let mut unopened = Vec::from_iter(segments);
        unopened.sort_unstable_by_key(|segment| Reverse(segment.first_key));
        Self {
            folder,
            reads_rows,
            finished,
            unopened,
            readers: Vec::new(),
            queue: BinaryHeap::new(),
            latest: None,
        }
    }

    /// Adds a segment whose reader is at the first entry that is wanted of it.
    pub fn join(&mut self, segment: &'a Segment, reader: SegmentReader<'a>) {
        self.queue.push(Reverse((reader.entry().key, self.readers.len())));
        self.readers.push((Some(segment), Some(Box::new(reader))));
    }

    /// After a key that is doubled, it can go on.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>, ReadError> {
        let before = self.latest.take();
        if before.is_some() {
            let mut first = self.queue.peek_mut().expect("the latest entry is still queued");
            let reader = &mut self.readers[first.0.1].1;
            match reader.as_mut().expect("a queued reader has an entry").advance()? {
                Some(key) => first.0.0 = key,
                None => (*reader, _) = (None, PeekMut::pop(first)),
            }
        } else if let Some(finished) = self.finished.take() {
            self.begin(None, finished)?;
        }
        while let Some(segment) =
            self.unopened.pop_if(|segment| self.queue.peek().is_none_or(|next| segment.first_key <= next.0.0))
        {
            self.begin(Some(segment), Box::new(SegmentReader::new(self.folder, segment, self.reads_rows)))?;
        }
        let Some(&Reverse((key, reader))) = self.queue.peek() else { return Ok(None) };
        self.latest = Some((key, reader));
        if let Some((_, before)) = before.filter(|(before, _)| *before == key) {
            let both = [before, reader].map(|reader| self.readers[reader].0.cloned().map(Box::new));
            return Err(ReadError::Doubled(key, both));
        }
        Ok(self.readers[reader].1.as_ref().map(|reader| reader.entry()))
    }

    fn begin(
        &mut self,
        segment: Option<&'a Segment>,
        mut entries: Box<dyn Entries + 'a>,
    ) -> Result<(), ReadError> {
        if let Some(key) = entries.advance()? {
            self.queue.push(Reverse((key, self.readers.len())));
            self.readers.push((segment, Some(entries)));
        }
        Ok(())
    }
}

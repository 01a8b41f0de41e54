//! Reads many segments, and the result that they grow, as one, in the order of their keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use spidercube::Failure;

use super::segment::{Segment, SegmentReader};
use crate::folder::Folder;

/// A key that is done.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub key: u64,
    /// That of its task, or [`UNKNOWN`](crate::digest::UNKNOWN).
    pub digest: u64,
    /// Its result, if that is kept.
    pub row: Option<&'a [u8]>,
}

pub(crate) trait Entries {
    /// Moves to the next entry, and gives its key.
    fn advance(&mut self) -> Result<Option<u64>, ReadError>;
    fn entry(&self) -> Entry<'_>;
}

pub(crate) enum ReadError {
    /// The file's name, and what is wrong with it.
    Damaged(String, &'static str),
    /// A key, and the two segments that have it. `None` is the finished result.
    Doubled(u64, [Option<Box<Segment>>; 2]),
    Other(Failure),
}

impl From<Failure> for ReadError {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

impl From<spidercube_files::Error> for ReadError {
    fn from(error: spidercube_files::Error) -> Self {
        Self::Other(Failure::from(error))
    }
}

/// A segment, or none for the finished result, and its entries until they end.
type Reader<'a> = (Option<&'a Segment>, Option<Box<dyn Entries + 'a>>);

/// Only segments whose keys span the current one are in memory, a block each.
pub(crate) struct Merge<'a> {
    folder: &'a Folder,
    reads_rows: bool,
    /// The segments not yet begun, the next one last.
    unopened: Vec<&'a Segment>,
    readers: Vec<Reader<'a>>,
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    /// The latest key, and the reader that is to move on.
    key: Option<u64>,
    current: Option<usize>,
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
        let current = finished.is_some().then_some(0);
        Self {
            folder,
            reads_rows,
            unopened,
            readers: vec![(None, finished)],
            queue: BinaryHeap::new(),
            key: None,
            current,
        }
    }

    /// After a key that is doubled, it can go on.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>, ReadError> {
        let before = self.current.take();
        if let Some(reader) = before {
            self.advance(reader)?;
        }
        while let Some(segment) =
            self.unopened.pop_if(|segment| self.queue.peek().is_none_or(|next| segment.first_key <= next.0.0))
        {
            self.readers.push((
                Some(segment),
                Some(Box::new(SegmentReader::new(self.folder, segment, self.reads_rows))),
            ));
            self.advance(self.readers.len() - 1)?;
        }
        let Some(Reverse((key, reader))) = self.queue.pop() else { return Ok(None) };
        self.current = Some(reader);
        if let Some(before) = before.filter(|_| self.key == Some(key)) {
            let both = [before, reader].map(|reader| self.readers[reader].0.cloned().map(Box::new));
            return Err(ReadError::Doubled(key, both));
        }
        self.key = Some(key);
        Ok(self.readers[reader].1.as_ref().map(|reader| reader.entry()))
    }

    fn advance(&mut self, number: usize) -> Result<(), ReadError> {
        let reader = &mut self.readers[number].1;
        match reader.as_mut().expect("a queued reader has an entry").advance()? {
            Some(key) => self.queue.push(Reverse((key, number))),
            None => *reader = None,
        }
        Ok(())
    }
}

//! A closed file of results in the order of their keys, with checksums.
//!
//! It is a magic line, pairs of blocks, a block with the [`Segment`] as JSON, a block with a [`Mark`] for
//! each full pair in postcard's encoding, and the offset of the JSON's block.
//! A block is its length, its XXH3 and its content. The first of a pair has an entry for each key: the
//! step from the key before and the length of the row, if that is kept, in postcard's encoding, and
//! the task's digest. The second has the rows, so that keys can be read without them.
//!
//! Version 1 has single blocks, with each row behind its entry, no digests, a shorter description and no marks.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use spidercube::{Failure, Schema};
use spidercube_files::{Access, Dataset, DiskFile, Draft, Position, Tally};
use xxhash_rust::xxh3::xxh3_64;

use super::entries::{Count, Entries, Entry, Mark, ReadError, Segment};
use crate::folder::Folder;
use crate::{Totals, cannot};

const MAGIC: &[u8] = b"spidercube segment, format 2\n";
const MAGIC_1: &[u8] = b"spidercube segment, format 1\n";
const BLOCK_HEADER: usize = 16;
/// Each opening is a request to a site's metadata server, but a merge may have thousands of segments.
const MOST_KEPT_OPEN: usize = 256;

/// Each file that is kept open holds a clone.
static KEPT_OPEN: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

impl Segment {
    fn from_version_1(bytes: &[u8]) -> Option<Self> {
        type Counts = (u64, Tally, BTreeMap<i64, u64>);
        let (name, job, part, stands_in, level, first_key, last_key, bytes, counts) =
            postcard::from_bytes(bytes).ok()?;
        let (keys, kept, counts): Counts = counts;
        let totals = Totals { keys, kept, counts, ..Totals::default() };
        Some(Self {
            name,
            job,
            part,
            stands_in,
            level,
            first_key,
            last_key,
            bytes,
            totals,
            is_version_1: true,
            ..Self::default()
        })
    }
}

/// A segment under a temporary name. Dropping it removes it.
pub(crate) struct SegmentWriter<'a> {
    draft: Draft<'a>,
    segment: Segment,
    /// The entries, and the rows.
    blocks: [Vec<u8>; 2],
    block_bytes: usize,
    schema: &'a Schema,
    count: Count,
    marks: Vec<Mark>,
}

impl<'a> SegmentWriter<'a> {
    /// Starts the file of `segment`, whose last key, bytes and counts of kept rows it fills in.
    pub fn create(
        folder: &'a Folder,
        (schema, datasets): (&'a Schema, &[Dataset]),
        block_bytes: usize,
        segment: Segment,
    ) -> Result<Self, Failure> {
        let mut draft = folder.draft(&segment.name)?;
        draft.write(MAGIC)?;
        let blocks = [vec![0; BLOCK_HEADER], vec![0; BLOCK_HEADER]];
        let (segment, count) = (Segment { last_key: 0, ..segment }, Count::none(datasets));
        Ok(Self { draft, segment, blocks, block_bytes, schema, count, marks: Vec::new() })
    }

    pub fn push(&mut self, entry @ Entry { key, digest, row }: Entry<'_>) -> Result<(), Failure> {
        self.count.pass(self.schema, entry);
        let [entries, rows] = &mut self.blocks;
        let entry = (key - self.segment.last_key, row.map(<[u8]>::len));
        *entries = postcard::to_extend(&entry, std::mem::take(entries)).expect("a vector grows");
        entries.extend_from_slice(&digest.to_le_bytes());
        rows.extend_from_slice(row.unwrap_or_default());
        self.segment.last_key = key;
        if entries.len() + rows.len() >= self.block_bytes {
            self.write_blocks()?;
            self.marks.push(Mark { offset: self.draft.bytes(), last_key: key, count: self.count.clone() });
        }
        Ok(())
    }

    fn write_blocks(&mut self) -> Result<(), Failure> {
        for block in &mut self.blocks {
            let (header, content) = block.split_at_mut(BLOCK_HEADER);
            header.copy_from_slice(
                [content.len() as u64, xxh3_64(content)].map(u64::to_le_bytes).as_flattened(),
            );
            self.draft.write(block)?;
            block.truncate(BLOCK_HEADER);
        }
        Ok(())
    }

    /// Closes the file, puts it on disk and gives it its name.
    pub fn commit(mut self) -> Result<Segment, Failure> {
        self.write_blocks()?;
        self.segment.bytes = self.draft.bytes();
        let Position { tally, running_sums } = std::mem::take(&mut self.count.rows);
        (self.segment.totals.kept, self.segment.running_sums) = (tally, running_sums);
        serde_json::to_writer(&mut self.blocks[0], &self.segment)?;
        postcard::to_io(&self.marks, &mut self.blocks[1])?;
        self.write_blocks()?;
        self.draft.write(&self.segment.bytes.to_le_bytes())?;
        self.draft.commit()?;
        Ok(self.segment)
    }
}

/// Reads the entries of a segment.
pub(crate) struct SegmentReader<'a> {
    file: SegmentFile<'a>,
    open: Option<(Box<dyn DiskFile>, Arc<()>)>,
    is_version_1: bool,
    /// Otherwise each row that is kept is given as an empty one.
    reads_rows: bool,
    entries: Vec<u8>,
    rows: Vec<u8>,
    /// The current entry, and where the next begins.
    key: u64,
    digest: u64,
    row: Option<Range<usize>>,
    next_entry: usize,
    next_row: usize,
}

impl<'a> SegmentReader<'a> {
    pub fn new(folder: &'a Folder, segment: &'a Segment, reads_rows: bool) -> Self {
        Self {
            file: SegmentFile { folder, name: &segment.name, offset: MAGIC.len() as u64, end: segment.bytes },
            open: None,
            is_version_1: segment.is_version_1,
            reads_rows,
            entries: Vec::new(),
            rows: Vec::new(),
            key: 0,
            digest: 0,
            row: None,
            next_entry: 0,
            next_row: 0,
        }
    }

    /// What the file says of itself.
    pub fn describe(folder: &Folder, name: &str) -> Result<Segment, ReadError> {
        Self::read_end(folder, name).map(|(segment, _)| segment)
    }

    pub fn index(folder: &Folder, segment: &Segment) -> Result<Vec<Mark>, ReadError> {
        Self::read_end(folder, &segment.name).map(|(_, marks)| marks)
    }

    /// Has a new reader start with the entry after a mark.
    pub fn go_to(&mut self, mark: &Mark) {
        (self.file.offset, self.key) = (mark.offset, mark.last_key);
    }

    fn read_end(folder: &Folder, name: &str) -> Result<(Segment, Vec<Mark>), ReadError> {
        let mut own = SegmentFile { folder, name, offset: 0, end: 0 };
        let file = own.open()?;
        let (mut magic, mut offset, mut block) = ([0; MAGIC.len()], [0; 8], Vec::new());
        own.end = file.size().map_err(|error| own.error(error))?.saturating_sub(8);
        let read = file.read_at(&mut magic, 0).and_then(|()| file.read_at(&mut offset, own.end));
        read.map_err(|error| own.error(error))?;
        own.offset = u64::from_le_bytes(offset);
        own.read_block(&*file, Some(&mut block))?;
        let segment = match &magic[..] {
            MAGIC => serde_json::from_slice(&block).ok(),
            MAGIC_1 => Segment::from_version_1(&block),
            _ => None,
        };
        let segment = segment.filter(|segment| segment.bytes == u64::from_le_bytes(offset));
        let segment = segment.ok_or_else(|| own.damaged("it is no segment"))?;
        let mut marks = Vec::new();
        if own.offset < own.end {
            own.read_block(&*file, Some(&mut block))?;
            marks = postcard::from_bytes(&block).map_err(|_| own.damaged("it is no segment"))?;
        }
        Ok((Segment { is_renamed: segment.name != name, name: name.to_owned(), ..segment }, marks))
    }

    fn read_entry(&mut self) -> Option<()> {
        let ((step, length), rest) =
            postcard::take_from_bytes::<(u64, Option<usize>)>(&self.entries[self.next_entry..]).ok()?;
        let (start, own) = (self.entries.len() - rest.len(), length.unwrap_or(0));
        let row = if self.is_version_1 {
            self.next_entry = start + rest.get(..own)?.len();
            start..self.next_entry
        } else {
            (self.digest, self.next_entry) = (u64::from_le_bytes(*rest.first_chunk()?), start + 8);
            let start = self.next_row;
            self.next_row += if self.reads_rows { self.rows[start..].get(..own)?.len() } else { 0 };
            start..self.next_row
        };
        (self.key, self.row) = (self.key.wrapping_add(step), length.map(|_| row));
        Some(())
    }
}

impl Entries for SegmentReader<'_> {
    fn advance(&mut self) -> Result<Option<u64>, ReadError> {
        while self.next_entry == self.entries.len() {
            if self.file.offset == self.file.end {
                return Ok(None);
            }
            let file = self.open.take().map_or_else(|| self.file.open(), |(file, _)| Ok(file))?;
            self.file.read_block(&*file, Some(&mut self.entries))?;
            if !self.is_version_1 {
                self.file.read_block(&*file, self.reads_rows.then_some(&mut self.rows))?;
            }
            if self.file.offset < self.file.end && Arc::strong_count(&KEPT_OPEN) <= MOST_KEPT_OPEN {
                self.open = Some((file, KEPT_OPEN.clone()));
            }
            (self.next_entry, self.next_row) = (0, 0);
        }
        self.read_entry().map(|()| Some(self.key)).ok_or_else(|| self.file.damaged("an entry is cut short"))
    }

    fn entry(&self) -> Entry<'_> {
        let rows = if self.is_version_1 { &self.entries } else { &self.rows };
        Entry { key: self.key, digest: self.digest, row: self.row.clone().map(|row| &rows[row]) }
    }
}

struct SegmentFile<'a> {
    folder: &'a Folder,
    name: &'a str,
    /// The next block, and the end of the blocks.
    offset: u64,
    end: u64,
}

impl SegmentFile<'_> {
    /// Without a `block` to fill, it only passes over it.
    fn read_block(&mut self, file: &dyn DiskFile, block: Option<&mut Vec<u8>>) -> Result<(), ReadError> {
        let (start, mut header) = (self.offset.saturating_add(BLOCK_HEADER as u64), [[0; 8]; 2]);
        let room = self.end.checked_sub(start).ok_or_else(|| self.damaged("it is cut short"))?;
        file.read_at(header.as_flattened_mut(), self.offset).map_err(|error| self.error(error))?;
        let [length, checksum] = header.map(u64::from_le_bytes);
        if length > room {
            return Err(self.damaged("it is cut short"));
        }
        self.offset = start + length;
        let Some(block) = block else { return Ok(()) };
        block.resize(length as usize, 0);
        file.read_at(block, start).map_err(|error| self.error(error))?;
        if xxh3_64(block) == checksum { Ok(()) } else { Err(self.damaged("a checksum is wrong")) }
    }

    fn open(&self) -> Result<Box<dyn DiskFile>, ReadError> {
        self.folder.disk().open(&self.folder.path(self.name), Access::Read).map_err(|error| self.error(error))
    }

    fn damaged(&self, cause: &'static str) -> ReadError {
        ReadError::Damaged(self.name.to_owned(), cause)
    }

    fn error(&self, error: std::io::Error) -> ReadError {
        match error.kind() {
            ErrorKind::UnexpectedEof => self.damaged("it is cut short"),
            ErrorKind::NotFound => self.damaged("it has gone"),
            _ => cannot("read", &self.folder.path(self.name), error).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK_BYTES: usize = 1000;

    type Listed = Vec<(u64, u64, Option<Vec<u8>>)>;

    fn read(folder: &Folder, reads_rows: bool) -> Result<Listed, ReadError> {
        let segment = SegmentReader::describe(folder, "0.segment")?;
        let (mut reader, mut entries) = (SegmentReader::new(folder, &segment, reads_rows), Vec::new());
        while reader.advance()?.is_some() {
            let Entry { key, digest, row } = reader.entry();
            entries.push((key, digest, row.map(Vec::from)));
        }
        Ok(entries)
    }

    fn write(folder: &Folder, entries: &Listed) {
        let segment = Segment { name: "0.segment".into(), ..Segment::default() };
        let schema = Schema::default();
        let mut writer = SegmentWriter::create(folder, (&schema, &[]), BLOCK_BYTES, segment).unwrap();
        for &(key, digest, ref row) in entries {
            writer.push(Entry { key, digest, row: row.as_deref() }).unwrap();
        }
        writer.commit().unwrap();
    }

    #[test]
    fn entries_come_back_across_blocks_with_or_without_their_rows() {
        let (_place, _claim, folder) = Folder::for_test();
        let mut entries = vec![
            (0, 5, Some(vec![])),
            (1, 6, None),
            (9, 7, Some(vec![7; 2 * BLOCK_BYTES])),
            (u64::MAX, 8, Some(vec![1])),
        ];
        write(&folder, &entries);
        assert!(read(&folder, true).ok().as_ref() == Some(&entries));
        entries.iter_mut().flat_map(|(.., row)| row).for_each(Vec::clear);
        assert!(read(&folder, false).ok() == Some(entries));
    }

    #[test]
    fn any_changed_byte_and_any_cut_is_damage() {
        let (_place, _claim, folder) = Folder::for_test();
        write(&folder, &vec![(3, 1, Some(vec![1, 2, 3])), (4, 2, None)]);
        let whole = std::fs::read(folder.path("0.segment")).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 0x41;
            for bytes in [&changed, &whole[..at]] {
                std::fs::write(folder.path("0.segment"), bytes).unwrap();
                assert!(matches!(read(&folder, true), Err(ReadError::Damaged(..))), "at byte {at}");
            }
        }
    }
}

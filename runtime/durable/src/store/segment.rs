//! A closed file of results in the order of their keys, with checksums.
//!
//! It is a magic line, blocks of entries, a block with the [`Segment`], and that block's offset. A
//! block is its length, its XXH3 and its content. An entry is the step from the key before and the
//! row, if that is kept, in postcard's encoding.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::rename_synced;
use xxhash_rust::xxh3::xxh3_64;

use crate::folder::{Folder, PARTIAL};
use crate::{Totals, cannot, file_failure};

const MAGIC: &[u8] = b"spidercube segment, format 1\n";
const BLOCK_BYTES: usize = 256 << 10;
const BLOCK_HEADER: usize = 16;

/// What a segment says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub name: String,
    /// When its job first started.
    pub job: u64,
    pub part: u64,
    /// Its rows stand in for tasks that are set aside.
    pub stands_in: bool,
    /// How often its rows have been compacted.
    pub level: u32,
    pub first_key: u64,
    pub last_key: u64,
    /// Where its entries end.
    pub bytes: u64,
    pub totals: Totals,
}

pub(crate) enum ReadError {
    /// The file's name, and what is wrong with it.
    Damaged(String, &'static str),
    Other(Failure),
}

impl From<Failure> for ReadError {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

/// A segment under a temporary name. Dropping it removes it.
pub(crate) struct SegmentWriter {
    file: File,
    temporary: PathBuf,
    segment: Segment,
    block: Vec<u8>,
}

impl SegmentWriter {
    /// Starts the file of `segment`, whose `last_key` and `bytes` it fills in.
    pub fn create(folder: &Folder, segment: Segment) -> Result<Self, Failure> {
        let temporary = folder.path(&segment.name).with_extension(PARTIAL);
        let file = File::create(&temporary).map_err(|error| cannot("write", &temporary, error))?;
        let segment = Segment { last_key: 0, bytes: MAGIC.len() as u64, ..segment };
        let mut writer = Self { file, temporary, segment, block: vec![0; BLOCK_HEADER] };
        writer.file.write_all(MAGIC).map_err(|error| cannot("write", &writer.temporary, error))?;
        Ok(writer)
    }

    pub fn push(&mut self, key: u64, row: Option<&[u8]>) -> Result<(), Failure> {
        self.put(&(key - self.segment.last_key, row.map(<[u8]>::len)));
        self.block.extend_from_slice(row.unwrap_or_default());
        self.segment.last_key = key;
        if self.block.len() >= BLOCK_BYTES { self.write_block() } else { Ok(()) }
    }

    fn put(&mut self, value: &impl Serialize) {
        self.block = postcard::to_extend(value, std::mem::take(&mut self.block)).expect("a vector grows");
    }

    fn write_block(&mut self) -> Result<(), Failure> {
        let (header, content) = self.block.split_at_mut(BLOCK_HEADER);
        header.copy_from_slice([content.len() as u64, xxh3_64(content)].map(u64::to_le_bytes).as_flattened());
        self.file.write_all(&self.block).map_err(|error| cannot("write", &self.temporary, error))?;
        self.segment.bytes += self.block.len() as u64;
        self.block.truncate(BLOCK_HEADER);
        Ok(())
    }

    /// Closes the file, puts it on disk and gives it its name.
    pub fn commit(mut self) -> Result<Segment, Failure> {
        self.write_block()?;
        let segment = self.segment.clone();
        self.put(&segment);
        self.write_block()?;
        // A full disk may show only now, and only on the descriptor that wrote.
        let closed = self.file.write_all(&segment.bytes.to_le_bytes()).and_then(|()| self.file.sync_data());
        closed.map_err(|error| cannot("write", &self.temporary, error))?;
        rename_synced(&self.temporary, &self.temporary.with_file_name(&segment.name))
            .map_err(file_failure)?;
        Ok(segment)
    }
}

impl Drop for SegmentWriter {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.temporary);
    }
}

/// Reads the entries of a segment. It keeps no file open, since a merge may have thousands.
pub(crate) struct SegmentReader {
    path: PathBuf,
    name: String,
    /// The next block, and the end of the entries.
    offset: u64,
    end: u64,
    block: Vec<u8>,
    /// The current entry, and where the next begins in the block.
    pub key: u64,
    row_start: Option<usize>,
    next: usize,
}

impl SegmentReader {
    pub fn new(folder: &Folder, name: &str, end: u64) -> Self {
        let (path, offset) = (folder.path(name), MAGIC.len() as u64);
        Self { path, name: name.to_owned(), offset, end, block: Vec::new(), key: 0, row_start: None, next: 0 }
    }

    /// What the file says of itself.
    pub fn describe(folder: &Folder, name: &str) -> Result<Segment, ReadError> {
        let mut reader = Self::new(folder, name, 0);
        let file = reader.open()?;
        let (mut magic, mut offset) = ([0; MAGIC.len()], [0; 8]);
        reader.end = file.metadata().map_err(|error| reader.error(error))?.len().saturating_sub(8);
        let read =
            file.read_exact_at(&mut magic, 0).and_then(|()| file.read_exact_at(&mut offset, reader.end));
        read.map_err(|error| reader.error(error))?;
        reader.offset = u64::from_le_bytes(offset);
        reader.read_block()?;
        let segment = postcard::from_bytes::<Segment>(&reader.block).ok();
        let segment = segment.filter(|segment| magic == MAGIC && segment.bytes == u64::from_le_bytes(offset));
        segment
            .map(|segment| Segment { name: name.to_owned(), ..segment })
            .ok_or_else(|| reader.damaged("it is no segment"))
    }

    /// Moves to the next entry, and says whether there is one.
    pub fn advance(&mut self) -> Result<bool, ReadError> {
        while self.next == self.block.len() {
            if self.offset == self.end {
                return Ok(false);
            }
            self.read_block()?;
        }
        let entry = postcard::take_from_bytes::<(u64, Option<usize>)>(&self.block[self.next..]).ok();
        let entry = entry.filter(|((_, length), rest)| length.unwrap_or(0) <= rest.len());
        let ((step, length), rest) = entry.ok_or_else(|| self.damaged("an entry is cut short"))?;
        let start = self.block.len() - rest.len();
        (self.key, self.row_start, self.next) =
            (self.key.wrapping_add(step), length.map(|_| start), start + length.unwrap_or(0));
        Ok(true)
    }

    /// The current entry's row, if it is kept.
    pub fn row(&self) -> Option<&[u8]> {
        self.row_start.map(|start| &self.block[start..self.next])
    }

    fn read_block(&mut self) -> Result<(), ReadError> {
        let (file, mut header) = (self.open()?, [[0; 8]; 2]);
        let room = self.end.checked_sub(self.offset.saturating_add(BLOCK_HEADER as u64));
        let room = room.ok_or_else(|| self.damaged("it is cut short"))?;
        file.read_exact_at(header.as_flattened_mut(), self.offset).map_err(|error| self.error(error))?;
        let [length, checksum] = header.map(u64::from_le_bytes);
        if length > room {
            return Err(self.damaged("it is cut short"));
        }
        self.block.resize(length as usize, 0);
        file.read_exact_at(&mut self.block, self.offset + BLOCK_HEADER as u64)
            .map_err(|error| self.error(error))?;
        (self.offset, self.next) = (self.offset + BLOCK_HEADER as u64 + length, 0);
        if xxh3_64(&self.block) == checksum { Ok(()) } else { Err(self.damaged("a checksum is wrong")) }
    }

    fn open(&self) -> Result<File, ReadError> {
        File::open(&self.path).map_err(|error| self.error(error))
    }

    fn damaged(&self, cause: &'static str) -> ReadError {
        ReadError::Damaged(self.name.clone(), cause)
    }

    fn error(&self, error: std::io::Error) -> ReadError {
        match error.kind() {
            ErrorKind::UnexpectedEof => self.damaged("it is cut short"),
            ErrorKind::NotFound => self.damaged("it has gone"),
            _ => cannot("read", &self.path, error).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Entries = Vec<(u64, Option<Vec<u8>>)>;

    fn read(folder: &Folder) -> Result<Entries, ReadError> {
        let segment = SegmentReader::describe(folder, "0.segment")?;
        let (mut reader, mut entries) =
            (SegmentReader::new(folder, &segment.name, segment.bytes), Vec::new());
        while reader.advance()? {
            entries.push((reader.key, reader.row().map(Vec::from)));
        }
        Ok(entries)
    }

    fn write(folder: &Folder, entries: &Entries) {
        let mut writer =
            SegmentWriter::create(folder, Segment { name: "0.segment".into(), ..Segment::default() })
                .unwrap();
        entries.iter().for_each(|(key, row)| writer.push(*key, row.as_deref()).unwrap());
        writer.commit().unwrap();
    }

    #[test]
    fn entries_come_back_across_blocks() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = Folder(temporary.path().to_owned());
        let entries = vec![
            (0, Some(vec![])),
            (1, None),
            (9, Some(vec![7; 2 * BLOCK_BYTES])),
            (u64::MAX, Some(vec![1])),
        ];
        write(&folder, &entries);
        assert!(read(&folder).ok() == Some(entries));
    }

    #[test]
    fn any_changed_byte_and_any_cut_is_damage() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = Folder(temporary.path().to_owned());
        write(&folder, &vec![(3, Some(vec![1, 2, 3])), (4, None)]);
        let whole = std::fs::read(folder.path("0.segment")).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 0x41;
            for bytes in [&changed, &whole[..at]] {
                std::fs::write(folder.path("0.segment"), bytes).unwrap();
                assert!(matches!(read(&folder), Err(ReadError::Damaged(..))), "at byte {at}");
            }
        }
    }
}

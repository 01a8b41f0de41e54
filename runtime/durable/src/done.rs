//! Which keys earlier runs have done, and their tasks' digests, in little memory.
//!
//! The leading rank writes them in order to a file that lasts for one run. Each rank holds only the
//! first key and the checksum of each block of it, and the runs of keys as long as those are few.

use std::ops::Range;
use std::sync::{Mutex, PoisonError, RwLock};

use serde::{Deserialize, Serialize};
use spidercube::Failure;
use spidercube_files::{Access, DiskFile};
use xxhash_rust::xxh3::xxh3_64;

use crate::digest::UNKNOWN;
use crate::folder::Folder;
use crate::{Keys, cannot};

const NAME: &str = "done";
/// An entry is a key and a digest.
const ENTRY_BYTES: usize = 16;
const SMALLEST_BLOCK: u64 = 128;
const MOST_BLOCKS: u64 = 1 << 16;
const MOST_RUNS: usize = 1 << 12;
const WRITE_BYTES: usize = 64 << 10;

/// What every rank is told.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// Keys that count as done with no entry, such as those of finished parts.
    pub unlisted: Keys,
    /// Those of the entries, unless they are too many.
    runs: Option<Vec<[u64; 2]>>,
    entries: u64,
    per_block: u64,
    blocks: Vec<(u64, u64)>,
    /// The entries themselves, if they are few or no file can be written.
    content: Vec<u8>,
}

pub(crate) struct IndexWriter<'a> {
    folder: &'a Folder,
    file: Option<Box<dyn DiskFile>>,
    index: Index,
    buffer: Vec<u8>,
    /// Where the current block begins in that.
    block: usize,
}

impl<'a> IndexWriter<'a> {
    /// For at most this many entries.
    pub fn new(folder: &'a Folder, entries: u64) -> Self {
        let per_block = entries.div_ceil(MOST_BLOCKS).max(SMALLEST_BLOCK);
        let index = Index { runs: Some(Vec::new()), per_block, ..Index::default() };
        Self { folder, file: None, index, buffer: Vec::new(), block: 0 }
    }

    pub fn push(&mut self, key: u64, digest: u64) -> Result<(), Failure> {
        if let Some(runs) = &mut self.index.runs {
            match runs.last_mut() {
                Some([_, last]) if *last + 1 == key => *last = key,
                _ => runs.push([key; 2]),
            }
        }
        self.index.runs.take_if(|runs| runs.len() > MOST_RUNS);
        self.buffer.extend_from_slice([key, digest].map(u64::to_le_bytes).as_flattened());
        self.index.entries += 1;
        if self.buffer.len() - self.block == self.index.per_block as usize * ENTRY_BYTES {
            self.end_block();
            if self.buffer.len() >= WRITE_BYTES && self.folder.claim().is_some() {
                self.write()?;
            }
        }
        Ok(())
    }

    fn end_block(&mut self) {
        let block = &self.buffer[self.block..];
        self.index.blocks.extend(entries_of(block).first().map(|first| (key_of(first), xxh3_64(block))));
        self.block = self.buffer.len();
    }

    fn write(&mut self) -> Result<(), Failure> {
        let (disk, path) = (self.folder.disk(), self.folder.private(NAME)?);
        let file = self.file.take().map_or_else(
            || {
                spidercube_files::if_found(disk.remove_file(&path))
                    .and_then(|_| disk.open(&path, Access::Create))
            },
            Ok,
        );
        let start = self.index.entries * ENTRY_BYTES as u64 - self.buffer.len() as u64;
        let file = file.and_then(|file| file.write_at(&self.buffer, start).map(|()| file));
        self.file = Some(file.map_err(|error| self.folder.failure(&path, error))?);
        self.buffer.clear();
        self.block = 0;
        Ok(())
    }

    /// No later run reads the file, so it needs no sync.
    pub fn finish(mut self) -> Result<Index, Failure> {
        self.end_block();
        if self.file.is_none() {
            return Ok(Index { content: self.buffer, ..self.index });
        }
        self.write()?;
        let closed = self.file.map_or(Ok(()), DiskFile::close);
        closed.map_err(|error| self.folder.failure(&self.folder.path(NAME), error))?;
        Ok(self.index)
    }
}

fn entries_of(block: &[u8]) -> &[[[u8; 8]; 2]] {
    block.as_chunks().0.as_chunks().0
}

fn key_of([key, _]: &[[u8; 8]; 2]) -> u64 {
    u64::from_le_bytes(*key)
}

/// A forked process can use it, since it never waits for a lock that another thread may hold.
pub(crate) struct Done {
    index: Index,
    folder: Folder,
    file: RwLock<Option<Box<dyn DiskFile>>>,
    /// The number and the content of the block that was read last.
    latest: Mutex<(usize, Vec<u8>)>,
}

impl Done {
    pub fn open(folder: &Folder, index: Index) -> Result<Self, Failure> {
        let open = || -> Result<_, Failure> {
            let path = folder.private(NAME)?;
            folder.disk().open(&path, Access::Read).map_err(|error| cannot("read", &path, error))
        };
        let file = (index.entries > 0 && index.content.is_empty()).then(open).transpose()?;
        Ok(Self { index, folder: folder.clone(), file: file.into(), latest: Mutex::default() })
    }

    /// NFS cannot remove a folder with an open file.
    pub fn close(&self) {
        *self.file.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// Whether a key is done. If the file cannot be read, this says no, and [`digest`](Self::digest) fails.
    pub fn contains(&self, key: u64) -> bool {
        self.without_reading(key).unwrap_or_else(|| matches!(self.digest(key), Ok(Some(_))))
    }

    #[inline]
    fn without_reading(&self, key: u64) -> Option<bool> {
        let Index { unlisted, runs, entries, .. } = &self.index;
        if unlisted.contains(&key) || *entries == 0 {
            return Some(unlisted.contains(&key));
        }
        let runs = runs.as_ref()?;
        Some(runs.get(runs.partition_point(|[_, last]| *last < key)).is_some_and(|[first, _]| *first <= key))
    }

    /// That of a key's task, if it is done.
    #[inline]
    pub fn digest(&self, key: u64) -> Result<Option<u64>, Failure> {
        if self.without_reading(key) == Some(false) {
            return Ok(None);
        }
        if self.index.unlisted.contains(&key) {
            return Ok(Some(UNKNOWN));
        }
        self.with_block(self.block_of(key), |entries| {
            entries.binary_search_by_key(&key, key_of).ok().map(|at| u64::from_le_bytes(entries[at][1]))
        })
    }

    fn block_of(&self, key: u64) -> usize {
        self.index.blocks.partition_point(|(first, _)| *first <= key).saturating_sub(1)
    }

    /// The runs of `keys` that are not done, and any that the file cannot be read for.
    pub fn gaps(&self, keys: Range<u64>) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        for Range { mut start, end } in
            self.index.unlisted.gaps(&(keys.start..=keys.end - 1)).map(|gap| *gap.start()..gap.end() + 1)
        {
            let mut pass = |[first, last]: [u64; 2]| {
                gaps.extend(Some(start..first.min(end)).filter(|gap| !gap.is_empty()));
                start = start.max(last.saturating_add(1));
            };
            match &self.index.runs {
                Some(runs) => runs.iter().copied().for_each(&mut pass),
                None if self.index.entries == 0 => {}
                None => (self.block_of(keys.start)..=self.block_of(end)).for_each(|block| {
                    let _ = self.with_block(block, |entries| {
                        entries.iter().for_each(|entry| pass([key_of(entry); 2]))
                    });
                }),
            }
            pass([end; 2]);
        }
        gaps
    }

    fn with_block<T>(&self, number: usize, look: impl FnOnce(&[[[u8; 8]; 2]]) -> T) -> Result<T, Failure> {
        if !self.index.content.is_empty() {
            return Ok(look(
                entries_of(&self.index.content)
                    .chunks(self.index.per_block as usize)
                    .nth(number)
                    .unwrap_or_default(),
            ));
        }
        let (mut shared, mut own) = (self.latest.try_lock(), (0, Vec::new()));
        let (latest, block) = shared.as_deref_mut().unwrap_or(&mut own);
        if *latest != number || block.is_empty() {
            let Index { entries, per_block, blocks, .. } = &self.index;
            let first = number as u64 * per_block;
            let mut read = std::mem::take(block);
            read.resize((entries - first).min(*per_block) as usize * ENTRY_BYTES, 0);
            let unreadable = |cause: &dyn std::fmt::Display| {
                cannot("read the keys that are done in", self.folder.place(), cause)
            };
            let file = self
                .file
                .try_read()
                .ok()
                .filter(|file| file.is_some())
                .ok_or_else(|| unreadable(&"the run is over"))?;
            file.iter()
                .try_for_each(|file| file.read_at(&mut read, first * ENTRY_BYTES as u64))
                .map_err(|error| unreadable(&error))?;
            if xxh3_64(&read) != blocks[number].1 {
                return Err(unreadable(&"a checksum is wrong"));
            }
            (*latest, *block) = (number, read);
        }
        Ok(look(entries_of(block)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dense_and_sparse_keys_are_found_as_in_a_plain_list() {
        let (_place, _claim, folder) = Folder::for_test();
        for (is_sparse, is_done) in
            [(false, (|key| key / 1000 % 3 == 1) as fn(u64) -> bool), (true, |key| key % 7 < 2)]
        {
            let keys = Vec::from_iter((10..300_000).filter(|&key| is_done(key)).chain([u64::MAX]));
            let mut writer = IndexWriter::new(&folder, keys.len() as u64);
            keys.iter().for_each(|&key| writer.push(key, !key).unwrap());
            let mut index = writer.finish().unwrap();
            assert_eq!(index.runs.is_none(), is_sparse);
            index.unlisted.insert(3..=4);
            let done = Done::open(&folder, index).unwrap();
            for key in (0..301_000).chain([u64::MAX - 1, u64::MAX]) {
                let expected =
                    keys.binary_search(&key).ok().map(|_| !key).or((3..=4).contains(&key).then_some(UNKNOWN));
                assert_eq!((done.digest(key).unwrap(), done.contains(key)), (expected, expected.is_some()));
            }
            for asked in [0..400_000, 1500..4400, 14..16] {
                assert!(
                    done.gaps(asked.clone())
                        .into_iter()
                        .flatten()
                        .eq(asked.filter(|&key| !done.contains(key)))
                );
            }
        }
    }
}

//! Checksums that cover every byte of a [`ColumnFile`](crate::ColumnFile).

use std::io;
use std::ops::Range;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

use crate::DiskFile;

/// The attribute of a file's root that says where its [`Checksums`] begin and end.
pub(crate) const PLACE: &str = "checksums";
const PIECE_BYTES: u64 = 256 << 10;

/// Bytes of a file, and their CRC-32. Unlike a hash, that can be carried on from its value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub bytes: Range<u64>,
    pub crc: u32,
}

impl Extent {
    pub fn append(&mut self, bytes: &[u8]) {
        let mut crc = Hasher::new_with_initial(self.crc);
        crc.update(bytes);
        (self.crc, self.bytes.end) = (crc.finalize(), self.bytes.end + bytes.len() as u64);
    }

    pub fn holds(&self, file: &dyn DiskFile) -> io::Result<bool> {
        Ok(self.bytes.end <= file.size()? && crc_of(file, [self.bytes.clone()])? == self.crc)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checksums {
    /// The datasets of rows, and then the annexes.
    pub extents: Vec<Extent>,
    pub annexes: usize,
    /// Where these checksums are stored. It is empty if they are not.
    pub place: Range<u64>,
    /// The length of the file, and the CRC-32 of all else in it, which HDF5 wrote.
    pub bytes: u64,
    pub rest: u32,
}

impl Checksums {
    pub fn encoded_len(extents: usize) -> u64 {
        8 * (3 * extents as u64 + 4)
    }

    /// As little-endian `u64`, of which the last checks the others.
    pub fn encode(&self) -> Vec<u8> {
        let extents =
            self.extents.iter().flat_map(|Extent { bytes, crc }| [bytes.start, bytes.end, (*crc).into()]);
        let words = extents.chain([self.annexes as u64, self.bytes, self.rest.into()]);
        let mut bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
        bytes
    }

    /// `None` if they are not there, as after `h5repack`.
    pub fn read(file: &dyn DiskFile, place: Range<u64>) -> io::Result<Option<Self>> {
        if place.end > file.size()? || !(32..1 << 24).contains(&place.end.saturating_sub(place.start)) {
            return Ok(None);
        }
        let mut encoded = vec![0; (place.end - place.start) as usize];
        file.read_at(&mut encoded, place.start)?;
        let words: Vec<u64> = encoded.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        let Some((extents, &[annexes, bytes, rest, _])) = words.split_last_chunk() else { return Ok(None) };
        let extent = |&[start, end, crc]: &[u64; 3]| Extent { bytes: start..end, crc: crc as u32 };
        let extents = extents.as_chunks().0.iter().map(extent).collect();
        let checksums = Self { extents, annexes: annexes as usize, place, bytes, rest: rest as u32 };
        Ok(Some(checksums).filter(|checksums| checksums.encode() == encoded))
    }

    /// The CRC-32 of what lies outside some ranges.
    pub fn rest_of(file: &dyn DiskFile, ranges: impl Iterator<Item = Range<u64>>) -> io::Result<u32> {
        let end = file.size()?;
        let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).chain(Some(end..end)).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let gaps =
            ranges.into_iter().scan(0, |start, range| Some(std::mem::replace(start, range.end)..range.start));
        crc_of(file, gaps)
    }

    pub fn extents_hold(&self, file: &dyn DiskFile) -> io::Result<bool> {
        self.extents.iter().try_fold(true, |hold, extent| Ok(hold && extent.holds(file)?))
    }

    /// Whether the whole file is as it was written.
    pub fn hold(&self, file: &dyn DiskFile) -> io::Result<bool> {
        let ranges = self.extents.iter().map(|extent| extent.bytes.clone()).chain([self.place.clone()]);
        Ok(file.size()? == self.bytes
            && Self::rest_of(file, ranges)? == self.rest
            && (self.place.is_empty() || Self::read(file, self.place.clone())?.is_some())
            && self.extents_hold(file)?)
    }
}

fn crc_of(file: &dyn DiskFile, ranges: impl IntoIterator<Item = Range<u64>>) -> io::Result<u32> {
    let (mut crc, mut piece) = (Hasher::new(), Vec::new());
    for range in ranges {
        for start in range.clone().step_by(PIECE_BYTES as usize) {
            piece.resize(PIECE_BYTES.min(range.end - start) as usize, 0);
            file.read_at(&mut piece, start)?;
            crc.update(&piece);
        }
    }
    Ok(crc.finalize())
}

//! Checksums that cover every byte of a [`Frame`](crate::Frame).

use std::io;
use std::ops::Range;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

use crate::DiskFile;

/// The attribute of a file's root that says where its [`Checksums`] begin and end.
pub(crate) const PLACE: &str = "checksums";
const PIECE_BYTES: u64 = 256 << 10;

/// Bytes of a file, and their CRC-32. Unlike a hash, that of a whole follows from those of its parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub bytes: Range<u64>,
    pub crc: u32,
}

impl Extent {
    pub fn at(start: u64) -> Self {
        Self { bytes: start..start, crc: 0 }
    }

    /// Takes in `next`, if that begins where this ends.
    pub fn join(&mut self, next: &Self) -> Option<()> {
        (next.bytes.start == self.bytes.end).then_some(())?;
        let mut crc = Hasher::new_with_initial(self.crc);
        crc.combine(&Hasher::new_with_initial_len(next.crc, next.bytes.end - next.bytes.start));
        (self.crc, self.bytes.end) = (crc.finalize(), next.bytes.end);
        Some(())
    }

    pub fn append(&mut self, bytes: &[u8]) {
        let mut crc = Hasher::new_with_initial(self.crc);
        crc.update(bytes);
        (self.crc, self.bytes.end) = (crc.finalize(), self.bytes.end + bytes.len() as u64);
    }

    pub fn holds(&self, file: &dyn DiskFile) -> io::Result<bool> {
        Ok(self.bytes.end <= file.size()? && crc_of(file, [self.bytes.clone()])? == self.crc)
    }
}

/// What one of several readers has found in its share of a file. It is `None` if that is plainly wrong.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading(Option<Vec<Extent>>);

/// What a file is meant to hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checksums {
    /// The datasets of rows, and then the annexes.
    pub(crate) extents: Vec<Extent>,
    pub(crate) annexes: usize,
    /// Where these checksums are stored. It is empty if they are not.
    pub(crate) place: Range<u64>,
    /// The length of the file, and the CRC-32 of all else in it, which HDF5 wrote.
    pub(crate) bytes: u64,
    pub(crate) rest: u32,
}

impl Checksums {
    pub(crate) fn encoded_len(extents: usize) -> u64 {
        8 * (3 * extents as u64 + 4)
    }

    /// As little-endian `u64`, of which the last checks the others.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let extents =
            self.extents.iter().flat_map(|Extent { bytes, crc }| [bytes.start, bytes.end, (*crc).into()]);
        let words = extents.chain([self.annexes as u64, self.bytes, self.rest.into()]);
        let mut bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        bytes.extend(u64::from(crc32fast::hash(&bytes)).to_le_bytes());
        bytes
    }

    /// `None` if they are not there, as after `h5repack`.
    pub(crate) fn read(file: &dyn DiskFile, place: Range<u64>) -> io::Result<Option<Self>> {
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
    pub(crate) fn rest_of(file: &dyn DiskFile, ranges: impl Iterator<Item = Range<u64>>) -> io::Result<u32> {
        let end = file.size()?;
        let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).chain(Some(end..end)).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let gaps =
            ranges.into_iter().scan(0, |start, range| Some(std::mem::replace(start, range.end)..range.start));
        crc_of(file, gaps)
    }

    pub(crate) fn extents_hold(&self, file: &dyn DiskFile) -> io::Result<bool> {
        self.extents.iter().try_fold(true, |hold, extent| Ok(hold && extent.holds(file)?))
    }

    /// Reads that part of each extent which falls to one of so many readers. The first also reads all else.
    pub fn read_share(&self, file: &dyn DiskFile, reader: usize, readers: usize) -> io::Result<Reading> {
        if file.size()? != self.bytes || reader == 0 && !self.rest_holds(file)? {
            return Ok(Reading(None));
        }
        let shares = self.extents.iter().map(|Extent { bytes, .. }| {
            let cut =
                |reader: usize| bytes.start + (bytes.end - bytes.start) * reader as u64 / readers as u64;
            let bytes = cut(reader)..cut(reader + 1);
            Ok(Extent { crc: crc_of(file, [bytes.clone()])?, bytes })
        });
        Ok(Reading(Some(shares.collect::<io::Result<_>>()?)))
    }

    fn rest_holds(&self, file: &dyn DiskFile) -> io::Result<bool> {
        let ranges = self.extents.iter().map(|extent| extent.bytes.clone()).chain([self.place.clone()]);
        Ok(Self::rest_of(file, ranges)? == self.rest
            && (self.place.is_empty() || Self::read(file, self.place.clone())?.as_ref() == Some(self)))
    }

    /// Whether the readings of all readers, in their order, show the whole file to be as it was written.
    pub fn agree_with(&self, readings: &[Reading]) -> bool {
        let mut found = Vec::from_iter(self.extents.iter().map(|extent| Extent::at(extent.bytes.start)));
        let joined = readings.iter().try_for_each(|Reading(shares)| {
            found.iter_mut().zip(shares.as_ref()?).try_for_each(|(whole, share)| whole.join(share))
        });
        joined.is_some() && found == self.extents
    }

    /// The same for a reader that is alone.
    pub(crate) fn hold(&self, file: &dyn DiskFile) -> io::Result<bool> {
        Ok(self.agree_with(&[self.read_share(file, 0, 1)?]))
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

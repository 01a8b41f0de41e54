//! Encoded rows, each behind its length: in a buffer that is being filled, or in shared ones.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The largest encoded row.
pub const MAX_ROW_BYTES: usize = 1 << 30;

/// The length that precedes each row.
pub(crate) const PREFIX: usize = size_of::<u32>();

/// Room for a message's own fields behind its rows, so that sending does not reallocate.
pub(crate) const TRAILER_ROOM: usize = 64;

/// Rows in one buffer, as they travel between ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packed(Vec<u8>);

/// A row that exceeds [`MAX_ROW_BYTES`], with its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTooLarge(pub usize);

impl Packed {
    /// Appends the row of `size` bytes that `encode` writes.
    #[inline]
    pub fn push(&mut self, size: usize, encode: impl FnOnce(&mut Vec<u8>)) -> Result<(), RowTooLarge> {
        if size > MAX_ROW_BYTES {
            return Err(RowTooLarge(size));
        }
        self.0.reserve(PREFIX + size + TRAILER_ROOM);
        self.0.extend_from_slice(&(size as u32).to_le_bytes());
        let end = self.0.len() + size;
        encode(&mut self.0);
        assert!(self.0.len() == end, "a row wrote another size than it announced");
        Ok(())
    }

    /// The size of the buffer.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.0.len()
    }

    /// Whether it holds no row.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes every row and keeps the allocation.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The row whose length stands at `offset`, and the offset of the next.
    #[inline]
    pub(crate) fn row_at(&self, offset: usize) -> Option<(&[u8], usize)> {
        row_at(&self.0, offset)
    }

    /// Appends whole rows with their lengths.
    #[inline]
    pub fn extend(&mut self, rows: &[u8]) {
        self.0.reserve(rows.len() + TRAILER_ROOM);
        self.0.extend_from_slice(rows);
    }

    /// Each row behind its length.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub(crate) fn from_buffer(buffer: Vec<u8>) -> Self {
        Self(buffer)
    }

    pub(crate) fn into_buffer(self) -> Vec<u8> {
        self.0
    }

    /// Frees spare room, which would stay allocated for as long as any of the rows.
    pub(crate) fn into_shared(mut self) -> Bytes {
        if self.0.capacity() > self.0.len() + self.0.len() / 4 + 2 * TRAILER_ROOM {
            self.0.shrink_to_fit();
        }
        self.0.into()
    }
}

/// The row whose length stands at `offset` of `buffer`, and the offset of the next.
#[inline]
pub fn row_at(buffer: &[u8], offset: usize) -> Option<(&[u8], usize)> {
    let (length, rest) = buffer.get(offset..)?.split_first_chunk::<PREFIX>()?;
    let length = u32::from_le_bytes(*length) as usize;
    Some((rest.get(..length)?, offset + PREFIX + length))
}

/// A row within a shared buffer.
#[derive(Clone, Copy, Debug)]
pub struct SharedRow<'a> {
    /// The buffer, through which parts of the row can be kept without a copy.
    pub buffer: &'a Bytes,
    /// Where its length stands, and where the row ends.
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl<'a> SharedRow<'a> {
    /// Its columns.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        &self.buffer[self.start + PREFIX..self.end]
    }

    /// Its length, and its columns.
    #[inline]
    pub fn with_length(self) -> &'a [u8] {
        &self.buffer[self.start..self.end]
    }
}

/// One row, which keeps its buffer alive.
#[derive(Clone, Debug)]
pub struct OwnedRow {
    buffer: Bytes,
    offsets: Range<usize>,
}

impl OwnedRow {
    /// Its place in the buffer.
    #[inline]
    pub fn shared(&self) -> SharedRow<'_> {
        SharedRow { buffer: &self.buffer, start: self.offsets.start, end: self.offsets.end }
    }
}

impl From<SharedRow<'_>> for OwnedRow {
    #[inline]
    fn from(row: SharedRow<'_>) -> Self {
        Self { buffer: row.buffer.clone(), offsets: row.start..row.end }
    }
}

/// The rows at `offsets` of `buffer`.
#[inline]
pub(crate) fn rows_in(buffer: &Bytes, offsets: Range<usize>) -> impl Iterator<Item = SharedRow<'_>> {
    let (bytes, mut offset) = (&buffer[..offsets.end], offsets.start);
    std::iter::from_fn(move || {
        let (_, end) = row_at(bytes, offset)?;
        Some(SharedRow { buffer, start: std::mem::replace(&mut offset, end), end })
    })
}

/// Rows that share the buffers that they came in. Neighbours share one reference, too.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rows {
    runs: Vec<(Bytes, Range<usize>)>,
    count: usize,
}

impl Rows {
    /// The largest buffer that is worth holding on to for the rows that follow in it.
    pub const LARGEST_KEPT: usize = 64 << 10;

    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Each in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = SharedRow<'_>> {
        self.runs.iter().flat_map(|(buffer, offsets)| rows_in(buffer, offsets.clone()))
    }

    /// Each run of neighbouring rows: its buffer, and where the columns of each row lie there.
    #[inline]
    pub fn runs(&self) -> impl Iterator<Item = (&Bytes, impl Iterator<Item = Range<usize>>)> {
        let runs = self.runs.iter().filter(|(_, offsets)| !offsets.is_empty());
        runs.map(|(buffer, offsets)| {
            (buffer, rows_in(buffer, offsets.clone()).map(|row| row.start + PREFIX..row.end))
        })
    }

    /// Removes every row. It keeps hold of the last buffer if that is small, since the next rows
    /// of a queue follow on in it.
    #[inline]
    pub fn clear(&mut self) {
        match &mut self.runs[..] {
            [(buffer, offsets)] if buffer.len() <= Self::LARGEST_KEPT => offsets.start = offsets.end,
            _ => self.runs.clear(),
        }
        self.count = 0;
    }

    /// The rows of `buffer`, each behind its length. `None` unless they fill it exactly.
    #[inline]
    pub fn in_buffer(buffer: Bytes) -> Option<Self> {
        let (count, end) =
            rows_in(&buffer, 0..buffer.len()).fold((0, 0), |(count, _), row| (count + 1, row.end));
        (end == buffer.len()).then(|| Self { runs: vec![(buffer, 0..end)], count })
    }

    /// Moves the first `count` to the end of `other`.
    #[inline]
    pub fn move_front(&mut self, count: usize, other: &mut Self) {
        let mut left = count.min(self.count);
        self.count -= left;
        for (buffer, offsets) in &mut self.runs {
            let moved = rows_in(buffer, offsets.clone()).take(left);
            let (moved, end) = moved.fold((0, offsets.start), |(moved, _), row| (moved + 1, row.end));
            if moved > 0 {
                other.push_run(buffer, offsets.start..end, moved);
                (offsets.start, left) = (end, left - moved);
            }
        }
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, row: SharedRow<'_>) {
        self.push_run(row.buffer, row.start..row.end, 1);
    }

    #[inline]
    pub(crate) fn push_run(&mut self, buffer: &Bytes, offsets: Range<usize>, count: usize) {
        self.count += count;
        match self.runs.last_mut() {
            Some((last, run)) if last.as_ptr() == buffer.as_ptr() && run.end == offsets.start => {
                run.end = offsets.end
            }
            _ => self.runs.push((buffer.clone(), offsets)),
        }
    }

    /// Their encoded size, without their lengths.
    #[inline]
    pub(crate) fn byte_len(&self) -> usize {
        self.runs.iter().map(|(_, offsets)| offsets.len()).sum::<usize>() - PREFIX * self.count
    }

    /// Copies them into one buffer.
    pub fn pack(&self) -> Packed {
        let mut packed = Packed::default();
        if !self.is_empty() {
            packed.0.reserve_exact(self.byte_len() + PREFIX * self.count + TRAILER_ROOM);
            self.runs.iter().for_each(|(buffer, offsets)| packed.extend(&buffer[offsets.clone()]));
        }
        packed
    }
}

impl From<Packed> for Rows {
    fn from(packed: Packed) -> Self {
        let buffer = packed.into_shared();
        let count = rows_in(&buffer, 0..buffer.len()).count();
        let offsets = 0..buffer.len();
        Self { runs: vec![(buffer, offsets)], count }
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.pack().as_bytes())
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let buffer = Bytes::copy_from_slice(<&[u8]>::deserialize(deserializer)?);
        Self::in_buffer(buffer).ok_or_else(|| serde::de::Error::custom("a row is cut short"))
    }
}

impl<'a> FromIterator<SharedRow<'a>> for Rows {
    fn from_iter<I: IntoIterator<Item = SharedRow<'a>>>(rows: I) -> Self {
        let mut collected = Self::default();
        rows.into_iter().for_each(|row| collected.push(row));
        collected
    }
}

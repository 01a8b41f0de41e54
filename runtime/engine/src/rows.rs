//! Encoded rows, one after another, as they travel between ranks.

use bytes::Bytes;

/// The largest encoded row.
pub const MAX_ROW_BYTES: usize = 1 << 30;

/// The length that precedes each row.
const PREFIX: usize = size_of::<u32>();

/// Room for a message's own fields behind its rows, so that sending does not reallocate.
pub(crate) const TRAILER_ROOM: usize = 64;

/// A run of encoded rows, each behind its length.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packed(Vec<u8>);

/// A row that exceeds [`MAX_ROW_BYTES`], with its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTooLarge(pub usize);

impl Packed {
    /// Copies `rows` into one buffer.
    pub fn of(rows: &[impl AsRef<[u8]>]) -> Self {
        if rows.is_empty() {
            return Self::default();
        }
        let size: usize = rows.iter().map(|row| PREFIX + row.as_ref().len()).sum();
        let mut packed = Self::with_capacity(size + TRAILER_ROOM);
        for row in rows {
            packed.push_encoded(row.as_ref());
        }
        packed
    }

    #[inline]
    pub(crate) fn push_encoded(&mut self, row: &[u8]) {
        self.push(row.len(), |buffer| buffer.extend_from_slice(row)).expect("it was accepted before");
    }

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
        assert_eq!(self.0.len(), end, "a row wrote another size than it announced");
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

    /// Splits it into rows that share the buffer.
    pub(crate) fn into_rows(self) -> impl Iterator<Item = Bytes> {
        let buffer = Bytes::from(self.0);
        let mut offset = 0;
        std::iter::from_fn(move || {
            let (_, next) = row_at(&buffer, offset)?;
            let row = buffer.slice(offset + PREFIX..next);
            offset = next;
            Some(row)
        })
    }

    /// Appends whole rows of `other`, given by their offsets.
    #[inline]
    pub(crate) fn extend_from(&mut self, other: &Packed, offsets: std::ops::Range<usize>) {
        self.0.reserve(offsets.len() + TRAILER_ROOM);
        self.0.extend_from_slice(&other.0[offsets]);
    }

    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// Frees spare room, which would stay allocated for as long as any of the rows.
    pub(crate) fn trimmed(mut self) -> Self {
        if self.0.capacity() > 2 * (self.0.len() + TRAILER_ROOM) {
            self.0 = self.0.as_slice().to_vec();
        }
        self
    }

    pub(crate) fn from_buffer(buffer: Vec<u8>) -> Self {
        Self(buffer)
    }

    pub(crate) fn into_buffer(self) -> Vec<u8> {
        self.0
    }
}

#[inline]
fn row_at(buffer: &[u8], offset: usize) -> Option<(&[u8], usize)> {
    let (length, rest) = buffer.get(offset..)?.split_first_chunk::<PREFIX>()?;
    let length = u32::from_le_bytes(*length) as usize;
    Some((rest.get(..length)?, offset + PREFIX + length))
}

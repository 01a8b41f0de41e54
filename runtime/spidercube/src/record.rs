//! Rows whose columns are known only at run time, as in other languages and in files.

use std::ops::Range;

use spidercube_engine::{Bytes, ColumnType, Rows, Scalar, Schema};

use crate::row::{Row, RowReader};

/// An encoded row of any table: its columns in order, which a [`Schema`] finds in it.
///
/// A number is little-endian. Text, bytes and arrays are a `u32` count of bytes and those bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record(pub Bytes);

impl Record {
    /// Encodes a row.
    pub fn of<R: Row>(row: &R) -> Self {
        let mut buffer = Vec::with_capacity(row.encoded_len());
        row.encode(&mut buffer);
        Self(buffer.into())
    }

    /// Decodes it. Panics unless it [`fits`](Row::fits) the columns of `R`.
    pub fn to<R: Row>(&self) -> R {
        crate::row::decode(&self.0, &self.0)
    }
}

impl Row for Record {
    const COLUMNS: &'static [(&'static str, ColumnType)] = &[];

    #[inline]
    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn encode(&self, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(&self.0);
    }

    #[inline]
    fn decode(reader: &mut RowReader<'_>) -> Self {
        Self(reader.take_rest())
    }

    fn fits(&self, columns: &Schema) -> bool {
        let rest = columns.0.iter().try_fold(&self.0[..], |row, column| {
            let element = match column.kind {
                ColumnType::Scalar(scalar) => return row.get(scalar.width()..),
                ColumnType::Text => Scalar::U8,
                ColumnType::Array(element) => element,
            };
            let (length, rest) = row.split_first_chunk()?;
            let length = u32::from_le_bytes(*length) as usize;
            let count = column.fixed_count().unwrap_or(length / element.width());
            rest.get(length..).filter(|_| length == count * element.width())
        });
        rest.is_some_and(<[u8]>::is_empty)
    }
}

/// Encoded rows that share the table's memory. One that is filled again and again counts no
/// reference for each row, as a [`Record`] does.
#[derive(Debug, Default)]
pub struct Records {
    buffers: Vec<Bytes>,
    /// The buffer of each row, and its place there.
    places: Vec<(usize, Range<usize>)>,
}

impl Records {
    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// The columns of one.
    #[inline]
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        self.places.get(row).map(|(buffer, place)| &self.buffers[*buffer][place.clone()])
    }

    /// Those of each.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.places.iter().map(|(buffer, place)| &self.buffers[*buffer][place.clone()])
    }

    /// Removes all. It keeps hold of a single small buffer, in which the next rows of a queue follow on.
    #[inline]
    pub fn clear(&mut self) {
        self.places.clear();
        if !matches!(&self.buffers[..], [buffer] if buffer.len() <= Rows::LARGEST_KEPT) {
            self.buffers.clear();
        }
    }

    /// Adds one.
    pub fn push(&mut self, Record(row): Record) {
        self.places.push((self.buffers.len(), 0..row.len()));
        self.buffers.push(row);
    }

    #[inline]
    pub(crate) fn extend(&mut self, rows: &Rows) {
        self.places.reserve(rows.len());
        for (buffer, places) in rows.runs() {
            if self.buffers.last().is_none_or(|last| last.as_ptr_range() != buffer.as_ptr_range()) {
                self.buffers.push(buffer.clone());
            }
            let number = self.buffers.len() - 1;
            places.for_each(|place| self.places.push((number, place)));
        }
    }
}

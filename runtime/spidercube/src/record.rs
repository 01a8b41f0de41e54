//! Rows whose columns are known only at run time, as in other languages and in files.

use spidercube_engine::{Bytes, ColumnType, Scalar, Schema};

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

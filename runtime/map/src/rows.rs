//! The rows of a farm's tables.

use spidercube::{Bytes, Column, ColumnType, Field, Record, Row, RowReader, Scalar, Schema};

#[derive(Row)]
pub(crate) struct Task {
    pub key: u64,
    /// The digest by which its item is known, if the results are saved.
    pub content: u64,
    /// The [`Code`] to run on it, or 0 for the farm's own.
    pub code: u64,
    pub item: Bytes,
}

#[derive(Row)]
pub(crate) struct Code {
    pub id: u64,
    pub code: Bytes,
}

/// The columns of a farm's results: `key`, `failure`, which is empty or the cause, and then its `own`.
pub fn result_columns(own: &Schema) -> Schema {
    let first =
        [Column::new("key", ColumnType::Scalar(Scalar::U64)), Column::new("failure", ColumnType::Text)];
    Schema(first.into_iter().chain(own.0.iter().cloned()).collect())
}

/// A row with [`result_columns`].
pub(crate) struct ResultRow {
    pub key: u64,
    pub failure: String,
    pub own: Record,
}

impl Row for ResultRow {
    const COLUMNS: &'static [(&'static str, ColumnType)] = &[];

    #[inline]
    fn encoded_len(&self) -> usize {
        self.key.encoded_len() + self.failure.encoded_len() + self.own.encoded_len()
    }

    #[inline]
    fn encode(&self, buffer: &mut Vec<u8>) {
        self.key.encode(buffer);
        self.failure.encode(buffer);
        self.own.encode(buffer);
    }

    #[inline]
    fn decode(reader: &mut RowReader<'_>) -> Self {
        Self { key: Field::decode(reader), failure: Field::decode(reader), own: Row::decode(reader) }
    }
}

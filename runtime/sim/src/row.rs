//! The rows and conditions of every scenario, with meanings that do not depend on the engine.

use serde::{Deserialize, Serialize};
use spidercube_engine::{Column, ColumnType, Packed, Predicate, Scalar, Schema, column};

/// A row, whose id is unique in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelRow {
    /// Column `id`.
    pub id: u64,
    /// Column `tag`, below [`ModelRow::TAGS`].
    pub tag: u32,
    /// The length of column `payload`.
    pub size: u32,
}

impl ModelRow {
    /// How many different tags there are.
    pub const TAGS: u32 = 4;

    pub(crate) fn schema() -> Schema {
        let columns = [
            ("id", ColumnType::Scalar(Scalar::U64)),
            ("tag", ColumnType::Scalar(Scalar::U32)),
            ("payload", ColumnType::Array(Scalar::U8)),
        ];
        Schema(columns.map(|(name, kind)| Column::new(name, kind)).to_vec())
    }

    /// Bytes that follow from the id, so that a damaged row shows.
    pub fn payload(self) -> Vec<u8> {
        vec![(self.id % 251) as u8; self.size as usize]
    }

    /// The row with these columns.
    ///
    /// # Panics
    /// If the payload is not that of the id.
    pub fn from_columns(id: u64, tag: u32, payload: &[u8]) -> Self {
        let row = Self { id, tag, size: payload.len() as u32 };
        assert!(payload == row.payload(), "row {id} is damaged");
        row
    }

    /// Its values in these columns, which compare as a key does.
    pub(crate) fn key(self, columns: &[usize]) -> Vec<u64> {
        columns.iter().map(|&column| [self.id, self.tag.into()][column]).collect()
    }

    pub(crate) fn encoded_len(self) -> usize {
        16 + self.size as usize
    }

    pub(crate) fn pack(self, packed: &mut Packed) {
        let pieces =
            [&self.id.to_le_bytes()[..], &self.tag.to_le_bytes(), &self.size.to_le_bytes(), &self.payload()];
        packed
            .push(self.encoded_len(), |buffer| buffer.extend(pieces.concat()))
            .expect("model rows are small");
    }

    pub(crate) fn decode(row: &[u8]) -> Self {
        let (id, rest) = row.split_first_chunk().expect("a row has an id");
        let (tag, rest) = rest.split_first_chunk().expect("a row has a tag");
        Self::from_columns(u64::from_le_bytes(*id), u32::from_le_bytes(*tag), &rest[4..])
    }
}

/// Which rows a call is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Condition {
    /// Every row.
    All,
    /// `id == _`
    Id(u64),
    /// `tag == _`
    Tag(u32),
    /// `tag < _`
    TagBelow(u32),
    /// `not tag < _`
    TagFrom(u32),
    /// `id >= _ and id < _`
    Ids(u64, u64),
    /// `tag == _ and id > _ and id <= _`
    TagAndIds(u32, u64, u64),
}

impl Condition {
    /// Whether `row` satisfies it.
    pub fn holds_for(self, row: ModelRow) -> bool {
        match self {
            Self::All => true,
            Self::Id(id) => row.id == id,
            Self::Tag(tag) => row.tag == tag,
            Self::TagBelow(tag) => row.tag < tag,
            Self::TagFrom(tag) => row.tag >= tag,
            Self::Ids(from, below) => (from..below).contains(&row.id),
            Self::TagAndIds(tag, above, last) => row.tag == tag && row.id > above && row.id <= last,
        }
    }

    /// The same for the engine.
    pub fn predicate(self) -> Predicate {
        match self {
            Self::All => Predicate::All,
            Self::Id(id) => column("id").eq(id),
            Self::Tag(tag) => column("tag").eq(tag),
            Self::TagBelow(tag) => column("tag").lt(tag),
            Self::TagFrom(tag) => !column("tag").lt(tag),
            Self::Ids(from, below) => column("id").ge(from).and(column("id").lt(below)),
            Self::TagAndIds(tag, above, last) => {
                column("tag").eq(tag).and(column("id").gt(above)).and(column("id").le(last))
            }
        }
    }
}

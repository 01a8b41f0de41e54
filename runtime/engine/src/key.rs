//! The keys of an ordered table, as bytes that sort as the columns do.
//!
//! A key counts as followed by zeros for ever. So the first columns of a key are themselves a key,
//! and the lowest of all that begin with them.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::schema::{ColumnType, Scalar, Schema, Value};

const HEAD_WORDS: usize = 3;
const HEAD_BYTES: usize = 8 * HEAD_WORDS;

/// The default is the lowest key. Most keys fit into the head, which compares a word at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key {
    head: [u64; HEAD_WORDS],
    /// It does not end in a zero.
    tail: Box<[u8]>,
}

impl Key {
    #[inline]
    pub fn of_row(schema: &Schema, columns: &[usize], row: &[u8]) -> Self {
        let mut prefix = Prefix::default();
        for &column in columns {
            prefix.push(schema.0[column].kind, schema.value(row, column));
        }
        prefix.first()
    }

    #[inline]
    fn from_bytes(bytes: &[u8]) -> Self {
        let (first, rest) = bytes.split_at(bytes.len().min(HEAD_BYTES));
        let mut head = [0; HEAD_BYTES];
        head[..first.len()].copy_from_slice(first);
        let words = head.as_chunks().0;
        Self {
            head: std::array::from_fn(|word| u64::from_be_bytes(words[word])),
            tail: rest
                .iter()
                .rposition(|&byte| byte != 0)
                .map(|last| rest[..=last].into())
                .unwrap_or_default(),
        }
    }

    fn bytes(&self) -> impl Iterator<Item = u8> {
        self.head.into_iter().flat_map(u64::to_be_bytes).chain(self.tail.iter().copied())
    }

    /// The shortest key above `lower` and not above this one, which keeps boundaries small.
    pub fn shortened_above(&self, lower: &Key) -> Key {
        let lower = lower.bytes().chain(std::iter::repeat(0));
        let shared = self.bytes().zip(lower).take_while(|(own, other)| own == other).count();
        Self::from_bytes(&self.bytes().take(shared + 1).collect::<Vec<_>>())
    }
}

/// The first columns of a key.
#[derive(Clone, Default)]
pub(crate) struct Prefix(SmallVec<[u8; 32]>);

impl Prefix {
    /// Appends a value that a column of type `kind` can hold.
    #[inline]
    pub fn push(&mut self, kind: ColumnType, value: Value<'_>) {
        match (kind, value) {
            (ColumnType::Scalar(scalar), Value::Int(value)) => {
                let above_least = (value - integers(scalar).0) as u64;
                self.0.extend_from_slice(&above_least.to_be_bytes()[8 - scalar.width()..]);
            }
            (_, Value::Float(value)) => {
                // Adding zero turns −0 into +0. Every NaN comes after infinity.
                let bits = (value + 0.0).to_bits();
                let ascending = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
                self.0.extend_from_slice(&if value.is_nan() { u64::MAX } else { ascending }.to_be_bytes());
            }
            (_, Value::Bytes(bytes)) => {
                // The end of the text sorts before a zero within it.
                for piece in bytes.split_inclusive(|&byte| byte == 0) {
                    self.0.extend_from_slice(piece);
                    self.0.extend(piece.ends_with(&[0]).then_some(u8::MAX));
                }
                self.0.extend_from_slice(&[0, 1]);
            }
            (_, Value::Int(_)) => unreachable!("only scalars are integers"),
        }
    }

    /// The lowest key that begins with it.
    #[inline]
    pub fn first(&self) -> Key {
        Key::from_bytes(&self.0)
    }

    /// The keys that begin with it.
    #[inline]
    pub fn span(mut self) -> Span {
        let start = self.first();
        let end = self.0.iter().rposition(|&byte| byte != u8::MAX).map(|at| {
            self.0[at] += 1;
            Key::from_bytes(&self.0[..=at])
        });
        Span { start, end }
    }
}

/// The least and the greatest value of an integer type.
#[inline]
pub(crate) fn integers(scalar: Scalar) -> (i128, i128) {
    let count = 1_i128 << (8 * scalar.width());
    let is_signed = matches!(scalar, Scalar::I8 | Scalar::I16 | Scalar::I32 | Scalar::I64);
    if is_signed { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

/// The keys from `start` to just before `end`. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Span {
    pub start: Key,
    pub end: Option<Key>,
}

impl Span {
    pub fn empty() -> Self {
        Self { start: Key::default(), end: Some(Key::default()) }
    }

    #[inline]
    pub fn is_everything(&self) -> bool {
        self.end.is_none() && self.start == Key::default()
    }

    #[inline]
    pub fn ends_after(&self, key: &Key) -> bool {
        self.end.as_ref().is_none_or(|end| key < end)
    }

    pub fn is_empty(&self) -> bool {
        !self.ends_after(&self.start)
    }

    pub fn overlap(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.into_iter().chain(other.end).min() }
    }

    /// The least span that holds both.
    pub fn hull(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self {
                start: self.start.min(other.start),
                end: self.end.zip(other.end).map(|(own, other)| own.max(other)),
            },
        }
    }
}

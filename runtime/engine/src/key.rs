//! The keys by which a part sorts its rows, as bytes that sort as the columns do.
//!
//! A key counts as followed by zeros for ever. So the first columns of a key are themselves a key,
//! and the lowest of all that begin with them.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use crate::schema::{ColumnType, Scalar, Schema, Value};

const HEAD_WORDS: usize = 3;
const HEAD_BYTES: usize = 8 * HEAD_WORDS;

/// An end of a span of keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Lower,
    Upper,
}

/// The default is the lowest key. Most keys fit into the head, which compares a word at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Key {
    head: [u64; HEAD_WORDS],
    /// It is not empty, and does not end in a zero.
    tail: Option<Box<[u8]>>,
}

impl Ord for Key {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let word = |at: usize| self.head[at].cmp(&other.head[at]);
        word(0).then_with(|| word(1)).then_with(|| word(2)).then_with(|| self.tail.cmp(&other.tail))
    }
}

impl PartialOrd for Key {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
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

    /// A key for a number, by which higher ones come first and NaN last.
    #[inline]
    pub fn highest_first(kind: ColumnType, number: Value<'_>) -> Self {
        let mut ascending = Prefix::default();
        if !matches!(number, Value::Float(number) if number.is_nan()) {
            ascending.push(kind, number);
        }
        Self { head: [!ascending.head[0], 0, 0], tail: None }
    }

    fn bytes(&self) -> impl Iterator<Item = u8> {
        self.head.into_iter().flat_map(u64::to_be_bytes).chain(self.tail.iter().flatten().copied())
    }

    /// The shortest key above `lower` and not above this one, which keeps boundaries small.
    pub fn shortened_above(&self, lower: &Key) -> Key {
        let lower = lower.bytes().chain(std::iter::repeat(0));
        let shared = self.bytes().zip(lower).take_while(|(own, other)| own == other).count();
        let mut prefix = Prefix::default();
        self.bytes().take(shared + 1).for_each(|byte| prefix.push_byte(byte));
        prefix.first()
    }
}

/// The first columns of a key.
#[derive(Clone, Default)]
pub(crate) struct Prefix {
    head: [u64; HEAD_WORDS],
    /// The bytes of the head that are in use.
    filled: usize,
    tail: Vec<u8>,
}

impl Prefix {
    /// Appends a value that a column of type `kind` can hold.
    #[inline]
    pub fn push(&mut self, kind: ColumnType, value: Value<'_>) {
        match (kind, value) {
            (ColumnType::Scalar(scalar), Value::Int(value)) => {
                self.push_number((value - integers(scalar).0) as u64, scalar.width());
            }
            (_, Value::Float(value)) => {
                // Adding zero turns −0 into +0. Every NaN comes after infinity.
                let bits = (value + 0.0).to_bits();
                let ascending = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
                self.push_number(if value.is_nan() { u64::MAX } else { ascending }, 8);
            }
            (_, Value::Bytes(bytes)) => self.push_text(bytes),
            (_, Value::Int(_)) => unreachable!("only scalars are integers"),
        }
    }

    /// The end of a text sorts before a zero within it.
    fn push_text(&mut self, text: &[u8]) {
        if self.filled + text.len() > HEAD_BYTES {
            self.tail.reserve(text.len() + 2 * HEAD_BYTES);
        }
        for &byte in text {
            self.push_byte(byte);
            if byte == 0 {
                self.push_byte(u8::MAX);
            }
        }
        self.push_number(1, 2);
    }

    #[inline]
    fn push_number(&mut self, number: u64, width: usize) {
        let room_in_word = 8 - self.filled % 8;
        match self.head.get_mut(self.filled / 8) {
            Some(word) if width <= room_in_word => {
                *word |= number << (8 * (room_in_word - width));
                self.filled += width;
            }
            _ => number.to_be_bytes()[8 - width..].iter().for_each(|&byte| self.push_byte(byte)),
        }
    }

    #[inline]
    fn push_byte(&mut self, byte: u8) {
        let Some(word) = self.head.get_mut(self.filled / 8) else { return self.tail.push(byte) };
        *word |= u64::from(byte) << (56 - 8 * (self.filled % 8));
        self.filled += 1;
    }

    /// The lowest key that begins with it.
    #[inline]
    pub fn first(&self) -> Key {
        let last = self.tail.iter().rposition(|&byte| byte != 0);
        Key { head: self.head, tail: last.map(|last| self.tail[..=last].into()) }
    }

    /// The lowest key above all that begin with it.
    #[inline]
    fn after(&self) -> Option<Key> {
        let mut head = self.head;
        if let Some(last) = self.tail.iter().rposition(|&byte| byte != u8::MAX) {
            let mut tail: Box<[u8]> = self.tail[..=last].into();
            tail[last] += 1;
            return Some(Key { head, tail: Some(tail) });
        }
        let last = self.filled.checked_sub(1)?;
        let mut carry = 1 << (56 - 8 * (last % 8));
        for word in head[..=last / 8].iter_mut().rev() {
            let overflows;
            (*word, overflows) = word.overflowing_add(carry);
            carry = u64::from(overflows);
        }
        (carry == 0).then_some(Key { head, tail: None })
    }

    /// The keys that begin with it.
    #[inline]
    pub fn span(&self) -> Span {
        Span { start: self.first(), end: self.after() }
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

    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        self.ends_after(&other.start) && other.ends_after(&self.start)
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

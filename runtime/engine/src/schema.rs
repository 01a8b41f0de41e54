//! Columns and their encoding.
//!
//! A row is its columns in order. A number is little-endian; text, bytes and arrays are a `u32`
//! count of bytes followed by those bytes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The type of a single number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is the Rust type of that name")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

const SCALARS: [(Scalar, &str, usize); 11] = [
    (Scalar::Bool, "bool", 1),
    (Scalar::I8, "i8", 1),
    (Scalar::I16, "i16", 2),
    (Scalar::I32, "i32", 4),
    (Scalar::I64, "i64", 8),
    (Scalar::U8, "u8", 1),
    (Scalar::U16, "u16", 2),
    (Scalar::U32, "u32", 4),
    (Scalar::U64, "u64", 8),
    (Scalar::F32, "f32", 4),
    (Scalar::F64, "f64", 8),
];

impl Scalar {
    /// Its size in bytes.
    #[inline]
    pub fn width(self) -> usize {
        SCALARS[self as usize].2
    }

    #[inline]
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Reads one from the start of `bytes`.
    #[inline]
    pub fn read(self, bytes: &[u8]) -> Value<'static> {
        fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
            *bytes.first_chunk().expect("the row has its table's columns")
        }
        match self {
            Self::Bool | Self::U8 => Value::Int(bytes[0].into()),
            Self::I8 => Value::Int(i8::from_le_bytes(first(bytes)).into()),
            Self::I16 => Value::Int(i16::from_le_bytes(first(bytes)).into()),
            Self::I32 => Value::Int(i32::from_le_bytes(first(bytes)).into()),
            Self::I64 => Value::Int(i64::from_le_bytes(first(bytes)).into()),
            Self::U16 => Value::Int(u16::from_le_bytes(first(bytes)).into()),
            Self::U32 => Value::Int(u32::from_le_bytes(first(bytes)).into()),
            Self::U64 => Value::Int(u64::from_le_bytes(first(bytes)).into()),
            Self::F32 => Value::Float(f32::from_le_bytes(first(bytes)).into()),
            Self::F64 => Value::Float(f64::from_le_bytes(first(bytes))),
        }
    }
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnType {
    /// One number.
    Scalar(Scalar),
    /// UTF-8 text.
    Text,
    /// Any number of numbers. An array of `u8` is called `bytes`.
    Array(Scalar),
}

impl ColumnType {
    /// Whether predicates, indexes and hashing can use it.
    pub fn is_comparable(self) -> bool {
        !matches!(self, Self::Array(element) if element != Scalar::U8)
    }

    /// The type of each of its numbers. Those of text are its bytes.
    #[inline]
    pub fn element(self) -> Scalar {
        match self {
            Self::Scalar(scalar) | Self::Array(scalar) => scalar,
            Self::Text => Scalar::U8,
        }
    }

    /// How many bytes [`append`](Self::append) adds.
    #[inline]
    pub fn encoded_len(self, content: &[u8]) -> usize {
        content.len() + if matches!(self, Self::Scalar(_)) { 0 } else { size_of::<u32>() }
    }

    /// Adds this column's content to `row`, as [`split`](Self::split) reads it.
    #[inline]
    pub fn append(self, content: &[u8], row: &mut Vec<u8>) {
        if !matches!(self, Self::Scalar(_)) {
            row.extend_from_slice(&(content.len() as u32).to_le_bytes());
        }
        row.extend_from_slice(content);
    }

    /// Splits the start of `row` into this column's content and the columns after it.
    #[inline]
    pub fn split(self, row: &[u8]) -> (&[u8], &[u8]) {
        if let Self::Scalar(scalar) = self {
            return row.split_at(scalar.width());
        }
        let (length, rest) = row.split_first_chunk().expect("the row has its table's columns");
        rest.split_at(u32::from_le_bytes(*length) as usize)
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Scalar(scalar) => f.write_str(SCALARS[scalar as usize].1),
            Self::Text => f.write_str("text"),
            Self::Array(Scalar::U8) => f.write_str("bytes"),
            Self::Array(element) => write!(f, "{}[]", SCALARS[element as usize].1),
        }
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let scalar = |name: &str| SCALARS.iter().find(|entry| entry.1 == name).map(|entry| entry.0);
        match (text, text.strip_suffix("[]")) {
            ("text", _) => Some(Self::Text),
            ("bytes", _) => Some(Self::Array(Scalar::U8)),
            (_, Some(element)) => scalar(element).map(Self::Array),
            (_, None) => scalar(text).map(Self::Scalar),
        }
        .ok_or_else(|| {
            let names = SCALARS.map(|entry| entry.1).join(", ");
            format!("there is no type `{text}`; use {names}, text, bytes, or an array such as f64[]")
        })
    }
}

/// A named, typed column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// Its name in predicates.
    pub name: String,
    /// What it holds.
    pub kind: ColumnType,
    /// The lengths of an array's dimensions, the last running fastest. Without any, it has any length.
    pub shape: Vec<usize>,
}

impl Column {
    /// HDF5 allows one more, which a file needs for the rows.
    const MOST_DIMENSIONS: usize = 31;

    /// A column with no shape.
    pub fn new(name: impl Into<String>, kind: ColumnType) -> Self {
        Self { name: name.into(), kind, shape: Vec::new() }
    }

    /// How many numbers it has in every row, unless that varies.
    #[inline]
    pub fn fixed_count(&self) -> Option<usize> {
        (matches!(self.kind, ColumnType::Scalar(_)) || !self.shape.is_empty())
            .then(|| self.shape.iter().product())
    }

    fn parse_shape(text: &str, element: Scalar) -> Result<Vec<usize>, String> {
        let lengths = text.split(',').map(|length| length.trim().parse().ok().filter(|&length| length > 0));
        let shape: Vec<usize> = lengths.collect::<Option<_>>().ok_or_else(|| {
            format!("`[{text}]` is no shape; write lengths above 0 with commas, such as [40, 50]")
        })?;
        let bytes = shape.iter().try_fold(element.width(), |bytes, &length| bytes.checked_mul(length));
        if shape.len() > Self::MOST_DIMENSIONS || bytes.is_none_or(|bytes| bytes > crate::MAX_ROW_BYTES) {
            return Err(format!("a shape has at most {} dimensions and 1 GiB", Self::MOST_DIMENSIONS));
        }
        Ok(shape)
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.shape[..] {
            [] => write!(f, "{}: {}", self.name, self.kind),
            shape => write!(f, "{}: {}{shape:?}", self.name, ColumnType::Scalar(self.kind.element())),
        }
    }
}

/// As a layout has it: `pt: f64`, `hits: f32[]` or `image: u16[40, 50]`.
impl FromStr for Column {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_numeric())
                && name.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        let parts = text.split_once(':').map(|(name, kind)| (name.trim(), kind.trim()));
        let (name, kind) = parts
            .filter(|(name, _)| is_name(name))
            .ok_or_else(|| format!("`{text}` is no column; write a name and a type, such as \"pt: f64\""))?;
        match kind.strip_suffix(']').and_then(|kind| kind.split_once('[')) {
            Some((element, shape)) if !shape.is_empty() => {
                let kind: ColumnType = format!("{}[]", element.trim_end()).parse()?;
                Ok(Self { shape: Self::parse_shape(shape, kind.element())?, ..Self::new(name, kind) })
            }
            _ => Ok(Self::new(name, kind.parse()?)),
        }
    }
}

/// The columns of a table, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema(pub Vec<Column>);

impl Schema {
    /// The position of the column called `name`, or a message that lists the columns.
    #[inline]
    pub fn find(&self, name: &str) -> Result<usize, String> {
        let position = self.0.iter().position(|column| column.name == name);
        position.ok_or_else(|| format!("there is no column `{name}`; the columns are {self}"))
    }

    /// The encoded content of one column of `row`.
    #[inline]
    pub fn content<'a>(&self, row: &'a [u8], column: usize) -> &'a [u8] {
        let rest = self.0[..column].iter().fold(row, |rest, earlier| earlier.kind.split(rest).1);
        self.0[column].kind.split(rest).0
    }

    /// One column of `row`, for comparing.
    #[inline]
    pub fn value<'a>(&self, row: &'a [u8], column: usize) -> Value<'a> {
        let content = self.content(row, column);
        match self.0[column].kind {
            ColumnType::Scalar(scalar) => scalar.read(content),
            ColumnType::Text | ColumnType::Array(_) => Value::Bytes(content),
        }
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<String> = self.0.iter().map(Column::to_string).collect();
        write!(f, "({})", columns.join(", "))
    }
}

/// The content of a column, widened for comparing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Any integer or boolean.
    Int(i128),
    /// Either float.
    Float(f64),
    /// Text or bytes.
    Bytes(&'a [u8]),
}

impl Value<'_> {
    /// A hash that is the same on every rank, and for equal values of one column.
    #[inline]
    pub(crate) fn hash(self) -> u64 {
        use xxhash_rust::xxh3::xxh3_64;
        match self {
            Self::Int(value) => xxh3_64(&(value as u64).to_le_bytes()),
            // Adding zero turns −0 into +0, which it equals.
            Self::Float(value) => xxh3_64(&(value + 0.0).to_le_bytes()),
            Self::Bytes(bytes) => xxh3_64(bytes),
        }
    }
}

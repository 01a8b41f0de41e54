//! Rust types as rows and columns.

use std::fmt;
use std::marker::PhantomData;

use spidercube_engine::{Bytes, Column, ColumnType, Rows, Scalar, Schema};

const _: () = assert!(cfg!(target_endian = "little"), "arrays are copied as they lie in memory");

/// A struct whose fields are a table's columns. Derive it: `#[derive(Row)]`.
pub trait Row: Sized {
    /// The names and types of its columns.
    const COLUMNS: &'static [(&'static str, ColumnType)];

    /// How many bytes [`encode`](Self::encode) writes.
    fn encoded_len(&self) -> usize;

    /// Appends its columns in order.
    fn encode(&self, buffer: &mut Vec<u8>);

    /// Reads its columns in order.
    fn decode(reader: &mut RowReader<'_>) -> Self;

    /// Whether it has these columns, which a struct's table always has but for their shapes.
    #[inline]
    fn fits(&self, columns: &Schema) -> bool {
        columns.0.iter().all(|column| column.shape.is_empty()) || crate::Record::of(self).fits(columns)
    }

    /// [`COLUMNS`](Self::COLUMNS) as a schema.
    fn schema() -> Schema {
        Schema(Self::COLUMNS.iter().map(|&(name, kind)| Column::new(name, kind)).collect())
    }
}

#[inline]
pub(crate) fn decode<R: Row>(buffer: &Bytes, row: &[u8]) -> R {
    R::decode(&mut RowReader { buffer, rest: row })
}

#[inline]
pub(crate) fn decode_first<R: Row>(rows: &Rows) -> R {
    let row = rows.iter().next().expect("a call that finds rows finds at least one");
    decode(row.buffer, row.bytes())
}

pub(crate) fn decode_all<R: Row>(rows: &Rows) -> Vec<R> {
    let mut decoded = Vec::with_capacity(rows.len());
    rows.iter().for_each(|row| decoded.push(decode(row.buffer, row.bytes())));
    decoded
}

/// A place in an encoded row.
pub struct RowReader<'a> {
    buffer: &'a Bytes,
    rest: &'a [u8],
}

impl<'a> RowReader<'a> {
    #[inline]
    pub(crate) fn take_rest(&mut self) -> Bytes {
        self.buffer.slice_ref(std::mem::take(&mut self.rest))
    }
    #[inline]
    fn content(&mut self, kind: ColumnType) -> &'a [u8] {
        let (content, rest) = kind.split(self.rest);
        self.rest = rest;
        content
    }
}

/// A type that a column can have: `bool`, a [`Number`], `String`, or a `Vec` of numbers.
///
/// [`Bytes`] and [`Numbers`] are the same columns as those `Vec`s, and borrow the table's memory
/// instead of copying it.
pub trait Field: Sized {
    /// Its type in the layout.
    const TYPE: ColumnType;

    /// How many bytes [`encode`](Self::encode) writes.
    fn encoded_len(&self) -> usize;

    /// Appends it to a row.
    fn encode(&self, buffer: &mut Vec<u8>);

    /// Reads it from a row.
    fn decode(reader: &mut RowReader<'_>) -> Self;
}

/// An integer of up to 64 bits, or a float.
pub trait Number: bytemuck::Pod {
    /// Its type in the layout.
    const SCALAR: Scalar;
}

macro_rules! numbers {
    ($($number:ident $scalar:ident),*) => {$(
        impl Number for $number {
            const SCALAR: Scalar = Scalar::$scalar;
        }

        impl Field for $number {
            const TYPE: ColumnType = ColumnType::Scalar(Scalar::$scalar);

            #[inline]
            fn encoded_len(&self) -> usize {
                size_of::<Self>()
            }

            #[inline]
            fn encode(&self, buffer: &mut Vec<u8>) {
                buffer.extend_from_slice(&self.to_le_bytes());
            }

            #[inline]
            fn decode(reader: &mut RowReader<'_>) -> Self {
                bytemuck::pod_read_unaligned(reader.content(Self::TYPE))
            }
        }
    )*};
}
numbers!(i8 I8, i16 I16, i32 I32, i64 I64, u8 U8, u16 U16, u32 U32, u64 U64, f32 F32, f64 F64);

impl Field for bool {
    const TYPE: ColumnType = ColumnType::Scalar(Scalar::Bool);

    fn encoded_len(&self) -> usize {
        1
    }

    fn encode(&self, buffer: &mut Vec<u8>) {
        buffer.push(u8::from(*self));
    }

    fn decode(reader: &mut RowReader<'_>) -> Self {
        u8::decode(reader) != 0
    }
}

/// Implements [`Field`] for a type from its bytes, and from a buffer and the content within it.
macro_rules! sized_field {
    ([$($generics:tt)*] $field:ty, $kind:expr, |$this:ident| $bytes:expr, |$buffer:pat_param, $content:ident| $decoded:expr) => {
        impl<$($generics)*> Field for $field {
            const TYPE: ColumnType = $kind;

            #[inline]
            fn encoded_len(&self) -> usize {
                let $this = self;
                let bytes: &[u8] = $bytes;
                size_of::<u32>() + bytes.len()
            }

            #[inline]
            fn encode(&self, buffer: &mut Vec<u8>) {
                let $this = self;
                let bytes: &[u8] = $bytes;
                (bytes.len() as u32).encode(buffer);
                buffer.extend_from_slice(bytes);
            }

            #[inline]
            fn decode(reader: &mut RowReader<'_>) -> Self {
                let ($buffer, $content) = (reader.buffer, reader.content(Self::TYPE));
                $decoded
            }
        }
    };
}
sized_field!([] String, ColumnType::Text, |text| text.as_bytes(), |_, content| String::from_utf8_lossy(content).into_owned());
sized_field!([] Bytes, ColumnType::Array(Scalar::U8), |bytes| bytes, |buffer, content| buffer.slice_ref(content));
sized_field!([T: Number] Vec<T>, ColumnType::Array(T::SCALAR), |numbers| bytemuck::cast_slice(numbers), |_, content| {
    bytemuck::pod_collect_to_vec(content)
});
sized_field!([T: Number] Numbers<T>, ColumnType::Array(T::SCALAR), |numbers| &numbers.0, |buffer, content| {
    Numbers(buffer.slice_ref(content), PhantomData)
});

/// An array column that borrows the table's memory. Rows are not aligned, so it is no slice.
#[derive(Clone, Default, PartialEq)]
pub struct Numbers<T>(Bytes, PhantomData<T>);

impl<T: Number> Numbers<T> {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len() / size_of::<T>()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The one at `index`.
    pub fn get(&self, index: usize) -> Option<T> {
        self.0.chunks_exact(size_of::<T>()).nth(index).map(bytemuck::pod_read_unaligned)
    }

    /// Each in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = T> {
        self.0.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }
}

impl<T: Number> From<&[T]> for Numbers<T> {
    fn from(numbers: &[T]) -> Self {
        Self(Bytes::copy_from_slice(bytemuck::cast_slice(numbers)), PhantomData)
    }
}

impl<T: Number + fmt::Debug> fmt::Debug for Numbers<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

//! A caller's numbers or text, and their conversion to and from a column's type.
//!
//! Integers convert if they fit. Floats take any number and round it. No float becomes an integer.

use std::fmt;

use spidercube::{ColumnType, Literal, Scalar, Value};

use crate::fault::{Kind, Result};

/// What a run of values is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// Numbers of this type.
    Number(Scalar),
    /// The bytes of UTF-8 text.
    Text,
}

impl Element {
    /// That of a column.
    #[inline]
    pub fn of(column: ColumnType) -> Self {
        match column {
            ColumnType::Scalar(scalar) | ColumnType::Array(scalar) => Self::Number(scalar),
            ColumnType::Text => Self::Text,
        }
    }

    /// The size of one, in bytes.
    #[inline]
    pub fn width(self) -> usize {
        match self {
            Self::Number(scalar) => scalar.width(),
            Self::Text => 1,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(scalar) => ColumnType::Scalar(scalar).fmt(f),
            Self::Text => ColumnType::Text.fmt(f),
        }
    }
}

/// Values as they lie in memory, which need not be aligned.
#[derive(Clone, Copy, Debug)]
pub struct Values<'a>(pub Element, pub &'a [u8]);

/// Room for values.
#[derive(Debug)]
pub struct ValuesMut<'a>(pub Element, pub &'a mut [u8]);

impl Values<'_> {
    /// How many there are.
    #[inline]
    pub fn count(self) -> usize {
        self.1.len() >> self.0.width().trailing_zeros()
    }

    /// Refuses text for a column of single numbers, although a `u8` could hold one letter.
    #[inline]
    pub(crate) fn check_kind(self, column: ColumnType) -> Result<()> {
        match (self.0, column) {
            (Element::Text, ColumnType::Scalar(_)) => {
                Err(Kind::Type.because(format!("text cannot become {column}")))
            }
            _ => Ok(()),
        }
    }

    /// Appends them to `buffer` as `element`s.
    #[inline]
    pub(crate) fn append_as(self, element: Element, buffer: &mut Vec<u8>) -> Result<()> {
        if self.0 == element {
            buffer.extend_from_slice(self.1);
            return Ok(());
        }
        let start = buffer.len();
        buffer.resize(start + self.count() * element.width(), 0);
        self.copy_to(ValuesMut(element, &mut buffer[start..]))
    }

    /// Fills `target`, which has room for exactly as many.
    #[inline]
    pub fn copy_to(self, ValuesMut(element, target): ValuesMut<'_>) -> Result<()> {
        const BYTES: Element = Element::Number(Scalar::U8);
        match (self.0, element) {
            (from, to) if from == to => target.copy_from_slice(self.1),
            (Element::Text, BYTES) | (BYTES, Element::Text) => target.copy_from_slice(self.1),
            (Element::Number(from), Element::Number(to)) => {
                let mut pairs = self.1.chunks_exact(from.width()).zip(target.chunks_exact_mut(to.width()));
                pairs.try_for_each(|(source, target)| write(from.read(source), to, target))?;
            }
            _ if self.1.is_empty() && self.0 != Element::Text => {}
            (from, to) => return Err(Kind::Type.because(format!("{from} cannot become {to}"))),
        }
        Ok(())
    }

    /// The one number, or the text or bytes, as a predicate's constant.
    pub(crate) fn literal(self, column: ColumnType) -> Result<Literal> {
        match (self.0, column) {
            (Element::Text, _) | (Element::Number(Scalar::U8), ColumnType::Array(_)) => Ok(self.1.into()),
            (Element::Number(scalar), _) if self.count() == 1 => Ok(match scalar.read(self.1) {
                Value::Int(value) => Literal::Int(value),
                Value::Float(value) => Literal::Float(value),
                Value::Bytes(bytes) => bytes.into(),
            }),
            _ => Err(Kind::Type.because(format!("a condition has one value, not {}", self.count()))),
        }
    }
}

/// Refuses text that other languages could not read.
pub(crate) fn check_text(bytes: &[u8]) -> Result<()> {
    std::str::from_utf8(bytes).map(drop).map_err(|error| {
        let at = error.valid_up_to();
        Kind::Type.because(format!("the text is not UTF-8 from byte {at} on; use a `bytes` column"))
    })
}

#[inline]
fn write(value: Value<'_>, to: Scalar, target: &mut [u8]) -> Result<()> {
    let name = Element::Number(to);
    match (value, to) {
        (Value::Float(value), Scalar::F64) => target.copy_from_slice(&value.to_le_bytes()),
        (Value::Float(value), Scalar::F32) if value.is_finite() && (value as f32).is_infinite() => {
            return Err(Kind::Type.because(format!("{value:e} does not fit into f32")));
        }
        (Value::Float(value), Scalar::F32) => target.copy_from_slice(&(value as f32).to_le_bytes()),
        (Value::Int(value), Scalar::F64) => target.copy_from_slice(&(value as f64).to_le_bytes()),
        (Value::Int(value), Scalar::F32) => target.copy_from_slice(&(value as f32).to_le_bytes()),
        (Value::Int(value), _) => {
            target.copy_from_slice(&value.to_le_bytes()[..to.width()]);
            if to.read(target) != Value::Int(value) || to == Scalar::Bool && value > 1 {
                return Err(Kind::Type.because(format!("{value} does not fit into {name}")));
            }
        }
        _ => return Err(Kind::Type.because(format!("a float cannot become {name}"))),
    }
    Ok(())
}

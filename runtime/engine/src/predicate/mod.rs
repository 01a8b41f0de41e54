//! Conditions on rows, as data, so that they can run where the rows are.

mod filter;
mod parse;
mod span;

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use filter::Filter;

/// The deepest nesting of `and`, `or` and `not`.
const MAX_PREDICATE_DEPTH: usize = 64;

/// A condition on the columns of a row.
///
/// ```
/// use spidercube_engine::{Predicate, column};
///
/// let built = column("pt").gt(0.5).and(column("ntracks").eq(4));
/// assert_eq!("pt > 0.5 and ntracks == 4".parse::<Predicate>(), Ok(built));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    /// Every row.
    All,
    /// A column against a constant.
    Compare(Cow<'static, str>, Comparison, Literal),
    /// Every one of these.
    And(Vec<Predicate>),
    /// At least one of these.
    Or(Vec<Predicate>),
    /// The opposite.
    Not(Box<Predicate>),
}

/// How a column is compared. A NaN satisfies only `!=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Comparison {
    /// `==`
    Equal,
    /// `!=`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

/// A constant in a predicate.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    /// An integer, or a boolean as 0 or 1.
    Int(i128),
    /// A float.
    Float(f64),
    /// Text or bytes.
    Bytes(Vec<u8>),
}

/// Why a predicate could not be parsed, or does not suit a table.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PredicateError(String);

impl PredicateError {
    fn too_deep() -> Self {
        Self(format!("a predicate nests at most {MAX_PREDICATE_DEPTH} deep"))
    }
}

/// The start of a comparison, from [`column()`].
#[derive(Clone, Debug)]
pub struct ColumnName(Cow<'static, str>);

/// Starts a comparison of the column called `name`.
#[inline]
pub fn column(name: impl Into<Cow<'static, str>>) -> ColumnName {
    ColumnName(name.into())
}

macro_rules! comparisons {
    ($($method:ident $comparison:ident $symbol:literal),*) => {
        impl ColumnName {$(
            #[doc = concat!("`column ", $symbol, " value`")]
            #[inline]
            pub fn $method(self, value: impl Into<Literal>) -> Predicate {
                Predicate::Compare(self.0, Comparison::$comparison, value.into())
            }
        )*}

        impl fmt::Display for Comparison {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$comparison => $symbol),* })
            }
        }
    };
}
comparisons!(eq Equal "==", ne NotEqual "!=", lt Less "<", le LessOrEqual "<=", gt Greater ">", ge GreaterOrEqual ">=");

macro_rules! literals {
    ($variant:ident: $($source:ty),*) => {$(
        impl From<$source> for Literal {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
literals!(Int: bool, i8, i16, i32, i64, u8, u16, u32, u64);
literals!(Float: f32, f64);
literals!(Bytes: &str, String, &[u8], Vec<u8>);

impl Predicate {
    /// Both this and `other`.
    #[must_use]
    pub fn and(self, other: Predicate) -> Predicate {
        let mut terms = if let Self::And(terms) = self { terms } else { vec![self] };
        terms.push(other);
        Self::And(terms)
    }

    /// This or `other`.
    #[must_use]
    pub fn or(self, other: Predicate) -> Predicate {
        let mut terms = if let Self::Or(terms) = self { terms } else { vec![self] };
        terms.push(other);
        Self::Or(terms)
    }
}

impl std::ops::Not for Predicate {
    type Output = Predicate;

    fn not(self) -> Predicate {
        Self::Not(Box::new(self))
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |term: &Predicate| match term {
            Self::And(_) | Self::Or(_) => format!("({term})"),
            _ => term.to_string(),
        };
        let joined = |terms: &[Predicate], word| terms.iter().map(term).collect::<Vec<_>>().join(word);
        match self {
            Self::All => f.write_str("true"),
            Self::Compare(name, comparison, literal) => write!(f, "{name} {comparison} {literal}"),
            Self::And(terms) => f.write_str(&joined(terms, " and ")),
            Self::Or(terms) => f.write_str(&joined(terms, " or ")),
            Self::Not(inner) => write!(f, "not {}", term(inner)),
        }
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Bytes(bytes) => write!(f, "'{}'", String::from_utf8_lossy(bytes).replace('\'', "''")),
        }
    }
}

//! A predicate checked against a table's columns, in the form that travels and runs.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::{Comparison, Literal, MAX_PREDICATE_DEPTH, Predicate, PredicateError};
use crate::schema::{ColumnType, Scalar, Schema, Value};

/// A [`Predicate`] bound to a [`Schema`]. Equal filters from different callers share one request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Filter(pub(super) Node);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Node {
    All,
    Compare(usize, Comparison, Constant),
    And(Vec<Node>),
    Or(Vec<Node>),
    Not(Box<Node>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Constant {
    Int(i128),
    FloatBits(u64),
    Bytes(Vec<u8>),
}

impl Filter {
    /// Matches every row.
    pub const ALL: Filter = Filter(Node::All);

    /// Resolves the column names of `predicate` and checks its types.
    #[inline]
    pub fn bind(predicate: &Predicate, schema: &Schema) -> Result<Self, PredicateError> {
        if matches!(predicate, Predicate::All) { Ok(Self::ALL) } else { bind(predicate, schema, 0).map(Self) }
    }

    /// Whether this is [`Filter::ALL`].
    #[inline]
    pub fn is_all(&self) -> bool {
        matches!(self.0, Node::All)
    }

    /// Whether the encoded `row` satisfies it.
    #[inline]
    pub fn matches(&self, schema: &Schema, row: &[u8]) -> bool {
        self.0.matches(schema, row)
    }

    /// The hash of the one value that `column` can have in a matching row, if there is only one.
    pub(crate) fn only_hash(&self, column: usize) -> Option<u64> {
        self.0.only_value(column).map(Value::hash)
    }

    pub(crate) fn to_predicate(&self, schema: &Schema) -> Predicate {
        self.0.to_predicate(schema)
    }
}

fn bind(predicate: &Predicate, schema: &Schema, depth: usize) -> Result<Node, PredicateError> {
    // Text may add an `or` and an `and` for each level that it nests.
    if depth > 2 * MAX_PREDICATE_DEPTH + 3 {
        return Err(PredicateError::too_deep());
    }
    let bind_all = |terms: &[Predicate]| -> Result<Vec<Node>, PredicateError> {
        terms.iter().map(|term| bind(term, schema, depth + 1)).collect()
    };
    Ok(match predicate {
        Predicate::All => Node::All,
        Predicate::And(terms) => Node::And(bind_all(terms)?),
        Predicate::Or(terms) => Node::Or(bind_all(terms)?),
        Predicate::Not(inner) => Node::Not(Box::new(bind(inner, schema, depth + 1)?)),
        Predicate::Compare(name, comparison, literal) => {
            let column = schema.find(name).map_err(PredicateError)?;
            let kind = schema.0[column].kind;
            let constant = Constant::for_column(literal, kind).ok_or_else(|| {
                PredicateError(format!(
                    "column `{name}` holds {kind}, which cannot be compared with {literal}"
                ))
            })?;
            Node::Compare(column, *comparison, constant)
        }
    })
}

impl Constant {
    /// Rounds `literal` as storing it in the column would, so that `x == 0.1` finds an `f32` 0.1.
    fn for_column(literal: &Literal, kind: ColumnType) -> Option<Self> {
        let float = |value: f64| Self::FloatBits(value.to_bits());
        let ColumnType::Scalar(scalar) = kind else {
            return match literal {
                Literal::Bytes(bytes) if kind.is_comparable() => Some(Self::Bytes(bytes.clone())),
                _ => None,
            };
        };
        Some(match (literal, scalar) {
            (Literal::Bytes(_), _) => return None,
            (&Literal::Int(value), Scalar::F32) => float((value as f32).into()),
            (&Literal::Float(value), Scalar::F32) => float((value as f32).into()),
            (&Literal::Int(value), Scalar::F64) => float(value as f64),
            (&Literal::Float(value), Scalar::F64) => float(value),
            (&Literal::Int(value), _) => Self::Int(value),
            (&Literal::Float(value), _) if value.fract() == 0.0 => Self::Int(value as i128),
            (&Literal::Float(value), _) => float(value),
        })
    }

    #[inline]
    pub(super) fn value(&self) -> Value<'_> {
        match self {
            Self::Int(value) => Value::Int(*value),
            Self::FloatBits(bits) => Value::Float(f64::from_bits(*bits)),
            Self::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

impl Node {
    fn matches(&self, schema: &Schema, row: &[u8]) -> bool {
        match self {
            Self::All => true,
            Self::And(terms) => terms.iter().all(|term| term.matches(schema, row)),
            Self::Or(terms) => terms.iter().any(|term| term.matches(schema, row)),
            Self::Not(inner) => !inner.matches(schema, row),
            Self::Compare(column, comparison, constant) => {
                let ordering = match (schema.value(row, *column), constant.value()) {
                    (Value::Int(value), Value::Int(other)) => Some(value.cmp(&other)),
                    // A float with a fraction is below 2^52, so rounding the integer keeps the order.
                    (Value::Int(value), Value::Float(other)) => (value as f64).partial_cmp(&other),
                    (Value::Float(value), Value::Float(other)) => value.partial_cmp(&other),
                    (Value::Bytes(value), Value::Bytes(other)) => Some(value.cmp(other)),
                    _ => None,
                };
                match comparison {
                    Comparison::Equal => ordering.is_some_and(Ordering::is_eq),
                    Comparison::NotEqual => ordering.is_none_or(Ordering::is_ne),
                    Comparison::Less => ordering.is_some_and(Ordering::is_lt),
                    Comparison::LessOrEqual => ordering.is_some_and(Ordering::is_le),
                    Comparison::Greater => ordering.is_some_and(Ordering::is_gt),
                    Comparison::GreaterOrEqual => ordering.is_some_and(Ordering::is_ge),
                }
            }
        }
    }

    #[inline]
    pub(super) fn only_value(&self, column: usize) -> Option<Value<'_>> {
        match self {
            Self::Compare(compared, Comparison::Equal, constant) if *compared == column => {
                Some(constant.value())
            }
            Self::And(terms) => terms.iter().find_map(|term| term.only_value(column)),
            _ => None,
        }
    }

    fn to_predicate(&self, schema: &Schema) -> Predicate {
        let all = |terms: &[Node]| terms.iter().map(|term| term.to_predicate(schema)).collect();
        match self {
            Self::All => Predicate::All,
            Self::And(terms) => Predicate::And(all(terms)),
            Self::Or(terms) => Predicate::Or(all(terms)),
            Self::Not(inner) => !inner.to_predicate(schema),
            Self::Compare(column, comparison, constant) => {
                let literal = match constant.value() {
                    Value::Int(value) => Literal::Int(value),
                    Value::Float(value) => Literal::Float(value),
                    Value::Bytes(bytes) => bytes.into(),
                };
                Predicate::Compare(schema.0[*column].name.clone().into(), *comparison, literal)
            }
        }
    }
}

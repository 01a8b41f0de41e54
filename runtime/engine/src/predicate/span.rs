//! The keys of an ordered table that a filter can match.

use super::Comparison;
use super::filter::{Filter, Node};
use crate::key::{Prefix, Span, integers};
use crate::schema::{ColumnType, Schema, Value};

impl Filter {
    /// A span that holds the key, made of `columns`, of every matching row.
    #[inline]
    pub(crate) fn span(&self, schema: &Schema, columns: &[usize]) -> Span {
        span(&self.0, schema, columns, Prefix::default())
    }
}

/// `prefix` holds the earlier columns of the key, and `columns` are the rest.
#[inline]
fn span(node: &Node, schema: &Schema, columns: &[usize], mut prefix: Prefix) -> Span {
    for (at, &column) in columns.iter().enumerate() {
        let kind = schema.0[column].kind;
        match node.only_value(column) {
            Some(value) if can_hold(kind, value) => prefix.push(kind, value),
            Some(_) => return Span::empty(),
            None => return range(node, schema, &columns[at..], &prefix),
        }
    }
    prefix.span()
}

/// The same where the first of `columns` can have more than one value.
fn range(node: &Node, schema: &Schema, columns: &[usize], prefix: &Prefix) -> Span {
    let of_term = |term: &Node| span(term, schema, columns, prefix.clone());
    match node {
        Node::And(terms) => terms.iter().map(of_term).fold(prefix.span(), Span::overlap),
        Node::Or(terms) => terms.iter().map(of_term).fold(Span::empty(), Span::hull),
        Node::Compare(column, comparison, constant) if *column == columns[0] => {
            one_side(prefix, schema.0[*column].kind, *comparison, constant.value()).overlap(prefix.span())
        }
        _ => prefix.span(),
    }
}

/// Whether a column of type `kind` can hold a value equal to this one.
#[inline]
fn can_hold(kind: ColumnType, value: Value<'_>) -> bool {
    match (kind, value) {
        (ColumnType::Scalar(scalar), Value::Int(value)) => {
            (integers(scalar).0..=integers(scalar).1).contains(&value)
        }
        (ColumnType::Scalar(scalar), Value::Float(value)) => scalar.is_float() && !value.is_nan(),
        _ => true,
    }
}

fn one_side(prefix: &Prefix, kind: ColumnType, comparison: Comparison, value: Value<'_>) -> Span {
    let (wants_lower, is_strict) = match comparison {
        Comparison::Less => (true, true),
        Comparison::LessOrEqual => (true, false),
        Comparison::Greater => (false, true),
        Comparison::GreaterOrEqual => (false, false),
        Comparison::Equal | Comparison::NotEqual => return Span::default(),
    };
    // Among integers, `< 2.5` is `<= 2`, and `>= 2.5` is `> 2`.
    let (value, is_strict) = match (kind, value) {
        (ColumnType::Scalar(scalar), Value::Float(value)) if !scalar.is_float() && !value.is_nan() => {
            (Value::Int(value.floor() as i128), !wants_lower)
        }
        _ => (value, is_strict),
    };
    if !can_hold(kind, value) {
        let holds_for_all = matches!(value, Value::Int(value) if (value > 0) == wants_lower);
        return if holds_for_all { Span::default() } else { Span::empty() };
    }
    let mut prefix = prefix.clone();
    prefix.push(kind, value);
    let equal = prefix.span();
    let boundary = if wants_lower == is_strict { Some(equal.start) } else { equal.end };
    match (wants_lower, boundary) {
        (true, end) => Span { end, ..Span::default() },
        (false, Some(start)) => Span { start, end: None },
        (false, None) => Span::empty(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::key::Key;
    use crate::predicate::{Literal, Predicate};
    use crate::schema::Column;

    const NAMES: [&str; 4] = ["small", "text", "float", "wide"];
    const LONG: &str = "a text that fills the head";
    const TEXTS: [&str; 8] = ["", "\0", "a", "a\0", "a\0b", "ab", LONG, "a text that fills the head\0"];
    const FLOATS: [f64; 9] = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, 1.0, 1.5, f64::INFINITY, f64::NAN];

    type Row = (i8, &'static str, f64, u64);

    fn schema() -> Schema {
        let columns = NAMES.iter().zip(["i8", "text", "f64", "u64"]);
        Schema(columns.map(|(name, kind)| Column::new(name.to_string(), kind.parse().unwrap())).collect())
    }

    fn encode((small, text, float, wide): Row) -> Vec<u8> {
        let length = (text.len() as u32).to_le_bytes();
        [&small.to_le_bytes()[..], &length, text.as_bytes(), &float.to_le_bytes(), &wide.to_le_bytes()]
            .concat()
    }

    fn rows() -> impl Strategy<Value = Row> {
        (
            select(&[-128, -2, -1, 0, 1, 2, 127][..]),
            select(&TEXTS[..]),
            select(&FLOATS[..]),
            select(&[0, 1, 255, 256, u64::MAX][..]),
        )
    }

    fn keys() -> impl Strategy<Value = Vec<usize>> {
        (Just(vec![0, 1, 2, 3]).prop_shuffle(), 1..=4usize)
            .prop_map(|(columns, count)| columns[..count].to_vec())
    }

    fn comparisons(symbols: &'static [Comparison]) -> impl Strategy<Value = Predicate> {
        let integers = select(vec![-129, -128, -1, 0, 1, 127, 128, 255, u64::MAX.into(), 1 << 64]);
        let numbers =
            prop_oneof![integers.prop_map(Literal::Int), select(&FLOATS[..]).prop_map(Literal::Float)];
        (select(&NAMES[..]), select(symbols), numbers, select(&TEXTS[..])).prop_map(
            |(name, symbol, number, text)| {
                Predicate::Compare(name.into(), symbol, if name == "text" { text.into() } else { number })
            },
        )
    }

    fn predicates() -> impl Strategy<Value = Predicate> {
        use Comparison::*;
        comparisons(&[Equal, Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]).prop_recursive(
            3,
            8,
            3,
            |inner| {
                let terms = || prop::collection::vec(inner.clone(), 1..4);
                prop_oneof![
                    terms().prop_map(Predicate::And),
                    terms().prop_map(Predicate::Or),
                    inner.clone().prop_map(|term| !term)
                ]
            },
        )
    }

    /// Whether the row matches, and whether its key lies in the span.
    fn verdicts(predicate: &Predicate, columns: &[usize], row: Row) -> (bool, bool) {
        let (filter, row) = (Filter::bind(predicate, &schema()).unwrap(), encode(row));
        let (span, key) = (filter.span(&schema(), columns), Key::of_row(&schema(), columns, &row));
        (filter.matches(&schema(), &row), span.start <= key && span.ends_after(&key))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..ProptestConfig::default() })]

        #[test]
        fn keys_sort_as_their_columns_do(one in rows(), other in rows(), columns in keys()) {
            let floats = one.2.partial_cmp(&other.2).unwrap_or(one.2.is_nan().cmp(&other.2.is_nan()));
            let by_column = [one.0.cmp(&other.0), one.1.cmp(other.1), floats, one.3.cmp(&other.3)];
            let expected = columns.iter().map(|&column| by_column[column]).reduce(std::cmp::Ordering::then).unwrap();
            let [one, other] = [one, other].map(|row| Key::of_row(&schema(), &columns, &encode(row)));
            prop_assert_eq!(one.cmp(&other), expected);
            if one < other {
                let between = other.shortened_above(&one);
                prop_assert!(one < between && between <= other);
            }
        }

        #[test]
        fn a_span_holds_every_match(predicate in predicates(), columns in keys(), row in rows()) {
            prop_assert_ne!(verdicts(&predicate, &columns, row), (true, false));
        }

        #[test]
        fn the_span_of_a_range_holds_nothing_else(
            range in comparisons(&[Comparison::Equal, Comparison::Less, Comparison::LessOrEqual, Comparison::Greater, Comparison::GreaterOrEqual]),
            row in rows().prop_filter("a NaN is in no range", |row| !row.2.is_nan()),
            earlier in select(&[-128_i8, 0, 127][..]),
        ) {
            let Predicate::Compare(name, ..) = &range else { unreachable!() };
            let column = schema().find(name).unwrap();
            let (matches, is_inside) = verdicts(&range, &[column], row);
            prop_assert_eq!(matches, is_inside);
            if column != 0 {
                let (matches, is_inside) = verdicts(&crate::column("small").eq(earlier).and(range), &[0, column], row);
                prop_assert_eq!(matches, is_inside);
            }
        }
    }
}

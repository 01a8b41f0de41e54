//! Predicates as text, and what they match.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spidercube_engine::{Column, Comparison, Filter, Literal, Predicate, Schema, column};

fn schema() -> Schema {
    let column = |(name, kind): (&str, &str)| Column::new(name, kind.parse().unwrap());
    Schema(
        [("name", "text"), ("n", "i64"), ("x", "f64"), ("id", "u64"), ("hits", "f32[]")].map(column).to_vec(),
    )
}

fn matches(predicate: &Predicate, name: &str, n: i64, x: f64, id: u64) -> bool {
    let row = [
        &(name.len() as u32).to_le_bytes(),
        name.as_bytes(),
        &n.to_le_bytes(),
        &x.to_le_bytes(),
        &id.to_le_bytes(),
        &[0; 4],
    ]
    .concat();
    Filter::bind(predicate, &schema()).unwrap().matches(&schema(), &row)
}

fn parsed(text: &str) -> Predicate {
    text.parse().unwrap()
}

fn predicates() -> impl Strategy<Value = Predicate> {
    use Comparison::*;
    let comparison =
        proptest::sample::select(vec![Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]);
    let operands = prop_oneof![
        (-3..3_i128).prop_map(|n| ("n", Literal::Int(n))),
        prop_oneof![-2.0..2.0, any::<f64>()].prop_map(|x| ("x", Literal::Float(x))),
        "[a'\" é()]{0,3}".prop_map(|name| ("name", name.into())),
    ];
    let leaf = (operands, comparison)
        .prop_map(|((name, value), comparison)| Predicate::Compare(name.into(), comparison, value));
    prop_oneof![9 => leaf, 1 => Just(Predicate::All)].prop_recursive(4, 24, 3, |inner| {
        let terms = proptest::collection::vec(inner.clone(), 2..4);
        prop_oneof![
            terms.clone().prop_map(Predicate::And),
            terms.prop_map(Predicate::Or),
            inner.prop_map(|term| !term)
        ]
    })
}

/// What Rust's own operators say.
fn model(predicate: &Predicate, row: (&str, i64, f64)) -> bool {
    fn compare<T: PartialOrd>(left: T, comparison: Comparison, right: T) -> bool {
        [left == right, left != right, left < right, left <= right, left > right, left >= right]
            [comparison as usize]
    }
    match predicate {
        Predicate::All => true,
        Predicate::And(terms) => terms.iter().all(|term| model(term, row)),
        Predicate::Or(terms) => terms.iter().any(|term| model(term, row)),
        Predicate::Not(term) => !model(term, row),
        Predicate::Compare(_, comparison, Literal::Bytes(name)) => {
            compare(row.0.as_bytes(), *comparison, name)
        }
        Predicate::Compare(_, comparison, Literal::Int(n)) => compare(row.1.into(), *comparison, *n),
        Predicate::Compare(_, comparison, Literal::Float(x)) => compare(row.2, *comparison, *x),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn printing_and_parsing_gives_the_predicate_back(predicate in predicates()) {
        prop_assert_eq!(predicate.to_string().parse(), Ok(predicate));
    }

    #[test]
    fn a_filter_matches_what_plain_operators_match(predicate in predicates(), name in "[a' é]{0,2}", n in -3..3_i64, x in prop_oneof![-2.0..2.0, Just(f64::NAN)]) {
        prop_assert_eq!(matches(&predicate, &name, n, x, 0), model(&predicate, (&name, n, x)));
    }

    #[test]
    fn any_text_parses_or_says_what_was_expected(text in "(x|é|1|e|-|\\.|<|=|!|\\(|\\)|'| |and|not|true){0,12}") {
        match text.parse::<Predicate>() {
            Ok(predicate) => prop_assert_eq!(predicate.to_string().parse(), Ok(predicate)),
            Err(error) => prop_assert!(error.to_string().starts_with("expected ")),
        }
    }
}

#[test]
fn usual_spellings_mean_the_same() {
    let expected = column("x").gt(0.5).and(column("n").eq(4)).or(!column("name").ne("it's"));
    for text in [
        "x > 0.5 and n == 4 or not name != 'it''s'",
        "(x>.5&&n==+4)||!(name<>\"it's\")",
        " 5e-1 < x AND n = 4\r\nOR NOT name != 'it''s' ",
    ] {
        assert_eq!(parsed(text), expected, "{text}");
    }
    assert_eq!(parsed("-1 <= n < 1_000"), column("n").ge(-1).and(column("n").lt(1000)));
}

#[test]
fn integers_compare_exactly() {
    assert!(!matches(&parsed("id == 18446744073709551614"), "", 0, 0.0, u64::MAX));
    assert!(matches(&parsed("id > 9007199254740992.0"), "", 0, 0.0, (1 << 53) + 1));
    assert!(matches(&parsed("id > -1 and n < 2.5 and n > 1.5 and n < inf and x == 3"), "", 2, 3.0, 0));
}

#[test]
fn mistakes_are_placed() {
    let complaint = |text: &str| text.parse::<Predicate>().unwrap_err().to_string();
    assert_eq!(
        complaint("x > 0,5"),
        "expected `and` or `or` at character 6 of the predicate, where `,5` stands"
    );
    assert_eq!(
        complaint("name == pion"),
        "expected a number, or text in quotes at character 9 of the predicate, where `pion` stands"
    );
    assert_eq!(complaint("(x > 1"), "expected `)` at the end of the predicate");
    assert_eq!(complaint(&"(".repeat(100_000)), "a predicate nests at most 64 deep");
    let unbound = Filter::bind(&parsed("hits == 1"), &schema()).unwrap_err();
    assert_eq!(unbound.to_string(), "column `hits` holds f32[], which cannot be compared with 1");
}

//! Layout files: what they assign, and what they say when they are wrong.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spidercube::{Layout, Placement, Ranks, RoleLayout, TableLayout, Threads};

const FARM: &str = r#"[roles.generator]
ranks = "first"
[roles.worker]
ranks = "rest"
[roles.writer]
ranks = "last of each 4"
[tables.raw]
producers = ["generator"]
consumers = ["worker"]
columns = ["id: u64", "hits: f32[]"]
capacity = "1 MiB"
"#;

fn ranks(layout: &Layout, role: &str, hosts: &[u32]) -> Vec<u32> {
    layout.assign(hosts).unwrap().ranks_of(role).unwrap().to_vec()
}

#[test]
fn one_file_serves_any_rank_count() {
    let layout: Layout = FARM.parse().unwrap();
    assert_eq!(ranks(&layout, "worker", &[0]), [0]);
    assert_eq!(ranks(&layout, "worker", &[0; 2]), [0, 1]);
    assert_eq!(ranks(&layout, "worker", &[0; 6]), [1, 2, 4]);
    assert_eq!(ranks(&layout, "writer", &[0; 6]), [3, 5]);
    assert_eq!(layout.assign(&[0; 6]).unwrap().parts_of("raw").unwrap(), [1, 2, 4]);
}

#[test]
fn ranks_by_host_and_by_number() {
    let on = |selector: &str| {
        ranks(&format!("roles.a.ranks = {selector}").parse().unwrap(), "a", &[0, 0, 0, 3, 3, 5])
    };
    assert_eq!(on("'first of each host'"), [0, 3, 5]);
    assert_eq!(on("'Last of each host'"), [2, 4, 5]);
    assert_eq!(on("'0-1, 4-'"), [0, 1, 4, 5]);
    assert_eq!(on("[3, 1, 9]"), [1, 3]);
    assert_eq!(on("31"), [5]);
}

#[test]
fn mistakes_give_the_line_and_the_fix() {
    let mistakes = [
        ("\"rest\"", "\"others\"", "line 4: `others` names no ranks; use \"all\", \"rest\""),
        ("\"rest\"", "\"rest\"\nthreads = 0", "line 5: `threads` is a number from 1 to 4096, or \"cores\""),
        (
            "[\"worker\"]",
            "[\"workers\"]",
            "line 9: in table `raw`, there is no role `workers`; add [roles.workers], or use one of `generator`",
        ),
        ("consumers = [\"worker\"]", "", "line 7: missing field `consumers`"),
        ("capacity", "capacty", "line 11: unknown field `capacty`, expected one of `producers`"),
        ("1 MiB", "1,5 MiB", "line 11: `1,5 MiB` is no size; write bytes, or a size such as \"16 MiB\""),
        ("1 MiB", "0", "line 11: in table `raw`, `capacity` is from 1 byte"),
        ("u64", "long", "line 10: there is no type `long`; use bool, i8"),
        (
            "capacity",
            "placement = 'hash'\ncapacity",
            "line 11: in table `raw`, hashing needs a column; add key = \"COLUMN\"",
        ),
        (
            "capacity",
            "placement = 'sorted'\ncapacity",
            "line 11: unknown variant `sorted`, expected one of `round-robin`",
        ),
        ("capacity", "placement = 'ordered'\ncapacity", "line 11: in table `raw`, ordering needs columns"),
        (
            "capacity",
            "placement = 'hash'\nkey = ['id', 'id']\ncapacity",
            "line 12: in table `raw`, hashing takes one column",
        ),
        (
            "capacity",
            "placement = 'ordered'\nkey = ['id', 'hits']\ncapacity",
            "line 12: in table `raw`, column `hits` is an array",
        ),
        (
            "capacity",
            "order = [2, 1]\ncapacity",
            "line 11: in table `raw`, `order` needs placement = \"ordered\"",
        ),
        (
            "capacity",
            "placement = 'ordered'\nkey = 'id'\nstart = 1\ncapacity",
            "line 13: in table `raw`, `start` needs an order",
        ),
        (
            "capacity",
            "placement = 'ordered'\nkey = 'id'\norder = [2, 1]\nstart = 4\ncapacity",
            "line 14: in table `raw`, a cube of dimension 2 has no node 4",
        ),
        ("capacity", "indexes = ['hits']\ncapacity", "line 11: in table `raw`, column `hits` is an array"),
        (
            "capacity",
            "indexes = 'run'\ncapacity",
            "line 11: in table `raw`, there is no column `run`; the columns are (id: u64, hits: f32[])",
        ),
        ("capacity", "priority = 'cost'\ncapacity", "line 11: in table `raw`, there is no column `cost`"),
        (
            "capacity",
            "priority = 'hits'\ncapacity",
            "line 11: in table `raw`, column `hits` holds f32[]; a priority is one number",
        ),
        (
            "capacity",
            "priority = 'id'\nplacement = 'replicated'\ncapacity",
            "line 11: in table `raw`, `priority` needs placement",
        ),
        ("capacity", "self_feeding = true\ncapacity", "line 11: in table `raw`, no role feeds itself"),
        (
            "capacity",
            "placement = 'local'\nheld_by = 'worker'\ncapacity",
            "line 12: in table `raw`, local rows stay with their producer; add \"generator\"",
        ),
        (
            "[roles.generator]",
            "order = [1, 3]\n[roles.generator]",
            "line 1: the order 1,3 must name each of 1 to 2 once",
        ),
        (
            "[roles.generator]",
            "format_version = 3\nlater = 1\n[roles.generator]",
            "line 1: this spidercube reads format_version 1 to 2, not 3",
        ),
    ];
    for (right, wrong, expected) in mistakes {
        let message = FARM.replacen(right, wrong, 1).parse::<Layout>().unwrap_err().to_string();
        assert!(message.starts_with(&format!("layout, {expected}")), "{message}");
    }
}

fn ordered_tables(count: usize) -> Layout {
    let table = TableLayout::new(["worker"], ["worker"]).ordered_by(["id"]);
    (0..count).fold(Layout::new().role("worker", Ranks::All), |layout, at| {
        layout.table(&format!("t{at}"), table.clone())
    })
}

#[test]
fn as_many_ordered_tables_as_dimensions_put_at_most_two_on_an_edge() {
    for dimension in 2..=10 {
        for order in [vec![], vec![2, 1]] {
            let loads =
                ordered_tables(dimension).order(order).assign(&vec![0; 1 << dimension]).unwrap().edge_loads();
            assert_eq!(loads.values().max(), Some(&2));
            assert_eq!(loads.values().sum::<usize>(), dimension * ((1 << dimension) - 1));
        }
    }
    let printed = ordered_tables(5).assign(&[0; 32]).unwrap().to_string();
    assert!(printed.contains("the busiest edge carries 2 of these sequences"), "{printed}");
}

#[test]
fn ordered_tables_lie_along_cube_edges_on_any_rank_count() {
    let node = |rank: u32| rank ^ rank >> 1;
    for ranks in 1..=48 {
        let loads = ordered_tables(13).assign(&vec![0; ranks]).unwrap().edge_loads();
        assert!(loads.keys().all(|&(one, other)| (node(one) ^ node(other)).is_power_of_two()));
        assert_eq!(loads.values().sum::<usize>(), 13 * (ranks - 1));
    }
}

#[test]
fn a_named_sequence_is_kept_for_its_table_or_refused_with_a_valid_one() {
    let named = |order: [u32; 3]| {
        ordered_tables(1)
            .table("u", TableLayout::new(["worker"], ["worker"]).ordered_by(["id"]).along(order, 0))
    };
    // The paper's 000 100 101 001 011 111 110 010, on ranks that follow the Gray code.
    let printed = named([2, 3, 1]).assign(&[0; 8]).unwrap().to_string();
    assert!(
        printed.contains("table u is ordered along the order 2,3,1 from node 0\n  ranks  0 7 6 1 2 5 4 3\n"),
        "{printed}"
    );
    let printed = named([1, 2, 3]).assign(&[0; 8]).unwrap().to_string();
    assert_eq!(printed.matches("the order 1,2,3 from node 0").count(), 1, "{printed}");
    let refused = named([2, 3, 1]).assign(&[0; 6]).unwrap_err().to_string();
    assert!(refused.ends_with("these 6 ranks; use the order 1,2,3 from node 0"), "{refused}");
}

#[test]
fn a_no_break_space_counts_as_a_space_in_a_value_and_is_named_elsewhere() {
    let read = |text: String| text.parse::<Layout>().map(|layout| layout.to_string());
    assert_eq!(read(FARM.replace("1 MiB", "1\u{a0}MiB")).unwrap(), read(FARM.to_owned()).unwrap());
    let message = read(FARM.replace("capacity = ", "capacity =\u{a0}")).unwrap_err().to_string();
    assert!(message.starts_with("layout, line 11") && message.contains("U+00A0"), "{message}");
}

#[test]
fn a_file_saved_on_windows_is_the_same_layout() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("farm.toml");
    assert!(
        Layout::from_file(&path)
            .unwrap_err()
            .to_string()
            .contains("farm.toml: cannot read this layout: No such file")
    );
    std::fs::write(&path, format!("\u{feff}{}", FARM.replace('\n', "\r\n"))).unwrap();
    assert_eq!(Layout::from_file(&path).unwrap().to_string(), FARM.parse::<Layout>().unwrap().to_string());
}

fn selectors() -> impl Strategy<Value = Ranks> {
    prop_oneof![
        proptest::sample::select(vec![
            Ranks::All,
            Ranks::Rest,
            Ranks::First,
            Ranks::Last,
            Ranks::FirstOfEachHost,
            Ranks::LastOfEachHost
        ]),
        (1..9_u32).prop_map(Ranks::FirstOfEach),
        (1..9_u32).prop_map(Ranks::LastOfEach),
        proptest::collection::btree_set(0..40_u32, 1..6).prop_map(Ranks::from_iter),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_built_layout_is_its_file_and_leaves_no_role_without_a_rank(
        (a, b, threads) in (selectors(), selectors(), 1..5_usize),
        name in "[a-z. \"é]{1,6}",
        placement in proptest::sample::select(vec![Placement::RoundRobin, Placement::Local, Placement::Replicated]),
        (capacity, count) in (1..1_u64 << 50, 1..40_u32),
    ) {
        let built = Layout::new()
            .order([2, 1])
            .role("A", RoleLayout { threads: Threads::Count(threads), ..a.into() })
            .role(&name, b)
            .table(&name, TableLayout::new(["A"], [&name[..]]).placement(placement).capacity(capacity));
        let read: Layout = built.to_string().parse().unwrap();
        prop_assert_eq!(read.to_string(), built.to_string());
        let hosts: Vec<u32> = (0..count).map(|rank| rank / 8).collect();
        for role in ["A", &name] {
            let assigned = ranks(&read, role, &hosts);
            prop_assert!(assigned.last().is_some_and(|&last| last < count));
            prop_assert_eq!(assigned, ranks(&built, role, &hosts));
        }
    }

    #[test]
    fn a_damaged_file_is_assigned_or_refused_with_its_line(at in 0..FARM.len() - 3, cut in 0..3_usize, typed in "[\\[\\]\"=\n0-9a-z.é-]{0,2}") {
        match format!("{}{typed}{}", &FARM[..at], &FARM[at + cut..]).parse::<Layout>() {
            Ok(layout) => prop_assert!(layout.assign(&[0; 5]).is_ok()),
            Err(error) => prop_assert!(error.to_string().starts_with("layout, line "), "{}", error),
        }
    }
}

#[test]
fn a_shape_is_part_of_a_column_and_a_sum_needs_one() {
    let parse = |rest: &str| {
        format!("roles.a.ranks = 'all'\ntables.t = {{ producers = 'a', consumers = 'a', {rest} }}")
            .parse::<Layout>()
    };
    let layout = parse("columns = ['n: u64', 'h: f32[ 4,5 ]'], sums = ['n', 'h']").unwrap();
    let again: Layout = layout.to_string().parse().unwrap();
    assert_eq!(again.tables()["t"].columns().unwrap().to_string(), "(n: u64, h: f32[4, 5])");
    assert_eq!(again.tables()["t"].summed(), ["n", "h"]);
    for (rest, phrase) in [
        ("columns = 'h: f64[]', sums = 'h'", "column `h` cannot be a sum"),
        ("columns = 'h: f64[3]', sums = 'g'", "no column `g`"),
        ("columns = 'h: f64[3, 0]'", "is no shape"),
        ("columns = 'h: f64[3][4]'", "is no shape"),
        ("columns = 'h: text[3]'", "no type"),
        ("columns = 'h: f64[4294967296, 4294967296]'", "at most"),
    ] {
        let message = parse(rest).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}

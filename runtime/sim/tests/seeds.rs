//! Seeded schedules against the model.

use std::collections::BTreeMap;

use rand::prelude::*;
use spidercube_sim::{
    Balance, Condition, Keys, ModelRow, Network, Op, Reply, Scenario, balance_after, query_rate, run_seed,
    simulate,
};

#[test]
fn every_promise_holds_and_every_kind_of_reply_occurs() {
    let (mut replies, mut counters) = (std::collections::HashSet::new(), Vec::new());
    for seed in 0..1500 {
        let history = run_seed(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        let calls = history.threads.iter().flat_map(|thread| &thread.calls);
        replies.extend(
            calls
                .filter(|call| !matches!(call.op, Op::Compute(_)))
                .map(|call| std::mem::discriminant(&call.reply)),
        );
        counters.extend(history.counters.concat());
    }
    for reply in [
        Reply::Rows(vec![]),
        Reply::NotYet,
        Reply::Ended,
        Reply::Number(0),
        Reply::Full(0),
        Reply::Abandoned,
        Reply::Closed,
        Reply::Deadlock,
    ] {
        assert!(replies.contains(&std::mem::discriminant(&reply)), "no call ended with {reply:?}");
    }
    assert!(counters.iter().map(|counters| counters.stolen_takes).sum::<u64>() > 1000);
    assert!(counters.iter().map(|counters| counters.rebalanced_rows).sum::<u64>() > 1000);
    assert!(counters.iter().map(|counters| counters.forwarded_requests).sum::<u64>() > 1000);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(run_seed(seed), run_seed(seed));
    }
}

#[test]
fn round_robin_puts_no_part_more_than_a_run_ahead_however_the_producer_pauses() {
    const ROWS_A_PART: u64 = 20_000;
    const LONGEST_RUN: u64 = 1024;
    for parts in [2, 4, 5] {
        for rows_between_pauses in [1, 700, 1100, 4200, u64::MAX] {
            let rows = ROWS_A_PART * u64::from(parts);
            let mut calls = Vec::new();
            for id in 0..rows {
                calls.push(Op::Insert {
                    table: 0,
                    rows: vec![ModelRow { id, tag: 0, size: 0 }],
                    timeout: None,
                });
                if id % rows_between_pauses == 0 {
                    calls.push(Op::Compute(2_000_000));
                }
            }
            let script = |_, produces| if produces { std::mem::take(&mut calls) } else { Vec::new() };
            let scenario = Scenario::queue((0..parts).collect(), &[0], 16 << 20, script);
            let counters = simulate(&scenario, Network::steady(2_000), false).unwrap().history.counters;
            let held: Vec<u64> = counters.iter().map(|tables| tables[0].held_rows).collect();
            assert_eq!(held.iter().sum::<u64>(), rows);
            let is_even = held.iter().all(|&part| part <= ROWS_A_PART + LONGEST_RUN);
            assert!(is_even, "{held:?} with a pause every {rows_between_pauses} rows");
        }
    }
}

/// Random calls on a table ordered by tag and id, each with the reply of a sorted map.
fn calls_on_a_map(random: &mut SmallRng) -> Vec<(Op, Reply)> {
    let mut map: BTreeMap<(u32, u64), ModelRow> = BTreeMap::new();
    let mut next_id = 0;
    let call = |_| {
        let (tag, id) = (random.random_range(0..ModelRow::TAGS), random.random_range(0..next_id + 1));
        let one_key = Condition::TagAndIds(tag, id, id + 1);
        let narrow =
            *[one_key, Condition::Id(id), Condition::Ids(id, id + 9), Condition::TagAndIds(tag, id, id + 60)]
                .choose(random)
                .unwrap();
        let any = *[narrow, narrow, Condition::All, Condition::Tag(tag), Condition::TagBelow(tag)]
            .choose(random)
            .unwrap();
        let matching = |condition: Condition| {
            map.values().copied().filter(|&row| condition.holds_for(row)).collect::<Vec<_>>()
        };
        let (op, found) = match random.random_range(0..12) {
            0..4 => {
                let (first, largest) = (next_id, *[20, 20, 2000, 30_000].choose(random).unwrap());
                next_id += random.random_range(1..30);
                let rows: Vec<_> = (first..next_id)
                    .map(|id| ModelRow { id, tag, size: random.random_range(0..largest) })
                    .collect();
                map.extend(rows.iter().map(|&row| ((row.tag, row.id), row)));
                return (Op::Insert { table: 0, rows, timeout: None }, Reply::Done);
            }
            4 => {
                return (
                    Op::Select { table: 0, condition: any, most: usize::MAX, dawdle: 500_000 },
                    Reply::Rows(matching(any)),
                );
            }
            5 => return (Op::Compute(random.random_range(0..1_000_000)), Reply::Done),
            10.. => {
                let last = matching(any).pop().map_or(Reply::Ended, |row| Reply::Rows(vec![row]));
                return (Op::Last(0, any), last);
            }
            6 => (Op::Delete(0, narrow), matching(narrow)),
            _ => {
                let condition = *[one_key, Condition::Id(id)].choose(random).unwrap();
                (
                    Op::Fetch { table: 0, condition, most: 1, remove: random.random(), timeout: Some(0) },
                    matching(condition),
                )
            }
        };
        if !matches!(op, Op::Fetch { remove: false, .. }) {
            map.retain(|_, row| !found.contains(row));
        }
        match op {
            Op::Delete(..) => (op, Reply::Number(found.len() as u64)),
            _ if found.is_empty() => (op, Reply::NotYet),
            _ => (op, Reply::Rows(found)),
        }
    };
    (0..150).map(call).collect()
}

#[test]
fn an_ordered_table_answers_as_a_sorted_map_does_while_it_rebalances() {
    let (mut moves, mut forwarded) = (0, 0);
    for seed in 0..70 {
        let mut random = SmallRng::seed_from_u64(seed);
        let (ops, expected): (Vec<Op>, Vec<Reply>) = calls_on_a_map(&mut random).into_iter().unzip();
        let ranks = *[2, 3, 8, 12, 32].choose(&mut random).unwrap();
        let caller = random.random_range(0..ranks);
        let scenario =
            Scenario::ordered(
                ranks,
                &[1, 0],
                1 << 30,
                |rank| if rank == caller { ops.clone() } else { Vec::new() },
            );
        let history = simulate(&scenario, Network::random(seed), true).unwrap().history;
        let replies: Vec<Reply> =
            history.threads[caller as usize].calls.iter().map(|call| call.reply.clone()).collect();
        assert!(replies == expected, "seed {seed}");
        moves += history.counters.iter().map(|tables| tables[0].rebalanced_rows).sum::<u64>();
        forwarded += history.counters.iter().map(|tables| tables[0].forwarded_requests).sum::<u64>();
    }
    assert!(moves > 100_000 && forwarded > 1000, "{moves} {forwarded}");
}

fn settles_evenly(keys: Keys) -> Balance {
    let balance = balance_after(32, keys, 1_000_000).unwrap();
    assert_eq!(balance.rows, 1_000_000);
    assert!(balance.largest * 32 <= balance.rows * 3 / 2, "{balance:?}");
    balance
}

#[test]
fn a_million_ascending_keys_settle_evenly_within_twenty_moves_each() {
    let balance = settles_evenly(Keys::Ascending);
    assert!(balance.moves <= 20 * balance.rows, "{balance:?}");
}

#[test]
fn a_million_scattered_keys_settle_evenly() {
    settles_evenly(Keys::Uniform);
    settles_evenly(Keys::Zipf);
}

#[test]
fn ascending_keys_can_fill_every_part_of_a_small_table() {
    const ROWS_A_PART: u64 = 200;
    let rows = (0..8 * ROWS_A_PART * 99 / 100).map(|id| ModelRow { id, tag: 0, size: 0 }).collect();
    let mut ops = vec![Op::Insert { table: 0, rows, timeout: Some(0) }];
    let scenario = Scenario::ordered(8, &[0], ROWS_A_PART * 64, |_| std::mem::take(&mut ops));
    let history = simulate(&scenario, Network::steady(2000), true).unwrap().history;
    assert_eq!(history.threads[0].calls[0].reply, Reply::Done);
}

#[test]
fn a_range_touches_only_the_parts_that_it_overlaps() {
    let frames = |ranges: usize| {
        let rows = (0..16_000).map(|id| ModelRow { id, tag: 0, size: 0 }).collect();
        let mut ops =
            vec![Op::Insert { table: 0, rows, timeout: None }, Op::Flush(0), Op::Compute(50_000_000)];
        ops.extend(vec![
            Op::Select {
                table: 0,
                condition: Condition::Ids(7500, 8500),
                most: usize::MAX,
                dawdle: 0
            };
            ranges
        ]);
        let scenario = Scenario::ordered(16, &[0], 1 << 30, |_| std::mem::take(&mut ops));
        simulate(&scenario, Network::steady(2000), false).unwrap().frames
    };
    let (without, with) = (frames(0), frames(100));
    let touched = (1..16).filter(|&rank| with[rank] >= without[rank] + 100);
    assert_eq!(touched.count(), 2);
}

#[test]
fn the_last_row_before_a_key_takes_one_round_trip() {
    let frames = |questions: u64| {
        let rows = (0..16_000).map(|id| ModelRow { id: 10 * id, tag: 0, size: 0 }).collect();
        let mut ops =
            vec![Op::Insert { table: 0, rows, timeout: None }, Op::Flush(0), Op::Compute(500_000_000)];
        ops.extend((0..questions).map(|at| Op::Last(0, Condition::Ids(0, 50_005 + 200 * at))));
        let scenario = Scenario::ordered(16, &[0], 1 << 30, |_| std::mem::take(&mut ops));
        simulate(&scenario, Network::steady(2000), false).unwrap().frames.iter().sum::<u64>() / 2
    };
    // The search for deadlocks may make one more wave, of 30 frames.
    assert!(frames(500) - frames(0) <= 2 * 500 + 30);
}

#[test]
fn a_ranks_query_rate_hardly_falls_with_the_job() {
    let (small, large) = (query_rate(32, 200).unwrap(), query_rate(256, 200).unwrap());
    assert!(large > 0.8 * small, "{small} {large}");
}

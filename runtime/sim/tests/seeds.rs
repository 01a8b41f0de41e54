//! Seeded schedules against the model.

use spidercube_sim::{Op, Reply, farm_traffic, run_seed};

#[test]
fn every_promise_holds_and_every_kind_of_reply_occurs() {
    let (mut replies, mut stolen) = (std::collections::HashSet::new(), 0);
    for seed in 0..1500 {
        let history = run_seed(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        let calls = history.threads.iter().flat_map(|thread| &thread.calls);
        replies.extend(
            calls
                .filter(|call| !matches!(call.op, Op::Compute(_)))
                .map(|call| std::mem::discriminant(&call.reply)),
        );
        stolen += history.counters.iter().flatten().map(|counters| counters.stolen_takes).sum::<u64>();
    }
    for reply in [
        Reply::Rows(vec![]),
        Reply::NotYet,
        Reply::Ended,
        Reply::Number(0),
        Reply::Full(0),
        Reply::Abandoned,
        Reply::Deadlock,
    ] {
        assert!(replies.contains(&std::mem::discriminant(&reply)), "no call ended with {reply:?}");
    }
    assert!(stolen > 1000);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(run_seed(seed), run_seed(seed));
    }
}

#[test]
fn a_workers_traffic_hardly_grows_with_the_farm() {
    let (small, large) = (farm_traffic(1, 300).unwrap(), farm_traffic(8, 300).unwrap());
    assert!(large.busiest_worker < 2.0 * small.busiest_worker, "{small:?} {large:?}");
}

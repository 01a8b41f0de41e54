//! What the protocol costs as a job gains hosts.

use spidercube_sim::{
    Collective, Condition, Farm, ModelRow, Network, Op, Path, Reply, Run, Scenario, simulate,
};

const RANKS_A_HOST: u32 = 16;

fn run(hosts: u32, producers: &[u32], capacity: u64, calls: impl FnMut(u32, bool) -> Vec<Op>) -> Run {
    let hosts = (0..hosts * RANKS_A_HOST).map(|rank| rank / RANKS_A_HOST).collect();
    let network = Network::of_hosts(Path::ON_HOST, Path::ETHERNET);
    simulate(&Scenario::queue(hosts, producers, capacity, calls), network, true).unwrap()
}

fn insert(ids: std::ops::Range<u64>, timeout: Option<u64>) -> Op {
    Op::Insert { table: 0, rows: ids.map(|id| ModelRow { id, tag: 0, size: 0 }).collect(), timeout }
}

fn held(run: &Run) -> Vec<u64> {
    run.history.counters.iter().map(|tables| tables[0].held_rows).collect()
}

fn sum() -> Op {
    Op::Combine([0].into_iter().collect(), Collective::Sum, 1)
}

#[test]
fn a_sum_crosses_into_each_host_and_out_of_it_once() {
    let crossings = |sums| run(11, &[], 1000, |_, _| vec![sum(); sums]).frames_between_hosts;
    assert_eq!(crossings(6) - crossings(1), 5 * 2 * 10);
}

#[test]
fn a_producer_deals_to_its_own_host_while_that_has_room() {
    let run = run(4, &[0, 16, 32, 48], 1 << 20, |rank, produces| {
        Vec::from_iter((produces && rank == 32).then(|| insert(0..1600, None)))
    });
    let on_hosts = held(&run).chunks(16).map(|host| host.iter().sum()).collect::<Vec<u64>>();
    assert_eq!(on_hosts, [0, 0, 1600, 0]);
    assert!(held(&run)[32..48].iter().all(|rows| (85..=115).contains(rows)), "{:?}", held(&run));
}

#[test]
fn a_long_computation_before_a_large_row_is_no_wait_for_room() {
    let large =
        |id| Op::Insert { table: 0, rows: vec![ModelRow { id, tag: 0, size: 40_000 }], timeout: None };
    let run = run(2, &[0, 16], 50_000, |rank, produces| match (rank, produces) {
        (16, true) => (0..16).flat_map(|id| [Op::Compute(1_000_000_000), large(id)]).collect(),
        _ => Vec::new(),
    });
    assert_eq!(held(&run), [[0; 16], [1; 16]].concat());
}

#[test]
fn one_producer_of_many_can_fill_every_part_and_no_more() {
    const ROWS_A_PART: u64 = 10;
    let all = 5 * u64::from(RANKS_A_HOST) * ROWS_A_PART;
    for (rows, timeout, reply) in [(all, None, Reply::Done), (all + 1, Some(0), Reply::Full(all as usize))] {
        let run = run(5, &[0, 16, 32, 48, 64], ROWS_A_PART * 64, |rank, produces| match (rank, produces) {
            (48, true) => vec![insert(0..rows, timeout)],
            (_, true) => Vec::new(),
            // They neither take nor wait, so nothing but the clock tells the producer to look further.
            (_, false) => vec![Op::Compute(60_000_000_000)],
        });
        let inserts = run.history.threads.iter().flat_map(|thread| &thread.calls);
        let inserts = inserts.filter(|call| matches!(call.op, Op::Insert { .. }));
        assert!(inserts.map(|call| &call.reply).eq([&reply]));
        assert!(held(&run).iter().all(|&rows| rows == ROWS_A_PART));
    }
}

#[test]
fn looks_that_miss_keep_to_the_tree_and_share_their_sweeps() {
    let look = Op::Fetch { table: 0, condition: Condition::All, most: 1, remove: true, timeout: Some(0) };
    let frames = |lookers: u32| {
        let run = run(16, &[0], 1000, |rank, produces| match produces {
            true => vec![Op::Compute(50_000_000)],
            false => Vec::from_iter((rank >= 256 - lookers).then(|| look.clone())),
        });
        run.frames.iter().sum::<u64>() / 2
    };
    // The tree has 255 edges and a depth of 8, and the cube has 1,024 edges.
    assert!(frames(1) - frames(0) <= 2 * 255 + 2 * 8);
    assert!(frames(256) - frames(0) <= 256 * 2 * 8);
}

#[test]
fn large_results_of_many_workers_cost_a_few_frames_each() {
    for workers in [128, 256, 1024] {
        let farm = Farm {
            hosts: 1,
            ranks_a_host: workers + 2,
            mean_task: 50_000_000,
            tasks_a_worker: 6,
            row_bytes: 32 << 10,
        };
        let costs = farm.costs().unwrap();
        // At most a request for credit, the credit and the row, beside the job's start and end.
        assert!(costs.busiest_rank < 5.0, "{workers} workers: {costs:?}");
    }
}

#[test]
fn a_workers_traffic_peers_and_memory_hardly_grow_with_the_farm() {
    let costs = |hosts| {
        Farm { hosts, ranks_a_host: 32, mean_task: 100_000_000, tasks_a_worker: 100, row_bytes: 64 }
            .costs()
            .unwrap()
    };
    let (small, large) = (costs(4), costs(32));
    let both = format!("{small:?} {large:?}");
    assert!(large.busiest_worker < 2.0 * small.busiest_worker, "{both}");
    assert!(
        large.worker_peers < 2 * small.worker_peers && large.worker_bytes < 2 * small.worker_bytes,
        "{both}"
    );
    assert!(large.efficiency > 0.95 && large.share_between_hosts < 0.3, "{both}");
}

//! Whether a rank's share of the protocol grows with the job, in the simulator.

use spidercube::Failure;
use spidercube_sim::Farm;

use crate::measurement::Measurement;

const RANKS_A_HOST: u32 = 128;
const FEWEST_RANKS: u32 = 512;
const MOST_RANKS: u32 = 65_536;

/// Simulates a farm of 100 ms tasks on `ranks` ranks, and on 512. It counts messages, peers and memory.
pub fn scale(ranks: u32) -> Result<Measurement, Failure> {
    if !ranks.is_multiple_of(RANKS_A_HOST) || !(1..=MOST_RANKS).contains(&ranks) {
        return Err(Failure::bad_input(format!(
            "--ranks is a multiple of {RANKS_A_HOST}, up to {MOST_RANKS}"
        )));
    }
    let costs = |ranks| {
        let (hosts, ranks_a_host) = (ranks / RANKS_A_HOST, RANKS_A_HOST);
        let farm = Farm { hosts, ranks_a_host, mean_task: 100_000_000, tasks_a_worker: 200, row_bytes: 1024 };
        farm.costs().map_err(Failure::new)
    };
    let (small, large) = (costs(FEWEST_RANKS)?, costs(ranks)?);
    let what = format!("simulated: the busiest worker of {ranks} ranks");
    Ok(Measurement::new(
        "messages a row",
        (&what, large.busiest_worker),
        (&format!("of {FEWEST_RANKS} ranks"), small.busiest_worker),
    )
    .with("busiest_rank_value", large.busiest_rank)
    .with("busiest_rank_baseline", small.busiest_rank)
    .with("busiest_rank_ratio", large.busiest_rank / small.busiest_rank)
    .with("busiest_rank_messages", large.busiest_rank_frames as f64)
    .with("peers_value", large.worker_peers as f64)
    .with("peers_ratio", large.worker_peers as f64 / small.worker_peers as f64)
    .with("memory_bytes", large.worker_bytes as f64)
    .with("memory_ratio", large.worker_bytes as f64 / small.worker_bytes as f64)
    .with("share_between_hosts", large.share_between_hosts)
    .with("efficiency", large.efficiency))
}

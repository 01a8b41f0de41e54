//! Whether a rank's share of the protocol grows with the job, in the simulator.

use spidercube::Failure;
use spidercube_sim::farm_traffic;

use crate::measurement::Measurement;

const RANKS_A_HOST: u32 = 64;
const MOST_RANKS: u32 = 16_384;
const ROWS_A_WORKER: u64 = 1000;

/// Counts messages a row in a simulated farm of `ranks` ranks, and of 64.
pub fn scale(ranks: u32) -> Result<Measurement, Failure> {
    if !ranks.is_multiple_of(RANKS_A_HOST) || !(1..=MOST_RANKS).contains(&ranks) {
        return Err(Failure::bad_input(format!(
            "--ranks is a multiple of {RANKS_A_HOST}, up to {MOST_RANKS}"
        )));
    }
    let traffic = |hosts| farm_traffic(hosts, ROWS_A_WORKER).map_err(Failure::new);
    let (small, large) = (traffic(1)?, traffic(ranks / RANKS_A_HOST)?);
    let what = format!("simulated: the busiest worker of {ranks} ranks");
    Ok(Measurement::new(
        "messages a row",
        (&what, large.busiest_worker),
        ("of 64 ranks", small.busiest_worker),
    )
    .with("busiest_rank_value", large.busiest_rank)
    .with("busiest_rank_baseline", small.busiest_rank)
    .with("busiest_rank_ratio", large.busiest_rank / small.busiest_rank)
    .with("busiest_rank_messages", large.busiest_rank_frames as f64)
    .with("efficiency", large.efficiency))
}

//! How much of its host a rank has to itself.

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::CommunicatorCollectives;
use rustix::thread::{CpuSet, sched_getaffinity};

/// Each core counts as one over the number of ranks that may run on it, within any CPU quota.
pub(super) fn own_share(host: &SimpleCommunicator) -> f64 {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    let own: Vec<u32> = (0..CpuSet::MAX_CPU).map(|cpu| allowed.is_set(cpu).into()).collect();
    let mut users = vec![0_u32; own.len()];
    host.all_reduce_into(&own[..], &mut users[..], SystemOperation::sum());
    let share: f64 =
        own.iter().zip(users).filter(|(own, _)| **own == 1).map(|(_, users)| 1.0 / f64::from(users)).sum();
    let usable = std::thread::available_parallelism().map_or(1, usize::from) as f64;
    // Three thirds should make a whole core.
    share * (usable / f64::from(allowed.count().max(1))).min(1.0) + 1e-6
}

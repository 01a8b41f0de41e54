//! The live view of a job and the record of its run, as their JSON files hold them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spidercube_topology::Rank;

use crate::tasks::TaskFailure;

/// The `format_version` of a [`Status`] and of a [`RunRecord`].
/// Version 1 lacks the fields that have a default.
pub const STATUS_VERSION: u32 = 2;
/// How many of the slowest and of the failed tasks are named.
pub(crate) const MOST_NAMED: usize = 10;

/// A job at one moment. Times are in seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// [`STATUS_VERSION`].
    pub format_version: u32,
    /// When it was taken, since 1970.
    pub written_at: f64,
    /// The rank that took it.
    pub written_by: Rank,
    /// Since the roles started.
    pub elapsed: f64,
    /// Whether they have all ended.
    pub has_ended: bool,
    /// Why the job winds down, if it does.
    pub stopping: Option<String>,
    /// Rows done, by this run and earlier ones.
    pub done: u64,
    /// Tasks that are set aside, by this run and earlier ones.
    #[serde(default)]
    pub failed: u64,
    /// How many there are to do, if that is known.
    pub total: Option<u64>,
    /// How long those will take.
    #[serde(default)]
    pub time_left: Option<f64>,
    /// Rows done a second, lately.
    pub rate: f64,
    /// Tasks that are due and that no worker has taken.
    pub backlog: u64,
    /// The median and the 99th percentile of recent latencies.
    pub latency: Option<[f64; 2]>,
    /// In the order of their names.
    pub tables: Vec<TableStatus>,
    /// In their order.
    pub ranks: Vec<RankStatus>,
    /// For each role that has finished tasks, the time that nine in ten of them stayed within.
    #[serde(default)]
    pub usual_task_time: BTreeMap<String, f64>,
    /// The ten slowest tasks of this run, the slowest first.
    #[serde(default)]
    pub slowest: Vec<TimedTask>,
    /// The first ten that it has set aside.
    #[serde(default)]
    pub failures: Vec<FailedTask>,
}

impl Status {
    /// How many ranks the job has.
    pub fn rank_count(&self) -> usize {
        self.ranks.iter().map(|rank| 1 + rank.more_ranks as usize).sum()
    }
}

/// A task that has succeeded.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TimedTask {
    /// Its key.
    pub key: u64,
    /// How many were taken and timed together, with this one as the first.
    pub rows: u64,
    /// The role that ran it.
    pub role: String,
    /// How long that took.
    pub seconds: f64,
}

impl TimedTask {
    pub(crate) fn keep_slowest(slowest: &mut Vec<Self>, more: impl IntoIterator<Item = Self>) {
        slowest.extend(more);
        slowest.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
        slowest.truncate(MOST_NAMED);
    }
}

impl std::fmt::Display for TimedTask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let others =
            if self.rows > 1 { format!(" and the {} taken with it", self.rows - 1) } else { String::new() };
        write!(f, "row {}{others} took {:.3} s in role `{}`", self.key, self.seconds, self.role)
    }
}

/// A task that is set aside.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FailedTask {
    /// Its key.
    pub key: u64,
    /// What its last attempt did.
    pub failure: TaskFailure,
}

/// A table at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableStatus {
    /// Its name in the layout.
    pub name: String,
    /// The rows in its parts.
    pub rows: u64,
    /// The rows inserted so far.
    pub inserted: u64,
    /// Rows inserted a second, lately.
    pub insert_rate: f64,
    /// Rows taken a second, lately.
    pub take_rate: f64,
}

/// A rank, as it last reported.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RankStatus {
    /// The name of its host.
    pub host: String,
    /// Its process there.
    pub pid: u32,
    /// Its share of that host's cores. Below 1, ranks outnumber them.
    pub cores: f64,
    /// The age of its report. Ranks report each second.
    pub silent_for: f64,
    /// The threads of its roles.
    pub threads: Vec<ThreadStatus>,
    /// How many of the following ranks it stands for too. The record of a job of more than 256 ranks
    /// has one entry a host, and in that one thread a role, with the times of all added up.
    #[serde(default)]
    pub more_ranks: u32,
}

impl RankStatus {
    pub(super) fn of_host(ranks: &[Self]) -> Self {
        let mut roles = BTreeMap::<&str, ThreadStatus>::new();
        for own in ranks.iter().flat_map(|rank| rank.threads.chunk_by(|one, next| one.role == next.role)) {
            for (number, thread) in own.iter().enumerate() {
                let add = |sum: &mut ThreadStatus| {
                    (sum.busy, sum.waited) = (sum.busy + thread.busy, sum.waited + thread.waited);
                    (sum.more_threads, sum.more_ranks) =
                        (sum.more_threads + 1, sum.more_ranks + u32::from(number == 0));
                };
                roles.entry(&thread.role).and_modify(add).or_insert_with(|| thread.clone());
            }
        }
        let cores = ranks.iter().map(|rank| rank.cores).sum::<f64>() / ranks.len() as f64;
        Self {
            threads: roles.into_values().collect(),
            cores,
            more_ranks: ranks.len() as u32 - 1,
            ..ranks[0].clone()
        }
    }
}

/// One thread of a role.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ThreadStatus {
    /// The role.
    pub role: String,
    /// `computing`, `paused`, `ended`, `waiting in a collective` or `waiting on TABLE`.
    pub state: String,
    /// For how long, with no other call in between.
    pub in_state_for: f64,
    /// The key of the first row that it holds.
    pub row: Option<u64>,
    /// How many it holds.
    pub rows: u64,
    /// The process of the worker that it stands for.
    #[serde(default)]
    pub worker: Option<u32>,
    /// All its time in its own code, and outside it.
    pub busy: f64,
    /// See `busy`.
    pub waited: f64,
    /// How many more threads it [stands for](RankStatus::more_ranks), on how many more ranks.
    #[serde(default)]
    pub more_threads: u32,
    /// See `more_threads`.
    #[serde(default)]
    pub more_ranks: u32,
}

/// How a job ran. Times are in seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunRecord {
    /// [`STATUS_VERSION`].
    pub format_version: u32,
    /// The layout, as TOML.
    pub layout: String,
    /// The job at its end.
    pub last: Status,
    /// Evenly spaced, and at most 600.
    pub samples: Vec<Sample>,
    /// Sender, receiver and bytes, for the pairs of ranks that exchanged any. A larger job than 64 ranks
    /// is cut into at most 64 equal runs. One pair then stands for all between the same two runs that are
    /// edges of the cube at the same level, or that are none.
    pub traffic: Vec<(Rank, Rank, u64)>,
    /// Of all rows that had one.
    pub latencies: Latencies,
    /// The largest [`Status::backlog`].
    pub largest_backlog: u64,
}

/// The totals of a job at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sample {
    /// Seconds since the roles started.
    pub elapsed: f64,
    /// Rows done in this run.
    pub done: u64,
    /// For each table of [`Status::tables`].
    pub tables: Vec<TableTotals>,
}

/// The rows of one table.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TableTotals {
    /// Inserted so far.
    pub inserted: u64,
    /// Taken so far.
    pub taken: u64,
    /// In it now.
    pub held: u64,
}

/// A histogram of latencies, in bins that are 2% wide.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Latencies(BTreeMap<u16, u64>);

impl Latencies {
    const BINS_AN_OCTAVE: f64 = 32.0;

    pub(crate) fn count(&mut self, latency: Duration) {
        *self
            .0
            .entry(((latency.as_nanos() as f64).log2() * Self::BINS_AN_OCTAVE).round() as u16)
            .or_default() += 1;
    }

    pub(crate) fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(&bin, count)| *self.0.entry(bin).or_default() += count);
    }

    /// The latency in seconds that this fraction of the rows stayed within.
    pub fn quantile(&self, fraction: f64) -> Option<f64> {
        let (wanted, mut seen) = (fraction * self.0.values().sum::<u64>() as f64, 0);
        let (&bin, _) = self.0.iter().find(|(_, count)| {
            seen += *count;
            seen as f64 >= wanted
        })?;
        Some((f64::from(bin) / Self::BINS_AN_OCTAVE).exp2() * 1e-9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_entry_has_the_threads_and_times_of_all_its_ranks() {
        let thread = |role: &&str| ThreadStatus {
            role: role.to_string(),
            busy: 2.0,
            waited: 0.5,
            ..Default::default()
        };
        let rank =
            |roles: &[&str]| RankStatus { threads: roles.iter().map(thread).collect(), ..Default::default() };
        let host = RankStatus::of_host(&[
            rank(&["generator", "worker"]),
            rank(&["worker", "worker"]),
            rank(&["worker"]),
        ]);
        let roles = host
            .threads
            .iter()
            .map(|own| (&*own.role, own.more_ranks, own.more_threads, own.busy, own.waited));
        assert!(roles.eq([("generator", 0, 0, 2.0, 0.5), ("worker", 2, 3, 8.0, 2.0)]));
        assert_eq!(Status { ranks: vec![host; 2], ..Default::default() }.rank_count(), 6);
    }

    #[test]
    fn quantiles_are_those_of_the_sorted_latencies() {
        let mut latencies = Latencies::default();
        assert_eq!(latencies.quantile(0.5), None);
        (1..=1000).for_each(|micros| latencies.count(Duration::from_micros(micros)));
        for (fraction, expected) in [(0.5, 500e-6), (0.99, 990e-6), (1.0, 1e-3)] {
            assert!((latencies.quantile(fraction).unwrap() / expected - 1.0).abs() < 0.012);
        }
    }
}

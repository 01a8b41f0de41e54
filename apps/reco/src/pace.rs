//! The paper's raw event generator: when each event is due, and whether the job kept up with that.

use std::time::{Duration, SystemTime};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde::{Deserialize, Serialize};
use spidercube::RunRecord;

/// A job has kept up if it ends within this share of the schedule after the last event was due, or
/// within a few of its shorter latencies and the time that it takes to close.
const SLACK_SHARE: f64 = 0.05;
const SLACK_LATENCIES: f64 = 3.0;
const CLOSING_SECONDS: f64 = 0.2;

/// How events arrive.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// Events a second.
    pub hertz: f64,
    /// At random times, rather than evenly.
    pub poisson: bool,
}

/// When the events of one generator are due, in nanoseconds since 1970.
pub(crate) struct Schedule {
    rate: Rate,
    random: SmallRng,
    start: u64,
    seconds: f64,
}

/// How a schedule ended, in seconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ScheduleEnd {
    pub length: f64,
    /// When its last event was due, since 1970.
    pub last_due: f64,
}

impl ScheduleEnd {
    /// Whether a job that ended at this time has kept up.
    fn is_met(self, ended: f64, short_latency: f64) -> bool {
        ended - self.last_due
            <= (SLACK_SHARE * self.length).max(SLACK_LATENCIES * short_latency + CLOSING_SECONDS)
    }
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

impl Schedule {
    /// The share of one of several generators.
    pub fn new(rate: Rate, (place, generators): (usize, usize)) -> Self {
        let rate = Rate { hertz: rate.hertz / generators as f64, ..rate };
        Self { rate, random: SmallRng::seed_from_u64(place as u64), start: now(), seconds: 0.0 }
    }

    pub fn next_due(&mut self) -> u64 {
        let periods = if self.rate.poisson { -(1.0 - self.random.random::<f64>()).ln() } else { 1.0 };
        self.seconds += periods / self.rate.hertz;
        self.start.saturating_add((self.seconds * 1e9) as u64)
    }

    /// How many events come due in this time.
    pub fn events_in(&self, time: Duration) -> u64 {
        (time.as_secs_f64() * self.rate.hertz) as u64
    }

    pub fn end(&self) -> ScheduleEnd {
        ScheduleEnd { length: self.seconds, last_due: self.start as f64 * 1e-9 + self.seconds }
    }
}

/// How a job met the times at which its events were due. Latencies are in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Whether it ended soon after the last event was due. A live source has no schedule to say so.
    pub kept_up: Option<bool>,
    /// The median latency.
    pub latency_p50: f64,
    /// Its 99th percentile.
    pub latency_p99: f64,
    /// The most events that were due and that no worker had taken.
    pub largest_backlog: u64,
}

impl Pace {
    pub(crate) fn of(record: &RunRecord, end: Option<ScheduleEnd>) -> Option<Self> {
        let [short, latency_p50, latency_p99] =
            [0.1, 0.5, 0.99].map(|fraction| record.latencies.quantile(fraction).unwrap_or(0.0));
        let kept_up = end.map(|end| end.is_met(record.last.written_at, short));
        (kept_up.is_some() || latency_p99 > 0.0).then_some(Self {
            kept_up,
            latency_p50,
            latency_p99,
            largest_backlog: record.largest_backlog,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_keeps_up_unless_its_backlog_grows() {
        // A queue with one server, which takes `service` seconds for each event.
        let keeps_up = |hertz: f64, events: usize, service: f64| {
            let mut schedule = Schedule::new(Rate { hertz, poisson: false }, (0, 1));
            let (mut ended, mut latencies) = (0_f64, Vec::new());
            for _ in 0..events {
                let due = schedule.next_due() as f64 * 1e-9;
                ended = ended.max(due) + service;
                latencies.push(ended - due);
            }
            schedule.end().is_met(ended, latencies[events / 10])
        };
        assert!(keeps_up(100.0, 10_000, 0.009) && !keeps_up(100.0, 10_000, 0.011));
        // The last event's own time is no delay, however long it is beside the schedule.
        assert!(keeps_up(0.1, 5, 9.0) && !keeps_up(0.1, 20, 20.0));
    }

    #[test]
    fn poisson_gaps_have_the_mean_and_spread_of_an_exponential() {
        let mut schedule = Schedule::new(Rate { hertz: 2000.0, poisson: true }, (0, 2));
        let dues: Vec<u64> = (0..40_000).map(|_| schedule.next_due()).collect();
        let gaps_in_ms = || dues.windows(2).map(|pair| (pair[1] - pair[0]) as f64 * 1e-6);
        let mean = gaps_in_ms().sum::<f64>() / 4e4;
        let variance = gaps_in_ms().map(|gap| (gap - mean).powi(2)).sum::<f64>() / 4e4;
        assert!((mean - 1.0).abs() < 0.02 && (variance - 1.0).abs() < 0.06, "{mean} {variance}");
    }
}

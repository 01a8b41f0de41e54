//! Seeded delays and stalls. Frames between two ranks keep their order, and nothing else does.

use rand::prelude::*;
use rustc_hash::FxHashMap;
use spidercube_engine::{Rank, Time};

/// How a simulated network treats frames and ranks.
#[derive(Clone, Debug)]
pub struct Network {
    random: SmallRng,
    latency: Time,
    /// The chance that a frame takes far longer, and that a rank stops at any one event.
    straggle: f64,
    stall: f64,
    /// How long every event occupies its rank.
    service: Time,
    /// When the last frame from one rank to another arrives.
    last_arrival: FxHashMap<(Rank, Rank), Time>,
}

impl Network {
    /// A network whose character `seed` chooses.
    pub fn random(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(!seed);
        let latency = [2_000, 50_000, 1_000_000][random.random_range(0..3)];
        let straggle = [0.0, 0.02, 0.2][random.random_range(0..3)];
        let stall = [0.0, 0.0005, 0.01][random.random_range(0..3)];
        Self { random, latency, straggle, stall, service: 0, last_arrival: FxHashMap::default() }
    }

    /// A network on which frames take from half of `latency` to one and a half times it.
    pub fn steady(latency: Time) -> Self {
        Self { latency, straggle: 0.0, stall: 0.0, ..Self::random(0) }
    }

    /// The same, with ranks that take this long over each frame and each call.
    #[must_use]
    pub fn with_service(self, service: Time) -> Self {
        Self { service, ..self }
    }

    pub(crate) fn arrival(&mut self, from: Rank, to: Rank, now: Time) -> Time {
        let slowness = if self.random.random_bool(self.straggle) { 40 } else { 1 };
        let due = now + self.latency / 2 + self.random.random_range(0..self.latency * slowness);
        let last = self.last_arrival.entry((from, to)).or_default();
        *last = due.max(*last);
        *last
    }

    /// For how long a rank now stops, which may be longer than the search for deadlocks pauses.
    pub(crate) fn stall(&mut self) -> Time {
        if !self.random.random_bool(self.stall) {
            return self.service;
        }
        let longest = if self.random.random_bool(0.05) { 400_000_000 } else { 5_000_000 };
        self.random.random_range(0..longest)
    }

    /// For how long a thread does something else between two calls.
    pub(crate) fn jitter(&mut self) -> Time {
        self.random.random_range(1..1000)
    }
}

//! Seeded delays and stalls, within hosts and between them. Frames between two ranks keep their order,
//! and nothing else does.

use rand::prelude::*;
use rustc_hash::FxHashMap;
use spidercube_engine::{Rank, Time};

/// How frames travel on one kind of path.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    /// A frame takes from half of this to one and a half times it.
    pub latency: Time,
    /// Between hosts, all frames that leave a host share this.
    pub bytes_a_microsecond: u64,
    /// A frame is noticed at the next look of its host, and those come this far apart.
    pub polling: Time,
}

impl Path {
    /// Through shared memory.
    pub const ON_HOST: Self = Self { latency: 2_000, bytes_a_microsecond: 5_000, polling: 0 };
    /// Ethernet of 10 Gbit/s, with the transport's watch on it.
    pub const ETHERNET: Self = Self { latency: 30_000, bytes_a_microsecond: 1_250, polling: 150_000 };

    const fn ideal(latency: Time) -> Self {
        Self { latency, bytes_a_microsecond: u64::MAX, polling: 0 }
    }
}

/// How a simulated network treats frames and ranks.
#[derive(Clone, Debug)]
pub struct Network {
    random: SmallRng,
    on_host: Path,
    between_hosts: Path,
    /// The chance that a frame takes far longer, and that a rank stops at any one event.
    straggle: f64,
    stall: f64,
    /// How long every event occupies its rank.
    service: Time,
    /// By host: until when it is sending.
    busy_until: FxHashMap<u32, Time>,
    /// When the last frame from one rank to another arrives.
    last_arrival: FxHashMap<(Rank, Rank), Time>,
}

impl Network {
    /// A network whose character `seed` chooses.
    pub fn random(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(!seed);
        let mut pick = |choices: [u64; 3]| choices[random.random_range(0..3)];
        let latencies = [2_000, 50_000, 1_000_000];
        let on_host = Path::ideal(pick(latencies));
        let between_hosts = Path {
            latency: pick(latencies).max(on_host.latency),
            bytes_a_microsecond: pick([100, 10_000, u64::MAX]),
            polling: pick([0, 150_000, 1_000_000]),
        };
        let straggle = [0.0, 0.02, 0.2][random.random_range(0..3)];
        let stall = [0.0, 0.0005, 0.01][random.random_range(0..3)];
        Self { random, straggle, stall, ..Self::of_hosts(on_host, between_hosts) }
    }

    /// A network with no stragglers or stalls.
    pub fn of_hosts(on_host: Path, between_hosts: Path) -> Self {
        let (straggle, stall, service, busy_until, last_arrival) = Default::default();
        let random = SmallRng::seed_from_u64(0);
        Self { random, on_host, between_hosts, straggle, stall, service, busy_until, last_arrival }
    }

    /// The same with all ranks equally far apart, and no limit on bytes.
    pub fn steady(latency: Time) -> Self {
        Self::of_hosts(Path::ideal(latency), Path::ideal(latency))
    }

    /// The same, with ranks that take this long over each frame and each call.
    #[must_use]
    pub fn with_service(self, service: Time) -> Self {
        Self { service, ..self }
    }

    pub(crate) fn arrival(
        &mut self,
        (from, to): (Rank, Rank),
        bytes: usize,
        hosts: &[u32],
        now: Time,
    ) -> Time {
        let (source, target) = (hosts[from as usize], hosts[to as usize]);
        let path = if source == target { self.on_host } else { self.between_hosts };
        let transfer = bytes as u64 * 1000 / path.bytes_a_microsecond;
        let mut sent = now + transfer;
        if source != target {
            let busy_until = self.busy_until.entry(source).or_default();
            sent = sent.max(*busy_until + transfer);
            *busy_until = sent;
        }
        let slowness = if self.random.random_bool(self.straggle) { 40 } else { 1 };
        let landed = sent + path.latency / 2 + self.random.random_range(0..path.latency * slowness);
        // The hosts do not look in step.
        let phase = u64::from(target) * 7919;
        let noticed = (landed + phase).next_multiple_of(path.polling.max(1)) - phase;
        let last = self.last_arrival.entry((from, to)).or_default();
        *last = noticed.max(*last);
        *last
    }

    /// For each of `ranks`, how many others it has sent frames to or had frames from.
    pub(crate) fn peers(&self, ranks: usize) -> Vec<u64> {
        let mut peers = vec![0; ranks];
        for &(from, to) in self.last_arrival.keys() {
            peers[from as usize] += 1;
            peers[to as usize] += u64::from(!self.last_arrival.contains_key(&(to, from)));
        }
        peers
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

//! How many tasks a worker gets at once, from how long its last ones took.

use spidercube_engine::Time;

/// A batch is sized to take no longer than this, or than an eighth of the time limit for a row.
const LONGEST_BATCH: Time = 1_000_000_000;
/// Short tasks are sent ahead for this long, which makes the round trip to the rank a small cost.
const AHEAD: Time = 2_000_000;
const MOST_ROWS: usize = 8192;
/// The first tasks may be the only short ones.
const GROWTH: usize = 4;

/// The most tasks for one call, and for one trip to the rank.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    longest_batch: Time,
    /// For one call.
    pub batch: usize,
    /// For one trip.
    pub ahead: usize,
}

impl Pace {
    /// Starts with single tasks.
    pub fn new(row_time_limit: Option<Time>) -> Self {
        let longest_batch = row_time_limit.map_or(LONGEST_BATCH, |limit| LONGEST_BATCH.min(limit / 8));
        Self { longest_batch, batch: 1, ahead: 1 }
    }

    /// Learns that `rows` tasks took `spent` together.
    pub fn learn(&mut self, rows: usize, spent: Time) {
        let fitting = |time: Time, before: usize| {
            let rows = u128::from(time) * rows as u128 / u128::from(spent.max(1));
            rows.clamp(1, MOST_ROWS.min(GROWTH * before) as u128) as usize
        };
        self.batch = fitting(self.longest_batch, self.batch);
        self.ahead = fitting(AHEAD.min(self.longest_batch), self.ahead);
    }
}

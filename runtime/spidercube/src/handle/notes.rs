//! What a role tells those who [watch](crate::Watch) its job, and hears from them.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use super::Handle;
use crate::monitor::{Activity, Doing, Notes};

impl Handle<'_> {
    /// The name of this thread's role.
    pub fn role(&self) -> &str {
        &self.plan.roles[self.role].name
    }

    /// Whether the job is winding down.
    pub fn is_stopping(&self) -> bool {
        self.driver.stopping.reason.get().is_some()
    }

    /// What this thread is doing, for another to read.
    pub fn activity(&self) -> &Arc<Activity> {
        &self.driver.activities[self.id]
    }

    /// Names the rows that this thread works on from now, by their keys.
    pub fn note_rows(&self, keys: &[u64]) {
        self.activity().hold(keys.first().copied().unwrap_or(0), keys.len());
    }

    /// Counts rows as done, with the latencies of those that have one.
    pub fn note_done(&self, rows: u64, latencies: impl IntoIterator<Item = Duration>) {
        let mut notes = self.notes();
        notes.done += rows;
        latencies.into_iter().for_each(|latency| notes.latencies.count(latency));
    }

    /// Says how many rows are due that this thread has not yet inserted.
    pub fn note_backlog(&self, rows: u64) {
        let mut notes = self.notes();
        (notes.backlog, notes.largest_backlog) = (rows, notes.largest_backlog.max(rows));
    }

    /// Sleeps, which then does not count as computing.
    pub fn pause(&self, duration: Duration) {
        let began = self.driver.now();
        self.activity().begin(Doing::Paused, began);
        std::thread::sleep(duration);
        self.activity().end_wait(self.driver.now() - began);
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.activity().notes.lock().expect("noting does not panic")
    }
}

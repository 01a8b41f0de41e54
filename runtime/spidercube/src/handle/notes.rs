//! What a role tells those who [watch](crate::Watch) its job, and hears from them.

use std::time::Duration;

use super::{Call, Handle, Port};
use crate::monitor::Note;

impl Handle<'_> {
    /// The name of this thread's role.
    pub fn role(&self) -> &str {
        &self.post.plan.roles[self.post.role].name
    }

    /// Whether the job is winding down.
    pub fn is_stopping(&self) -> bool {
        match &self.port {
            Port::Rank(caller, _) => caller.driver.stopping.cause().is_some() || caller.driver.is_cancelled(),
            Port::Worker(proxy) => proxy.is_stopping(),
        }
    }

    /// Names the rows that this thread works on from now, by their keys.
    pub fn note_rows(&self, keys: &[u64]) {
        self.note(Note::Rows(keys.into()));
    }

    /// In a worker: if the task in hand fails, its [failure](crate::TaskFailure::evidence) has these bytes.
    pub fn leave_evidence(&self, evidence: crate::Bytes) {
        if let Port::Worker(proxy) = &self.port {
            proxy.leave_evidence(evidence);
        }
    }

    /// Counts rows as done, with the latencies of those that have one.
    pub fn note_done(&self, rows: u64, latencies: impl IntoIterator<Item = Duration>) {
        self.note(Note::Done(rows, latencies.into_iter().collect()));
    }

    /// Says how many rows are due that this thread has not yet inserted.
    pub fn note_backlog(&self, rows: u64) {
        self.note(Note::Backlog(rows));
    }

    /// Sleeps, which then does not count as computing.
    pub fn pause(&self, duration: Duration) {
        let _a_job_that_has_failed_need_not_wait = self.call(Call::Pause(duration));
    }

    fn note(&self, note: Note) {
        match &self.port {
            Port::Rank(caller, _) => caller.activity().note(note),
            Port::Worker(proxy) => proxy.note(note),
        }
    }
}

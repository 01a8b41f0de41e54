//! Rows that a caller has taken ahead of its need, and may put back.
//!
//! They keep their room, and the table does not end while any are out, so those that come back
//! find the other consumers still waiting.

use super::Queue;
use crate::call::{Limit, Loan};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::Rows;
use crate::table::Table;

impl Table<Queue> {
    /// It lends only from this rank's part, where no search can miss the rows on their way. With priorities
    /// it lends nothing, since a more urgent row may yet come.
    pub fn lend_rows(&mut self, limit: Limit, rows: &mut Rows) -> Option<Loan> {
        if self.store.rows == 0 || !self.plan.indexes.is_empty() || self.plan.is_sorted() {
            return None;
        }
        let charged_before = self.store.charged;
        let stolen = self.store.take(&self.plan, &Filter::ALL, limit, rows);
        self.count_takes(rows, stolen);
        let charge = charged_before - self.store.charged;
        self.room.on_loan += charge;
        Some(Loan { table: self.id, charge, stolen: stolen as u64, rows: rows.len() as u64 })
    }

    pub fn end_loan(&mut self, loan: Loan, unused: &Rows, post: &mut Post) {
        self.room.on_loan -= loan.charge;
        if !unused.is_empty() {
            let local = (unused.len() as u64).min(loan.rows - loan.stolen);
            self.counters.local_takes -= local;
            self.counters.stolen_takes -= unused.len() as u64 - local;
            self.counters.taken_bytes -= unused.byte_len() as u64;
            // One worker then meets its tasks in their order, whatever the timing.
            let first = self.store.put_back(&self.plan, unused.pack(), loan.stolen > 0);
            self.announce_rows(first, post);
        }
        self.after_removal(post);
    }
}

//! The calls that handles make. Unless it says otherwise, each ends with an [`Outcome`].

use super::{Awaited, Call, Engine};
use crate::call::{CursorId, Fetch, HandleId, Limit, Loan, Outcome, Snapshot, Wait};
use crate::collective::{Contribution, Reach};
use crate::message::Message;
use crate::milestone::Milestone;
use crate::plan::{RoleSet, TableId};
use crate::predicate::Filter;
use crate::rows::{Packed, Rows};
use crate::table::AnyTable;

impl Engine {
    /// Inserts `rows`, which it may keep. Returns true, with no outcome, if all were accepted at once.
    #[inline]
    pub fn insert(&mut self, handle: HandleId, table: TableId, rows: &mut Packed, wait: Wait) -> bool {
        let is_open = self.handles[handle].open[table] && !self.tables[table].is_sealed();
        let accepted = is_open && self.tables[table].insert(handle, rows, wait, &mut self.post);
        if !accepted {
            self.begin(handle, Awaited::Room(table));
        }
        if !is_open {
            self.post.complete(handle, Outcome::Closed);
        }
        if !accepted || !self.post.loopback.is_empty() {
            self.settle();
        }
        accepted
    }

    /// Fills the empty `found` with the rows that this rank's part has for `fetch`, and says whether there were
    /// any. There is no outcome.
    #[inline]
    pub fn fetch_local(&mut self, table: TableId, fetch: &Fetch, found: &mut Rows) -> bool {
        let any = self.tables[table].fetch_local(fetch, found, &mut self.post);
        // Taking the part's last row can be what a census waits for.
        if !self.post.loopback.is_empty() || !self.table_censuses.is_empty() {
            self.settle();
        }
        any
    }

    /// Takes rows that are at hand into the empty `rows`, ahead of the need for them. End the loan
    /// before any call that may wait. There is no outcome.
    pub fn borrow(&mut self, table: TableId, limit: Limit, rows: &mut Rows) -> Option<Loan> {
        let AnyTable::Queue(queue) = &mut self.tables[table] else { return None };
        queue.lend_rows(limit, rows)
    }

    /// Puts back those rows of a loan that were not used. There is no outcome.
    pub fn end_loan(&mut self, loan: Loan, unused: &Rows) {
        let AnyTable::Queue(queue) = &mut self.tables[loan.table] else { unreachable!("only queues lend") };
        queue.end_loan(loan, unused, &mut self.post);
        self.settle();
    }

    /// Finds rows for `fetch` anywhere in the table.
    pub fn fetch(&mut self, handle: HandleId, table: TableId, fetch: Fetch, wait: Wait) {
        self.begin(handle, Awaited::Rows(table, wait));
        self.tables[table].fetch(handle, fetch, wait, &mut self.post);
        self.settle();
    }

    /// Makes this rank's inserts visible to all.
    pub fn flush(&mut self, handle: HandleId, table: TableId) {
        self.begin(handle, Awaited::Answers(table));
        self.tables[table].flush(handle, &mut self.post);
        self.settle();
    }

    /// Removes and counts the matching rows.
    pub fn delete(&mut self, handle: HandleId, table: TableId, filter: Filter) {
        self.begin(handle, Awaited::Answers(table));
        self.tables[table].delete(handle, filter, &mut self.post);
        self.settle();
    }

    /// Opens a cursor on the matching rows.
    pub fn select(&mut self, handle: HandleId, table: TableId, filter: Filter) {
        self.begin(handle, Awaited::Answers(table));
        self.tables[table].select(handle, filter, &mut self.post);
        self.settle();
    }

    /// Reads the matching row with the highest key in an ordered table, or ends with [`Outcome::Ended`].
    pub fn select_last(&mut self, handle: HandleId, table: TableId, filter: Filter) {
        self.begin(handle, Awaited::Answers(table));
        let AnyTable::Ordered(table) = &mut self.tables[table] else { panic!("the table is not ordered") };
        table.select_last(handle, filter, &mut self.post);
        self.settle();
    }

    /// Makes every part keep the rows that it has now. Each holder's rows must then be opened once.
    pub fn snapshot(&mut self, handle: HandleId, table: TableId) {
        self.begin(handle, Awaited::Answers(table));
        self.tables[table].snapshot(handle, &mut self.post);
        self.settle();
    }

    /// Opens a cursor on what these holders keep of a snapshot, whichever rank took it. There is no outcome.
    pub fn open_snapshot(&mut self, table: TableId, snapshot: Snapshot) -> CursorId {
        self.tables[table].open_snapshot(snapshot, &mut self.post)
    }

    /// Reads more rows from a cursor.
    pub fn next_page(&mut self, handle: HandleId, table: TableId, cursor: CursorId) {
        self.begin(handle, Awaited::Answers(table));
        self.tables[table].next_page(handle, cursor, &mut self.post);
        self.settle();
    }

    /// Frees a cursor and its unread rows. There is no outcome.
    pub fn close_cursor(&mut self, table: TableId, cursor: CursorId) {
        self.tables[table].close_cursor(cursor, &mut self.post);
        self.settle();
    }

    /// Takes part in the next collective of all threads of `roles`, which include the handle's own.
    pub fn combine(&mut self, handle: HandleId, roles: RoleSet, reach: Reach, contribution: Contribution) {
        self.begin(handle, Awaited::Members(roles));
        let (group, post) = self.group(roles);
        group.join(handle, reach, contribution, post);
        self.settle();
    }

    /// The handle will insert no more into `table`. There is no outcome.
    pub fn close(&mut self, handle: HandleId, table: TableId) {
        if std::mem::take(&mut self.handles[handle].open[table]) {
            self.seal_if_all_closed(table);
            self.settle();
        }
    }

    /// The handle will make no more calls. There is no outcome.
    pub fn end(&mut self, handle: HandleId) {
        for table in 0..self.tables.len() {
            self.close(handle, table);
        }
        self.handles[handle].ended = true;
        for table in 0..self.tables.len() {
            if self.plan.tables[table].consumers.contains(self.handles[handle].role) {
                self.abandon_if_all_ended(table);
            }
        }
        self.end_if_all_ended();
        self.settle();
    }

    /// A caller that is about to wait may be waiting for the effect of rows still in a batch.
    fn begin(&mut self, handle: HandleId, awaited: Awaited) {
        let earlier = self.handles[handle].call.replace(Call { awaited, counted: false });
        assert!(earlier.is_none(), "a handle makes one call at a time");
        for table in &mut self.tables {
            table.send_all_batches(&mut self.post);
        }
    }

    pub(super) fn seal_if_all_closed(&mut self, table: TableId) {
        if self.handles.iter().all(|handle| !handle.open[table]) {
            self.tables[table].close(&mut self.post);
        }
    }

    pub(super) fn abandon_if_all_ended(&mut self, table: TableId) {
        let consumers = self.plan.tables[table].consumers;
        if self.handles.iter().all(|handle| handle.ended || !consumers.contains(handle.role)) {
            self.post.send(self.post.rank, Message::Passed(Milestone::Abandoned(table)));
        }
    }

    pub(super) fn end_if_all_ended(&mut self) {
        if self.handles.iter().all(|handle| handle.ended) {
            self.post.send(self.post.rank, Message::Passed(Milestone::Ended));
        }
    }
}

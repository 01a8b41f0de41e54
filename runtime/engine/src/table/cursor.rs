//! Reading what a `select` found, a page at a time.
//!
//! Each part keeps references to its matches, apart from the table, so a slow reader blocks nobody.

use std::collections::{BTreeMap, VecDeque};

use spidercube_topology::Rank;

use super::Table;
use super::kind::Kind;
use crate::call::{CursorId, HandleId, Outcome, Snapshot};
use crate::message::{SweepId, TableMessage};
use crate::plan::TablePlan;
use crate::post::Post;
use crate::rows::{Rows, SharedRow};

pub(super) const PAGE_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Cursor {
    sweep: SweepId,
    holders: VecDeque<Rank>,
    reader: Option<HandleId>,
}

/// The matches that a part keeps for one reader.
#[derive(Default)]
pub(super) struct Pages {
    pages: VecDeque<Rows>,
    room_on_last: usize,
}

impl Pages {
    pub fn add(&mut self, row: SharedRow<'_>) {
        if self.room_on_last == 0 {
            self.pages.push_back(Rows::default());
            self.room_on_last = PAGE_BYTES;
        }
        self.pages.back_mut().expect("there is room on one").push(row);
        self.room_on_last = self.room_on_last.saturating_sub(row.with_length().len());
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub fn sorted(self, plan: &TablePlan) -> Self {
        let mut rows: Vec<SharedRow<'_>> = self.pages.iter().flat_map(Rows::iter).collect();
        rows.sort_by_cached_key(|row| plan.key_of(row.bytes()));
        let mut sorted = Self::default();
        rows.into_iter().for_each(|row| sorted.add(row));
        sorted
    }
}

#[derive(Default)]
pub(super) struct Cursors {
    open: BTreeMap<CursorId, Cursor>,
    kept: BTreeMap<SweepId, Pages>,
}

impl Cursors {
    pub fn keep(&mut self, id: SweepId, pages: Pages) {
        self.kept.insert(id, pages);
    }

    /// The next page, and whether it is the last.
    fn page(&mut self, id: SweepId) -> (Rows, bool) {
        let kept = self.kept.get_mut(&id).expect("a reader pulls only from holders");
        let (page, last) = (kept.pages.pop_front().unwrap_or_default(), kept.is_empty());
        if last {
            self.kept.remove(&id);
        }
        (page, last)
    }
}

impl<K: Kind> Table<K> {
    pub fn open_snapshot(&mut self, snapshot: Snapshot, post: &mut Post) -> CursorId {
        let id = post.next_serial();
        self.cursors
            .open
            .insert(id, Cursor { sweep: snapshot.id, holders: snapshot.holders.into(), reader: None });
        id
    }

    pub fn next_page(&mut self, handle: HandleId, id: CursorId, post: &mut Post) {
        if K::read_on(self, handle, id, post) {
            return;
        }
        let cursor = self.cursors.open.get_mut(&id).expect("the cursor is open");
        cursor.reader = Some(handle);
        let sweep = cursor.sweep;
        match cursor.holders.front() {
            None => post.complete(handle, Outcome::Ended),
            Some(&holder) if holder == self.rank => {
                let (rows, last) = self.cursors.page(sweep);
                self.on_page(id, rows, last, post);
            }
            Some(&holder) => self.send(holder, TableMessage::Pull(sweep, id), post),
        }
    }

    pub(super) fn on_pull(&mut self, reader: Rank, sweep: SweepId, serial: CursorId, post: &mut Post) {
        let (rows, last) = self.cursors.page(sweep);
        self.send_rows(reader, TableMessage::Page { serial, last }, rows.pack(), post);
    }

    pub(super) fn on_page(&mut self, id: CursorId, rows: Rows, last: bool, post: &mut Post) {
        let cursor = self.cursors.open.get_mut(&id).expect("its reader waits");
        if last {
            cursor.holders.pop_front();
        }
        self.counters.selected_rows += rows.len() as u64;
        post.complete(cursor.reader.take().expect("a page answers a pull"), Outcome::Rows(rows));
    }

    pub fn close_cursor(&mut self, id: CursorId, post: &mut Post) {
        self.kind.stop_reading(id);
        let Cursor { sweep, holders, .. } = self.cursors.open.remove(&id).unwrap_or_default();
        for holder in holders {
            self.send(holder, TableMessage::Release(sweep), post);
        }
    }

    pub(super) fn on_release(&mut self, sweep: SweepId) {
        self.cursors.kept.remove(&sweep);
    }
}

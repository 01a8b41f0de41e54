//! Reading what a `select` found, a page at a time.
//!
//! Each part keeps references to its matches, apart from the table, so a slow reader blocks nobody.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use spidercube_topology::Rank;

use super::Table;
use crate::call::{CursorId, HandleId, Outcome};
use crate::message::{SweepId, TableMessage};
use crate::post::Post;
use crate::rows::Packed;

const PAGE_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Cursor {
    holders: VecDeque<Rank>,
    reader: Option<HandleId>,
}

#[derive(Default)]
pub(super) struct Cursors {
    open: BTreeMap<CursorId, Cursor>,
    pinned: BTreeMap<SweepId, VecDeque<Bytes>>,
}

impl Cursors {
    /// Keeps `rows` for a reader, and says whether there were any.
    pub fn pin(&mut self, id: SweepId, rows: Vec<Bytes>) -> bool {
        let any = !rows.is_empty();
        if any {
            self.pinned.entry(id).or_default().extend(rows);
        }
        any
    }

    pub fn open(&mut self, id: CursorId, holders: Vec<Rank>) {
        self.open.insert(id, Cursor { holders: holders.into(), reader: None });
    }

    /// The next page, and whether it is the last.
    fn page(&mut self, id: SweepId) -> (Vec<Bytes>, bool) {
        let rows = self.pinned.get_mut(&id).expect("a reader pulls only from holders");
        let mut bytes = 0;
        let fits = |row: &&Bytes| {
            let had_room = bytes < PAGE_BYTES;
            bytes += row.len() + size_of::<Bytes>();
            had_room
        };
        let count = rows.iter().take_while(fits).count();
        let page = rows.drain(..count).collect();
        let last = rows.is_empty();
        if last {
            self.pinned.remove(&id);
        }
        (page, last)
    }
}

impl Table {
    pub fn next_page(&mut self, handle: HandleId, id: CursorId, post: &mut Post) {
        let cursor = self.cursors.open.get_mut(&id).expect("the cursor is open");
        cursor.reader = Some(handle);
        match cursor.holders.front() {
            None => post.complete(handle, Outcome::Ended),
            Some(&holder) if holder == self.rank => {
                let (rows, last) = self.cursors.page((self.rank, id));
                self.on_page(id, rows, last, post);
            }
            Some(&holder) => self.send(holder, TableMessage::Pull(id), post),
        }
    }

    pub(super) fn on_pull(&mut self, reader: Rank, serial: CursorId, post: &mut Post) {
        let (rows, last) = self.cursors.page((reader, serial));
        self.send_rows(reader, TableMessage::Page { serial, last }, Packed::of(&rows), post);
    }

    pub(super) fn on_page(&mut self, id: CursorId, rows: Vec<Bytes>, last: bool, post: &mut Post) {
        let cursor = self.cursors.open.get_mut(&id).expect("its reader waits");
        if last {
            cursor.holders.pop_front();
        }
        self.counters.selected_rows += rows.len() as u64;
        post.complete(cursor.reader.take().expect("a page answers a pull"), Outcome::Rows(rows));
    }

    pub fn close_cursor(&mut self, id: CursorId, post: &mut Post) {
        for holder in self.cursors.open.remove(&id).unwrap_or_default().holders {
            self.send(holder, TableMessage::Release(id), post);
        }
    }

    pub(super) fn on_release(&mut self, reader: Rank, id: CursorId) {
        self.cursors.pinned.remove(&(reader, id));
    }
}

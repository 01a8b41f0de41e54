//! Requests that visit the owners of a span of keys, lowest first.
//!
//! A walk knows the first key that it has not covered, and only that key's owner moves it on. So it
//! covers each key once however the boundaries move, and no part keeps anything for a reader.

use spidercube_topology::Rank;

use super::Ordered;
use crate::call::{CursorId, HandleId, Outcome};
use crate::key::{Key, Side, Span};
use crate::message::{Errand, Findings, OrderedMessage, TableMessage, Walk};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::{Packed, Rows};
use crate::table::Table;
use crate::table::cursor::PAGE_BYTES;
use crate::table::sync::Then;

/// A select in progress on this rank.
pub(super) struct Reading {
    filter: Filter,
    /// Where the next page begins, if not at the start.
    next: Option<Box<Key>>,
    has_ended: bool,
    reader: HandleId,
}

impl Table<Ordered> {
    pub(super) fn select_in_order(&mut self, handle: HandleId, filter: Filter, post: &mut Post) {
        let cursor = post.next_serial();
        self.kind.readings.insert(cursor, Reading { filter, next: None, has_ended: false, reader: handle });
        self.sync(Then::Complete(handle, Outcome::Cursor(cursor)), post);
    }

    /// Returns false if `cursor` is of another kind.
    pub(super) fn read_on(&mut self, handle: HandleId, cursor: CursorId, post: &mut Post) -> bool {
        let Some(reading) = self.kind.readings.get_mut(&cursor) else { return false };
        reading.reader = handle;
        if reading.has_ended {
            post.complete(handle, Outcome::Ended);
        } else {
            let (filter, from) = (reading.filter.clone(), reading.next.take());
            let start = from.as_deref().cloned().unwrap_or_else(|| self.plan.span(&filter).start);
            self.set_out(&start, Walk { from, ..self.new_walk(filter, Errand::Read(cursor)) }, post);
        }
        true
    }

    pub(super) fn on_ordered_page(
        &mut self,
        cursor: CursorId,
        rows: Rows,
        next: Option<Box<Key>>,
        post: &mut Post,
    ) {
        let reading = self.kind.readings.get_mut(&cursor).expect("its reader waits");
        (reading.has_ended, reading.next) = (next.is_none(), next);
        self.counters.selected_rows += rows.len() as u64;
        post.complete(reading.reader, if rows.is_empty() { Outcome::Ended } else { Outcome::Rows(rows) });
    }

    #[inline]
    pub(super) fn new_walk(&self, filter: Filter, errand: Errand) -> Walk {
        Walk { origin: self.rank, epoch: self.kind.map.epoch, filter, from: None, errand }
    }

    /// Sends a walk to where the map has its first key.
    #[inline]
    pub(super) fn set_out(&self, start: &Key, walk: Walk, post: &mut Post) {
        self.tell(self.owner_on_map(start), OrderedMessage::Walk(walk), post);
    }

    #[inline]
    fn owner_on_map(&self, key: &Key) -> Rank {
        self.plan.parts[self.kind.owner(&self.plan, key)]
    }

    pub(super) fn on_walk(&mut self, mut walk: Walk, post: &mut Post) {
        // A fetch or a delete is right wherever it finds a match.
        match &mut walk.errand {
            &mut Errand::Fetch { handle, limit, remove } => {
                let rows = self.find_for_another(&walk.filter, limit, remove, post);
                if !rows.is_empty() {
                    self.send_rows(walk.origin, TableMessage::Taken(handle), rows, post);
                    return self.after_removal(post);
                }
            }
            Errand::Delete { deleted, .. } => {
                *deleted += self.remove_matches(&walk.filter);
                self.after_removal(post);
            }
            Errand::Read(_) => {}
            &mut Errand::Last(handle) => return self.walk_down(walk, handle, post),
        }
        let mut span = self.plan.span(&walk.filter);
        span.start = walk.from.as_deref().cloned().unwrap_or(span.start);
        if span.start < self.kind.own.start {
            return self.forward(walk, self.owner_on_map(&span.start), Side::Lower, post);
        }
        if !self.kind.own.ends_after(&span.start) {
            return self.forward(walk, self.owner_on_map(&span.start), Side::Upper, post);
        }
        self.cover(walk, &span, post);
    }

    /// A newer map than the walk has seen allows one jump. Steps to a neighbour always lead on, since
    /// a boundary in motion travels ahead of the walk.
    pub(super) fn forward(&mut self, mut walk: Walk, on_map: Rank, side: Side, post: &mut Post) {
        let mut next = self.beside(side);
        if walk.epoch < self.kind.map.epoch {
            walk.epoch = self.kind.map.epoch;
            next = Some(on_map).filter(|&owner| owner != self.rank).unwrap_or(next);
            if self.plan.parts.position(walk.origin).is_none() {
                self.tell(walk.origin, OrderedMessage::Map(self.kind.map.clone()), post);
            }
        }
        self.counters.forwarded_requests += 1;
        self.tell(next, OrderedMessage::Walk(walk), post);
    }

    /// Finishes with this part's share of `span`, whose start it owns.
    fn cover(&mut self, walk: Walk, span: &Span, post: &mut Post) {
        let beyond = self.kind.own.end.clone().filter(|end| span.ends_after(end)).map(Box::new);
        match (walk.errand, beyond) {
            (Errand::Read(cursor), beyond) => {
                match self.store.page(&self.plan, &walk.filter, span, PAGE_BYTES) {
                    (rows, _) if rows.is_empty() && beyond.is_some() => {
                        self.walk_on(Walk { from: beyond, ..walk }, post)
                    }
                    (rows, next) => {
                        self.send_page(walk.origin, cursor, rows, next.map(Box::new).or(beyond), post)
                    }
                }
            }
            (Errand::Last(_), _) => unreachable!("it walks the other way"),
            (_, from @ Some(_)) => self.walk_on(Walk { from, ..walk }, post),
            (Errand::Fetch { handle, .. }, None) => {
                self.send_rows(walk.origin, TableMessage::Taken(handle), Packed::default(), post)
            }
            (Errand::Delete { serial, deleted }, None) => self.send(
                walk.origin,
                TableMessage::Found(serial, Findings { deleted, ..Findings::default() }),
                post,
            ),
        }
    }

    fn walk_on(&self, walk: Walk, post: &mut Post) {
        self.tell(self.beside(Side::Upper), OrderedMessage::Walk(walk), post);
    }

    fn send_page(
        &mut self,
        reader: Rank,
        cursor: CursorId,
        rows: Rows,
        next: Option<Box<Key>>,
        post: &mut Post,
    ) {
        if reader == self.rank {
            return self.on_ordered_page(cursor, rows, next, post);
        }
        self.send_rows(reader, TableMessage::Ordered(OrderedMessage::Page(cursor, next)), rows.pack(), post);
    }
}

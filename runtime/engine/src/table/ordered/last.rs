//! The last match in an ordered table: a walk from the highest key that its filter allows, downwards.

use crate::call::{HandleId, Outcome};
use crate::key::Side;
use crate::message::{Errand, OrderedMessage, TableMessage, Walk};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::{Packed, Rows};
use crate::table::Table;
use crate::table::sync::Then;

use super::Ordered;

impl Table<Ordered> {
    pub fn select_last(&mut self, handle: HandleId, filter: Filter, post: &mut Post) {
        let span = self.plan.span(&filter);
        if span.is_empty() {
            return post.complete(handle, Outcome::Ended);
        }
        let walk = OrderedMessage::Walk(self.new_walk(filter, Errand::Last(handle)));
        let owner = self.plan.parts[self.kind.owner_below(&self.plan, span.end.as_ref())];
        self.sync(Then::Send(owner, TableMessage::Ordered(walk)), post);
    }

    pub(super) fn walk_down(&mut self, walk: Walk, handle: HandleId, post: &mut Post) {
        let (mut span, own) = (self.plan.span(&walk.filter), &self.kind.own);
        span.end = walk.from.as_deref().cloned().or(span.end);
        let beyond_own = match &own.end {
            _ if !span.ends_after(&own.start) => Some(Side::Lower),
            Some(end) if span.ends_after(end) => Some(Side::Upper),
            _ => None,
        };
        if let Some(side) = beyond_own {
            let owner = self.plan.parts[self.kind.owner_below(&self.plan, span.end.as_ref())];
            return self.forward(walk, owner, side, post);
        }
        let mut last = Packed::default();
        match self.store.last_match(&self.plan, &walk.filter, &span) {
            Some(row) => last.extend(row.with_length()),
            None if span.start < own.start => {
                let walk = Walk { from: Some(Box::new(own.start.clone())), ..walk };
                return self.tell(self.beside(Side::Lower), OrderedMessage::Walk(walk), post);
            }
            None => {}
        }
        self.send_rows(walk.origin, TableMessage::Ordered(OrderedMessage::Last(handle)), last, post);
    }

    pub(super) fn on_last(&mut self, handle: HandleId, row: Rows, post: &mut Post) {
        self.counters.selected_rows += row.len() as u64;
        post.complete(handle, if row.is_empty() { Outcome::Ended } else { Outcome::Rows(row) });
    }
}

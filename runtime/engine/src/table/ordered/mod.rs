//! Ordered tables. The part at position `i` of the table's sequence owns the `i`th span of keys.
//!
//! Every rank has a map of the spans, which may be stale. A request that reaches the wrong part is
//! forwarded. Rows never are: a part recalls its credit before its span changes, and afterwards
//! lends only to producers whose map knows of the change.

mod round;
mod shift;
mod walk;

use std::collections::BTreeMap;

use spidercube_topology::Rank;

use super::Table;
use crate::call::CursorId;
use crate::key::{Key, Side, Span};
use crate::message::{Map, OrderedMessage, TableMessage};
use crate::plan::TablePlan;
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::Packed;

#[derive(Default)]
pub(super) struct Ordered {
    map: Map,
    /// This rank's position in the table's sequence, and the keys that it owns, if it holds a part.
    position: usize,
    own: Span,
    /// The first epoch whose map has this part's span right.
    changed: u64,
    round: round::Round,
    /// By side.
    edges: [shift::Edge; 2],
    readings: BTreeMap<CursorId, walk::Reading>,
}

impl Ordered {
    /// At first the last part owns every key, which is where ascending keys belong.
    pub fn new(plan: &TablePlan, rank: Rank) -> Self {
        let position = plan.sequence.iter().position(|&part| plan.parts[part] == rank).unwrap_or(0);
        let own = if position + 1 == plan.sequence.len() { Span::default() } else { Span::empty() };
        Self { position, own, ..Self::default() }
    }

    #[inline]
    pub fn epoch(&self) -> u64 {
        self.map.epoch
    }

    /// Where in [`TablePlan::parts`] the map has the owner of `key`.
    #[inline]
    pub fn owner(&self, plan: &TablePlan, key: &Key) -> usize {
        let above =
            self.map.boundaries.len() - self.map.boundaries.partition_point(|boundary| boundary <= key);
        plan.sequence[plan.sequence.len() - 1 - above]
    }
}

impl Table {
    pub(super) fn receive_ordered(
        &mut self,
        from: Rank,
        message: OrderedMessage,
        rows: Packed,
        post: &mut Post,
    ) {
        match message {
            OrderedMessage::Walk(walk) => self.on_walk(walk, post),
            OrderedMessage::Page(cursor, next) => self.on_ordered_page(cursor, rows.into(), next, post),
            OrderedMessage::Map(map) => self.learn_map(map, post),
            OrderedMessage::Uneven => self.ask_for_round(post),
            OrderedMessage::Weigh => self.on_weigh(post),
            OrderedMessage::Weights(weights, is_pressed) => self.on_weights(weights, is_pressed, post),
            OrderedMessage::Level(sizes, is_pressed) => self.on_level(sizes, is_pressed, post),
            OrderedMessage::Levelled(starts) => self.on_levelled(starts, post),
            OrderedMessage::Settled(mean, map) => self.on_settled(mean, map, post),
            OrderedMessage::Tender(charge) => self.on_tender(self.side_of(from), charge, post),
            OrderedMessage::Accept(room) => self.on_accept(self.side_of(from), room, post),
            OrderedMessage::Shift(boundary) => self.on_shift(self.side_of(from), boundary, rows, post),
            OrderedMessage::Shifted => self.on_shifted(self.side_of(from), post),
        }
    }

    fn learn_map(&mut self, map: Map, post: &mut Post) {
        if map.epoch > self.ordered.map.epoch {
            self.ordered.map = map;
            self.restart_polls(post);
        }
    }

    /// If a producer's map is wrong about this part, sends it a newer one and makes it choose again.
    pub(super) fn turns_away(&mut self, producer: Rank, epoch: u64, post: &mut Post) -> bool {
        let is_stale = epoch < self.ordered.changed;
        if is_stale {
            self.tell(producer, OrderedMessage::Map(self.ordered.map.clone()), post);
            self.send(producer, TableMessage::Credit(0), post);
        }
        is_stale
    }

    #[inline]
    pub(super) fn may_own_match(&self, filter: &Filter) -> bool {
        self.plan.span(filter).meets(&self.ordered.own)
    }

    fn beside(&self, side: Side) -> Rank {
        let position =
            if side == Side::Lower { self.ordered.position - 1 } else { self.ordered.position + 1 };
        self.plan.parts[self.plan.sequence[position]]
    }

    fn side_of(&self, neighbour: Rank) -> Side {
        if self.ordered.position > 0 && self.beside(Side::Lower) == neighbour {
            Side::Lower
        } else {
            Side::Upper
        }
    }

    fn tell(&self, to: Rank, message: OrderedMessage, post: &mut Post) {
        self.send(to, TableMessage::Ordered(message), post);
    }

    fn tell_children(&self, message: &OrderedMessage, post: &mut Post) {
        self.tree.children.iter().for_each(|&child| self.tell(child, message.clone(), post));
    }
}

//! Ordered tables. The part at position `i` of the table's sequence owns the `i`th span of keys.
//!
//! Every rank has a map of the spans, which may be stale. A request that reaches the wrong part is
//! forwarded. Rows never are: a part recalls its credit before its span changes, and afterwards
//! lends only to producers whose map knows of the change.

mod last;
mod round;
mod shift;
mod walk;

use std::collections::BTreeMap;

use spidercube_topology::Rank;

use super::Table;
use super::kind::Kind;
use crate::call::{CursorId, Fetch, HandleId};
use crate::key::{Key, Side, Span};
use crate::message::{Errand, Map, Message, OrderedMessage, Sweep, TableMessage};
use crate::plan::TablePlan;
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::Packed;

#[derive(Default)]
pub(crate) struct Ordered {
    map: Map,
    /// This rank's position in the table's sequence, and the keys that it owns, if it holds a part.
    position: usize,
    own: Span,
    /// The parts before and after it in the sequence.
    neighbours: Vec<Rank>,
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
        let beside =
            [position.wrapping_sub(1), position + 1].into_iter().filter_map(|at| plan.sequence.get(at));
        let neighbours = beside.map(|&part| plan.parts[part]).collect();
        let own = if position + 1 == plan.sequence.len() { Span::default() } else { Span::empty() };
        Self { position, own, neighbours, ..Self::default() }
    }

    /// Where in [`TablePlan::parts`] the map has the owner of `key`.
    #[inline]
    fn owner(&self, plan: &TablePlan, key: &Key) -> usize {
        self.owner_after(plan, |boundary| boundary <= key)
    }

    /// The same for the keys just before the end of a span.
    fn owner_below(&self, plan: &TablePlan, end: Option<&Key>) -> usize {
        self.owner_after(plan, |boundary| end.is_none_or(|end| boundary < end))
    }

    #[inline]
    fn owner_after(&self, plan: &TablePlan, is_passed: impl Fn(&Key) -> bool) -> usize {
        let above = self.map.boundaries.len() - self.map.boundaries.partition_point(is_passed);
        plan.sequence[plan.sequence.len() - 1 - above]
    }
}

impl Kind for Ordered {
    const IS_PLACED_BY_KEY: bool = true;

    #[inline]
    fn part_for(table: &Table<Self>, row: &[u8]) -> usize {
        table.kind.owner(&table.plan, &table.plan.key_of(row))
    }

    fn receive(table: &mut Table<Self>, from: Rank, message: TableMessage, rows: Packed, post: &mut Post) {
        let TableMessage::Ordered(message) = message else {
            unreachable!("a table of another kind sent {message:?}")
        };
        match message {
            OrderedMessage::Walk(walk) => table.on_walk(walk, post),
            OrderedMessage::Page(cursor, next) => table.on_ordered_page(cursor, rows.into(), next, post),
            OrderedMessage::Last(handle) => table.on_last(handle, rows.into(), post),
            OrderedMessage::Map(map) => table.learn_map(map, post),
            OrderedMessage::Uneven => table.ask_for_round(post),
            OrderedMessage::Weigh => table.on_weigh(post),
            OrderedMessage::Weights(weights) => table.on_weights(from, weights, post),
            OrderedMessage::Level(sizes, is_pressed) => table.on_level(sizes, is_pressed, post),
            OrderedMessage::Levelled(starts) => table.on_levelled(from, starts, post),
            OrderedMessage::Settled(mean, map) => table.on_settled(mean, map, post),
            OrderedMessage::Tender(charge) => table.on_tender(table.side_of(from), charge, post),
            OrderedMessage::Accept(room) => table.on_accept(table.side_of(from), room, post),
            OrderedMessage::Shift(boundary) => table.on_shift(table.side_of(from), boundary, rows, post),
            OrderedMessage::Shifted => table.on_shifted(table.side_of(from), post),
        }
    }

    fn advance(table: &mut Table<Self>, post: &mut Post) {
        if post.fires(&mut table.kind.round.timer) {
            table.on_weigh(post);
        }
    }

    fn is_quiet(&self) -> bool {
        self.round.timer.is_none()
    }

    fn neighbours(&self) -> &[Rank] {
        &self.neighbours
    }

    #[inline]
    fn on_resize(table: &mut Table<Self>, post: &mut Post) {
        table.watch_balance(post);
    }

    #[inline]
    fn epoch(&self) -> u64 {
        self.map.epoch
    }

    /// If a producer's map is wrong about this part, sends it a newer one and makes it choose again.
    fn turns_away(table: &mut Table<Self>, producer: Rank, epoch: u64, post: &mut Post) -> bool {
        let is_stale = epoch < table.kind.changed;
        if is_stale {
            table.tell(producer, OrderedMessage::Map(table.kind.map.clone()), post);
            table.send(producer, TableMessage::Credit(0), post);
        }
        is_stale
    }

    #[inline]
    fn is_frozen(&self) -> bool {
        self.round.is_frozen
    }

    fn on_credit_back(table: &mut Table<Self>, post: &mut Post) {
        table.carry_on_round(post);
    }

    fn expects_room(&self) -> bool {
        self.round.is_due()
    }

    #[inline]
    fn may_hold(table: &Table<Self>, filter: &Filter) -> bool {
        table.plan.span(filter).meets(&table.kind.own)
    }

    #[inline]
    fn seek(table: &Table<Self>, handle: HandleId, fetch: &Fetch, post: &mut Post) -> bool {
        let span = (table.plan.sequence.len() > 1).then(|| table.plan.span(&fetch.filter));
        let Some(span) = span.filter(|span| !span.is_everything()) else { return false };
        let Fetch { filter, limit, remove } = fetch.clone();
        table.set_out(&span.start, table.new_walk(filter, Errand::Fetch { handle, limit, remove }), post);
        true
    }

    fn select(table: &mut Table<Self>, handle: HandleId, filter: Filter, post: &mut Post) {
        table.select_in_order(handle, filter, post);
    }

    fn read_on(table: &mut Table<Self>, handle: HandleId, cursor: CursorId, post: &mut Post) -> bool {
        table.read_on(handle, cursor, post)
    }

    fn stop_reading(&mut self, cursor: CursorId) {
        self.readings.remove(&cursor);
    }

    fn delete(table: &mut Table<Self>, sweep: Sweep, post: &mut Post) {
        let (start, errand) =
            (table.plan.span(&sweep.filter).start, Errand::Delete { serial: sweep.id.1, deleted: 0 });
        table.set_out(&start, table.new_walk(sweep.filter, errand), post);
    }
}

impl Table<Ordered> {
    fn learn_map(&mut self, map: Map, post: &mut Post) {
        if map.epoch > self.kind.map.epoch {
            self.kind.map = map;
            self.restart_polls(post);
        }
    }

    /// The neighbour on a side that has one.
    fn beside(&self, side: Side) -> Rank {
        let neighbours = &self.kind.neighbours;
        neighbours[if side == Side::Lower { 0 } else { neighbours.len() - 1 }]
    }

    fn side_of(&self, neighbour: Rank) -> Side {
        if self.kind.position > 0 && self.beside(Side::Lower) == neighbour {
            Side::Lower
        } else {
            Side::Upper
        }
    }

    fn tell(&self, to: Rank, message: OrderedMessage, post: &mut Post) {
        self.send(to, TableMessage::Ordered(message), post);
    }

    fn wrapped(&self, message: OrderedMessage) -> Message {
        Message::Table(self.id, TableMessage::Ordered(message))
    }
}

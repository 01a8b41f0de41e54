//! Moving the boundary between two neighbours in the sequence, a portion of rows at a time.
//!
//! The giver tenders a portion, the taker keeps room for it, and the rows follow with the new
//! boundary. A taker without room first passes on rows of its own. The flows on a line form no
//! cycle, so some part can always move.

use super::Ordered;
use crate::key::{Key, Side};
use crate::message::{OrderedMessage, TableMessage};
use crate::post::Post;
use crate::rows::Packed;
use crate::table::Table;
use crate::table::store::Portion;

/// Portions are small enough that lookups get their turn in between.
const PORTION_BYTES: u64 = 256 << 10;
const SIDES: [Side; 2] = [Side::Lower, Side::Upper];

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    None,
    Out {
        left: u64,
        has_tendered: bool,
    },
    In,
}

/// What crosses one boundary of this part in the round under way.
#[derive(Default)]
pub(super) struct Edge {
    flow: Flow,
    /// The neighbour may have heard of the round first, and so have tendered or even finished.
    tendered: Option<u64>,
    has_finished: bool,
    kept_room: u64,
}

impl Table<Ordered> {
    pub(super) fn begin_shifting(&mut self, outflows: [i128; 2]) {
        for (edge, outflow) in self.kind.edges.iter_mut().zip(outflows) {
            edge.flow = match outflow {
                0 => Flow::None,
                ..0 => Flow::In,
                _ => Flow::Out { left: outflow.try_into().unwrap_or(u64::MAX), has_tendered: false },
            };
        }
    }

    /// Takes the next step on each side, and says whether both are done.
    pub(super) fn shift_more(&mut self, post: &mut Post) -> bool {
        for edge in &mut self.kind.edges {
            if std::mem::take(&mut edge.has_finished) {
                edge.flow = Flow::None;
            }
        }
        SIDES.into_iter().for_each(|side| self.tender(side, post));
        SIDES.into_iter().for_each(|side| self.answer_tender(side, post));
        self.kind.edges.iter().all(|edge| edge.flow == Flow::None)
    }

    fn measure(&self, side: Side, wanted: u64, most: u64) -> Option<(u64, Key)> {
        // The rows of one key stay where they are if no buffer could hold them.
        let (enough, most) = (PORTION_BYTES.min(self.plan.capacity / 4).max(1), most.min(u32::MAX.into()));
        self.store.measure(&self.plan, &self.kind.own, side, Portion { wanted, enough, most })
    }

    fn tender(&mut self, side: Side, post: &mut Post) {
        let Flow::Out { left, has_tendered: false } = self.kind.edges[side as usize].flow else { return };
        let more_will_come = self.kind.edges.iter().any(|edge| edge.flow == Flow::In);
        let (flow, message) = match self.measure(side, left, u64::MAX) {
            Some((charge, _)) => (Flow::Out { left, has_tendered: true }, OrderedMessage::Tender(charge)),
            None if self.store.rows == 0 && left > 0 && more_will_come => return,
            None => (Flow::None, OrderedMessage::Shifted),
        };
        self.kind.edges[side as usize].flow = flow;
        self.tell(self.beside(side), message, post);
    }

    fn answer_tender(&mut self, side: Side, post: &mut Post) {
        let room_will_come = self.kind.edges.iter().any(|edge| matches!(edge.flow, Flow::Out { .. }));
        let free = self.free_room();
        let edge = &mut self.kind.edges[side as usize];
        let Some(charge) = edge.tendered.take_if(|charge| *charge <= free || !room_will_come) else { return };
        edge.kept_room = charge.min(free);
        self.room.kept_for_neighbours += charge.min(free);
        self.tell(self.beside(side), OrderedMessage::Accept(charge.min(free)), post);
    }

    pub(super) fn on_tender(&mut self, side: Side, charge: u64, post: &mut Post) {
        self.kind.edges[side as usize].tendered = Some(charge);
        self.carry_on_round(post);
    }

    pub(super) fn on_accept(&mut self, side: Side, room: u64, post: &mut Post) {
        let Flow::Out { left, .. } = self.kind.edges[side as usize].flow else {
            unreachable!("only a tender is accepted")
        };
        let (mut rows, mut moved, mut now_left) = (Packed::default(), None, 0);
        if let Some((charge, boundary)) = self.measure(side, left, room) {
            let cut = self.store.cut(&self.plan, side, &boundary);
            self.counters.rebalanced_rows += cut.len() as u64;
            self.kind.round.expected -= charge as i64;
            self.move_boundary(side, boundary.clone());
            (rows, moved, now_left) = (cut.pack(), Some(boundary), left.saturating_sub(charge));
        }
        self.kind.edges[side as usize].flow = Flow::Out { left: now_left, has_tendered: false };
        self.move_rows(self.beside(side), TableMessage::Ordered(OrderedMessage::Shift(moved)), rows, post);
        self.after_removal(post);
        self.carry_on_round(post);
    }

    pub(super) fn on_shift(&mut self, side: Side, boundary: Option<Key>, rows: Packed, post: &mut Post) {
        self.room.kept_for_neighbours -= std::mem::take(&mut self.kind.edges[side as usize].kept_room);
        if let Some(boundary) = boundary {
            self.move_boundary(side, boundary);
            let (first, charged_before) = (self.store.end(), self.store.charged);
            let rows = self.sweep_moved_rows(self.beside(side), rows);
            self.store_rows(rows, false);
            self.kind.round.expected += (self.store.charged - charged_before) as i64;
            self.announce_rows(first, post);
        }
        self.carry_on_round(post);
    }

    pub(super) fn on_shifted(&mut self, side: Side, post: &mut Post) {
        self.kind.edges[side as usize].has_finished = true;
        self.carry_on_round(post);
    }

    fn move_boundary(&mut self, side: Side, boundary: Key) {
        match side {
            Side::Lower => self.kind.own.start = boundary,
            Side::Upper => self.kind.own.end = Some(boundary),
        }
    }
}

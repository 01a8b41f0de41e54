//! Moving a share of one part's rows to a cube neighbour that has run dry.
//!
//! Apart from rebalancing, this is the only way that rows move between parts. They stay in the table
//! while they do.

use spidercube_topology::Rank;

use super::Queue;
use crate::message::{QueueMessage, TableMessage};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::Packed;
use crate::table::Table;
use crate::table::fetch::Stage;

/// The largest share, so that a thief's first row is not held up behind the rest.
const SHARE_BYTES: u64 = 4 << 20;

/// The one steal that a part has outstanding.
pub(super) struct Hunt {
    filter: Filter,
    /// The neighbour to ask if this one has nothing.
    next: usize,
}

impl Table<Queue> {
    /// Says whether a hunt for such rows is now under way.
    pub(super) fn start_hunt(&mut self, filter: &Filter, post: &mut Post) -> bool {
        if let Some(hunt) = &self.kind.hunt {
            return hunt.filter == *filter;
        }
        // When consumers outrun their producers, every part would ask all around before every row.
        let is_outrun = self.store.is_fed && !self.sealed && self.demands.is_standing(filter);
        let first = self.kind.neighbours.first().filter(|_| !is_outrun && self.room_for_share() > 0);
        let Some(&first) = first else { return false };
        self.steal(first, Hunt { filter: filter.clone(), next: 1 }, true, post);
        true
    }

    pub(super) fn steal_spare_rows(&mut self, holder: Rank, filter: Filter, post: &mut Post) {
        let Queue { hunt, neighbours, .. } = &self.kind;
        if hunt.is_none() && neighbours.contains(&holder) && self.room_for_share() > 0 {
            self.steal(holder, Hunt { filter, next: neighbours.len() }, false, post);
        }
    }

    fn room_for_share(&self) -> u64 {
        self.free_room().min(self.plan.capacity / 2).min(SHARE_BYTES)
    }

    fn steal(&mut self, victim: Rank, hunt: Hunt, hungry: bool, post: &mut Post) {
        let room = self.room_for_share();
        self.room.kept_for_neighbours = room;
        let steal = QueueMessage::Steal { filter: hunt.filter.clone(), room, hungry };
        self.send(victim, TableMessage::Queue(steal), post);
        self.kind.hunt = Some(hunt);
    }

    pub(super) fn on_steal(
        &mut self,
        thief: Rank,
        filter: &Filter,
        room: u64,
        hungry: bool,
        post: &mut Post,
    ) {
        let share = self.store.take_half(&self.plan, filter, room, hungry).pack();
        self.move_rows(thief, TableMessage::Queue(QueueMessage::Share), share, post);
        self.after_removal(post);
    }

    pub(super) fn on_share(&mut self, victim: Rank, share: Packed, post: &mut Post) {
        let Hunt { filter, next } = self.kind.hunt.take().expect("a share answers a steal");
        self.room.kept_for_neighbours = 0;
        if !share.is_empty() {
            let rows = self.sweep_moved_rows(victim, share);
            self.land(rows, true, post);
        }
        self.offer_room(post);
        let still_hungry = self.fetches.iter().any(|call| call.stage == Stage::Hunting);
        match self.kind.neighbours.get(next) {
            Some(&neighbour) if still_hungry && self.room_for_share() > 0 => {
                self.steal(neighbour, Hunt { filter, next: next + 1 }, true, post);
            }
            _ => {
                for call in self.fetches.iter_mut().filter(|call| call.stage == Stage::Hunting) {
                    call.stage = Stage::Standing;
                }
                self.reconcile(&filter, post);
            }
        }
    }
}

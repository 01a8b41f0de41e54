//! A round of rebalancing, on the table's tree.
//!
//! A part whose size has drifted asks for one. All sizes are gathered, and their prefix sums along
//! the sequence say how much must cross each boundary. The parts on either side shift that much,
//! and the new map goes down the tree. Meanwhile they lend no credit, and answer all other calls.

use crate::call::Time;
use crate::key::Key;
use crate::message::{Map, OrderedMessage, TableMessage};
use crate::post::Post;
use crate::table::Table;

/// A round leaves no part above `EVEN_ENOUGH` percent of the mean, and none drifts by more than an
/// eighth of the mean unnoticed. So the largest stays within (1.15 + 1/8) / (1 − 1/8) < 1.5 means.
const EVEN_ENOUGH: u64 = 115;
const DRIFT_SHARE: u64 = 8;
/// Less than this much drift is ignored in any table.
const LEAST_DRIFT: u64 = 512;
/// A boundary is left alone if less than this share of the mean would cross it.
const FLOW_SHARE: u64 = 32;
/// Between the request for a round and its start.
const PAUSE: Time = 1_000_000;

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Requested,
    Weighing {
        children_due: usize,
        weights: Vec<(usize, u64)>,
        is_pressed: bool,
    },
    Levelling {
        children_due: usize,
        starts: Vec<(usize, Key)>,
    },
    AwaitingParent,
}

#[derive(Default)]
pub(super) struct Round {
    stage: Stage,
    /// At the root: when the next begins.
    timer: Option<Time>,
    mean: u64,
    /// This part's size when it was weighed, with what has been shifted since.
    pub expected: i64,
    /// Whether the last round did all that it could for a full part.
    has_done_its_best: bool,
    /// Whether this part's span may change in this one.
    is_frozen: bool,
}

impl Table {
    #[inline]
    pub(in crate::table) fn is_frozen(&self) -> bool {
        self.ordered.round.is_frozen
    }

    /// Whether a round is due or under way, which may make room here.
    pub(in crate::table) fn expects_round(&self) -> bool {
        !matches!(self.ordered.round.stage, Stage::Idle)
    }

    pub(in crate::table) fn has_round_timer(&self) -> bool {
        self.ordered.round.timer.is_some()
    }

    /// Called whenever this part's size, or the need for room in it, may have changed.
    #[inline]
    pub(in crate::table) fn watch_balance(&mut self, post: &mut Post) {
        if self.plan.sequence.len() > 1 && !self.expects_round() && self.needs_round() {
            self.ask_for_round(post);
        }
    }

    fn needs_round(&self) -> bool {
        let round = &self.ordered.round;
        let drift = round.expected.abs_diff(self.store.charged as i64);
        drift > (round.mean / DRIFT_SHARE).max(LEAST_DRIFT.min(self.plan.capacity / DRIFT_SHARE))
            || (drift > 0 || !round.has_done_its_best) && self.is_pressed()
    }

    /// A request that meets a round under way is dropped, since every part looks again at its end.
    pub(super) fn ask_for_round(&mut self, post: &mut Post) {
        if !self.expects_round() {
            self.ordered.round.stage = Stage::Requested;
            match self.tree.parent {
                Some(parent) => self.tell(parent, OrderedMessage::Uneven, post),
                None => self.ordered.round.timer = post.timer(PAUSE),
            }
        }
    }

    pub(in crate::table) fn advance_round(&mut self, post: &mut Post) {
        if post.fires(&mut self.ordered.round.timer) {
            self.on_weigh(post);
        }
    }

    pub(super) fn on_weigh(&mut self, post: &mut Post) {
        self.tell_children(&OrderedMessage::Weigh, post);
        let children_due = self.tree.children.len() + 1;
        self.ordered.round.stage = Stage::Weighing { children_due, weights: Vec::new(), is_pressed: false };
        (self.ordered.round.expected, self.ordered.round.has_done_its_best) =
            (self.store.charged as i64, false);
        self.on_weights(vec![(self.ordered.position, self.store.charged)], self.is_pressed(), post);
    }

    pub(super) fn on_weights(&mut self, more: Vec<(usize, u64)>, any_is_pressed: bool, post: &mut Post) {
        let Stage::Weighing { children_due, weights, is_pressed } = &mut self.ordered.round.stage else {
            unreachable!("a child answers only when asked")
        };
        weights.extend(more);
        *is_pressed |= any_is_pressed;
        *children_due -= 1;
        if *children_due > 0 {
            return;
        }
        let (weights, is_pressed) = (std::mem::take(weights), *is_pressed);
        if let Some(parent) = self.tree.parent {
            self.ordered.round.stage = Stage::AwaitingParent;
            return self.tell(parent, OrderedMessage::Weights(weights, is_pressed), post);
        }
        let sizes = in_sequence(weights);
        let mean = total(&sizes) / sizes.len() as i128;
        if is_pressed || sizes.iter().any(|&size| size > mean as u64 * EVEN_ENOUGH / 100) {
            self.on_level(sizes, is_pressed, post);
        } else {
            self.on_settled(mean as u64, None, post);
        }
    }

    pub(super) fn on_level(&mut self, sizes: Vec<u64>, is_pressed: bool, post: &mut Post) {
        let (sum, parts, position) = (total(&sizes), sizes.len() as i128, self.ordered.position);
        let mean = (sum / parts) as u64;
        let upwards = |boundary: usize| {
            let excess = total(&sizes[..boundary]) - sum * boundary as i128 / parts;
            if is_pressed || excess.unsigned_abs() > u128::from(mean / FLOW_SHARE) { excess } else { 0 }
        };
        let outflows = [-upwards(position), upwards(position + 1)];
        self.tell_children(&OrderedMessage::Level(sizes, is_pressed), post);
        let round = &mut self.ordered.round;
        round.stage = Stage::Levelling { children_due: self.tree.children.len(), starts: Vec::new() };
        (round.mean, round.has_done_its_best, round.is_frozen) = (mean, is_pressed, outflows != [0, 0]);
        if self.is_frozen() {
            self.recall_all_credit(post);
        }
        self.begin_shifting(outflows);
        self.carry_on_round(post);
    }

    pub(super) fn on_levelled(&mut self, more: Vec<(usize, Key)>, post: &mut Post) {
        let Stage::Levelling { children_due, starts } = &mut self.ordered.round.stage else {
            unreachable!("a child answers only when asked")
        };
        starts.extend(more);
        *children_due -= 1;
        self.carry_on_round(post);
    }

    /// Called whenever something that the shifting waits for may have happened.
    pub(in crate::table) fn carry_on_round(&mut self, post: &mut Post) {
        let has_credit_out = self.is_frozen() && self.room.has_lent();
        if !matches!(self.ordered.round.stage, Stage::Levelling { .. })
            || has_credit_out
            || !self.shift_more(post)
        {
            return;
        }
        let Stage::Levelling { children_due: 0, starts } = &mut self.ordered.round.stage else { return };
        let mut starts = std::mem::take(starts);
        starts.push((self.ordered.position, self.ordered.own.start.clone()));
        if let Some(parent) = self.tree.parent {
            self.ordered.round.stage = Stage::AwaitingParent;
            return self.tell(parent, OrderedMessage::Levelled(starts), post);
        }
        let map = Map { epoch: self.ordered.map.epoch + 1, boundaries: in_sequence(starts).split_off(1) };
        self.on_settled(self.ordered.round.mean, Some(map), post);
    }

    pub(super) fn on_settled(&mut self, mean: u64, map: Option<Map>, post: &mut Post) {
        self.tell_children(&OrderedMessage::Settled(mean, map.clone()), post);
        (self.ordered.round.stage, self.ordered.round.mean) = (Stage::Idle, mean);
        if let Some(map) = map {
            if std::mem::take(&mut self.ordered.round.is_frozen) {
                self.ordered.changed = map.epoch;
                for producer in self.room.forget_askers() {
                    self.send(producer, TableMessage::Credit(0), post);
                }
            }
            self.learn_map(map, post);
        }
        self.watch_balance(post);
    }
}

fn total(sizes: &[u64]) -> i128 {
    sizes.iter().map(|&size| i128::from(size)).sum()
}

fn in_sequence<T>(mut by_position: Vec<(usize, T)>) -> Vec<T> {
    by_position.sort_unstable_by_key(|(position, _)| *position);
    by_position.into_iter().map(|(_, value)| value).collect()
}

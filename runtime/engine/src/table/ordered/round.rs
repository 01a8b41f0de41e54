//! A round of rebalancing, on the table's tree.
//!
//! A part whose size has drifted asks for one. All sizes are gathered, and their prefix sums along
//! the sequence say how much must cross each boundary. The parts on either side shift that much,
//! and the new map goes down the tree. Meanwhile they lend no credit, and answer all other calls.

use spidercube_topology::Rank;

use super::Ordered;
use crate::call::Time;
use crate::key::Key;
use crate::message::{Map, Message, OrderedMessage, TableMessage};
use crate::post::Post;
use crate::table::Table;
use crate::tree::Wave;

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

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Idle,
    /// For the round to begin, or for the other parts.
    Waiting,
    Shifting,
}

#[derive(Default)]
pub(super) struct Round {
    stage: Stage,
    /// By position in the sequence: each part's size and whether it is pressed, and later its first key.
    weights: Wave<Vec<(usize, (u64, bool))>>,
    starts: Wave<Vec<(usize, Key)>>,
    /// At the root: when the next begins.
    pub timer: Option<Time>,
    mean: u64,
    /// This part's size when it was weighed, with what has been shifted since.
    pub expected: i64,
    /// Whether the last round did all that it could for a full part.
    has_done_its_best: bool,
    /// Whether this part's span may change in this one.
    pub is_frozen: bool,
}

impl Round {
    /// Whether one has been asked for, or is under way.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.stage != Stage::Idle
    }
}

impl Table<Ordered> {
    /// Called whenever this part's size, or the need for room in it, may have changed.
    #[inline]
    pub(super) fn watch_balance(&mut self, post: &mut Post) {
        if self.plan.sequence.len() > 1 && !self.kind.round.is_due() && self.needs_round() {
            self.ask_for_round(post);
        }
    }

    fn needs_round(&self) -> bool {
        let round = &self.kind.round;
        let drift = round.expected.abs_diff(self.store.charged as i64);
        drift > (round.mean / DRIFT_SHARE).max(LEAST_DRIFT.min(self.plan.capacity / DRIFT_SHARE))
            || (drift > 0 || !round.has_done_its_best) && self.is_pressed()
    }

    /// A request that meets a round under way is dropped, since every part looks again at its end.
    pub(super) fn ask_for_round(&mut self, post: &mut Post) {
        if !self.kind.round.is_due() {
            self.kind.round.stage = Stage::Waiting;
            if self.tree.pass_up((), |()| self.wrapped(OrderedMessage::Uneven), post).is_some() {
                self.kind.round.timer = post.timer(PAUSE);
            }
        }
    }

    pub(super) fn on_weigh(&mut self, post: &mut Post) {
        self.tree.pass_down(&self.wrapped(OrderedMessage::Weigh), post);
        let round = &mut self.kind.round;
        (round.stage, round.expected, round.has_done_its_best) =
            (Stage::Waiting, self.store.charged as i64, false);
        self.on_weights(self.rank, vec![(self.kind.position, (self.store.charged, self.is_pressed()))], post);
    }

    pub(super) fn on_weights(&mut self, from: Rank, weights: Vec<(usize, (u64, bool))>, post: &mut Post) {
        let message = |sum| Message::Table(self.id, TableMessage::Ordered(OrderedMessage::Weights(sum)));
        let Some(weights) = self.kind.round.weights.climb((from, weights), &self.tree, message, post) else {
            return;
        };
        let (sizes, are_pressed): (Vec<u64>, Vec<bool>) = in_sequence(weights).into_iter().unzip();
        let is_pressed = are_pressed.contains(&true);
        let mean = total(&sizes) / sizes.len() as i128;
        if is_pressed || sizes.iter().any(|&size| size > mean as u64 * EVEN_ENOUGH / 100) {
            self.on_level(sizes, is_pressed, post);
        } else {
            self.on_settled(mean as u64, None, post);
        }
    }

    pub(super) fn on_level(&mut self, sizes: Vec<u64>, is_pressed: bool, post: &mut Post) {
        let (sum, parts, position) = (total(&sizes), sizes.len() as i128, self.kind.position);
        let mean = (sum / parts) as u64;
        let upwards = |boundary: usize| {
            let excess = total(&sizes[..boundary]) - sum * boundary as i128 / parts;
            if is_pressed || excess.unsigned_abs() > u128::from(mean / FLOW_SHARE) { excess } else { 0 }
        };
        let outflows = [-upwards(position), upwards(position + 1)];
        self.tree.pass_down(&self.wrapped(OrderedMessage::Level(sizes, is_pressed)), post);
        let round = &mut self.kind.round;
        round.stage = Stage::Shifting;
        (round.mean, round.has_done_its_best, round.is_frozen) = (mean, is_pressed, outflows != [0, 0]);
        if round.is_frozen {
            self.recall_all_credit(post);
        }
        self.begin_shifting(outflows);
        self.carry_on_round(post);
    }

    /// Called whenever something that the shifting waits for may have happened.
    pub(super) fn carry_on_round(&mut self, post: &mut Post) {
        let has_credit_out = self.kind.round.is_frozen && self.room.has_lent();
        if self.kind.round.stage == Stage::Shifting && !has_credit_out && self.shift_more(post) {
            self.kind.round.stage = Stage::Waiting;
            self.on_levelled(self.rank, vec![(self.kind.position, self.kind.own.start.clone())], post);
        }
    }

    pub(super) fn on_levelled(&mut self, from: Rank, starts: Vec<(usize, Key)>, post: &mut Post) {
        let message = |sum| Message::Table(self.id, TableMessage::Ordered(OrderedMessage::Levelled(sum)));
        let Some(starts) = self.kind.round.starts.climb((from, starts), &self.tree, message, post) else {
            return;
        };
        let map = Map { epoch: self.kind.map.epoch + 1, boundaries: in_sequence(starts).split_off(1) };
        self.on_settled(self.kind.round.mean, Some(map), post);
    }

    pub(super) fn on_settled(&mut self, mean: u64, map: Option<Map>, post: &mut Post) {
        self.tree.pass_down(&self.wrapped(OrderedMessage::Settled(mean, map.clone())), post);
        (self.kind.round.stage, self.kind.round.mean) = (Stage::Idle, mean);
        if let Some(map) = map {
            if std::mem::take(&mut self.kind.round.is_frozen) {
                self.kind.changed = map.epoch;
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

//! Barrier, broadcast, sum and prefix sum among the threads of some roles.
//!
//! The first three go up and down the tree of the members' ranks. The prefix sum exchanges totals
//! between the halves of ever larger sub-cubes. Only a complete half's total is ever used, so a
//! partial cube needs no care. Terms are added in an order that timing does not change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spidercube_topology::{Cube, Rank};

use crate::call::{HandleId, Outcome};
use crate::message::Message;
use crate::plan::RoleSet;
use crate::post::Post;
use crate::tree::Tree;

/// What a member brings to a collective, and what it gets back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Contribution {
    /// Only its presence.
    Barrier,
    /// A value, from the one member that has it.
    Broadcast(Option<Vec<u8>>),
    /// Counts to add, bin by bin.
    Counts(Vec<u64>),
    /// Weights to add, bin by bin.
    Weights(Vec<f64>),
    /// The members made different calls, or more than one had a value to broadcast.
    Mismatch,
}

impl Contribution {
    fn combine(self, other: &Self) -> Self {
        match (self, other) {
            (Self::Barrier, Self::Barrier) => Self::Barrier,
            (Self::Broadcast(value), Self::Broadcast(None)) => Self::Broadcast(value),
            (Self::Broadcast(None), Self::Broadcast(value)) => Self::Broadcast(value.clone()),
            (Self::Counts(sums), Self::Counts(terms)) if sums.len() == terms.len() => {
                Self::Counts(sums.into_iter().zip(terms).map(|(sum, term)| sum.wrapping_add(*term)).collect())
            }
            (Self::Weights(sums), Self::Weights(terms)) if sums.len() == terms.len() => {
                Self::Weights(sums.into_iter().zip(terms).map(|(sum, term)| sum + term).collect())
            }
            _ => Self::Mismatch,
        }
    }

    fn zero(&self) -> Self {
        match self {
            Self::Counts(terms) => Self::Counts(vec![0; terms.len()]),
            Self::Weights(terms) => Self::Weights(vec![0.0; terms.len()]),
            _ => Self::Mismatch,
        }
    }
}

/// Whose contributions a member gets back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    /// Those of all members.
    Everyone,
    /// Those of the members before it, by rank and then by thread.
    Earlier,
}

/// A group, and how many collectives it has completed before this one.
pub(crate) type Round = (RoleSet, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Step {
    Up(Rank),
    Down,
    Across(u32),
}

/// This rank's part in the collectives of one set of roles.
pub(crate) struct Group {
    round: Round,
    ranks: Vec<Rank>,
    position: usize,
    tree: Tree,
    threads: usize,
    joined: BTreeMap<HandleId, (Reach, Contribution)>,
    /// Other ranks can be a round ahead.
    heard: BTreeMap<(u64, Step), Contribution>,
    stage: Stage,
}

enum Stage {
    Joining,
    Gathering(Contribution),
    AwaitingTotal,
    Spoilt,
    Exchanging { level: u32, total: Contribution, earlier: Contribution },
}

impl Group {
    pub fn new(roles: RoleSet, ranks: Vec<Rank>, rank: Rank, threads: usize) -> Self {
        let position = ranks.binary_search(&rank).expect("only members take part");
        Self {
            round: (roles, 0),
            tree: Tree::new(ranks.len(), position, |at| ranks[at]),
            ranks,
            position,
            threads,
            joined: BTreeMap::new(),
            heard: BTreeMap::new(),
            stage: Stage::Joining,
        }
    }

    pub fn join(&mut self, handle: HandleId, reach: Reach, contribution: Contribution, post: &mut Post) {
        self.joined.insert(handle, (reach, contribution));
        self.proceed(post);
    }

    pub fn hear(&mut self, round: u64, step: Step, contribution: Contribution, post: &mut Post) {
        self.heard.insert((round, step), contribution);
        self.proceed(post);
    }

    /// Withdraws a call that failed. The members are now out of step, so later calls deadlock too.
    pub fn leave(&mut self, handle: HandleId) -> bool {
        self.stage = Stage::Spoilt;
        self.joined.remove(&handle).is_some()
    }

    fn proceed(&mut self, post: &mut Post) {
        loop {
            self.stage = match std::mem::replace(&mut self.stage, Stage::Joining) {
                Stage::Joining if self.joined.len() == self.threads => self.begin(post),
                Stage::Gathering(own)
                    if self.tree.children.iter().all(|&child| self.has(Step::Up(child))) =>
                {
                    self.report(own, post)
                }
                Stage::AwaitingTotal if self.has(Step::Down) => {
                    let total = self.take(Step::Down);
                    self.announce(total, post)
                }
                Stage::Exchanging { level, earlier, .. } if level == self.cube().dimension() => {
                    self.hand_out_prefixes(earlier, post)
                }
                Stage::Exchanging { level, total, earlier } if self.mirror(level).is_none() => {
                    self.exchange(level + 1, total, earlier, post)
                }
                Stage::Exchanging { level, total, earlier } if self.has(Step::Across(level)) => {
                    let other_half = self.take(Step::Across(level));
                    let in_upper_half = self.position >> level & 1 == 1;
                    let earlier = if in_upper_half { earlier.combine(&other_half) } else { earlier };
                    self.exchange(level + 1, total.combine(&other_half), earlier, post)
                }
                waiting => {
                    self.stage = waiting;
                    return;
                }
            };
        }
    }

    fn begin(&mut self, post: &mut Post) -> Stage {
        let mut members = self.joined.values();
        let (reach, first) = members.next().expect("a member rank has a thread").clone();
        let own = members.fold(first, |sum, (other_reach, term)| {
            if *other_reach == reach { sum.combine(term) } else { Contribution::Mismatch }
        });
        match reach {
            Reach::Everyone => Stage::Gathering(own),
            Reach::Earlier => {
                let earlier = own.zero();
                self.exchange(0, own, earlier, post)
            }
        }
    }

    fn report(&mut self, own: Contribution, post: &mut Post) -> Stage {
        let children = self.tree.children.clone();
        let sum = children.into_iter().fold(own, |sum, child| sum.combine(&self.take(Step::Up(child))));
        let Some(parent) = self.tree.parent else { return self.announce(sum, post) };
        post.send(parent, Message::Collective(self.round, Step::Up(post.rank), sum));
        Stage::AwaitingTotal
    }

    fn announce(&mut self, total: Contribution, post: &mut Post) -> Stage {
        post.send_to_each(&self.tree.children, &Message::Collective(self.round, Step::Down, total.clone()));
        for handle in std::mem::take(&mut self.joined).into_keys() {
            post.complete(handle, Outcome::Combined(total.clone()));
        }
        self.round.1 += 1;
        Stage::Joining
    }

    fn exchange(&self, level: u32, total: Contribution, earlier: Contribution, post: &mut Post) -> Stage {
        if let Some(mirror) = self.mirror(level) {
            post.send(mirror, Message::Collective(self.round, Step::Across(level), total.clone()));
        }
        Stage::Exchanging { level, total, earlier }
    }

    fn hand_out_prefixes(&mut self, mut earlier: Contribution, post: &mut Post) -> Stage {
        for (handle, (_, term)) in std::mem::take(&mut self.joined) {
            post.complete(handle, Outcome::Combined(earlier.clone()));
            earlier = earlier.combine(&term);
        }
        self.round.1 += 1;
        Stage::Joining
    }

    fn cube(&self) -> Cube {
        Cube::new(self.ranks.len() as u32)
    }

    fn mirror(&self, level: u32) -> Option<Rank> {
        self.cube().neighbour(self.position as Rank, level).map(|at| self.ranks[at as usize])
    }

    fn has(&self, step: Step) -> bool {
        self.heard.contains_key(&(self.round.1, step))
    }

    fn take(&mut self, step: Step) -> Contribution {
        self.heard.remove(&(self.round.1, step)).expect("checked by `has`")
    }
}

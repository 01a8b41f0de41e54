//! Barrier, broadcast, sum and prefix sum among the threads of some roles.
//!
//! The first three go up and down the tree of the members' ranks. The prefix sum exchanges totals
//! between the halves of ever larger sub-cubes. Only a complete half's total is ever used, so a
//! partial cube needs no care. Terms are added in an order that timing does not change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spidercube_topology::{Cube, Members, Rank};

use crate::call::{HandleId, Outcome};
use crate::message::Message;
use crate::plan::RoleSet;
use crate::post::Post;
use crate::tree::{Term, Tree, Wave};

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

impl Term for Contribution {
    fn add(&mut self, other: Self) {
        *self = std::mem::replace(self, Self::Mismatch).combine(&other);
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
    Up,
    Down,
    Across(u32),
}

/// This rank's part in the collectives of one set of roles.
pub(crate) struct Group {
    round: Round,
    ranks: Members,
    position: usize,
    tree: Tree,
    threads: usize,
    joined: BTreeMap<HandleId, (Reach, Contribution)>,
    wave: Wave<Contribution>,
    /// By round and level, since other ranks can be rounds ahead with prefix sums.
    halves: BTreeMap<(u64, u32), Contribution>,
    stage: Stage,
}

enum Stage {
    Joining,
    AwaitingTotal,
    Spoilt,
    Exchanging { level: u32, total: Contribution, earlier: Contribution },
}

impl Group {
    pub fn new(roles: RoleSet, ranks: Members, rank: Rank, threads: usize) -> Self {
        let position = ranks.position(rank).expect("only members take part");
        Self {
            round: (roles, 0),
            tree: Tree::new(&ranks, position),
            ranks,
            position,
            threads,
            joined: BTreeMap::new(),
            wave: Wave::default(),
            halves: BTreeMap::new(),
            stage: Stage::Joining,
        }
    }

    pub fn join(&mut self, handle: HandleId, reach: Reach, contribution: Contribution, post: &mut Post) {
        self.joined.insert(handle, (reach, contribution));
        self.proceed(post);
    }

    pub fn hear(&mut self, from: Rank, round: u64, step: Step, contribution: Contribution, post: &mut Post) {
        match step {
            _ if matches!(self.stage, Stage::Spoilt) => {}
            Step::Up => self.climb(from, contribution, post).into_iter().for_each(|next| self.stage = next),
            Step::Down => self.stage = self.announce(contribution, post),
            Step::Across(level) => drop(self.halves.insert((round, level), contribution)),
        }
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
                Stage::Exchanging { level, earlier, .. } if level == self.cube().dimension() => {
                    self.hand_out_prefixes(earlier, post)
                }
                Stage::Exchanging { level, total, earlier } if self.mirror(level).is_none() => {
                    self.exchange(level + 1, total, earlier, post)
                }
                Stage::Exchanging { level, total, earlier }
                    if self.halves.contains_key(&(self.round.1, level)) =>
                {
                    let other_half = self.halves.remove(&(self.round.1, level)).expect("it has come");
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
            Reach::Everyone => self.climb(post.rank, own, post).unwrap_or(Stage::AwaitingTotal),
            Reach::Earlier => {
                let earlier = own.zero();
                self.exchange(0, own, earlier, post)
            }
        }
    }

    /// Gives the next stage if this term completes the total.
    fn climb(&mut self, from: Rank, term: Contribution, post: &mut Post) -> Option<Stage> {
        let message = |sum| Message::Collective(self.round, Step::Up, sum);
        let total = self.wave.climb((from, term), &self.tree, message, post)?;
        Some(self.announce(total, post))
    }

    fn announce(&mut self, total: Contribution, post: &mut Post) -> Stage {
        self.tree.pass_down(&Message::Collective(self.round, Step::Down, total.clone()), post);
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
}

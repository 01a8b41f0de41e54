//! Finding out whether any part has a match, for calls that look once and for the end of a table.
//!
//! Questions travel to the root of the table's tree, where one sweep answers all that came before it
//! began. That sweep keeps to the tree, and its "none" counts if no rows have moved between parts since
//! the last one, as in a census. Only otherwise does it follow every edge that rows can take.

use std::collections::{BTreeMap, VecDeque};

use spidercube_topology::Rank;

use super::Table;
use super::kind::{Kind, Place};
use super::sweep::Purpose;
use crate::call::HandleId;
use crate::message::{Action, Findings, TableMessage};
use crate::post::Post;
use crate::predicate::Filter;

/// Who wants to know.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Looker {
    Call(HandleId),
    /// The root's search of a sealed table for its last matches.
    End,
    Rank(Rank),
}

#[derive(Default)]
struct Question {
    /// Oldest first, as their answers come.
    lookers: VecDeque<Looker>,
    /// The holder that the last sweep found in this rank's subtree.
    nearest: Option<Rank>,
}

#[derive(Default)]
pub(super) struct Probes {
    questions: BTreeMap<Filter, Question>,
    /// At the root: the most moves that any finished sweep has counted as received.
    moves_received: u64,
}

/// A sweep under way, as the root that began it remembers it.
pub(super) struct Probe {
    filter: Filter,
    lookers: usize,
    /// Unless it is thorough: the moves that had been received before it began.
    moves_received: Option<u64>,
}

impl Probes {
    pub fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.questions.keys()
    }

    pub fn note_nearest(&mut self, filter: &Filter, holder: Option<Rank>) {
        self.questions.get_mut(filter).into_iter().for_each(|question| question.nearest = holder);
    }
}

impl<K: Kind> Table<K> {
    pub(super) fn on_look(&mut self, from: Rank, filter: Filter, post: &mut Post) {
        // An answer must not overtake that to an earlier question.
        if !self.probes.questions.contains_key(&filter) && self.store.has_match(&self.plan, &filter, 0) {
            return self.send(from, TableMessage::Seen { filter, holder: Some(self.rank), looks: 1 }, post);
        }
        self.look(Looker::Rank(from), filter, post);
    }

    pub(super) fn look(&mut self, looker: Looker, filter: Filter, post: &mut Post) {
        let lookers = &mut self.probes.questions.entry(filter.clone()).or_default().lookers;
        lookers.push_back(looker);
        let is_first = lookers.len() == 1;
        let onward = match self.place(&filter) {
            Place::One(_) => None,
            Place::Everywhere if self.home != self.rank => Some(self.home),
            Place::Everywhere => self.tree.parent,
        };
        match onward {
            Some(rank) => self.send(rank, TableMessage::Look(filter), post),
            None if is_first => self.probe(filter, Some(self.probes.moves_received), post),
            None => {}
        }
    }

    fn probe(&mut self, filter: Filter, moves_received: Option<u64>, post: &mut Post) {
        let (lookers, is_thorough) = (self.probes.questions[&filter].lookers.len(), moves_received.is_none());
        let purpose = Purpose::Probe(Probe { filter: filter.clone(), lookers, moves_received });
        let sweep = self.new_sweep(filter, Action::Probe { is_thorough }, purpose, post);
        self.launch(sweep, post);
    }

    pub(super) fn on_probed(&mut self, probe: Probe, findings: &Findings, post: &mut Post) {
        let holder = findings.holders.first().copied();
        self.probes.moves_received = self.probes.moves_received.max(findings.moves.received);
        if holder.is_none() && probe.moves_received.is_some_and(|received| received != findings.moves.sent) {
            return self.probe(probe.filter, None, post);
        }
        let has_latecomers = self.probes.questions[&probe.filter].lookers.len() > probe.lookers;
        self.on_seen(&probe.filter, holder, probe.lookers, post);
        if has_latecomers {
            self.probe(probe.filter, Some(self.probes.moves_received), post);
        }
    }

    pub(super) fn on_seen(&mut self, filter: &Filter, holder: Option<Rank>, looks: usize, post: &mut Post) {
        let question = self.probes.questions.get_mut(filter).expect("an answer follows its question");
        let holder = holder.map(|holder| question.nearest.take().unwrap_or(holder));
        let answered: Vec<Looker> = question.lookers.drain(..looks).collect();
        if question.lookers.is_empty() {
            self.probes.questions.remove(filter);
        }
        let mut looks_by_rank = BTreeMap::<Rank, usize>::new();
        for looker in answered {
            match looker {
                Looker::Call(handle) => self.probed_for(handle, holder, post),
                Looker::End => self.probed_for_the_end(filter.clone(), holder, post),
                Looker::Rank(rank) => *looks_by_rank.entry(rank).or_default() += 1,
            }
        }
        for (rank, looks) in looks_by_rank {
            self.send(rank, TableMessage::Seen { filter: filter.clone(), holder, looks }, post);
        }
    }
}

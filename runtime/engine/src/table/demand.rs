//! Standing requests, and the end of the rows that they wait for.
//!
//! A request stands on an edge of the table's tree for as long as somebody behind that edge waits
//! with its filter, so equal requests merge and each reaches every part. A part with a match uses
//! the request up with an offer, which travels back to one waiting call.
//!
//! The request for any row at all is never withdrawn, only used up. In a farm somebody soon makes
//! it again, and withdrawing and renewing it would each time cross every part that is empty.

use std::collections::{BTreeMap, VecDeque};

use spidercube_topology::Rank;

use super::Table;
use super::fetch::Stage;
use super::kind::{Kind, Place};
use super::probe::Looker;
use crate::call::Time;
use crate::message::TableMessage;
use crate::post::Post;
use crate::predicate::Filter;

/// Between two searches of a sealed table for its last matches. The pause doubles each time.
const FIRST_RECHECK: Time = 1_000_000;
const LONGEST_RECHECK: Time = 32_000_000;
/// Exhausted filters are remembered, so that callers who finish late do not search again.
const EXHAUSTED_KEPT: usize = 32;

#[derive(Default)]
pub(super) struct Demand {
    /// The ranks whose request stands here, longest first.
    pub askers: Vec<Rank>,
    /// The ranks where this one's stands.
    pub told: Vec<Rank>,
    /// Whether there are askers, or a call waits here.
    is_active: bool,
    /// At the root, once the table is sealed: a search or watch is under way, or when the next is due.
    probing: bool,
    /// The part that keeps that watch, until it is told to stop.
    watcher: Option<Rank>,
    next_probe: Option<Time>,
    recheck: Time,
}

#[derive(Default)]
pub(super) struct Demands {
    pub standing: BTreeMap<Filter, Demand>,
    exhausted: VecDeque<Filter>,
    all_exhausted: bool,
    /// Who wants to hear when this part has no match left.
    watches: Vec<(Rank, Filter)>,
}

impl Demands {
    #[inline]
    pub fn anyone_waits(&self) -> bool {
        self.standing.values().any(|demand| demand.is_active)
    }

    pub fn is_standing(&self, filter: &Filter) -> bool {
        self.standing.get(filter).is_some_and(|demand| demand.is_active)
    }

    pub fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.standing.keys().chain(self.watches.iter().map(|(_, filter)| filter))
    }

    pub fn is_quiet(&self) -> bool {
        self.standing.values().all(|demand| demand.next_probe.is_none())
    }
}

impl<K: Kind> Table<K> {
    #[inline]
    pub(super) fn is_exhausted(&self, filter: &Filter) -> bool {
        self.demands.all_exhausted || self.demands.exhausted.contains(filter)
    }

    /// Brings this rank's requests for `filter` in line with who waits for it.
    pub(super) fn reconcile(&mut self, filter: &Filter, post: &mut Post) {
        let waits_here =
            self.fetches.iter().any(|call| call.stage == Stage::Standing && call.is_idle_for(filter));
        let (filter, mut demand) = match self.demands.standing.remove_entry(filter) {
            Some(entry) => entry,
            None if waits_here => (filter.clone(), Demand::default()),
            None => return,
        };
        let (onward, is_root) = self.onward(&filter);
        for rank in onward {
            let wanted = waits_here || demand.askers.iter().any(|&asker| asker != rank);
            if wanted && !demand.told.contains(&rank) {
                demand.told.push(rank);
                self.send(rank, TableMessage::Want(filter.clone()), post);
            } else if !wanted && !filter.is_all() && demand.told.contains(&rank) {
                demand.told.retain(|&told| told != rank);
                self.send(rank, TableMessage::Unwant(filter.clone()), post);
            }
        }
        demand.is_active = waits_here || !demand.askers.is_empty();
        if let Some(watcher) = demand.watcher.take_if(|_| !demand.is_active && !filter.is_all()) {
            self.send(watcher, TableMessage::Unwatch(filter.clone()), post);
        }
        if !demand.is_active && demand.told.is_empty() && !demand.probing {
            return;
        }
        let searches =
            is_root && demand.is_active && self.sealed && !demand.probing && demand.next_probe.is_none();
        demand.probing |= searches;
        self.demands.standing.insert(filter.clone(), demand);
        if searches {
            self.look(Looker::End, filter, post);
        }
        // A starving consumer ends the part's patience with its producers.
        self.offer_room(post);
    }

    /// Where a request goes from here, and whether this rank is where all of them meet.
    fn onward(&self, filter: &Filter) -> (Vec<Rank>, bool) {
        match self.place(filter) {
            Place::One(rank) if rank == self.rank => (Vec::new(), true),
            Place::One(rank) => (vec![rank], false),
            Place::Everywhere if self.home != self.rank => (vec![self.home], false),
            Place::Everywhere => (self.tree.edges().collect(), self.tree.parent.is_none()),
        }
    }

    pub(super) fn on_want(&mut self, from: Rank, filter: Filter, post: &mut Post) {
        if self.is_exhausted(&filter) {
            return self.send(from, TableMessage::Exhausted(filter), post);
        }
        if self.store.has_match(&self.plan, &filter, 0) {
            return self.send(from, TableMessage::Offer(filter, self.own_offer()), post);
        }
        let askers = &mut self.demands.standing.entry(filter.clone()).or_default().askers;
        if !askers.contains(&from) {
            askers.push(from);
        }
        self.reconcile(&filter, post);
    }

    pub(super) fn on_unwant(&mut self, from: Rank, filter: &Filter, post: &mut Post) {
        if let Some(demand) = self.demands.standing.get_mut(filter) {
            demand.askers.retain(|&asker| asker != from);
            self.reconcile(filter, post);
        }
    }

    /// The result of the root's search of a sealed table.
    pub(super) fn probed_for_the_end(&mut self, filter: Filter, holder: Option<Rank>, post: &mut Post) {
        let Some(holder) = holder else { return self.on_exhausted(self.rank, filter, post) };
        if let Some(demand) = self.demands.standing.get_mut(&filter) {
            demand.watcher = Some(holder);
            self.send(holder, TableMessage::Watch(filter.clone()), post);
            self.reconcile(&filter, post);
        }
    }

    pub(super) fn on_watch(&mut self, root: Rank, filter: Filter, post: &mut Post) {
        self.demands.watches.push((root, filter));
        self.report_run_outs(post);
    }

    pub(super) fn on_unwatch(&mut self, filter: &Filter, post: &mut Post) {
        if let Some(at) = self.demands.watches.iter().position(|(_, watched)| watched == filter) {
            self.end_watch(at, post);
        }
    }

    fn end_watch(&mut self, at: usize, post: &mut Post) {
        let (root, filter) = self.demands.watches.swap_remove(at);
        self.send(root, TableMessage::RunOut(filter), post);
    }

    #[inline]
    pub(super) fn report_run_outs(&mut self, post: &mut Post) {
        for at in (0..self.demands.watches.len()).rev() {
            if self.room.on_loan == 0 && !self.store.has_match(&self.plan, &self.demands.watches[at].1, 0) {
                self.end_watch(at, post);
            }
        }
    }

    pub(super) fn on_run_out(&mut self, filter: &Filter, post: &mut Post) {
        if let Some(demand) = self.demands.standing.get_mut(filter) {
            demand.recheck = (2 * demand.recheck).clamp(FIRST_RECHECK, LONGEST_RECHECK);
            (demand.probing, demand.watcher, demand.next_probe) = (false, None, post.timer(demand.recheck));
            self.reconcile(filter, post);
        }
    }

    pub(super) fn on_exhausted(&mut self, from: Rank, filter: Filter, post: &mut Post) {
        let demand = self.demands.standing.remove(&filter).unwrap_or_default();
        let mut listeners = demand.askers;
        if !self.is_exhausted(&filter) {
            if self.place(&filter) == Place::Everywhere {
                listeners.extend(&self.tree.children);
            }
            self.demands.exhausted.push_front(filter.clone());
            self.demands.exhausted.truncate(EXHAUSTED_KEPT);
        }
        listeners.sort_unstable();
        listeners.dedup();
        for rank in listeners.into_iter().filter(|&rank| rank != from) {
            self.send(rank, TableMessage::Exhausted(filter.clone()), post);
        }
        for rank in demand.told.into_iter().filter(|&rank| rank != from && !filter.is_all()) {
            self.send(rank, TableMessage::Unwant(filter.clone()), post);
        }
        if filter.is_all() && !std::mem::replace(&mut self.demands.all_exhausted, true) {
            for other in self.demands.standing.keys().cloned().collect::<Vec<_>>() {
                self.on_exhausted(self.rank, other, post);
            }
        }
        self.serve_idle_calls(post);
    }

    pub(super) fn reconcile_all(&mut self, post: &mut Post) {
        for filter in self.demands.standing.keys().cloned().collect::<Vec<_>>() {
            self.reconcile(&filter, post);
        }
    }

    pub(super) fn advance_demands(&mut self, post: &mut Post) {
        let fired = self.demands.standing.values_mut().map(|demand| post.fires(&mut demand.next_probe));
        if fired.fold(false, |any, fired| any | fired) {
            self.reconcile_all(post);
        }
    }
}

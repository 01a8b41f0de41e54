//! Visiting every matching row exactly once while rows move: `select`, `delete` and searches.
//!
//! A sweep is a snapshot after Chandy and Lamport (ACM TOCS 3, 1985). A part looks at its rows
//! when the first marker arrives and sends one along every edge on which rows can move. Rows that
//! then arrive on an edge ahead of its marker were in flight, and are looked at too.

use std::collections::BTreeMap;

use spidercube_topology::Rank;

use super::cursor::Pages;
use super::sync::Then;
use super::{Place, Table};
use crate::call::{HandleId, Limit, Outcome, Snapshot};
use crate::message::{Action, Errand, Findings, Message, Sweep, SweepId, TableMessage};
use crate::plan::Placement;
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::{Packed, Rows, SharedRow};

const EVERY_ROW: Limit = Limit::rows(usize::MAX);

/// What the rank that began a sweep does with the findings.
pub(super) enum Purpose {
    Fetch(HandleId),
    Exhaust(Filter),
    Select(HandleId),
    Snapshot(HandleId),
    Delete(HandleId),
}

struct Visit {
    sweep: Sweep,
    open_edges: Vec<Rank>,
    children_due: usize,
    deleted: u64,
    pages: Pages,
    needs_sorting: bool,
    has_match: bool,
    holders_below: Vec<Rank>,
}

#[derive(Default)]
pub(super) struct Sweeps {
    begun_here: BTreeMap<u64, Purpose>,
    visits: BTreeMap<SweepId, Visit>,
}

impl Table {
    pub fn select(&mut self, handle: HandleId, filter: Filter, post: &mut Post) {
        if self.plan.is_ordered() {
            return self.select_in_order(handle, filter, post);
        }
        let sweep = self.new_sweep(filter, Action::Select, Purpose::Select(handle), post);
        self.sync(Then::Sweep(sweep), post);
    }

    pub fn snapshot(&mut self, handle: HandleId, post: &mut Post) {
        let sweep = self.new_sweep(Filter::ALL, Action::Select, Purpose::Snapshot(handle), post);
        self.sync(Then::Sweep(sweep), post);
    }

    pub fn delete(&mut self, handle: HandleId, filter: Filter, post: &mut Post) {
        let sweep = self.new_sweep(filter, Action::Delete, Purpose::Delete(handle), post);
        self.sync(Then::Sweep(sweep), post);
    }

    pub(super) fn new_sweep(
        &mut self,
        filter: Filter,
        action: Action,
        purpose: Purpose,
        post: &mut Post,
    ) -> Sweep {
        let serial = post.next_serial();
        self.sweeps.begun_here.insert(serial, purpose);
        Sweep { id: (self.rank, serial), filter, action }
    }

    pub(super) fn launch(&mut self, sweep: Sweep, post: &mut Post) {
        if self.plan.is_ordered() && sweep.action == Action::Delete {
            let (start, errand) =
                (self.plan.span(&sweep.filter).start, Errand::Delete { serial: sweep.id.1, deleted: 0 });
            return self.set_out(&start, self.new_walk(sweep.filter, errand), post);
        }
        let first = match self.place(&sweep.filter) {
            // The first part puts all changes to a replicated table in one order.
            _ if self.plan.placement == Placement::Replicated && sweep.action == Action::Delete => {
                self.plan.parts[0]
            }
            Place::One(rank) => rank,
            Place::Everywhere => self.home,
        };
        self.send(first, TableMessage::Sweep(sweep), post);
    }

    pub(super) fn on_sweep(&mut self, sweep: Sweep, post: &mut Post) {
        if self.place(&sweep.filter) == Place::Everywhere {
            return self.on_marker(self.rank, sweep, post);
        }
        if sweep.action == Action::Delete {
            post.send_to_each(
                self.replicas_below(),
                &Message::Table(self.id, TableMessage::Erase(sweep.filter.clone())),
            );
        }
        let visit = self.visit_own_rows(sweep, post);
        let (origin, serial) = visit.sweep.id;
        let findings = self.findings(visit);
        self.send(origin, TableMessage::Found(serial, findings), post);
    }

    pub(super) fn on_erase(&mut self, filter: Filter, post: &mut Post) {
        self.remove_matches(&filter);
        self.report_run_outs(post);
        post.send_to_each(self.replicas_below(), &Message::Table(self.id, TableMessage::Erase(filter)));
    }

    pub(super) fn on_marker(&mut self, from: Rank, sweep: Sweep, post: &mut Post) {
        let mut visit = self.sweeps.visits.remove(&sweep.id).unwrap_or_else(|| {
            let open_edges = if self.rows_move || self.plan.is_ordered() {
                self.neighbours.clone()
            } else {
                self.tree.edges().collect()
            };
            post.send_to_each(&open_edges, &Message::Table(self.id, TableMessage::Marker(sweep.clone())));
            Visit { open_edges, children_due: self.tree.children.len(), ..self.visit_own_rows(sweep, post) }
        });
        visit.open_edges.retain(|&edge| edge != from);
        self.report_if_complete(visit, post);
    }

    fn visit_own_rows(&mut self, sweep: Sweep, post: &mut Post) -> Visit {
        let (mut deleted, mut pages, mut has_match) = (0, Pages::default(), false);
        match sweep.action {
            Action::Probe => {
                has_match = self.on_loan > 0 || self.store.has_match(&self.plan, &sweep.filter, 0)
            }
            Action::Select => self.store.read(&self.plan, &sweep.filter, EVERY_ROW, |row| pages.add(row)),
            Action::Delete => {
                deleted = self.remove_matches(&sweep.filter);
                self.after_removal(post);
            }
        }
        Visit {
            sweep,
            open_edges: Vec::new(),
            children_due: 0,
            deleted,
            pages,
            needs_sorting: false,
            has_match,
            holders_below: Vec::new(),
        }
    }

    pub(super) fn remove_matches(&mut self, filter: &Filter) -> u64 {
        let mut removed = Rows::default();
        self.store.take(&self.plan, filter, EVERY_ROW, &mut removed);
        removed.len() as u64
    }

    /// Shows rows from a neighbour to the sweeps that they were in flight for. Returns those left.
    pub(super) fn sweep_moved_rows(&mut self, from: Rank, mut share: Packed) -> Packed {
        for visit in self.sweeps.visits.values_mut().filter(|visit| visit.open_edges.contains(&from)) {
            let matches = |row: &SharedRow<'_>| visit.sweep.filter.matches(&self.plan.schema, row.bytes());
            let mut rows = Rows::from(share);
            match visit.sweep.action {
                Action::Probe => visit.has_match |= rows.iter().any(|row| matches(&row)),
                Action::Select => {
                    rows.iter().filter(matches).for_each(|row| visit.pages.add(row));
                    visit.needs_sorting = self.plan.is_ordered();
                }
                Action::Delete => {
                    let left: Rows = rows.iter().filter(|row| !matches(row)).collect();
                    visit.deleted += (rows.len() - left.len()) as u64;
                    rows = left;
                }
            }
            share = rows.pack();
        }
        share
    }

    pub(super) fn on_swept(&mut self, id: SweepId, findings: Findings, post: &mut Post) {
        let mut visit = self.sweeps.visits.remove(&id).expect("a child's marker precedes its report");
        visit.children_due -= 1;
        visit.deleted += findings.deleted;
        visit.holders_below.extend(findings.holders);
        self.report_if_complete(visit, post);
    }

    fn report_if_complete(&mut self, visit: Visit, post: &mut Post) {
        let id @ (origin, serial) = visit.sweep.id;
        if visit.children_due > 0 || !visit.open_edges.is_empty() {
            self.sweeps.visits.insert(id, visit);
            return;
        }
        let findings = self.findings(visit);
        match self.tree.parent {
            Some(parent) => self.send(parent, TableMessage::Swept(id, findings), post),
            None => self.send(origin, TableMessage::Found(serial, findings), post),
        }
    }

    fn findings(&mut self, visit: Visit) -> Findings {
        let mut holders = visit.holders_below;
        holders.extend((visit.has_match || !visit.pages.is_empty()).then_some(self.rank));
        if !visit.pages.is_empty() {
            let pages = if visit.needs_sorting { visit.pages.sorted(&self.plan) } else { visit.pages };
            self.cursors.keep(visit.sweep.id, pages);
        }
        // The highest bit in which two ranks differ is the level of the sub-cube that they share.
        holders.sort_unstable_by_key(|holder| holder ^ visit.sweep.id.0);
        if visit.sweep.action == Action::Probe {
            holders.truncate(1);
        }
        Findings { deleted: visit.deleted, holders }
    }

    pub(super) fn on_found(&mut self, from: Rank, serial: u64, findings: Findings, post: &mut Post) {
        match self.sweeps.begun_here.remove(&serial).expect("a sweep ends once") {
            Purpose::Fetch(handle) => self.probed_for(handle, findings.holders.first().copied(), post),
            Purpose::Exhaust(filter) => {
                self.probed_for_the_end(filter, findings.holders.first().copied(), post)
            }
            Purpose::Select(handle) => {
                let cursor =
                    self.open_snapshot(Snapshot { id: (self.rank, serial), holders: findings.holders }, post);
                post.complete(handle, Outcome::Cursor(cursor));
            }
            Purpose::Snapshot(handle) => {
                let mut holders = findings.holders;
                holders.sort_unstable();
                if self.plan.is_ordered() {
                    let in_sequence = self.plan.sequence.iter().map(|&part| self.plan.parts[part]);
                    holders = in_sequence.filter(|part| holders.binary_search(part).is_ok()).collect();
                }
                post.complete(handle, Outcome::Snapshot(Snapshot { id: (self.rank, serial), holders }));
            }
            Purpose::Delete(handle) => {
                self.counters.deleted_rows += findings.deleted;
                let outcome = Outcome::Deleted(findings.deleted);
                if self.plan.placement != Placement::Replicated {
                    return post.complete(handle, outcome);
                }
                self.mark_unsynced(from, post);
                self.sync(Then::Complete(handle, outcome), post);
            }
        }
    }
}

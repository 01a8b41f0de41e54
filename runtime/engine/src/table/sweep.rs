//! Visiting every matching row exactly once while rows move: `select`, `delete` and searches.
//!
//! A sweep is a snapshot after Chandy and Lamport (ACM TOCS 3, 1985). A part looks at its rows
//! when the first marker arrives and sends one along every edge on which rows can move. Rows that
//! then arrive on an edge ahead of its marker were in flight, and are looked at too.

use std::collections::BTreeMap;

use spidercube_topology::Rank;

use super::Table;
use super::cursor::Pages;
use super::kind::{Kind, Place};
use super::probe::Probe;
use super::sync::Then;
use crate::call::{HandleId, Limit, Outcome, Snapshot};
use crate::message::{Action, Findings, Message, Moves, Sweep, SweepId, TableMessage};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::{Packed, Rows, SharedRow};
use crate::tree::Wave;

const EVERY_ROW: Limit = Limit::rows(usize::MAX);

/// What the rank that began a sweep does with the findings.
pub(super) enum Purpose {
    Probe(Probe),
    Select(HandleId),
    Snapshot(HandleId),
    Delete(HandleId),
}

struct Visit {
    sweep: Sweep,
    open_edges: Vec<Rank>,
    moves: Moves,
    deleted: u64,
    pages: Pages,
    needs_sorting: bool,
    has_match: bool,
}

#[derive(Default)]
pub(super) struct Sweeps {
    begun_here: BTreeMap<u64, Purpose>,
    /// Those that still await markers, and the waves that bring the findings up.
    visits: BTreeMap<SweepId, Visit>,
    waves: BTreeMap<SweepId, (Sweep, Wave<Findings>)>,
    /// To and from other parts.
    moves: Moves,
}

impl<K: Kind> Table<K> {
    pub fn select(&mut self, handle: HandleId, filter: Filter, post: &mut Post) {
        K::select(self, handle, filter, post);
    }

    pub(super) fn select_by_sweep(&mut self, handle: HandleId, filter: Filter, post: &mut Post) {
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
        let first = match self.place(&sweep.filter) {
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
            K::on_delete(self, &sweep.filter, post);
        }
        let (origin, serial) = sweep.id;
        let visit = self.visit_own_rows(sweep, post);
        let findings = self.findings(visit);
        self.send(origin, TableMessage::Found(serial, findings), post);
    }

    pub(super) fn on_marker(&mut self, from: Rank, sweep: Sweep, post: &mut Post) {
        let id = sweep.id;
        let mut visit = self.sweeps.visits.remove(&id).unwrap_or_else(|| {
            let open_edges = self.spread(from, &sweep, post);
            self.sweeps.waves.insert(id, (sweep.clone(), Wave::default()));
            Visit { open_edges, ..self.visit_own_rows(sweep, post) }
        });
        visit.open_edges.retain(|&edge| edge != from);
        if visit.open_edges.is_empty() {
            let findings = self.findings(visit);
            self.on_swept(self.rank, id, findings, post);
        } else {
            self.sweeps.visits.insert(id, visit);
        }
    }

    /// Sends markers on, and gives the edges on which they will come. A tree alone brings a part just one.
    fn spread(&self, from: Rank, sweep: &Sweep, post: &mut Post) -> Vec<Rank> {
        let marker = Message::Table(self.id, TableMessage::Marker(sweep.clone()));
        let neighbours = self.kind.neighbours();
        if neighbours.is_empty() || sweep.action == (Action::Probe { is_thorough: false }) {
            self.tree.edges().filter(|&edge| edge != from).for_each(|edge| post.send(edge, marker.clone()));
            return Vec::new();
        }
        let others = self.tree.edges().filter(|edge| !neighbours.contains(edge));
        let edges: Vec<Rank> = others.chain(neighbours.iter().copied()).collect();
        post.send_to_each(&edges, &marker);
        edges
    }

    fn visit_own_rows(&mut self, sweep: Sweep, post: &mut Post) -> Visit {
        let (mut deleted, mut pages, mut has_match) = (0, Pages::default(), false);
        match sweep.action {
            Action::Probe { .. } => {
                has_match = self.room.on_loan > 0 || self.store.has_match(&self.plan, &sweep.filter, 0)
            }
            Action::Select => self.store.read(&self.plan, &sweep.filter, EVERY_ROW, |row| pages.add(row)),
            Action::Delete => {
                deleted = self.remove_matches(&sweep.filter);
                self.after_removal(post);
            }
        }
        let moves = self.sweeps.moves;
        Visit { sweep, open_edges: Vec::new(), moves, deleted, pages, needs_sorting: false, has_match }
    }

    pub(super) fn remove_matches(&mut self, filter: &Filter) -> u64 {
        let mut removed = Rows::default();
        self.store.take(&self.plan, filter, EVERY_ROW, &mut removed);
        removed.len() as u64
    }

    /// Sends rows that stay in the table to a neighbour's part.
    pub(super) fn move_rows(&mut self, to: Rank, message: TableMessage, rows: Packed, post: &mut Post) {
        self.sweeps.moves.sent += u64::from(!rows.is_empty());
        self.send_rows(to, message, rows, post);
    }

    /// Shows rows from a neighbour to the sweeps that they were in flight for. Returns those left.
    pub(super) fn sweep_moved_rows(&mut self, from: Rank, mut share: Packed) -> Packed {
        self.sweeps.moves.received += u64::from(!share.is_empty());
        for visit in self.sweeps.visits.values_mut().filter(|visit| visit.open_edges.contains(&from)) {
            let matches = |row: &SharedRow<'_>| visit.sweep.filter.matches(&self.plan.schema, row.bytes());
            let mut rows = Rows::from(share);
            match visit.sweep.action {
                Action::Probe { .. } => visit.has_match |= rows.iter().any(|row| matches(&row)),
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

    fn findings(&mut self, visit: Visit) -> Findings {
        let holders = Vec::from_iter((visit.has_match || !visit.pages.is_empty()).then_some(self.rank));
        if !visit.pages.is_empty() {
            let pages = if visit.needs_sorting { visit.pages.sorted(&self.plan) } else { visit.pages };
            self.cursors.keep(visit.sweep.id, pages);
        }
        Findings { deleted: visit.deleted, holders, moves: visit.moves }
    }

    pub(super) fn on_swept(&mut self, from: Rank, id: SweepId, findings: Findings, post: &mut Post) {
        let (_, wave) = self.sweeps.waves.get_mut(&id).expect("a marker precedes every report");
        let Some(mut sum) = wave.add(from, findings, &self.tree) else { return };
        let (sweep, _) = self.sweeps.waves.remove(&id).expect("it has just been used");
        // The highest bit in which two ranks differ is the level of the sub-cube that they share.
        if matches!(sweep.action, Action::Probe { .. }) {
            sum.holders = Vec::from_iter(sum.holders.into_iter().min_by_key(|holder| holder ^ self.rank));
            self.probes.note_nearest(&sweep.filter, sum.holders.first().copied());
        }
        let message = |sum| Message::Table(self.id, TableMessage::Swept(id, sum));
        if let Some(mut total) = self.tree.pass_up(sum, message, post) {
            total.holders.sort_unstable_by_key(|holder| holder ^ id.0);
            self.send(id.0, TableMessage::Found(id.1, total), post);
        }
    }

    pub(super) fn on_found(&mut self, from: Rank, serial: u64, findings: Findings, post: &mut Post) {
        match self.sweeps.begun_here.remove(&serial).expect("a sweep ends once") {
            Purpose::Probe(probe) => self.on_probed(probe, &findings, post),
            Purpose::Select(handle) => {
                let cursor =
                    self.open_snapshot(Snapshot { id: (self.rank, serial), holders: findings.holders }, post);
                post.complete(handle, Outcome::Cursor(cursor));
            }
            Purpose::Snapshot(handle) => {
                let mut holders = findings.holders;
                holders.sort_unstable();
                if !self.plan.sequence.is_empty() {
                    let in_sequence = self.plan.sequence.iter().map(|&part| self.plan.parts[part]);
                    holders = in_sequence.filter(|part| holders.binary_search(part).is_ok()).collect();
                }
                post.complete(handle, Outcome::Snapshot(Snapshot { id: (self.rank, serial), holders }));
            }
            Purpose::Delete(handle) => {
                self.counters.deleted_rows += findings.deleted;
                let outcome = Outcome::Deleted(findings.deleted);
                if !K::IS_COPIED {
                    return post.complete(handle, outcome);
                }
                self.mark_unsynced(from, post);
                self.sync(Then::Complete(handle, outcome), post);
            }
        }
    }
}

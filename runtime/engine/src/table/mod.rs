//! One table as one rank sees it.
//!
//! A table is a queue, keyed, replicated or ordered, and each [`Kind`] has a module. The other modules
//! are the parts of the protocol that all kinds share.

mod any;
mod cursor;
mod demand;
mod fetch;
mod insert;
mod keyed;
mod kind;
mod offer;
mod ordered;
mod probe;
mod queue;
mod replicated;
mod room;
mod store;
mod sweep;
mod sync;

use std::sync::Arc;

use spidercube_topology::Rank;

pub(crate) use any::AnyTable;
pub use insert::BATCH_BYTES;

use crate::call::{Counters, Limit, Time, Wait};
use crate::message::{Message, Moves, TableMessage};
use crate::plan::{TableId, TablePlan};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::Packed;
use crate::tree::Tree;
use kind::{Kind, Place};

pub(crate) struct Table<K> {
    kind: K,
    id: TableId,
    rank: Rank,
    plan: Arc<TablePlan>,
    /// Its place among the parts, if it holds one, and in their tree.
    position: Option<usize>,
    tree: Tree,
    /// This rank if it holds a part, and otherwise the nearest that does.
    home: Rank,
    sealed: bool,
    abandoned: bool,
    store: store::Store,
    room: room::Room,
    outbox: insert::Outbox,
    syncs: sync::Syncs,
    fetches: Vec<fetch::Fetching>,
    demands: demand::Demands,
    offers: offer::Offers,
    probes: probe::Probes,
    sweeps: sweep::Sweeps,
    cursors: cursor::Cursors,
    /// Between any two ranks.
    moves: Moves,
    counters: Counters,
}

impl<K: Kind> Table<K> {
    fn new(kind: K, id: TableId, plan: Arc<TablePlan>, rank: Rank, hosts: &[u32]) -> Self {
        let (parts, position) = (&plan.parts, plan.parts.position(rank));
        let after = parts.partition_point(|&part| part < rank);
        let beside = parts[after.saturating_sub(1)..parts.len().min(after + 1)].iter().copied();
        let distance = |&part: &Rank| (hosts[part as usize] != hosts[rank as usize], part ^ rank);
        Self {
            kind,
            id,
            rank,
            position,
            tree: position.map(|at| Tree::new(parts, at)).unwrap_or_default(),
            home: beside.min_by_key(distance).expect("a table has a part"),
            sealed: false,
            abandoned: false,
            store: store::Store::new(&plan),
            room: position.map(|at| room::Room::new(&plan, at)).unwrap_or_default(),
            outbox: insert::Outbox::default(),
            syncs: sync::Syncs::default(),
            fetches: Vec::new(),
            demands: demand::Demands::default(),
            offers: offer::Offers::default(),
            probes: probe::Probes::default(),
            sweeps: sweep::Sweeps::default(),
            cursors: cursor::Cursors::default(),
            moves: Moves::default(),
            counters: Counters::default(),
            plan,
        }
    }

    pub fn receive(&mut self, from: Rank, message: TableMessage, rows: Packed, post: &mut Post) {
        self.moves.received += u64::from(!rows.is_empty());
        match message {
            TableMessage::Insert => self.on_insert(from, rows, post),
            // Sealing voided all credit.
            TableMessage::Ask { .. } | TableMessage::Return(_) if self.sealed => {}
            TableMessage::Ask { need, returned, epoch } => self.on_ask(from, need, returned, epoch, post),
            TableMessage::Return(bytes) => self.on_return(from, bytes, post),
            TableMessage::Credit(bytes) => self.on_credit(from, bytes, post),
            TableMessage::Recall => self.on_recall(from, post),
            TableMessage::Fits { ticket, need } => self.on_fits(from, ticket, need, post),
            TableMessage::Verdict { ticket, fits } => self.on_verdict(ticket, fits, post),
            TableMessage::Sync(serial) => self.on_sync(from, serial, post),
            TableMessage::Synced(serial) => self.on_synced(serial, post),
            TableMessage::Take(handle, fetch) => self.on_take(from, handle, &fetch, post),
            TableMessage::Taken(handle) => self.on_taken(from, handle, rows, post),
            TableMessage::Want(filter) => self.on_want(from, filter, post),
            TableMessage::Unwant(filter) => self.on_unwant(from, &filter, post),
            TableMessage::Offer(filter, offer) => self.on_offer(from, filter, offer, post),
            TableMessage::Watch(filter) => self.on_watch(from, filter, post),
            TableMessage::Unwatch(filter) => self.on_unwatch(&filter, post),
            TableMessage::RunOut(filter) => self.on_run_out(&filter, post),
            TableMessage::Exhausted(filter) => self.on_exhausted(from, filter, post),
            TableMessage::Look(filter) => self.on_look(from, filter, post),
            TableMessage::Seen { filter, holder, looks } => self.on_seen(&filter, holder, looks, post),
            TableMessage::Sweep(sweep) => self.on_sweep(sweep, post),
            TableMessage::Marker(sweep) => self.on_marker(from, sweep, post),
            TableMessage::Swept(id, findings) => self.on_swept(from, id, findings, post),
            TableMessage::Found(serial, findings) => self.on_found(from, serial, findings, post),
            TableMessage::Pull(id, cursor) => self.on_pull(from, id, cursor, post),
            TableMessage::Page { serial, last } => self.on_page(serial, rows.into(), last, post),
            TableMessage::Release(id) => self.on_release(id),
            TableMessage::Queue(_) | TableMessage::Replicated(_) | TableMessage::Ordered(_) => {
                K::receive(self, from, message, rows, post)
            }
        }
    }

    fn on_insert(&mut self, producer: Rank, rows: Packed, post: &mut Post) {
        K::on_insert(self, &rows, post);
        let (first, charged_before) = (self.store.end(), self.store.charged);
        self.store_rows(rows, false);
        self.credit_spent(producer, self.store.charged - charged_before);
        self.announce_rows(first, post);
        self.offer_room(post);
        K::on_resize(self, post);
    }

    fn land(&mut self, rows: Packed, stolen: bool, post: &mut Post) {
        let first = self.store.end();
        self.store_rows(rows, stolen);
        self.announce_rows(first, post);
    }

    fn store_rows(&mut self, rows: Packed, stolen: bool) {
        self.store.add(&self.plan, rows, stolen);
        self.counters.peak_bytes = self.counters.peak_bytes.max(self.store.charged);
    }

    /// Tells whoever waits about the rows from position `first` on, this rank's own callers first.
    fn announce_rows(&mut self, first: u64, post: &mut Post) {
        self.serve_idle_calls(post);
        self.offer_new_rows(first, post);
    }

    /// Called whenever rows may have left this part.
    #[inline]
    fn after_removal(&mut self, post: &mut Post) {
        self.offer_room(post);
        self.report_run_outs(post);
        K::on_resize(self, post);
    }

    #[inline]
    fn place(&self, filter: &Filter) -> Place {
        if self.plan.parts.len() == 1 { Place::One(self.home) } else { K::place(self, filter) }
    }

    fn send(&self, to: Rank, message: TableMessage, post: &mut Post) {
        post.send(to, Message::Table(self.id, message));
    }

    fn send_rows(&mut self, to: Rank, message: TableMessage, rows: Packed, post: &mut Post) {
        self.moves.sent += u64::from(!rows.is_empty());
        post.send_rows(to, Message::Table(self.id, message), rows);
    }

    /// Every producer has closed, and all their rows have arrived.
    pub fn seal(&mut self, post: &mut Post) {
        self.sealed = true;
        self.room.seal();
        self.reconcile_all(post);
        K::on_credit_back(self, post);
    }

    /// It is empty everywhere, and nobody is left who could insert.
    pub fn drain(&mut self, post: &mut Post) {
        self.on_exhausted(self.tree.parent.unwrap_or(self.rank), Filter::ALL, post);
        self.seal(post);
    }

    pub fn advance(&mut self, post: &mut Post) {
        self.advance_outbox(post);
        self.advance_fetches(post);
        self.advance_demands(post);
        self.advance_offers(post);
        K::advance(self, post);
        if post.fires(&mut self.room.timer) {
            self.lend_whatever_fits(post);
        }
    }

    /// Whether only a message or a caller can make it do anything.
    pub fn is_quiet(&self) -> bool {
        self.outbox.is_quiet()
            && self.room.timer.is_none()
            && self.kind.is_quiet()
            && self.demands.is_quiet()
            && self.offers.is_quiet()
            && self.fetches.iter().all(|call| call.wait == Wait::Forever)
    }

    /// Whether its part holds enough for a call with this limit, if all rows match.
    #[inline]
    pub fn holds(&self, limit: Limit) -> bool {
        self.store.rows >= limit.rows as u64 || self.store.charged >= limit.bytes as u64
    }

    pub fn is_empty_here(&self) -> bool {
        self.store.rows == 0 && self.room.on_loan == 0 && !self.outbox.has_batches()
    }

    pub fn has_forgotten_predicates(&self) -> bool {
        self.demands.filters().all(Filter::is_all) && self.probes.filters().next().is_none()
    }

    #[inline]
    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    pub fn moves(&self) -> Moves {
        self.moves
    }

    pub fn counters(&self) -> Counters {
        Counters { held_rows: self.store.rows, ..self.counters.clone() }
    }

    #[inline]
    pub fn add_waiting(&mut self, waited: Time) {
        self.counters.waited_ns += waited;
    }

    pub fn peak_bytes(&self) -> u64 {
        let edges = size_of_val(&self.tree.children[..]) + size_of_val(self.kind.neighbours());
        self.counters.peak_bytes + (edges + self.outbox.bytes() + self.room.bytes()) as u64
    }
}

//! One table as one rank sees it. Each file beside this one is a part of its protocol.

mod cursor;
mod demand;
mod fetch;
mod insert;
mod loan;
mod offer;
mod ordered;
mod room;
mod steal;
mod store;
mod sweep;
mod sync;

use std::sync::Arc;

use spidercube_topology::{Cube, Rank};

pub use insert::BATCH_BYTES;

use crate::call::{Counters, Limit, Wait};
use crate::message::{Message, TableMessage};
use crate::plan::{Placement, TableId, TablePlan};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::Packed;
use crate::tree::Tree;

/// Where the rows that match a filter can be.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    One(Rank),
    Everywhere,
}

/// Messages that carry this table's rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moves {
    pub sent: u64,
    pub received: u64,
}

pub(crate) struct Table {
    id: TableId,
    rank: Rank,
    pub plan: Arc<TablePlan>,
    /// This rank if it holds a part, and otherwise the nearest that does.
    home: Rank,
    /// Its place among the parts. Neighbours on its own host come first.
    tree: Tree,
    neighbours: Vec<Rank>,
    rows_move: bool,
    /// The link by which it inserts into its own part.
    own_link: Option<usize>,
    pub sealed: bool,
    abandoned: bool,
    /// Whether producers insert into this part, and not only thieves' shares land in it.
    is_fed: bool,
    store: store::Store,
    /// The room of the rows that callers may put back.
    on_loan: u64,
    room: room::Room,
    outbox: insert::Outbox,
    syncs: sync::Syncs,
    fetches: Vec<fetch::Fetching>,
    hunt: Option<steal::Hunt>,
    demands: demand::Demands,
    offers: offer::Offers,
    sweeps: sweep::Sweeps,
    cursors: cursor::Cursors,
    ordered: ordered::Ordered,
    pub moves: Moves,
    pub counters: Counters,
}

impl Table {
    pub fn new(id: TableId, plan: Arc<TablePlan>, rank: Rank, hosts: &[u32]) -> Self {
        let parts = &plan.parts;
        let position = parts.binary_search(&rank);
        let elsewhere = |other: Rank| hosts[other as usize] != hosts[rank as usize];
        let home = match position {
            Ok(_) => rank,
            Err(after) => {
                let beside = &parts[after.saturating_sub(1)..parts.len().min(after + 1)];
                *beside
                    .iter()
                    .min_by_key(|&&part| (elsewhere(part), part ^ rank))
                    .expect("a table has a part")
            }
        };
        let cube = Cube::new(parts.len() as u32);
        let mut neighbours: Vec<Rank> = position
            .iter()
            .flat_map(|&at| cube.neighbours(at as Rank))
            .map(|at| parts[at as usize])
            .collect();
        neighbours.sort_by_key(|&neighbour| elsewhere(neighbour));
        let producer = plan.producer_ranks.binary_search(&rank).ok();
        let own_link = match plan.placement {
            Placement::Local => Some(0),
            Placement::Replicated => position.ok().filter(|&at| at == 0),
            Placement::RoundRobin | Placement::Hash(_) | Placement::Ordered => position.ok(),
        };
        Self {
            id,
            rank,
            home,
            tree: position.map(|at| Tree::new(parts.len(), at, |at| parts[at])).unwrap_or_default(),
            rows_move: matches!(plan.placement, Placement::RoundRobin | Placement::Local)
                && !neighbours.is_empty(),
            neighbours,
            own_link: own_link.filter(|_| producer.is_some()),
            sealed: false,
            abandoned: false,
            is_fed: false,
            store: store::Store::new(&plan),
            on_loan: 0,
            room: position.map(|_| room::Room::new(&plan, rank)).unwrap_or_default(),
            outbox: producer.map(|at| insert::Outbox::new(&plan, at)).unwrap_or_default(),
            syncs: sync::Syncs::default(),
            fetches: Vec::new(),
            hunt: None,
            demands: demand::Demands::default(),
            offers: offer::Offers::default(),
            sweeps: sweep::Sweeps::default(),
            cursors: cursor::Cursors::default(),
            ordered: ordered::Ordered::new(&plan, rank),
            moves: Moves::default(),
            counters: Counters::default(),
            plan,
        }
    }

    pub fn receive(&mut self, from: Rank, message: TableMessage, rows: Packed, post: &mut Post) {
        self.moves.received += u64::from(!rows.is_empty());
        match message {
            TableMessage::Insert => self.on_insert(from, rows, post),
            TableMessage::Copy => self.on_copy(rows, post),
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
            TableMessage::Erase(filter) => self.on_erase(filter, post),
            TableMessage::Take(handle, fetch) => self.on_take(from, handle, &fetch, post),
            TableMessage::Taken(handle) => self.on_taken(from, handle, rows, post),
            TableMessage::Steal { filter, room, hungry } => self.on_steal(from, &filter, room, hungry, post),
            TableMessage::Share => self.on_share(from, rows, post),
            TableMessage::Want(filter) => self.on_want(from, filter, post),
            TableMessage::Unwant(filter) => self.on_unwant(from, &filter, post),
            TableMessage::Offer(filter, offer) => self.on_offer(from, filter, offer, post),
            TableMessage::Watch(filter) => self.on_watch(from, filter, post),
            TableMessage::Unwatch(filter) => self.on_unwatch(&filter, post),
            TableMessage::RunOut(filter) => self.on_run_out(&filter, post),
            TableMessage::Exhausted(filter) => self.on_exhausted(from, filter, post),
            TableMessage::Sweep(sweep) => self.on_sweep(sweep, post),
            TableMessage::Marker(sweep) => self.on_marker(from, sweep, post),
            TableMessage::Swept(id, findings) => self.on_swept(id, findings, post),
            TableMessage::Found(serial, findings) => self.on_found(from, serial, findings, post),
            TableMessage::Pull(id, cursor) => self.on_pull(from, id, cursor, post),
            TableMessage::Page { serial, last } => self.on_page(serial, rows.into(), last, post),
            TableMessage::Release(id) => self.on_release(id),
            TableMessage::Ordered(message) => self.receive_ordered(from, message, rows, post),
        }
    }

    fn on_insert(&mut self, producer: Rank, rows: Packed, post: &mut Post) {
        self.copy_to_replicas(&rows, post);
        let (first, charged_before) = (self.store.end(), self.store.charged);
        self.store_rows(rows, false);
        self.credit_spent(producer, self.store.charged - charged_before);
        self.announce_rows(first, post);
        self.offer_room(post);
        self.watch_balance(post);
    }

    fn on_copy(&mut self, rows: Packed, post: &mut Post) {
        self.copy_to_replicas(&rows, post);
        self.land(rows, false, post);
    }

    fn copy_to_replicas(&mut self, rows: &Packed, post: &mut Post) {
        for replica in self.replicas_below().to_vec() {
            self.send_rows(replica, TableMessage::Copy, rows.clone(), post);
        }
    }

    fn replicas_below(&self) -> &[Rank] {
        if self.plan.placement == Placement::Replicated { &self.tree.children } else { &[] }
    }

    fn land(&mut self, rows: Packed, stolen: bool, post: &mut Post) {
        let first = self.store.end();
        self.store_rows(rows, stolen);
        self.announce_rows(first, post);
    }

    fn store_rows(&mut self, rows: Packed, stolen: bool) {
        self.store.add(&self.plan, rows, stolen);
        self.is_fed = !stolen;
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
        self.watch_balance(post);
    }

    #[inline]
    fn place(&self, filter: &Filter) -> Place {
        match self.plan.placement {
            _ if self.plan.parts.len() == 1 => Place::One(self.home),
            Placement::Replicated => Place::One(self.home),
            Placement::Hash(column) => filter
                .only_hash(column)
                .map_or(Place::Everywhere, |hash| Place::One(self.plan.parts[self.plan.owner_of_hash(hash)])),
            Placement::RoundRobin | Placement::Local | Placement::Ordered => Place::Everywhere,
        }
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
        self.carry_on_round(post);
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
        self.advance_round(post);
        if post.fires(&mut self.room.timer) {
            self.lend_whatever_fits(post);
        }
    }

    /// Whether only a message or a caller can make it do anything.
    pub fn is_quiet(&self) -> bool {
        self.outbox.is_quiet()
            && self.room.timer.is_none()
            && !self.has_round_timer()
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
        self.store.rows == 0 && self.on_loan == 0 && !self.outbox.has_batches()
    }

    pub fn has_forgotten_predicates(&self) -> bool {
        self.demands.filters().all(Filter::is_all)
    }

    pub fn held_rows(&self) -> u64 {
        self.store.rows
    }
}

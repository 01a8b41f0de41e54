//! The producers that wait for room in a part, each with the charge of its row.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use spidercube_topology::Rank;

/// No operation passes over all of them, since a part can have thousands.
#[derive(Default)]
pub(super) struct Asks {
    by_ticket: BTreeMap<u64, (Rank, u64)>,
    by_need: BTreeSet<(u64, u64)>,
    tickets: FxHashMap<Rank, u64>,
    issued: u64,
}

impl Asks {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_ticket.is_empty()
    }

    /// A producer that asks again keeps its place.
    pub fn add(&mut self, producer: Rank, need: u64) {
        self.issued += 1;
        let ticket = self.remove(producer).unwrap_or(self.issued);
        self.tickets.insert(producer, ticket);
        self.by_ticket.insert(ticket, (producer, need));
        self.by_need.insert((need, ticket));
    }

    /// Gives the ticket that it had.
    #[inline]
    pub fn remove(&mut self, producer: Rank) -> Option<u64> {
        let ticket = self.tickets.remove(&producer)?;
        let (_, need) = self.by_ticket.remove(&ticket)?;
        self.by_need.remove(&(need, ticket));
        Some(ticket)
    }

    pub fn oldest(&self) -> Option<(Rank, u64)> {
        self.by_ticket.values().next().copied()
    }

    /// The oldest if that fits into `room`, and otherwise the smallest if that does.
    pub fn next_within(&self, room: u64) -> Option<(Rank, u64)> {
        let smallest = self.by_need.first().map(|(_, ticket)| self.by_ticket[ticket]);
        self.oldest().into_iter().chain(smallest).find(|&(_, need)| need <= room)
    }

    pub fn smallest_need(&self) -> Option<u64> {
        self.by_need.first().map(|&(need, _)| need)
    }

    pub fn largest_need(&self) -> Option<u64> {
        self.by_need.last().map(|&(need, _)| need)
    }

    pub fn into_producers(self) -> impl Iterator<Item = Rank> {
        self.by_ticket.into_values().map(|(producer, _)| producer)
    }
}

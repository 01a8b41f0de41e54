//! Queues, whose rows can be anywhere: producers deal them out or keep them, and neighbours steal them.

mod dealer;
mod loan;
mod steal;

use spidercube_topology::{Cube, Rank};

pub(crate) use dealer::Dealer;

use super::Table;
use super::kind::Kind;
use crate::message::{QueueMessage, TableMessage};
use crate::plan::{Placement, TablePlan};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::Packed;

pub(crate) struct Queue {
    /// A producer has one unless all its rows go to one part.
    dealer: Option<Dealer>,
    /// On the cube over the parts, with those on this host first.
    neighbours: Vec<Rank>,
    hunt: Option<steal::Hunt>,
}

impl Queue {
    pub fn new(plan: &TablePlan, rank: Rank, hosts: &[u32]) -> Self {
        let (parts, cube) = (&plan.parts, Cube::new(plan.parts.len() as u32));
        let around = parts.position(rank).into_iter().flat_map(|at| cube.neighbours(at as Rank));
        let mut neighbours: Vec<Rank> = around.map(|at| parts[at as usize]).collect();
        neighbours.sort_by_key(|&other| hosts[other as usize] != hosts[rank as usize]);
        let deals = plan.placement == Placement::RoundRobin && parts.len() > 1;
        let producer = plan.producer_ranks.position(rank).filter(|_| deals);
        Self { dealer: producer.map(|producer| Dealer::new(plan, producer)), neighbours, hunt: None }
    }
}

impl Kind for Queue {
    #[inline]
    fn part_for(table: &Table<Self>, _: &[u8]) -> usize {
        table.kind.dealer.as_ref().map_or(table.position.unwrap_or(0), Dealer::turn)
    }

    fn receive(table: &mut Table<Self>, from: Rank, message: TableMessage, rows: Packed, post: &mut Post) {
        match message {
            TableMessage::Queue(QueueMessage::Steal { filter, room, hungry }) => {
                table.on_steal(from, &filter, room, hungry, post)
            }
            TableMessage::Queue(QueueMessage::Share) => table.on_share(from, rows, post),
            _ => unreachable!("a table of another kind sent {message:?}"),
        }
    }

    fn neighbours(&self) -> &[Rank] {
        &self.neighbours
    }

    #[inline]
    fn dealer(&self) -> Option<&Dealer> {
        self.dealer.as_ref()
    }

    #[inline]
    fn dealer_mut(&mut self) -> Option<&mut Dealer> {
        self.dealer.as_mut()
    }

    fn hunt(table: &mut Table<Self>, filter: &Filter, post: &mut Post) -> bool {
        table.start_hunt(filter, post)
    }

    fn on_lead(table: &mut Table<Self>, holder: Rank, filter: Filter, post: &mut Post) {
        table.steal_spare_rows(holder, filter, post);
    }
}

//! Replicated tables. The first part puts all changes in one order, and they run down the tree.

use spidercube_topology::Rank;

use super::Table;
use super::kind::{Kind, Place};
use crate::message::{Message, ReplicatedMessage, Sweep, TableMessage};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::Packed;

pub(crate) struct Replicated;

impl Kind for Replicated {
    const IS_COPIED: bool = true;

    #[inline]
    fn part_for(_: &Table<Self>, _: &[u8]) -> usize {
        0
    }

    #[inline]
    fn place(table: &Table<Self>, _: &Filter) -> Place {
        Place::One(table.home)
    }

    fn receive(table: &mut Table<Self>, _: Rank, message: TableMessage, rows: Packed, post: &mut Post) {
        match message {
            TableMessage::Replicated(ReplicatedMessage::Copy) => {
                Self::on_insert(table, &rows, post);
                table.land(rows, false, post);
            }
            TableMessage::Replicated(ReplicatedMessage::Erase(filter)) => {
                Self::on_delete(table, &filter, post);
                table.remove_matches(&filter);
                table.report_run_outs(post);
            }
            _ => unreachable!("a table of another kind sent {message:?}"),
        }
    }

    fn on_insert(table: &mut Table<Self>, rows: &Packed, post: &mut Post) {
        for replica in table.tree.children.clone() {
            table.send_rows(replica, TableMessage::Replicated(ReplicatedMessage::Copy), rows.clone(), post);
        }
    }

    fn delete(table: &mut Table<Self>, sweep: Sweep, post: &mut Post) {
        table.send(table.plan.parts[0], TableMessage::Sweep(sweep), post);
    }

    fn on_delete(table: &mut Table<Self>, filter: &Filter, post: &mut Post) {
        let erase = TableMessage::Replicated(ReplicatedMessage::Erase(filter.clone()));
        table.tree.pass_down(&Message::Table(table.id, erase), post);
    }
}

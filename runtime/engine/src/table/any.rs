//! A table of whichever kind its placement makes it.

use std::sync::Arc;

use spidercube_topology::Rank;

use super::Table;
use super::keyed::Keyed;
use super::ordered::Ordered;
use super::queue::Queue;
use super::replicated::Replicated;
use crate::call::{Counters, CursorId, Fetch, HandleId, Limit, Snapshot, Time, Wait};
use crate::message::{Moves, TableMessage};
use crate::plan::{Placement, TableId, TablePlan};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::{Packed, Rows};

pub(crate) enum AnyTable {
    Queue(Table<Queue>),
    Keyed(Table<Keyed>),
    Replicated(Table<Replicated>),
    Ordered(Table<Ordered>),
}

macro_rules! for_every_kind {
    ($(fn $name:ident($receiver:ty $(, $argument:ident: $type:ty)*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        pub fn $name(self: $receiver $(, $argument: $type)*) $(-> $result)? {
            match self {
                Self::Queue(table) => table.$name($($argument),*),
                Self::Keyed(table) => table.$name($($argument),*),
                Self::Replicated(table) => table.$name($($argument),*),
                Self::Ordered(table) => table.$name($($argument),*),
            }
        }
    )*};
}

impl AnyTable {
    pub fn new(id: TableId, plan: Arc<TablePlan>, rank: Rank, hosts: &[u32]) -> Self {
        match plan.placement {
            Placement::RoundRobin | Placement::Local => {
                Self::Queue(Table::new(Queue::new(&plan, rank, hosts), id, plan, rank, hosts))
            }
            Placement::Hash(column) => Self::Keyed(Table::new(Keyed { column }, id, plan, rank, hosts)),
            Placement::Replicated => Self::Replicated(Table::new(Replicated, id, plan, rank, hosts)),
            Placement::Ordered => Self::Ordered(Table::new(Ordered::new(&plan, rank), id, plan, rank, hosts)),
        }
    }

    for_every_kind! {
        fn insert(&mut Self, handle: HandleId, rows: &mut Packed, wait: Wait, post: &mut Post) -> bool;
        fn cancel_insert(&mut Self, handle: HandleId) -> bool;
        fn send_all_batches(&mut Self, post: &mut Post);
        fn flush(&mut Self, handle: HandleId, post: &mut Post);
        fn close(&mut Self, post: &mut Post);

        fn holds(&Self, limit: Limit) -> bool;
        fn fetch_local(&mut Self, fetch: &Fetch, found: &mut Rows, post: &mut Post) -> bool;
        fn fetch(&mut Self, handle: HandleId, fetch: Fetch, wait: Wait, post: &mut Post);
        fn cancel_fetch(&mut Self, handle: HandleId, post: &mut Post) -> bool;
        fn filter_of(&Self, handle: HandleId) -> Option<&Filter>;

        fn delete(&mut Self, handle: HandleId, filter: Filter, post: &mut Post);
        fn select(&mut Self, handle: HandleId, filter: Filter, post: &mut Post);
        fn snapshot(&mut Self, handle: HandleId, post: &mut Post);
        fn open_snapshot(&mut Self, snapshot: Snapshot, post: &mut Post) -> CursorId;
        fn next_page(&mut Self, handle: HandleId, cursor: CursorId, post: &mut Post);
        fn close_cursor(&mut Self, cursor: CursorId, post: &mut Post);

        fn receive(&mut Self, from: Rank, message: TableMessage, rows: Packed, post: &mut Post);
        fn advance(&mut Self, post: &mut Post);
        fn seal(&mut Self, post: &mut Post);
        fn drain(&mut Self, post: &mut Post);
        fn abandon(&mut Self, post: &mut Post);

        fn is_sealed(&Self) -> bool;
        fn is_quiet(&Self) -> bool;
        fn is_empty_here(&Self) -> bool;
        fn has_forgotten_predicates(&Self) -> bool;
        fn moves(&Self) -> Moves;
        fn counters(&Self) -> Counters;
        fn add_waiting(&mut Self, waited: Time);
        fn peak_bytes(&Self) -> u64;
    }
}

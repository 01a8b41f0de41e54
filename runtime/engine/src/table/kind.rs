//! What sets the kinds of table apart. A method's default is that of a kind whose rows stay put.

use spidercube_topology::Rank;

use super::Table;
use super::queue::Dealer;
use crate::call::{CursorId, Fetch, HandleId};
use crate::message::{Sweep, TableMessage};
use crate::post::Post;
use crate::predicate::Filter;
use crate::rows::Packed;

/// Where the rows that match a filter can be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    One(Rank),
    Everywhere,
}

#[expect(unused_variables, reason = "the defaults name what the kinds use")]
pub(crate) trait Kind: Sized {
    /// Whether a row's own columns choose its part.
    const IS_PLACED_BY_KEY: bool = false;
    /// Whether every change goes to the first part, and from there down the tree.
    const IS_COPIED: bool = false;

    /// The position of the part that `row` goes to, if that has room.
    fn part_for(table: &Table<Self>, row: &[u8]) -> usize;

    /// Only for a table with several parts.
    fn place(table: &Table<Self>, filter: &Filter) -> Place {
        Place::Everywhere
    }

    /// Handles a message that only this kind sends.
    fn receive(table: &mut Table<Self>, from: Rank, message: TableMessage, rows: Packed, post: &mut Post) {
        unreachable!("a table of another kind sent {message:?}")
    }

    /// Runs its own timers.
    fn advance(table: &mut Table<Self>, post: &mut Post) {}

    /// Whether it has none.
    fn is_quiet(&self) -> bool {
        true
    }

    /// The parts that this one's rows can move to and come from.
    fn neighbours(&self) -> &[Rank] {
        &[]
    }

    // Inserting.

    /// What chooses other parts for a row that does not fit.
    fn dealer(&self) -> Option<&Dealer> {
        None
    }

    fn dealer_mut(&mut self) -> Option<&mut Dealer> {
        None
    }

    /// Sees a producer's rows before this part stores them.
    fn on_insert(table: &mut Table<Self>, rows: &Packed, post: &mut Post) {}

    /// This part's size, or the need for room in it, may have changed.
    fn on_resize(table: &mut Table<Self>, post: &mut Post) {}

    // Lending, where the keys of a part can change.

    /// How many changes this rank knows of.
    fn epoch(&self) -> u64 {
        0
    }

    /// Refuses a producer that knows of too few, and says whether it did.
    fn turns_away(table: &mut Table<Self>, producer: Rank, epoch: u64, post: &mut Post) -> bool {
        false
    }

    /// Whether this part lends no credit for now, and wants back what it has lent.
    fn is_frozen(&self) -> bool {
        false
    }

    /// Credit has come back, or has become void.
    fn on_credit_back(table: &mut Table<Self>, post: &mut Post) {}

    /// Whether room may come free here without any call.
    fn expects_room(&self) -> bool {
        false
    }

    // Finding.

    /// False spares a search of this part.
    fn may_hold(table: &Table<Self>, filter: &Filter) -> bool {
        true
    }

    /// Asks the few parts that can have a match, if it knows them. The answer is a `Taken`.
    fn seek(table: &Table<Self>, handle: HandleId, fetch: &Fetch, post: &mut Post) -> bool {
        false
    }

    /// Starts to bring matches into this part, and says whether it did.
    fn hunt(table: &mut Table<Self>, filter: &Filter, post: &mut Post) -> bool {
        false
    }

    /// A call here takes a match from `holder`, which may have more.
    fn on_lead(table: &mut Table<Self>, holder: Rank, filter: Filter, post: &mut Post) {}

    // Selecting and deleting.

    fn select(table: &mut Table<Self>, handle: HandleId, filter: Filter, post: &mut Post) {
        table.select_by_sweep(handle, filter, post);
    }

    /// Reads on from a cursor that no sweep has made, and says whether it is one.
    fn read_on(table: &mut Table<Self>, handle: HandleId, cursor: CursorId, post: &mut Post) -> bool {
        false
    }

    fn stop_reading(&mut self, cursor: CursorId) {}

    /// Sends a delete on its way. The answer is a `Found`.
    fn delete(table: &mut Table<Self>, sweep: Sweep, post: &mut Post) {
        table.launch(sweep, post);
    }

    /// Sees a delete that reaches this part alone, before its rows go.
    fn on_delete(table: &mut Table<Self>, filter: &Filter, post: &mut Post) {}
}

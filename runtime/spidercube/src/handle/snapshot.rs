//! A whole table at one moment, shared out among the members of a group.

use spidercube_engine::{Outcome, Snapshot};
use spidercube_topology::Rank;

use super::{Access, Call, Handle, Selection};
use crate::error::Error;
use crate::row::Row;
use crate::table::{Group, Table};

/// One member's share of a [`snapshot`](Handle::snapshot).
pub struct SnapshotShare<'a, R> {
    /// How many pieces the snapshot has: one for each part with rows, or one of a replicated table.
    pub pieces: usize,
    /// This member's pieces, each with its number. In an ordered table, numbers and rows ascend by key.
    pub own: Vec<(usize, Selection<'a, R>)>,
}

impl Handle<'_> {
    /// The rows of `table` after every member's earlier calls and before any later one. Other threads
    /// may use it meanwhile, with the promise of [`select`](Self::select). *Collective.*
    ///
    /// A part's rows go to a member on its own rank if there is one, which reads them without a copy.
    pub fn snapshot<R: Row>(&self, group: Group, table: Table<R>) -> Result<SnapshotShare<'_, R>, Error> {
        self.table(table, Access::Read)?;
        self.barrier(group)?;
        let member_ranks = self.gather(group, self.rank().into())?;
        let (place, _) = self.place_in_group(group)?;
        let mut taken = None;
        if place == 0 {
            let Outcome::Snapshot(snapshot) = self.call(Call::Snapshot(table.id))? else {
                unreachable!("a snapshot is always taken")
            };
            taken =
                Some(SnapshotId { rank: snapshot.id.0, serial: snapshot.id.1, holders: snapshot.holders });
        }
        let SnapshotId { rank, serial, holders } = self.broadcast(group, taken.as_ref())?;
        let reader = |piece: usize| {
            member_ranks.binary_search(&holders[piece].into()).unwrap_or(piece % member_ranks.len())
        };
        let own = (0..holders.len()).filter(|&piece| reader(piece) == place).map(|piece| {
            let snapshot = Snapshot { id: (rank, serial), holders: vec![holders[piece]] };
            match self.call(Call::OpenSnapshot(table.id, snapshot))? {
                Outcome::Cursor(cursor) => Ok((piece, Selection::new(self, table, cursor))),
                other => unreachable!("a snapshot is always opened, and does not give {other:?}"),
            }
        });
        Ok(SnapshotShare { pieces: holders.len(), own: own.collect::<Result<_, Error>>()? })
    }
}

#[derive(crate::Row)]
struct SnapshotId {
    rank: Rank,
    serial: u64,
    holders: Vec<Rank>,
}

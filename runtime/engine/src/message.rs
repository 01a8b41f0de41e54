//! What ranks say to each other. The protocol needs messages between two ranks to arrive in order.

use serde::{Deserialize, Serialize};
use spidercube_topology::Rank;

use crate::call::{CursorId, Fetch, HandleId, Limit};
use crate::census::{Count, Scope};
use crate::collective::{Contribution, Round, Step};
use crate::key::Key;
use crate::milestone::Milestone;
use crate::plan::TableId;
use crate::predicate::Filter;
use crate::tree::Term;

/// Changes whenever two builds could no longer understand each other.
pub const PROTOCOL_VERSION: u32 = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Message {
    Table(TableId, TableMessage),
    /// Up the tree: this whole subtree has passed the milestone.
    Passed(Milestone),
    /// Down the tree: every rank has.
    Reached(Milestone),
    /// Down the tree: answer once you are passive.
    Poll(Scope),
    /// Up the tree: the answer of a whole subtree.
    Counted(Scope, Count),
    /// Down the tree: who waits for what.
    Deadlock(String),
    /// Down the tree: nothing more will be sent.
    Finish,
    Collective(Round, Step, Contribution),
    /// To rank 0, which speaks for the job: why it must end at once, as the driver encodes that.
    Fatal(Vec<u8>),
}

impl Message {
    /// Whether it belongs to the census of the job, which must not count itself.
    pub fn is_about_the_end(&self) -> bool {
        matches!(
            self,
            Self::Poll(Scope::Job) | Self::Counted(Scope::Job, _) | Self::Deadlock(_) | Self::Finish
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum TableMessage {
    /// Rows for this part, paid for with credit.
    Insert,
    /// A row of this charge waits. The sender gives back the credit that was too little.
    Ask {
        need: u64,
        returned: u64,
        /// That of its map of an ordered table.
        epoch: u64,
    },
    Credit(u64),
    /// Give back all unused credit.
    Recall,
    Return(u64),
    /// Is there room for a row of this charge, whoever holds the credit?
    Fits {
        ticket: u64,
        need: u64,
    },
    Verdict {
        ticket: u64,
        fits: bool,
    },
    /// Answer once all that came before is visible.
    Sync(u64),
    Synced(u64),

    /// Rows for a call, which waits for the answer.
    Take(HandleId, Fetch),
    Taken(HandleId),
    /// Somebody on the sender's side of this edge waits for such a row.
    Want(Filter),
    Unwant(Filter),
    /// Uses up a `Want`.
    Offer(Filter, Offer),
    /// From the root of a sealed table: say when you have no such row left.
    Watch(Filter),
    /// Nobody waits any more, so answer now. Each `Watch` gets one `RunOut`.
    Unwatch(Filter),
    RunOut(Filter),
    /// No such row is left, and none will come.
    Exhausted(Filter),

    /// Towards the root: does any part have such a row?
    Look(Filter),
    /// Answers this many of them, oldest first.
    Seen {
        filter: Filter,
        holder: Option<Rank>,
        looks: usize,
    },

    /// From the caller's rank to the first part.
    Sweep(Sweep),
    /// From a part to its neighbours: I have looked at my rows.
    Marker(Sweep),
    /// Up the table's tree.
    Swept(SweepId, Findings),
    /// From the root to the caller's rank.
    Found(u64, Findings),
    Pull(SweepId, CursorId),
    Page {
        serial: u64,
        last: bool,
    },
    Release(SweepId),

    Queue(QueueMessage),
    Replicated(ReplicatedMessage),
    Ordered(OrderedMessage),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum QueueMessage {
    /// Rows for a neighbour's part, up to this charge. A hungry thief gets a last row too.
    Steal {
        filter: Filter,
        room: u64,
        hungry: bool,
    },
    Share,
}

/// Both go down the table's tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ReplicatedMessage {
    /// Rows to add.
    Copy,
    /// Rows to remove.
    Erase(Filter),
}

/// Parts are named by their position in the table's sequence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum OrderedMessage {
    Walk(Walk),
    /// Rows for a reader, and the key at which to go on.
    Page(CursorId, Option<Box<Key>>),
    /// The last match, if there is one.
    Last(HandleId),
    /// To a rank that has used an older one.
    Map(Map),

    /// Up the tree: a part needs a round of rebalancing.
    Uneven,
    Weigh,
    /// Up the tree: the size of each part, and whether it keeps a producer waiting.
    Weights(Vec<(usize, (u64, bool))>),
    /// Down the tree: all sizes, and whether any part does.
    Level(Vec<u64>, bool),
    /// Up the tree: each part's first key.
    Levelled(Vec<(usize, Key)>),
    /// Down the tree: the mean size, and the map if boundaries may have moved.
    Settled(u64, Option<Map>),

    /// To a neighbour in the sequence: I have rows of this charge for you.
    Tender(u64),
    /// I keep this much room.
    Accept(u64),
    /// The rows, and the new boundary if there are any.
    Shift(Option<Key>),
    /// No more come in this round.
    Shifted,
}

/// Which part of an ordered table owns which keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Map {
    /// How many rounds of rebalancing it knows of.
    pub epoch: u64,
    /// The first key of each part after the first. Before any round there are none.
    pub boundaries: Vec<Key>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Walk {
    pub origin: Rank,
    /// That of the newest map that has steered it.
    pub epoch: u64,
    pub filter: Filter,
    /// The boundary between the keys that it has covered and the rest, once it has covered any.
    pub from: Option<Box<Key>>,
    pub errand: Errand,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Errand {
    Fetch {
        handle: HandleId,
        limit: Limit,
        remove: bool,
    },
    Read(CursorId),
    /// The one errand that goes from the highest key down.
    Last(HandleId),
    Delete {
        serial: u64,
        deleted: u64,
    },
}

/// A rank that had a match, and whether it had rows to spare for more than a few callers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub holder: Rank,
    pub plenty: bool,
}

/// The rank that began a sweep, and its serial number there.
pub(crate) type SweepId = (Rank, u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sweep {
    pub id: SweepId,
    pub filter: Filter,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Action {
    /// Keep the matches for the caller to pull.
    Select,
    Delete,
    /// Only say who has one. Unless it is thorough, it keeps to the tree and overlooks rows in flight.
    Probe {
        is_thorough: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub deleted: u64,
    pub holders: Vec<Rank>,
    /// Between parts, since the job began.
    pub moves: Moves,
}

impl Term for Findings {
    fn add(&mut self, other: Self) {
        self.deleted += other.deleted;
        self.holders.extend(other.holders);
        self.moves.sent += other.moves.sent;
        self.moves.received += other.moves.received;
    }
}

/// Counts messages that carry rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Moves {
    pub sent: u64,
    pub received: u64,
}

//! What ranks say to each other, and its form on the wire.
//!
//! A frame is the rows, then the message in postcard's format, then the message's length as a
//! `u32`. With the rows in front, a batch becomes a frame, and a frame a batch, without a copy.
//! The protocol needs frames between two ranks to arrive in order.

use serde::{Deserialize, Serialize};
use spidercube_topology::Rank;

use crate::call::{CursorId, Fetch, HandleId, Limit};
use crate::census::{Count, Scope};
use crate::collective::{Contribution, Round, Step};
use crate::key::Key;
use crate::milestone::Milestone;
use crate::plan::TableId;
use crate::predicate::Filter;
use crate::rows::{Packed, TRAILER_ROOM};

/// Changes whenever two builds could no longer understand each other.
pub const PROTOCOL_VERSION: u32 = 1;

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
    /// To rank 0, which speaks for the job.
    Fatal(Fatal),
}

/// Why a job must end at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fatal {
    /// The exit status.
    pub status: u8,
    /// The one message to print.
    pub message: String,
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
    /// Down a replicated table's tree: rows to add.
    Copy,
    /// Down a replicated table's tree: rows to remove.
    Erase(Filter),

    /// Rows for a call, which waits for the answer.
    Take(HandleId, Fetch),
    Taken(HandleId),
    /// Rows for a neighbour's part, up to this charge. A hungry thief gets a last row too.
    Steal {
        filter: Filter,
        room: u64,
        hungry: bool,
    },
    Share,
    /// Somebody on the sender's side of this edge waits for such a row.
    Want(Filter),
    Unwant(Filter),
    /// Uses up a `Want`.
    Offer(Filter, Offer),
    /// From the root of a sealed table: say when you have no such row left.
    Watch(Filter),
    RunOut(Filter),
    /// No such row is left, and none will come.
    Exhausted(Filter),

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

    Ordered(OrderedMessage),
}

/// Parts are named by their position in the table's sequence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum OrderedMessage {
    Walk(Walk),
    /// Rows for a reader, and the key at which to go on.
    Page(CursorId, Option<Box<Key>>),
    /// To a rank that has used an older one.
    Map(Map),

    /// Up the tree: a part needs a round of rebalancing.
    Uneven,
    Weigh,
    /// Up the tree: the size of each part, and whether any keeps a producer waiting.
    Weights(Vec<(usize, u64)>, bool),
    /// Down the tree: the same for all parts.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Lower,
    Upper,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Walk {
    pub origin: Rank,
    /// That of the newest map that has steered it.
    pub epoch: u64,
    pub filter: Filter,
    /// The first key not yet covered, unless that is the first that the filter allows.
    pub from: Option<Box<Key>>,
    pub errand: Errand,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Errand {
    Fetch { handle: HandleId, limit: Limit, remove: bool },
    Read(CursorId),
    Delete { serial: u64, deleted: u64 },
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
    /// Only say who has one.
    Probe,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub deleted: u64,
    pub holders: Vec<Rank>,
}

/// A message with the rows that it carries.
#[derive(Clone, Debug, PartialEq)]
pub struct Packet {
    pub(crate) message: Message,
    pub(crate) rows: Packed,
}

/// How soon a packet should be handled by a rank whose callers are computing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// The question does not arise: a caller there waits for it.
    Awaited,
    /// Within a millisecond or so.
    Soon,
    /// At once, since somebody waits for its answer.
    Now,
}

/// Bytes that no rank of this build would send.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a damaged message arrived")]
pub struct DamagedFrame;

/// Appends a message to its frame. Most of its fields are one byte, which is not worth a `memcpy`.
struct Trailer(Vec<u8>);

impl postcard::ser_flavors::Flavor for Trailer {
    type Output = Vec<u8>;

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        match *bytes {
            [byte] => self.0.push(byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Vec<u8>> {
        Ok(self.0)
    }
}

impl Packet {
    /// How soon its receiver should handle it.
    #[inline]
    pub fn urgency(&self) -> Urgency {
        match self.message {
            Message::Table(
                _,
                TableMessage::Taken(_)
                | TableMessage::Page { .. }
                | TableMessage::Ordered(OrderedMessage::Page(..)),
            ) => Urgency::Awaited,
            Message::Table(_, TableMessage::Insert | TableMessage::Credit(_)) => Urgency::Soon,
            _ => Urgency::Now,
        }
    }

    /// The table whose rows it moves from one part to another, if it does.
    pub fn moves_rows_of(&self) -> Option<TableId> {
        match self.message {
            Message::Table(table, TableMessage::Share | TableMessage::Ordered(OrderedMessage::Shift(_))) => {
                Some(table)
            }
            _ => None,
        }
    }

    /// Its form on the wire.
    pub fn into_frame(self) -> Vec<u8> {
        let mut frame = self.rows.into_buffer();
        frame.reserve_exact(TRAILER_ROOM);
        let rows_end = frame.len();
        let mut frame =
            postcard::serialize_with_flavor(&self.message, Trailer(frame)).expect("a Vec takes any message");
        frame.extend_from_slice(&((frame.len() - rows_end) as u32).to_le_bytes());
        frame
    }

    /// The inverse of [`into_frame`](Self::into_frame).
    pub fn from_frame(mut frame: Vec<u8>) -> Result<Self, DamagedFrame> {
        let (body, length) = frame.split_last_chunk().ok_or(DamagedFrame)?;
        let rows_end = body.len().checked_sub(u32::from_le_bytes(*length) as usize).ok_or(DamagedFrame)?;
        let message = postcard::from_bytes(&body[rows_end..]).map_err(|_| DamagedFrame)?;
        frame.truncate(rows_end);
        Ok(Self { message, rows: Packed::from_buffer(frame) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::rows::Rows;

    fn messages() -> impl Strategy<Value = Message> {
        let table_message = prop_oneof![
            Just(TableMessage::Insert),
            any::<(u64, u64)>().prop_map(|(need, returned)| TableMessage::Ask { need, returned, epoch: 0 }),
            any::<Rank>().prop_map(|holder| TableMessage::Offer(Filter::ALL, Offer { holder, plenty: true })),
            any::<(u64, u64, Vec<Rank>)>().prop_map(|(serial, deleted, holders)| TableMessage::Found(
                serial,
                Findings { deleted, holders }
            )),
        ];
        prop_oneof![
            (any::<TableId>(), table_message).prop_map(|(table, message)| Message::Table(table, message)),
            any::<String>().prop_map(Message::Deadlock),
            Just(Message::Finish),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_frame_gives_back_its_message_and_rows(message in messages(), rows in any::<Vec<Vec<u8>>>()) {
            let mut packed = Packed::default();
            rows.iter().for_each(|row| packed.push(row.len(), |buffer| buffer.extend(row)).unwrap());
            let frame = Packet { message: message.clone(), rows: packed }.into_frame();
            let arrived = Packet::from_frame(frame).unwrap();
            prop_assert_eq!(arrived.message, message);
            prop_assert_eq!(Rows::from(arrived.rows).iter().map(|row| row.bytes().to_vec()).collect::<Vec<_>>(), rows);
        }

        #[test]
        fn a_frame_that_lost_part_of_its_message_is_refused(message in messages(), lost in 1..4usize) {
            let frame = Packet { message, rows: Packed::default() }.into_frame();
            prop_assert_eq!(Packet::from_frame(frame[lost..].to_vec()), Err(DamagedFrame));
        }

        #[test]
        fn arbitrary_bytes_never_yield_more_rows_than_they_hold(body in any::<Vec<u8>>(), length in 0..8u32) {
            if let Ok(packet) = Packet::from_frame([&body[..], &length.to_le_bytes()].concat()) {
                prop_assert!(Rows::from(packet.rows).iter().map(|row| row.bytes().len() + 4).sum::<usize>() <= body.len());
            }
        }
    }
}

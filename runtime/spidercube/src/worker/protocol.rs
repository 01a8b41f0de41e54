//! What a worker writes into its channel, and what it is answered.
//!
//! Taking a task and inserting rows are plain frames, which need no answer. All else is a [`Message`].

use bytes::{Buf, BytesMut};
use serde::{Deserialize, Serialize};
use spidercube_engine::{Bytes, Outcome, TableId, Time};

use super::channel::WorkersEnd;
use crate::handle::Call;
use crate::monitor::Note;

const TAKE: u32 = 1;
const INSERT: u32 = 2;
const MESSAGE: u32 = 3;
/// A kind, a count or a table, and a time or the length of what follows.
const HEAD_BYTES: usize = 16;
/// Twice the largest row, which no sound frame reaches.
const MOST_BYTES: u64 = 2 << 30;

pub(super) enum Frame {
    /// The worker has finished its latest tasks after this long, and takes so many of those sent.
    Take(Time, usize),
    Insert(TableId, Bytes),
    Message(Message),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Note(Note),
    Evidence(Vec<u8>),
    /// A call that waits for its [`Reply`], and how long the latest tasks have taken.
    Call(Call, Time),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Outcome(Outcome),
    /// Their rows follow. The first `firm` are for this call, and the others are sent ahead.
    /// Inserts into the `refused` tables are to wait for their outcome.
    Tasks {
        firm: usize,
        refused: Vec<TableId>,
    },
    /// The worker has been dismissed, and what is left of its role is for its successor.
    Leave,
}

/// Why a worker ends, if it does so on purpose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Returned = 1,
    /// Its task, if it has one, has failed. The message is in its trace.
    Failed,
    /// No worker can do better, so the job ends.
    Unfit,
}

impl Ending {
    pub fn of(code: u8) -> Option<Self> {
        [Self::Returned, Self::Failed, Self::Unfit].into_iter().find(|&ending| ending as u8 == code)
    }
}

/// The worker has written over its channel.
pub(super) struct Garbled;

impl WorkersEnd<'_> {
    #[inline]
    pub fn write_take(&self, spent: Time, count: usize) {
        self.write_head(TAKE, count as u32, spent);
    }

    #[inline]
    pub fn write_insert(&self, table: TableId, rows: &[u8]) {
        self.write_head(INSERT, table as u32, rows.len() as u64);
        self.write(rows);
    }

    pub fn write_message(&self, message: &Message) {
        let bytes = postcard::to_stdvec(message).expect("it has a fixed structure");
        self.write_head(MESSAGE, 0, bytes.len() as u64);
        self.write(&bytes);
    }

    #[inline]
    fn write_head(&self, kind: u32, small: u32, large: u64) {
        self.write(&(u128::from(kind) | u128::from(small) << 32 | u128::from(large) << 64).to_le_bytes());
    }
}

impl Frame {
    /// Takes the first whole frame out of `inbox`.
    #[inline]
    pub fn read(inbox: &mut BytesMut) -> Result<Option<Self>, Garbled> {
        let Some(mut head) = inbox.get(..HEAD_BYTES) else { return Ok(None) };
        let (kind, small, large) = (head.get_u32_le(), head.get_u32_le() as usize, head.get_u64_le());
        if kind == TAKE {
            inbox.advance(HEAD_BYTES);
            return Ok(Some(Self::Take(large, small)));
        }
        if ![INSERT, MESSAGE].contains(&kind) || large > MOST_BYTES {
            return Err(Garbled);
        }
        if inbox.len() < HEAD_BYTES + large as usize {
            inbox.reserve(HEAD_BYTES + large as usize - inbox.len());
            return Ok(None);
        }
        inbox.advance(HEAD_BYTES);
        let content = inbox.split_to(large as usize).freeze();
        if kind == INSERT {
            return Ok(Some(Self::Insert(small, content)));
        }
        postcard::from_bytes(&content).map(|message| Some(Self::Message(message))).map_err(|_| Garbled)
    }
}

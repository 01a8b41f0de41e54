//! A message with its rows, and their form on the wire.
//!
//! A frame is the rows, then the message in postcard's format, then the message's length as a
//! `u32`. With the rows in front, a batch becomes a frame, and a frame a batch, without a copy.

use crate::message::{Message, OrderedMessage, QueueMessage, TableMessage};
use crate::plan::TableId;
use crate::rows::{Packed, TRAILER_ROOM};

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
                | TableMessage::Ordered(OrderedMessage::Page(..) | OrderedMessage::Last(_)),
            ) => Urgency::Awaited,
            Message::Table(_, TableMessage::Insert | TableMessage::Credit(_)) => Urgency::Soon,
            _ => Urgency::Now,
        }
    }

    /// The table whose rows it moves from one part to another, if it does.
    pub fn moves_rows_of(&self) -> Option<TableId> {
        match self.message {
            Message::Table(
                table,
                TableMessage::Queue(QueueMessage::Share) | TableMessage::Ordered(OrderedMessage::Shift(_)),
            ) => Some(table),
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
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Rank;
    use crate::message::{Findings, Offer};
    use crate::predicate::Filter;
    use crate::rows::Rows;

    fn packed(rows: &[Vec<u8>]) -> Packed {
        let mut packed = Packed::default();
        rows.iter().for_each(|row| packed.push(row.len(), |buffer| buffer.extend(row)).unwrap());
        packed
    }

    fn unpacked(rows: Packed) -> Vec<Vec<u8>> {
        Rows::from(rows).iter().map(|row| row.bytes().to_vec()).collect()
    }

    fn messages() -> impl Strategy<Value = Message> {
        let table_message = prop_oneof![
            Just(TableMessage::Insert),
            any::<(u64, u64)>().prop_map(|(need, returned)| TableMessage::Ask { need, returned, epoch: 0 }),
            any::<Rank>().prop_map(|holder| TableMessage::Offer(Filter::ALL, Offer { holder, plenty: true })),
            any::<(u64, u64, Vec<Rank>)>().prop_map(|(serial, deleted, holders)| TableMessage::Found(
                serial,
                Findings { deleted, holders, ..Findings::default() }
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
            let frame = Packet { message: message.clone(), rows: packed(&rows) }.into_frame();
            let arrived = Packet::from_frame(frame).unwrap();
            prop_assert_eq!(arrived.message, message);
            prop_assert_eq!(unpacked(arrived.rows), rows);
        }

        #[test]
        fn a_frame_that_lost_part_of_its_message_is_refused(message in messages(), lost in 1..4usize) {
            let frame = Packet { message, rows: Packed::default() }.into_frame();
            prop_assert_eq!(Packet::from_frame(frame[lost..].to_vec()), Err(DamagedFrame));
        }

        #[test]
        fn rows_that_are_cut_short_yield_the_whole_ones_only(rows in any::<Vec<Vec<u8>>>(), cut: Index) {
            let mut bytes = packed(&rows).into_buffer();
            bytes.truncate(cut.index(bytes.len() + 1));
            let ends = rows.iter().scan(0, |end, row| { *end += 4 + row.len(); Some(*end) });
            let whole = ends.take_while(|&end| end <= bytes.len()).count();
            prop_assert_eq!(unpacked(Packed::from_buffer(bytes)), &rows[..whole]);
        }
    }
}

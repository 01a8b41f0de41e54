//! The engine's effects: packets to send, calls that ended, and the next time to look at the clock.

use std::collections::VecDeque;
use std::ops::Range;

use spidercube_topology::Rank;

use crate::call::{HandleId, Outcome, Time};
use crate::message::Message;
use crate::packet::Packet;
use crate::rows::Packed;

pub(crate) struct Post {
    pub rank: Rank,
    /// The ranks of its host.
    pub host: Range<Rank>,
    /// Whether the latest take left many rows in this rank's part.
    pub has_backlog: bool,
    /// The last time that the engine was told. After a long computation it lags, and then timers
    /// set from it are due at once: an occasional row leaves without waiting for company.
    pub now: Time,
    /// No timer is due before this.
    pub alarm: Time,
    pub outgoing: VecDeque<(Rank, Packet)>,
    /// What this rank says to itself takes the same path as the rest, without the wire.
    pub loopback: VecDeque<Packet>,
    pub completed: VecDeque<(HandleId, Outcome)>,
    /// Packets to other ranks, apart from those that detect the end of the job.
    pub sent: u64,
    /// The buffer of a frame that has gone, for the next answer.
    pub spare: Vec<u8>,
    serial: u64,
}

impl Post {
    pub fn new(rank: Rank, host: Range<Rank>) -> Self {
        Self {
            rank,
            host,
            has_backlog: false,
            now: 0,
            alarm: Time::MAX,
            outgoing: VecDeque::new(),
            loopback: VecDeque::new(),
            completed: VecDeque::new(),
            sent: 0,
            spare: Vec::new(),
            serial: 0,
        }
    }

    pub fn send(&mut self, to: Rank, message: Message) {
        self.send_rows(to, message, Packed::default());
    }

    pub fn send_rows(&mut self, to: Rank, message: Message, rows: Packed) {
        if to == self.rank {
            self.loopback.push_back(Packet { message, rows });
        } else {
            self.sent += u64::from(!message.is_about_the_end());
            self.outgoing.push_back((to, Packet { message, rows }));
        }
    }

    pub fn send_to_each(&mut self, ranks: &[Rank], message: &Message) {
        for &rank in ranks {
            self.send(rank, message.clone());
        }
    }

    pub fn complete(&mut self, handle: HandleId, outcome: Outcome) {
        self.completed.push_back((handle, outcome));
    }

    /// A timer that is due after `delay`.
    pub fn timer(&mut self, delay: Time) -> Option<Time> {
        self.wake_at(Some(self.now + delay))
    }

    pub fn wake_at(&mut self, due: Option<Time>) -> Option<Time> {
        self.alarm = self.alarm.min(due.unwrap_or(Time::MAX));
        due
    }

    /// Clears `timer` if it is due, and otherwise keeps the alarm set for it.
    pub fn fires(&mut self, timer: &mut Option<Time>) -> bool {
        let fired = timer.take_if(|due| *due <= self.now).is_some();
        self.wake_at(*timer);
        fired
    }

    /// A number that this rank has not used before.
    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

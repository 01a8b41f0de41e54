//! Messages apart from the tables' traffic, which never wait for their receiver.

use std::time::Instant;

use mpi::traits::Communicator;
use spidercube_engine::Urgency;
use spidercube_topology::Rank;

use super::Arrival;
use super::network::{NetworkLink, News};
use super::wire::{MpiWire, Wire};
use crate::world::World;

pub(crate) struct SideChannel(NetworkLink<MpiWire>);

impl SideChannel {
    /// Every rank calls this at the same point of the program.
    pub fn new(world: &World) -> Self {
        Self(NetworkLink::new(MpiWire::new(world.own_communicator().duplicate(), Instant::now()), Vec::new()))
    }

    pub fn send(&mut self, to: Rank, frame: Vec<u8>) {
        self.0.send(to, frame, Urgency::Soon, false);
    }

    /// Whether an earlier message is still on its way out.
    pub fn is_sending(&mut self) -> bool {
        if self.0.wire.unsent_bytes() > 0 {
            self.0.wire.continue_sends();
        }
        self.0.wire.unsent_bytes() > 0
    }

    pub fn receive(&mut self) -> Option<Vec<u8>> {
        loop {
            if let News::Piece { arrival: Arrival::Frame(_, frame), .. } = self.0.receive()? {
                return Some(frame);
            }
        }
    }
}

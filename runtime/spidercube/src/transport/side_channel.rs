//! Messages apart from the tables' traffic, which never wait for their receiver.

use mpi::traits::Communicator;
use spidercube_topology::Rank;

use super::network::NetworkLink;
use super::{Arrival, Reassembly};
use crate::world::World;

pub(crate) struct SideChannel {
    link: NetworkLink,
    reassembly: Reassembly,
}

impl SideChannel {
    /// Every rank calls this at the same point of the program.
    pub fn new(world: &World) -> Self {
        Self {
            link: NetworkLink::new(world.own_communicator().duplicate()),
            reassembly: Reassembly::default(),
        }
    }

    pub fn send(&mut self, to: Rank, frame: Vec<u8>) {
        self.link.send(to, frame);
    }

    /// Whether an earlier message is still on its way out.
    pub fn is_sending(&mut self) -> bool {
        if self.link.unsent_bytes > 0 {
            self.link.reap_sends();
        }
        self.link.unsent_bytes > 0
    }

    pub fn receive(&mut self) -> Option<(Rank, Vec<u8>)> {
        // MPI may report a message only at the test after the one that fetched it.
        let mut look = || self.link.receive(&mut self.reassembly);
        loop {
            if let Arrival::Frame(from, frame) = look().or_else(&mut look)? {
                return Some((from, frame));
            }
        }
    }
}

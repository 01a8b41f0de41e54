//! Who reports to whom: a rank to the first of its host, and that to the collector.
//!
//! A deeper tree would let one rank that is stopped silence ranks of other hosts.

use serde::{Deserialize, Serialize};
use spidercube_topology::Rank;

use super::beat::Beat;
use super::stop::Stop;
use crate::transport::SideChannel;
use crate::world::World;

/// Beats go up, and the others down.
#[derive(Serialize, Deserialize)]
pub(super) enum Word {
    Beats(Vec<(Rank, Beat)>),
    Stop(Stop),
    Dismiss,
}

pub(super) struct Chain {
    channel: SideChannel,
    above: Option<Rank>,
    below: Vec<Rank>,
}

impl Chain {
    /// The collector speaks for its own host. *Collective.*
    pub fn new(world: &World, collector: Rank) -> Self {
        let (rank, host) = (world.rank(), world.ranks_on_host());
        let speaker = if host.contains(&collector) { collector } else { host.start };
        let mut below = Vec::from_iter(host.clone().filter(|&other| rank == speaker && other != rank));
        if rank == collector {
            below.extend(world.leaders().filter(|&first| first != host.start));
        }
        let above = [speaker, collector].into_iter().find(|&above| above != rank);
        Self { channel: SideChannel::new(world), above, below }
    }

    /// Whether the rank above has yet to take what it was sent.
    pub fn is_held_up(&mut self) -> bool {
        self.channel.is_sending() && self.above.is_some()
    }

    pub fn send_up(&mut self, word: &Word) {
        self.above.into_iter().for_each(|rank| self.channel.send(rank, encode(word)));
    }

    pub fn send_down(&mut self, word: &Word) {
        self.below.iter().for_each(|&rank| self.channel.send(rank, encode(word)));
    }

    pub fn receive(&mut self) -> Option<Word> {
        // Sends that have ended are let go here, since a rank may have no other call to do it in.
        self.channel.is_sending();
        let frame = self.channel.receive()?;
        Some(postcard::from_bytes(&frame).expect("ranks with one protocol version encode alike"))
    }
}

fn encode(word: &Word) -> Vec<u8> {
    postcard::to_stdvec(word).expect("it has a fixed structure")
}

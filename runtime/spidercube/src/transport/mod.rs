//! Carries frames of any size between ranks, in order, and never blocks.

#![expect(unsafe_code, reason = "shared memory, and MPI requests that outlive a scope")]

mod doorbell;
mod host;
mod mailbox;
mod network;
mod side_channel;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};
use spidercube_engine::Urgency;
use spidercube_topology::Rank;

use crate::world::World;
use doorbell::Doorbell;
use host::HostLink;
use network::NetworkLink;
pub(crate) use side_channel::SideChannel;
use window::Window;

/// Frames travel in fragments that MPI sends over TCP without a handshake.
const FRAGMENT_BYTES: usize = 63 << 10;

#[derive(Clone, Copy)]
struct Label {
    from: Rank,
    last: bool,
    urgent: bool,
}

/// The beginnings of frames, by sender.
#[derive(Default)]
struct Reassembly(BTreeMap<Rank, Vec<u8>>);

impl Reassembly {
    #[inline]
    fn add(&mut self, label: Label, pieces: [&[u8]; 2]) -> Arrival {
        let frame = match self.0.remove(&label.from) {
            None if pieces[1].is_empty() => pieces[0].to_vec(),
            None => pieces.concat(),
            Some(mut frame) => {
                pieces.iter().for_each(|piece| frame.extend_from_slice(piece));
                frame
            }
        };
        if !label.last {
            self.0.insert(label.from, frame);
            return Arrival::Fragment;
        }
        Arrival::Frame(label.from, frame)
    }
}

/// What has come from another rank.
pub(crate) enum Arrival {
    Frame(Rank, Vec<u8>),
    /// A piece of a large frame.
    Fragment,
}

pub(crate) struct Transport {
    host: Option<HostLink>,
    network: Option<NetworkLink>,
    reassembly: Reassembly,
    /// The two links take turns, so that neither starves the other.
    network_first: bool,
    /// By rank: the bytes of the frames sent to it.
    pub sent_bytes: Vec<u64>,
}

/// What threads wait on, without the transport's lock.
pub(crate) struct Listener {
    window: Option<Arc<Window>>,
    rank: Rank,
    private_doorbell: Doorbell,
}

/// Every rank calls this, and later drops what it returns, at the same point of the program.
pub(crate) fn connect(world: &World) -> (Transport, Listener) {
    let (rank, shared) = (world.rank(), share_memory(world));
    let needs_network = world.spans_memories() || shared.is_err();
    let network = needs_network.then(|| NetworkLink::new(world.own_communicator().duplicate()));
    let window = shared.ok().flatten().map(Arc::new);
    let host = window.clone().map(|window| HostLink::new(window, rank));
    let sent_bytes = vec![0; world.ranks() as usize];
    (
        Transport { host, network, reassembly: Reassembly::default(), network_first: false, sent_bytes },
        Listener { window, rank, private_doorbell: Doorbell::default() },
    )
}

/// If any rank fails, all do, and that one has the cause. Frames then go through MPI. *Collective.*
fn share_memory(world: &World) -> Result<Option<Window>, Option<std::io::Error>> {
    let sharers = world.ranks_sharing_memory();
    let (window, mut failures) = ((sharers.len() > 1).then(|| Window::new(world, sharers)).transpose(), 0);
    world.own_communicator().all_reduce_into(
        &i32::from(window.is_err()),
        &mut failures,
        SystemOperation::sum(),
    );
    if failures == 0 { window.map_err(Some) } else { Err(window.err()) }
}

impl World {
    /// Tries to share memory as a job does, and gives this rank's cause if it cannot. *Collective.*
    pub fn try_shared_memory(&self) -> Option<std::io::Error> {
        share_memory(self).err().flatten()
    }
}

impl Transport {
    /// Gives the frame back if it is no longer needed.
    #[inline]
    pub fn send(&mut self, to: Rank, frame: Vec<u8>, urgency: Urgency) -> Option<Vec<u8>> {
        self.sent_bytes[to as usize] += frame.len() as u64;
        match (&mut self.host, &mut self.network) {
            (Some(host), _) if host.reaches(to) => host.send(to, frame, urgency),
            (_, Some(network)) => {
                network.send(to, frame);
                None
            }
            _ => unreachable!("every rank is reached one way or the other"),
        }
    }

    /// Moves earlier sends along, and says whether any moved.
    #[inline]
    pub fn continue_sends(&mut self) -> bool {
        self.host.as_mut().is_some_and(|host| host.unsent_bytes > 0 && host.send_backlog())
            | self.network.as_mut().is_some_and(|network| network.unsent_bytes > 0 && network.reap_sends())
    }

    #[inline]
    pub fn receive(&mut self) -> Option<Arrival> {
        let Self { host, network, reassembly, network_first, .. } = self;
        *network_first = !*network_first;
        match (host, network) {
            (Some(host), None) => host.receive(reassembly),
            (None, Some(network)) => network.receive(reassembly),
            (Some(host), Some(network)) if *network_first => {
                network.receive(reassembly).or_else(|| host.receive(reassembly))
            }
            (Some(host), Some(network)) => host.receive(reassembly).or_else(|| network.receive(reassembly)),
            (None, None) => None,
        }
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.host.as_ref().map_or(0, |host| host.unsent_bytes)
            + self.network.as_ref().map_or(0, |network| network.unsent_bytes)
    }

    /// Whether things can happen that ring no doorbell.
    #[inline]
    pub fn needs_polling(&self) -> bool {
        self.network.is_some() || self.unsent_bytes() > 0
    }

    #[inline]
    pub fn has_urgent_frame(&mut self) -> bool {
        self.host.as_mut().is_some_and(HostLink::has_urgent_frame)
    }
}

impl Listener {
    #[inline]
    pub fn doorbell(&self) -> &Doorbell {
        self.window.as_ref().map_or(&self.private_doorbell, |window| &window.mailbox(self.rank).doorbell)
    }

    /// Whether a rank of this host has sent something.
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.window.as_ref().is_some_and(|window| window.mailbox(self.rank).has_fragment())
    }
}

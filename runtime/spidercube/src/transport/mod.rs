//! Carries frames of any size between ranks, in order, and never blocks.

#![expect(unsafe_code, reason = "shared memory, and MPI requests that outlive a scope")]

mod host;
mod network;
mod polling;
mod side_channel;
mod window;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use mpi::traits::Communicator;
use rustc_hash::FxHashMap;
use spidercube_engine::{Time, Urgency};
use spidercube_mailbox::Doorbell;
use spidercube_topology::Rank;

use crate::error::Failure;
use crate::world::World;
use host::HostLink;
use network::{NetworkLink, News};
pub(crate) use polling::{Looker, NAP, SHORTEST_POLL};
pub(crate) use side_channel::SideChannel;
use window::Window;
use wire::{MpiWire, Wire};

/// The beginnings of frames, by sender.
#[derive(Default)]
struct Reassembly(BTreeMap<Rank, Vec<u8>>);

impl Reassembly {
    #[inline]
    fn add(&mut self, from: Rank, fragment: Vec<u8>, is_last: bool) -> Arrival {
        let mut frame = fragment;
        if let Some(mut beginning) = self.0.remove(&from) {
            beginning.append(&mut frame);
            frame = beginning;
        }
        if is_last {
            return Arrival::Frame(from, frame);
        }
        self.0.insert(from, frame);
        Arrival::Other
    }
}

/// What has come from another rank.
pub(crate) enum Arrival {
    Frame(Rank, Vec<u8>),
    /// A piece of a large frame, or a bell.
    Other,
}

pub(crate) struct Transport {
    host: Option<HostLink>,
    network: Option<NetworkLink<MpiWire>>,
    /// If this rank watches the network: how many do on its machine.
    watchers: Option<u32>,
    /// The two links take turns, so that neither starves the other.
    network_first: bool,
    /// The bytes of the frames sent to each rank.
    pub sent_bytes: FxHashMap<Rank, u64>,
}

/// What threads wait on, without the transport's lock.
pub(crate) struct Listener {
    window: Option<Arc<Window>>,
    rank: Rank,
    private_doorbell: Doorbell,
}

/// Its clock starts at `epoch`. [Close](Transport::close) it at the end. *Collective.*
pub(crate) fn connect(world: &World, epoch: Instant) -> Result<(Transport, Listener), Failure> {
    let (rank, window) = (world.rank(), open_window(world));
    // If any rank has no window, all frames go through MPI.
    let is_shared = world.combine(world.shares_memory() && window.is_ok(), |all, other| *all &= other)?;
    let spans_hosts = world.ranks_on_host().len() < world.ranks() as usize;
    let network = (world.ranks() > 1 && (spans_hosts || !is_shared)).then(|| {
        let watchers = if is_shared { world.leaders().collect() } else { Vec::new() };
        NetworkLink::new(MpiWire::new(world.own_communicator().duplicate(), epoch), watchers)
    });
    let watches = network.as_ref().is_some_and(|network| network.watcher_of(rank) == rank);
    let (machine_ranks, machine_hosts) = world.machine();
    let window = window.ok().flatten().filter(|_| is_shared).map(Arc::new);
    let transport = Transport {
        host: window.clone().map(|window| HostLink::new(window, rank)),
        network,
        watchers: watches.then_some(if is_shared { machine_hosts } else { machine_ranks }),
        network_first: false,
        sent_bytes: FxHashMap::default(),
    };
    Ok((transport, Listener { window, rank, private_doorbell: Doorbell::default() }))
}

/// *Collective.*
fn open_window(world: &World) -> std::io::Result<Option<Window>> {
    let ranks = world.ranks_on_host();
    (world.shares_memory() && ranks.len() > 1).then(|| Window::new(world, ranks)).transpose()
}

impl World {
    /// Tries to share memory as a job does, and gives this rank's cause if it cannot. *Collective.*
    pub fn try_shared_memory(&self) -> Option<std::io::Error> {
        open_window(self).err()
    }
}

impl Transport {
    /// Gives the frame back if it is no longer needed. `spins` says that a caller here looks for frames.
    #[inline]
    pub fn send(&mut self, to: Rank, frame: Vec<u8>, urgency: Urgency, spins: bool) -> Option<Vec<u8>> {
        *self.sent_bytes.entry(to).or_default() += frame.len() as u64;
        match (&mut self.host, &mut self.network) {
            (Some(host), _) if host.reaches(to) => host.send(to, frame, urgency),
            (_, Some(network)) => {
                network.send(to, frame, urgency, spins);
                None
            }
            _ => unreachable!("every rank is reached one way or the other"),
        }
    }

    /// Moves earlier sends along, and says whether any moved.
    #[inline]
    pub fn continue_sends(&mut self) -> bool {
        let wire = self.network.as_mut().map(|network| &mut network.wire);
        self.host.as_mut().is_some_and(|host| host.unsent_bytes > 0 && host.send_backlog())
            | wire.is_some_and(|wire| wire.unsent_bytes() > 0 && wire.continue_sends())
    }

    #[inline]
    pub fn receive(&mut self) -> Option<Arrival> {
        self.network_first = !self.network_first;
        if self.network_first {
            self.receive_from_network().or_else(|| self.receive_from_host())
        } else {
            self.receive_from_host().or_else(|| self.receive_from_network())
        }
    }

    #[inline]
    pub fn receive_from_host(&mut self) -> Option<Arrival> {
        self.host.as_mut()?.receive()
    }

    #[inline]
    fn receive_from_network(&mut self) -> Option<Arrival> {
        let news = self.network.as_mut()?.receive()?;
        let host = || self.host.as_ref().expect("bells are for the ranks of a window");
        Some(match news {
            News::Bell(rank) => {
                host().doorbell_of(rank).announce();
                Arrival::Other
            }
            News::Piece { arrival, has_bell } => {
                has_bell.then(|| host().doorbell().count_announced());
                arrival
            }
        })
    }

    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        self.host.as_ref().map_or(0, |host| host.unsent_bytes)
            + self.network.as_ref().map_or(0, |network| network.wire.unsent_bytes())
    }

    /// Whether things can happen that ring no doorbell.
    #[inline]
    pub fn needs_polling(&self) -> bool {
        self.network.is_some() || self.unsent_bytes() > 0
    }

    /// How long a caller with a core to itself should spin.
    pub fn spin(&self) -> Time {
        if self.network.is_some() { polling::NETWORK_SPIN } else { polling::SPIN }
    }

    /// Whether this rank watches the network for its host.
    #[inline]
    pub fn watches(&self) -> bool {
        self.watchers.is_some()
    }

    /// When to look for those things. A transfer that is under way has not moved for `stalled`.
    #[inline]
    pub fn next_look(&self, looker: Looker, now: Time, stalled: Time) -> Time {
        let Some(network) = &self.network else {
            return if self.unsent_bytes() > 0 { now + polling::while_under_way(stalled) } else { Time::MAX };
        };
        // Only a caller waits for the answer to what has been sent.
        let since = if looker == Looker::Caller { network.last_traffic } else { network.last_arrival };
        let pause = polling::pause(looker, now.saturating_sub(since), self.watchers);
        let is_under_way = self.unsent_bytes() > 0 || network.wire.is_receiving();
        now + if is_under_way { pause.min(polling::while_under_way(stalled)) } else { pause }
    }

    #[inline]
    pub fn has_urgent_frame(&mut self) -> bool {
        self.host.as_mut().is_some_and(HostLink::has_urgent_frame)
    }

    /// Every frame has arrived, but a bell may not have, and a later job would hear it. *Collective.*
    pub fn close(&mut self, world: &World) -> Result<(), Failure> {
        let Some(network) = self.network.as_mut().filter(|network| network.has_bells()) else {
            return Ok(());
        };
        loop {
            while network.receive().is_some() {}
            if world.combine(network.bells, |sum, bells| *sum += bells)? == 0 {
                return Ok(());
            }
        }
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

//! Frames between hosts, and the bells that tell a rank to fetch them.
//!
//! MPI moves a rank's messages only while that rank calls it. So one rank of each host, its watcher,
//! calls it all the time. Whoever sends a frame to any other rank also sends a bell to that rank's
//! watcher, which rings its doorbell.

use rustc_hash::FxHashMap;
use spidercube_engine::{Bytes, Time, Urgency};
use spidercube_mailbox::FRAGMENT_BYTES;
use spidercube_topology::Rank;

use super::polling::{NAP, SPIN};
use super::wire::{Message, Wire};
use super::{Arrival, Reassembly};

/// The bits of a message's tag. A bell holds the rank that it is for, and others are fragments of frames.
const BELL: u8 = 1;
const LAST_FRAGMENT: u8 = 2;
const HAS_BELL: u8 = 4;
const SENDER_SPINS: u8 = 8;

/// A stream gets a bell after this much, and after each nap.
const BYTES_A_BELL: usize = 256 << 10;

/// What this rank knows of another's attention.
#[derive(Default)]
struct Peer {
    /// Until when it looks by itself: without a pause, for an answer from here, and after each nap.
    spins_until: Time,
    awaits_until: Time,
    naps_until: Time,
    bytes_since_bell: usize,
}

/// What has come from another host.
pub(super) enum News {
    /// Ring the doorbell of this rank of the host.
    Bell(Rank),
    Piece {
        arrival: Arrival,
        has_bell: bool,
    },
}

pub(super) struct NetworkLink<W> {
    pub wire: W,
    /// The first rank of each host, ascending. With none, every rank watches for itself.
    watchers: Vec<Rank>,
    peers: FxHashMap<Rank, Peer>,
    reassembly: Reassembly,
    /// When a frame last came or went, and when one last came.
    pub last_traffic: Time,
    pub last_arrival: Time,
    /// Those sent, less those received.
    pub bells: i64,
}

impl<W: Wire> NetworkLink<W> {
    pub fn new(wire: W, watchers: Vec<Rank>) -> Self {
        let (peers, reassembly, last_traffic, last_arrival, bells) = Default::default();
        Self { wire, watchers, peers, reassembly, last_traffic, last_arrival, bells }
    }

    pub fn has_bells(&self) -> bool {
        !self.watchers.is_empty()
    }

    pub fn watcher_of(&self, rank: Rank) -> Rank {
        self.watchers[..self.watchers.partition_point(|&first| first <= rank)]
            .last()
            .map_or(rank, |&first| first)
    }

    /// `spins` says that a caller here will look for frames without a pause for a while.
    pub fn send(&mut self, to: Rank, frame: Vec<u8>, urgency: Urgency, spins: bool) {
        self.last_traffic = self.wire.now();
        let watcher = self.watcher_of(to);
        let has_bell = watcher != to && self.needs_bell(to, frame.len(), urgency);
        let (mut rest, flag) = (Bytes::from(frame), |is_set, bit| if is_set { bit } else { 0 });
        while rest.len() > FRAGMENT_BYTES {
            self.wire.send(to, 0, rest.split_to(FRAGMENT_BYTES));
        }
        self.wire.send(to, LAST_FRAGMENT | flag(has_bell, HAS_BELL) | flag(spins, SENDER_SPINS), rest);
        if has_bell {
            self.bells += 1;
            self.wire.send(watcher, BELL, Bytes::copy_from_slice(&to.to_le_bytes()));
        }
    }

    /// A rank that stops looking after all finds the frame after a nap, since it has just had traffic.
    fn needs_bell(&mut self, to: Rank, bytes: usize, urgency: Urgency) -> bool {
        let (peer, now) = (self.peers.entry(to).or_default(), self.last_traffic);
        peer.bytes_since_bell += bytes;
        let looks_until = match urgency {
            Urgency::Awaited => peer.awaits_until,
            Urgency::Soon if peer.bytes_since_bell < BYTES_A_BELL => peer.naps_until.max(peer.spins_until),
            Urgency::Soon | Urgency::Now => peer.spins_until,
        };
        if now >= looks_until {
            (peer.naps_until, peer.bytes_since_bell) = (now + NAP, 0);
        }
        now >= looks_until
    }

    /// Reads one message, if there is one.
    pub fn receive(&mut self) -> Option<News> {
        let Message { from, tag, bytes } = self.wire.receive()?;
        if tag & BELL != 0 {
            self.bells -= 1;
            return Some(News::Bell(Rank::from_le_bytes(bytes.try_into().expect("a bell holds a rank"))));
        }
        self.last_traffic = self.wire.now();
        self.last_arrival = self.last_traffic;
        if self.watcher_of(from) != from {
            let peer = self.peers.entry(from).or_default();
            peer.awaits_until = self.last_traffic + NAP;
            peer.spins_until = if tag & SENDER_SPINS != 0 { self.last_traffic + SPIN } else { 0 };
        }
        let arrival = self.reassembly.add(from, bytes, tag & LAST_FRAGMENT != 0);
        Some(News::Piece { arrival, has_bell: tag & HAS_BELL != 0 })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::collections::{BTreeMap, VecDeque};
    use std::rc::Rc;

    use super::*;

    /// Two hosts of two ranks. Messages stay under way until their receiver looks.
    #[derive(Default)]
    struct Net {
        now: Cell<Time>,
        under_way: RefCell<BTreeMap<Rank, VecDeque<Message>>>,
    }

    impl Wire for (Rank, Rc<Net>) {
        fn send(&mut self, to: Rank, tag: u8, bytes: Bytes) {
            let message = Message { from: self.0, tag, bytes: bytes.into() };
            self.1.under_way.borrow_mut().entry(to).or_default().push_back(message);
        }

        fn continue_sends(&mut self) -> bool {
            false
        }

        fn unsent_bytes(&self) -> usize {
            0
        }

        fn receive(&mut self) -> Option<Message> {
            self.1.under_way.borrow_mut().get_mut(&self.0)?.pop_front()
        }

        fn is_receiving(&self) -> bool {
            false
        }

        fn now(&self) -> Time {
            self.1.now.get()
        }
    }

    type Link = NetworkLink<(Rank, Rc<Net>)>;

    fn links() -> (Rc<Net>, [Link; 4]) {
        let net = Rc::new(Net::default());
        (net.clone(), [0, 1, 2, 3].map(|rank| NetworkLink::new((rank, net.clone()), vec![0, 2])))
    }

    /// The bells for others, the frames, and how many of those had a bell.
    fn look(link: &mut Link) -> (Vec<Rank>, Vec<Vec<u8>>, usize) {
        let (mut bells, mut frames, mut announced) = (Vec::new(), Vec::new(), 0);
        while let Some(news) = link.receive() {
            match news {
                News::Bell(rank) => bells.push(rank),
                News::Piece { arrival: Arrival::Frame(_, frame), has_bell } => {
                    frames.push(frame);
                    announced += usize::from(has_bell);
                }
                News::Piece { has_bell, .. } => assert!(!has_bell),
            }
        }
        (bells, frames, announced)
    }

    #[test]
    fn frames_of_any_size_arrive_whole_each_with_one_bell_at_the_watcher() {
        let (_, mut links) = links();
        let sizes = [1, FRAGMENT_BYTES, FRAGMENT_BYTES + 1, 5 * FRAGMENT_BYTES];
        let frames = sizes.map(|size| Vec::from_iter((0..size).map(|at| (at % 251) as u8))).to_vec();
        frames.iter().for_each(|frame| links[1].send(3, frame.clone(), Urgency::Now, false));
        assert_eq!(look(&mut links[2]), (vec![3; 4], vec![], 0));
        assert_eq!(look(&mut links[3]), (vec![], frames, 4));
        assert_eq!(links.iter().map(|link| link.bells).sum::<i64>(), 0);
    }

    #[test]
    fn a_rank_that_looks_by_itself_gets_no_bell() {
        let (net, mut links) = links();
        let mut has_bell = |from: usize, to: usize, urgency, spins, after: Time| {
            net.now.set(net.now.get() + after);
            links[from].send(to as Rank, vec![0], urgency, spins);
            look(&mut links[to]).2 == 1
        };
        assert!(!has_bell(1, 2, Urgency::Now, false, 0), "a watcher");
        assert!(has_bell(3, 1, Urgency::Awaited, false, 0), "the answer to a request that was forwarded");
        assert!(has_bell(1, 3, Urgency::Now, false, 0));
        assert!(!has_bell(3, 1, Urgency::Awaited, true, 0), "a direct answer");
        assert!(!has_bell(1, 3, Urgency::Now, false, SPIN / 2), "a rank that spins");
        assert!(has_bell(1, 3, Urgency::Now, false, SPIN));
    }

    #[test]
    fn a_stream_gets_a_bell_for_each_nap_and_each_load() {
        let (net, mut links) = links();
        for (bytes, pause, expected) in [(100, NAP / 10, 10), (BYTES_A_BELL / 4, 0, 25)] {
            for _ in 0..100 {
                links[1].send(3, vec![0; bytes], Urgency::Soon, false);
                net.now.set(net.now.get() + pause);
            }
            assert_eq!(look(&mut links[2]).0.len(), expected);
        }
    }
}

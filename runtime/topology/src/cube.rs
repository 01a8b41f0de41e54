//! Edges, sub-cubes and trees among the first `n` positions of a sequence.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

/// A position in the sequence.
pub type Rank = u32;

/// The largest job.
pub const MAX_RANKS: u32 = 1 << 24;

/// The part of a hypercube that a job occupies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cube {
    ranks: u32,
}

impl Cube {
    /// The cube of `ranks` ranks.
    ///
    /// # Panics
    /// Unless `ranks` is from 1 to [`MAX_RANKS`].
    pub fn new(ranks: u32) -> Self {
        assert!((1..=MAX_RANKS).contains(&ranks), "a cube has 1 to {MAX_RANKS} ranks, not {ranks}");
        Self { ranks }
    }

    /// How many ranks it has.
    pub fn ranks(self) -> u32 {
        self.ranks
    }

    /// ⌈log₂ ranks⌉.
    pub fn dimension(self) -> u32 {
        self.ranks.next_power_of_two().ilog2()
    }

    /// The mirror image of `rank` in the other half of its sub-cube of 2^(level+1), if present.
    pub fn neighbour(self, rank: Rank, level: u32) -> Option<Rank> {
        Some(mirror(rank, level)).filter(|&other| other < self.ranks)
    }

    /// Every neighbour of `rank`, smallest sub-cube first.
    pub fn neighbours(self, rank: Rank) -> impl Iterator<Item = Rank> {
        (0..self.dimension()).filter_map(move |level| self.neighbour(rank, level))
    }

    /// The level at which two ranks are neighbours, if they are.
    pub fn level(self, one: Rank, other: Rank) -> Option<u32> {
        (one ^ other).checked_ilog2().filter(|&level| self.neighbour(one, level) == Some(other))
    }

    /// The ranks that share a sub-cube of dimension `level` with `rank`. The last may be partial.
    pub fn sub_cube(self, rank: Rank, level: u32) -> Range<Rank> {
        let level = level.min(self.dimension());
        let first = rank >> level << level;
        first..(first + (1 << level)).min(self.ranks)
    }

    /// The next rank towards rank 0 on the spanning tree.
    pub fn parent(self, rank: Rank) -> Option<Rank> {
        rank.checked_ilog2().map(|level| mirror(rank, level))
    }

    /// The ranks whose parent is `rank`, largest subtree first.
    pub fn children(self, rank: Rank) -> impl Iterator<Item = Rank> {
        let first_level = rank.checked_ilog2().map_or(0, |level| level + 1);
        (first_level..self.dimension()).filter_map(move |level| self.neighbour(rank, level))
    }
}

fn mirror(rank: Rank, level: u32) -> Rank {
    rank ^ ((2 << level) - 1)
}

/// The rank for each launched process, given its host, such that each host holds one run of the
/// sequence. Hosts, and the processes on each, keep the launcher's order.
pub fn ranks_by_host<Host: Hash + Eq>(hosts: &[Host]) -> Vec<Rank> {
    let mut first_on_host = HashMap::new();
    let mut processes: Vec<(usize, usize)> = hosts
        .iter()
        .enumerate()
        .map(|(process, host)| (*first_on_host.entry(host).or_insert(process), process))
        .collect();
    processes.sort_unstable();
    let mut ranks = vec![0; hosts.len()];
    for (rank, (_, process)) in (0..).zip(processes) {
        ranks[process] = rank;
    }
    ranks
}

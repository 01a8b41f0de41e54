//! The paper's sequences in closed form: the Gray code with its bits permuted.

use std::fmt;

use crate::cube::{Cube, MAX_RANKS, Rank};

/// A node of the hypercube, as its bit string. Position 1 is the leftmost of `d` bits.
pub type Node = u32;

/// A path through every node of a hypercube that keeps a family of sub-cubes contiguous.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequence {
    order: Vec<u32>,
    start: Node,
}

/// Why an order or a start node cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    /// The order repeats or skips a position.
    #[error("the order {} must name each of 1 to {} once", commas(.0), .0.len())]
    NotAPermutation(Vec<u32>),
    /// The order is longer than that of the largest job.
    #[error("an order has at most {most} positions, not {0}", most = MAX_RANKS.ilog2())]
    TooLong(usize),
    /// The start node has too many bits.
    #[error("a cube of dimension {dimension} has no node {start}")]
    NoSuchStart {
        /// The node asked for.
        start: Node,
        /// The length of the order.
        dimension: u32,
    },
    /// The sequence visits a node that no rank occupies.
    #[error("{refused} does not run through the nodes of these {ranks} ranks; use {suggested}")]
    LeavesTheJob {
        /// The sequence asked for.
        refused: Sequence,
        /// The size of the job.
        ranks: u32,
        /// A valid sequence close to it.
        suggested: Sequence,
    },
}

impl Sequence {
    /// The sequence for an order of the bit positions 1..d, beginning at `start`.
    pub fn new(order: Vec<u32>, start: Node) -> Result<Self, SequenceError> {
        if order.len() > MAX_RANKS.ilog2() as usize {
            return Err(SequenceError::TooLong(order.len()));
        }
        let dimension = order.len() as u32;
        if !(1..=dimension).all(|position| order.contains(&position)) {
            return Err(SequenceError::NotAPermutation(order));
        }
        if start >> dimension != 0 {
            return Err(SequenceError::NoSuchStart { start, dimension });
        }
        Ok(Self { order, start })
    }

    /// The order (1, …, d) from node 0, which is the Gray code.
    pub fn natural(dimension: u32) -> Self {
        Self { order: (1..=dimension).collect(), start: 0 }
    }

    /// The order of the bit positions, slowest to change first.
    pub fn order(&self) -> &[u32] {
        &self.order
    }

    /// The number of bits in a node.
    pub fn dimension(&self) -> u32 {
        self.order.len() as u32
    }

    /// `N(position)`.
    pub fn node(&self, position: Rank) -> Node {
        let gray = position ^ (position >> 1);
        (0..self.dimension())
            .filter(|level| gray >> level & 1 == 1)
            .fold(self.start, |node, level| node ^ self.bit_flipped_at(level))
    }

    /// The inverse of [`node`](Self::node).
    pub fn position(&self, node: Node) -> Rank {
        (0..self.dimension()).rev().fold(0, |above, level| {
            let flipped = (node ^ self.start) & self.bit_flipped_at(level) != 0;
            above << 1 | (above & 1 ^ u32::from(flipped))
        })
    }

    /// The node of each rank of `cube`.
    pub fn nodes(&self, cube: Cube) -> impl Iterator<Item = Node> {
        (0..cube.ranks()).map(|rank| self.node(rank))
    }

    /// The same path in a cube of another dimension. Growing moves no node; shrinking keeps the
    /// first sub-cube and drops the bits that are constant in it.
    pub fn resized(&self, dimension: u32) -> Self {
        if let Some(added) = dimension.checked_sub(self.dimension()) {
            let order = (1..=added).chain(self.order.iter().map(|position| position + added)).collect();
            return Self { order, start: self.start };
        }
        let kept = &self.order[(self.dimension() - dimension) as usize..];
        let renumbered = |position: &u32| kept.iter().filter(|&other| other <= position).count() as u32;
        let start = kept
            .iter()
            .filter(|&position| self.start >> (self.dimension() - position) & 1 == 1)
            .map(|position| 1 << (dimension - renumbered(position)))
            .sum();
        Self { order: kept.iter().map(renumbered).collect(), start }
    }

    /// For each rank of a job laid out by `self`, its position in `other`.
    pub fn positions_in(&self, other: &Sequence, cube: Cube) -> Result<Vec<Rank>, SequenceError> {
        let positions: Vec<Rank> = self.nodes(cube).map(|node| other.position(node)).collect();
        if other.dimension() == self.dimension() && positions.iter().all(|&at| at < cube.ranks()) {
            return Ok(positions);
        }
        Err(SequenceError::LeavesTheJob {
            refused: other.clone(),
            ranks: cube.ranks(),
            suggested: self.valid_near(&other.resized(self.dimension()), cube),
        })
    }

    /// The `number`th of a series of valid sequences that share few edges, of which `self` is the first.
    ///
    /// Each is the one before with the order rotated, within the sub-cubes that the job fills. A sequence
    /// uses all edges of its fastest dimension, half of the next, a quarter of the third, and so on.
    /// Starting each from the node that has only its fastest bit set makes those fractions disjoint,
    /// so `d` sequences put at most 2 on any edge of a whole cube.
    pub fn alternative(&self, number: usize, cube: Cube) -> Sequence {
        let free_levels = cube.ranks().trailing_zeros();
        let Some(rotation) = number.checked_rem(free_levels as usize) else { return self.clone() };
        let mut other = self.clone();
        other.order[(self.dimension() - free_levels) as usize..].rotate_right(rotation);
        // When the rotations run out, they are used again from other nodes.
        let lap = (number / free_levels as usize % (1 << free_levels)) as Rank;
        other.start = self.node(lap) ^ self.bit_flipped_at(0) ^ other.bit_flipped_at(0);
        other
    }

    /// The job is a row of whole sub-cubes, inside which any order and start will do.
    fn valid_near(&self, wanted: &Sequence, cube: Cube) -> Sequence {
        let free_levels = cube.ranks().trailing_zeros();
        let (fixed, free) = self.order.split_at((self.dimension() - free_levels) as usize);
        let free_bits: Node = (0..free_levels).map(|level| self.bit_flipped_at(level)).sum();
        Sequence {
            order: fixed.iter().chain(wanted.order.iter().filter(|at| free.contains(at))).copied().collect(),
            start: self.start & !free_bits | wanted.start & free_bits,
        }
    }

    fn bit_flipped_at(&self, level: u32) -> Node {
        let dimension = self.dimension();
        1 << (dimension - self.order[(dimension - 1 - level) as usize])
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the order {} from node {}", commas(&self.order), self.start)
    }
}

fn commas(order: &[u32]) -> String {
    order.iter().map(u32::to_string).collect::<Vec<_>>().join(",")
}

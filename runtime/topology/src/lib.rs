//! The sequenced hypercube of Rishe, Tal and Li (1988), for any number of ranks.
//!
//! A [`Sequence`] names the nodes: rank `i` is node `N(i)`. A [`Cube`] gives neighbours, sub-cubes
//! and the spanning tree in ranks, where they are the same for every order. [`Members`] knows of hosts.
//!
//! ```
//! use spidercube_topology::{Cube, Sequence};
//!
//! let cube = Cube::new(5);
//! let sequence = Sequence::natural(cube.dimension());
//! assert_eq!(sequence.nodes(cube).collect::<Vec<_>>(), [0b000, 0b001, 0b011, 0b010, 0b110]);
//! assert_eq!(cube.parent(4), Some(3));
//! ```

mod cube;
mod members;
mod sequence;

pub use cube::{Cube, MAX_RANKS, Rank, ranks_by_host};
pub use members::Members;
pub use sequence::{Node, Sequence, SequenceError};

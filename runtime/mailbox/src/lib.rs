//! A rank's [`Mailbox`] and [`Doorbell`], which lie in memory that the ranks of its host share.
//!
//! Neither has a lock. The tests run both under loom, through every interleaving that the memory
//! model allows.

mod doorbell;
mod mailbox;
#[cfg_attr(test, path = "tests/sync.rs")]
mod sync;
#[cfg(test)]
mod tests;

pub use doorbell::Doorbell;
pub use mailbox::{Label, Mailbox};

/// Frames travel in fragments of at most this size, which MPI sends over TCP without a handshake.
pub const FRAGMENT_BYTES: usize = 63 << 10;

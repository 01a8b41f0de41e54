//! What a rank decides about a worker's tasks, with no processes or clock.
//!
//! A [`Supervisor`] keeps a copy of each task that its worker has, and holds back what the worker
//! inserts until the task has succeeded. The library drives it for a real process, and the simulator
//! for one that dies at any step. [`Stage`] says which roles and tables this concerns.

mod hand;
mod pace;
mod stage;
mod supervisor;

pub use hand::Task;
pub use pace::Pace;
pub use stage::{Stage, Use};
pub use supervisor::{Answer, Death, Rules, Settled, Supervisor};

//! The table protocol of spidercube, as a state machine with no MPI, threads or clock.
//!
//! Each rank has one [`Engine`], made from the job's [`Plan`]. The library drives it over MPI, and
//! the simulator over a network that it controls. `docs/architecture.md` gives an overview.

mod call;
mod census;
mod collective;
mod engine;
mod key;
mod message;
mod milestone;
mod packet;
mod plan;
mod post;
mod predicate;
mod rows;
mod schema;
mod table;
mod tree;

pub use bytes::Bytes;
pub use spidercube_topology::Rank;

pub use call::{Counters, CursorId, Fetch, HandleId, Limit, Loan, Outcome, Snapshot, Time, Wait};
pub use collective::{Contribution, Reach};
pub use engine::Engine;
pub use message::PROTOCOL_VERSION;
pub use packet::{DamagedFrame, Packet, Urgency};
pub use plan::{
    DEFAULT_CAPACITY, MAX_ROLES, Placement, Plan, ROW_OVERHEAD, RoleId, RolePlan, RoleSet, TableId, TablePlan,
};
pub use predicate::{ColumnName, Comparison, Filter, Literal, Predicate, PredicateError, column};
pub use rows::{MAX_ROW_BYTES, OwnedRow, Packed, RowTooLarge, Rows, SharedRow, row_at};
pub use schema::{Column, ColumnType, Scalar, Schema, Value};
pub use table::BATCH_BYTES;

/// The source of an error for which the user's input is to blame. A program ends with status 2 for it.
#[derive(Debug, thiserror::Error)]
#[error("bad input")]
pub struct BadInput;

//! Distributed in-memory tables on a sequenced hypercube of MPI ranks.
//!
//! Write each role as a sequential program that takes rows from tables and inserts rows into
//! tables. A [`Layout`] says where roles and tables live, and a [`Job`] runs them on any number of
//! ranks. `docs/tables-reference.md` has the promises of each operation.
//!
//! ```no_run
//! use spidercube::{ALL, Job, Layout, Row};
//!
//! #[derive(Row)]
//! struct Task {
//!     number: u64,
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     spidercube::launch(|world| {
//!         let mut job = Job::new(Layout::from_file("farm.toml")?);
//!         let tasks = job.table::<Task>("tasks")?;
//!         job.role("generator", move |handle| {
//!             (0..1000).try_for_each(|number| handle.insert(tasks, &Task { number }))?;
//!             Ok(())
//!         });
//!         job.role("worker", move |handle| {
//!             while let Some(task) = handle.select_and_delete(tasks, ALL)? {
//!                 println!("{}", task.number * task.number);
//!             }
//!             Ok(())
//!         });
//!         job.run(world)?;
//!         Ok(())
//!     })
//! }
//! ```

// The derive names this crate.
extern crate self as spidercube;

mod crash;
mod driver;
mod error;
mod fatal;
mod handle;
mod interpreter;
mod job;
mod layout;
mod monitor;
mod record;
mod row;
mod signals;
mod summary;
mod table;
mod tasks;
mod transport;
mod worker;
mod world;

pub use mpi;
pub use spidercube_derive::Row;
pub use spidercube_engine::{
    Bytes, Column, ColumnName, ColumnType, Comparison, Counters, Limit, Literal, MAX_ROW_BYTES, Predicate,
    PredicateError, ROW_OVERHEAD, Scalar, Schema, Value, column,
};
pub use spidercube_topology as topology;

pub use error::{Error, Failure, LayoutError};
pub use fatal::{abort, report, warn};
pub use handle::{Addend, Found, Handle, Selection, SnapshotShare};
pub use interpreter::{Interpreter, Variable};
pub use job::Job;
pub use layout::{Assignment, Layout, Placement, Ranks, RoleLayout, TableLayout, Threads};
pub use monitor::{
    FailedTask, Latencies, RankStatus, RunRecord, STATUS_VERSION, Sample, Status, StatusListener, Stop,
    TableStatus, TableTotals, ThreadStatus, TimedTask, Watch,
};
pub use record::{Record, Records};
pub use row::{Field, Number, Numbers, Row, RowReader};
pub use signals::{StopSignals, describe_signal};
pub use summary::{Summary, TableSummary};
pub use table::{Group, Table};
pub use tasks::{Books, TaskFailure, Tasks, untag};
pub use worker::{FortranRuntime, visible_gpus};
pub use world::{RoundTrip, Seat, World, host_name, launch, launcher_rank, mpi_version};

/// The predicate that every row satisfies.
pub const ALL: &Predicate = &Predicate::All;

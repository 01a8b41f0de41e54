//! What the bindings to other languages share: tables by name, and values by run-time type.
//!
//! A foreign caller holds no pointer into the library. The process has one [`world`], each role's
//! thread has one [`Role`], and every call names what it means, so nothing can be used after it
//! has gone.

mod batch;
mod draft;
mod fault;
mod job;
mod recipe;
mod role;
mod saved;
mod sums;
mod table;
mod values;
pub mod world;

pub use batch::BatchColumn;
pub use fault::{Fault, Kind, Result};
pub use job::{report_once, run};
pub use recipe::{Program, Recipe};
pub use role::{Role, fail, with_role};
pub use sums::Terms;
pub use table::{OpenTable, Search, timeout};
pub use values::{Element, Values, ValuesMut};

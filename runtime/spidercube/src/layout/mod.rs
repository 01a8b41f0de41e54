//! Where roles and tables live: SPIDER's data definition language, as TOML or built in code.

mod assignment;
mod file;
mod ranks;
mod resolve;
mod sequences;
mod values;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spidercube_engine::{DEFAULT_CAPACITY, Schema};
use spidercube_topology::Node;

pub use assignment::Assignment;
pub use ranks::Ranks;
pub use values::Threads;

use crate::error::LayoutError;

const FORMAT_VERSION: u32 = 2;
const DEFAULT_ATTEMPTS: u32 = 2;

/// Binds roles to ranks and tables to roles, for any rank count. `docs/layouts.md` has the format.
///
/// ```
/// use spidercube::{Layout, Ranks, TableLayout};
///
/// let built = Layout::new()
///     .role("generator", Ranks::First)
///     .role("worker", Ranks::Rest)
///     .table("tasks", TableLayout::new(["generator"], ["worker"]).capacity(1 << 20));
/// let parsed = r#"
///     roles.generator.ranks = "first"
///     roles.worker.ranks = "rest"
///     tables.tasks = { producers = ["generator"], consumers = ["worker"], capacity = "1 MiB" }
/// "#;
/// assert_eq!(parsed.parse::<Layout>()?.to_string(), built.to_string());
/// # Ok::<(), spidercube::LayoutError>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layout {
    format_version: u32,
    order: Option<Vec<u32>>,
    pub(crate) roles: BTreeMap<String, RoleLayout>,
    pub(crate) tables: BTreeMap<String, TableLayout>,
    #[serde(skip)]
    source: file::Source,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            format_version: FORMAT_VERSION,
            order: None,
            roles: BTreeMap::new(),
            tables: BTreeMap::new(),
            source: file::Source::default(),
        }
    }
}

impl Layout {
    /// A layout with no roles or tables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the job's order of bit positions. It grows or shrinks with the cube.
    #[must_use]
    pub fn order(mut self, order: impl Into<Vec<u32>>) -> Self {
        self.order = Some(order.into());
        self
    }

    /// Adds or replaces a role.
    #[must_use]
    pub fn role(mut self, name: &str, role: impl Into<RoleLayout>) -> Self {
        self.roles.insert(name.to_owned(), role.into());
        self
    }

    /// Its roles, by name.
    pub fn roles(&self) -> &BTreeMap<String, RoleLayout> {
        &self.roles
    }

    /// Its tables, by name.
    pub fn tables(&self) -> &BTreeMap<String, TableLayout> {
        &self.tables
    }

    /// Adds or replaces a table.
    #[must_use]
    pub fn table(mut self, name: &str, table: TableLayout) -> Self {
        self.tables.insert(name.to_owned(), table);
        self
    }
}

/// Where a role runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoleLayout {
    /// Its ranks.
    pub ranks: Ranks,
    /// Its threads on each. More than one needs [`Job::threaded_role`](crate::Job::threaded_role).
    #[serde(default)]
    pub threads: Threads,
    /// How long it may compute on one row of durable work.
    #[serde(default, with = "values::duration", skip_serializing_if = "Option::is_none")]
    pub row_time_limit: Option<Duration>,
    /// Its workers on each rank if it takes durable tasks, 1 by default. With 0 it stays a thread.
    #[serde(default, deserialize_with = "values::processes", skip_serializing_if = "Option::is_none")]
    pub processes: Option<Threads>,
    /// The bytes that a worker and its children may add to the memory of the program.
    #[serde(default, deserialize_with = "values::some_bytes", skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<u64>,
    /// How often a task may fail before it is set aside, 2 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// The cores of each worker, in place of an even share of its rank's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cores: Option<std::num::NonZeroUsize>,
    /// The GPUs that each worker has to itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<usize>,
    /// After how many tasks a worker is replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks_per_process: Option<u64>,
}

impl RoleLayout {
    pub(crate) fn attempts(&self) -> u32 {
        self.attempts.unwrap_or(DEFAULT_ATTEMPTS)
    }

    /// The first key that it has of those that only workers heed.
    pub(crate) fn key_of_workers(&self) -> Option<&'static str> {
        let keys = [
            ("processes", self.processes.is_some_and(|count| !matches!(count, Threads::Count(0 | 1)))),
            ("memory_limit", self.memory_limit.is_some()),
            ("attempts", self.attempts.is_some()),
            ("cores", self.cores.is_some()),
            ("gpus", self.gpus.is_some_and(|gpus| gpus > 0)),
            ("tasks_per_process", self.tasks_per_process.is_some()),
        ];
        keys.into_iter().find(|(_, is_given)| *is_given).map(|(key, _)| key)
    }
}

impl From<Ranks> for RoleLayout {
    fn from(ranks: Ranks) -> Self {
        let (threads, row_time_limit, processes, memory_limit, attempts, cores, gpus, tasks_per_process) =
            Default::default();
        Self {
            ranks,
            threads,
            row_time_limit,
            processes,
            memory_limit,
            attempts,
            cores,
            gpus,
            tasks_per_process,
        }
    }
}

/// How a table's rows are spread over its parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    /// Dealt to the parts in turn, skipping full ones. Each of several producers starts with those near it.
    #[default]
    RoundRobin,
    /// Kept on the producer's rank until taken or stolen.
    Local,
    /// Kept by the owner of their [`key`](TableLayout::key).
    Hash,
    /// Copied to every part.
    Replicated,
    /// Sorted by their [key](TableLayout::ordered_by) along a sequence of the parts, which stay even.
    Ordered,
}

/// Who uses a table, and where it lives.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableLayout {
    #[serde(deserialize_with = "values::names")]
    producers: Vec<String>,
    #[serde(deserialize_with = "values::names")]
    consumers: Vec<String>,
    #[serde(default, deserialize_with = "values::names", skip_serializing_if = "Vec::is_empty")]
    held_by: Vec<String>,
    #[serde(default)]
    placement: Placement,
    #[serde(default, deserialize_with = "values::names", skip_serializing_if = "Vec::is_empty")]
    key: Vec<String>,
    order: Option<Vec<u32>>,
    start: Option<Node>,
    #[serde(default = "default_capacity", deserialize_with = "values::bytes")]
    capacity: u64,
    #[serde(default, deserialize_with = "values::names", skip_serializing_if = "Vec::is_empty")]
    indexes: Vec<String>,
    priority: Option<String>,
    #[serde(default)]
    self_feeding: bool,
    #[serde(default, deserialize_with = "values::names", skip_serializing_if = "Vec::is_empty")]
    sums: Vec<String>,
    /// From the file, or from the programs' row types.
    #[serde(default, with = "values::columns", skip_serializing_if = "Option::is_none")]
    pub(crate) columns: Option<Schema>,
}

fn default_capacity() -> u64 {
    DEFAULT_CAPACITY
}

fn names<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    names.into_iter().map(str::to_owned).collect()
}

impl TableLayout {
    /// A round-robin table of 16 MiB a part, held by its consumers.
    pub fn new<'a>(
        producers: impl IntoIterator<Item = &'a str>,
        consumers: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        Self {
            producers: names(producers),
            consumers: names(consumers),
            capacity: DEFAULT_CAPACITY,
            ..Self::default()
        }
    }

    /// The roles that take and delete.
    pub fn consumers(&self) -> &[String] {
        &self.consumers
    }

    /// The bytes that each part may hold.
    pub fn part_capacity(&self) -> u64 {
        self.capacity
    }

    /// Its columns, once the file or a program has given them.
    pub fn columns(&self) -> Option<&Schema> {
        self.columns.as_ref()
    }

    /// The columns that durable work adds up.
    pub fn summed(&self) -> &[String] {
        &self.sums
    }

    /// Gives it these columns, as `columns` does in a file. A column with a shape needs this.
    #[must_use]
    pub fn with_columns(self, columns: Schema) -> Self {
        Self { columns: Some(columns), ..self }
    }

    /// Has durable work add these columns of its results up, instead of storing them.
    #[must_use]
    pub fn sums<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self { sums: names(columns), ..self }
    }

    /// Puts a part on each rank of these roles.
    #[must_use]
    pub fn held_by<'a>(self, roles: impl IntoIterator<Item = &'a str>) -> Self {
        Self { held_by: names(roles), ..self }
    }

    /// Spreads rows in this way.
    #[must_use]
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement, ..self }
    }

    /// Hashes this column, and indexes it.
    #[must_use]
    pub fn key(self, column: &str) -> Self {
        Self { key: names([column]), placement: Placement::Hash, ..self }
    }

    /// Sorts rows by these columns, the first counting most.
    #[must_use]
    pub fn ordered_by<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self { key: names(columns), placement: Placement::Ordered, ..self }
    }

    /// Lays an ordered table along this order of bit positions from node `start`. Otherwise it gets
    /// a sequence that shares few edges with those of the other tables.
    #[must_use]
    pub fn along(self, order: impl Into<Vec<u32>>, start: Node) -> Self {
        Self { order: Some(order.into()), start: Some(start), ..self }
    }

    /// Lets each part hold this many bytes.
    #[must_use]
    pub fn capacity(self, capacity: u64) -> Self {
        Self { capacity, ..self }
    }

    /// Finds rows by `==` on these columns without a scan.
    #[must_use]
    pub fn indexes<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self { indexes: names(columns), ..self }
    }

    /// Has each part give out the rows with the highest number in this column first.
    #[must_use]
    pub fn priority(self, column: &str) -> Self {
        Self { priority: Some(column.to_owned()), ..self }
    }

    /// Ends the table when it is empty and all its open producers wait on it with no time limit.
    #[must_use]
    pub fn self_feeding(self, self_feeding: bool) -> Self {
        Self { self_feeding, ..self }
    }
}

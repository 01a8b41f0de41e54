//! A layout resolved for one job: what every rank knows about every other.

use std::ops::Range;
use std::sync::Arc;

use spidercube_topology::{Members, Rank};

use crate::key::{Key, Span};
use crate::predicate::Filter;
use crate::schema::Schema;

/// A table's position in [`Plan::tables`].
pub type TableId = usize;

/// A role's position in [`Plan::roles`].
pub type RoleId = usize;

/// The most roles in one job.
pub const MAX_ROLES: usize = 64;

/// What a row counts towards capacity beyond its own bytes: the memory that keeps track of it.
pub const ROW_OVERHEAD: u64 = 48;

/// The bytes that a part may hold, unless its table says otherwise.
pub const DEFAULT_CAPACITY: u64 = 16 << 20;

/// Some of a job's roles.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct RoleSet(u64);

impl RoleSet {
    /// Whether `role` is one of them.
    #[inline]
    pub fn contains(self, role: RoleId) -> bool {
        self.0 >> role & 1 == 1
    }

    /// Each of them, in order.
    pub fn iter(self) -> impl Iterator<Item = RoleId> {
        (0..MAX_ROLES).filter(move |&role| self.contains(role))
    }
}

impl std::ops::BitOr for RoleSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<RoleId> for RoleSet {
    fn from_iter<I: IntoIterator<Item = RoleId>>(roles: I) -> Self {
        Self(roles.into_iter().fold(0, |set, role| set | 1 << role))
    }
}

/// Where roles and tables live.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Each rank's host, as any number that is equal for ranks that share one.
    pub hosts: Vec<u32>,
    everyone: Members,
    /// At most [`MAX_ROLES`] roles.
    pub roles: Vec<RolePlan>,
    /// The tables.
    pub tables: Vec<Arc<TablePlan>>,
}

impl Plan {
    /// A plan with no tables yet.
    pub fn new(hosts: Vec<u32>, roles: Vec<RolePlan>) -> Self {
        Self { everyone: Members::all(&hosts), hosts, roles, tables: Vec::new() }
    }

    /// All ranks.
    pub fn everyone(&self) -> &Members {
        &self.everyone
    }

    /// The ranks that run any of `roles`.
    pub fn ranks_of(&self, roles: RoleSet) -> Members {
        let mut ranks: Vec<Rank> = roles.iter().flat_map(|role| &self.roles[role].ranks).copied().collect();
        ranks.sort_unstable();
        ranks.dedup();
        Members::new(ranks, &self.hosts)
    }

    /// A round-robin table of 16 MiB a part, which its consumers hold.
    pub fn queue(&self, name: &str, schema: Schema, producers: RoleSet, consumers: RoleSet) -> TablePlan {
        TablePlan {
            name: name.to_owned(),
            schema,
            placement: Placement::RoundRobin,
            capacity: DEFAULT_CAPACITY,
            indexes: Vec::new(),
            priority: None,
            self_feeding: false,
            producers,
            consumers,
            parts: self.ranks_of(consumers),
            key: Vec::new(),
            sequence: Vec::new(),
            producer_ranks: self.ranks_of(producers),
        }
    }
}

/// A program and the ranks that run it.
#[derive(Clone, Debug)]
pub struct RolePlan {
    /// Its name in the layout.
    pub name: String,
    /// Ascending.
    pub ranks: Vec<Rank>,
}

/// How a table's rows are spread over its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Dealt in turn to the parts near the producer, skipping full ones, and then to those further off.
    RoundRobin,
    /// Kept on the producer's rank.
    Local,
    /// Kept by the owner of this column's value.
    Hash(usize),
    /// Copied to every part.
    Replicated,
    /// Sorted by [`TablePlan::key`] along [`TablePlan::sequence`].
    Ordered,
}

/// A table and the ranks that hold it.
#[derive(Clone, Debug)]
pub struct TablePlan {
    /// Its name in the layout.
    pub name: String,
    /// Its columns.
    pub schema: Schema,
    /// How its rows are spread.
    pub placement: Placement,
    /// The bytes that each part may hold.
    pub capacity: u64,
    /// The columns that can be looked up without a scan.
    pub indexes: Vec<usize>,
    /// A column of numbers, whose highest each part gives out first. An ordered table has none.
    pub priority: Option<usize>,
    /// Whether it ends when it is empty and all its open producers wait on it.
    pub self_feeding: bool,
    /// The roles that insert.
    pub producers: RoleSet,
    /// The roles that take and delete.
    pub consumers: RoleSet,
    /// The ranks that hold a part. With local placement, every producer's is among them.
    pub parts: Members,
    /// The columns that an ordered table is sorted by. Otherwise it is empty.
    pub key: Vec<usize>,
    /// An ordered table's parts from the lowest keys to the highest, as positions in `parts`. They
    /// form a path on the cube over the parts. Otherwise it is empty.
    pub sequence: Vec<usize>,
    /// The ranks of its producers.
    pub producer_ranks: Members,
}

impl TablePlan {
    /// What a row of `bytes` counts towards capacity. A row larger than a part fills exactly one.
    #[inline]
    pub fn charge(&self, bytes: usize) -> u64 {
        (bytes as u64 + ROW_OVERHEAD).min(self.capacity)
    }

    /// The part that holds the rows whose value has `hash`.
    #[inline]
    pub(crate) fn owner_of_hash(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.parts.len() as u128) >> 64) as usize
    }

    #[inline]
    pub(crate) fn is_ordered(&self) -> bool {
        self.placement == Placement::Ordered
    }

    /// Whether a part keeps its rows in the order of [`key_of`](Self::key_of).
    #[inline]
    pub(crate) fn is_sorted(&self) -> bool {
        self.is_ordered() || self.priority.is_some()
    }

    #[inline]
    pub(crate) fn key_of(&self, row: &[u8]) -> Key {
        match self.priority {
            Some(column) => Key::highest_first(self.schema.0[column].kind, self.schema.value(row, column)),
            None => Key::of_row(&self.schema, &self.key, row),
        }
    }

    #[inline]
    pub(crate) fn span(&self, filter: &Filter) -> Span {
        filter.span(&self.schema, &self.key)
    }

    /// The producers that start with credit at a part, as positions in `producer_ranks`. Others ask
    /// for theirs. An ordered table's parts would soon have to recall it.
    pub(crate) fn feeders(&self, part: usize) -> Range<usize> {
        match self.placement {
            Placement::Local => self.producer_ranks.position(self.parts[part]).map_or(0..0, |at| at..at + 1),
            Placement::Ordered => 0..0,
            Placement::Replicated if part > 0 => 0..0,
            _ => self.parts.near(part, &self.producer_ranks),
        }
    }

    /// What each of its [`feeders`](Self::feeders) starts with.
    pub(crate) fn first_credit(&self, part: usize) -> u64 {
        let is_queue = matches!(self.placement, Placement::RoundRobin | Placement::Local);
        self.usual_credit(if is_queue { self.feeders(part).len() } else { self.producer_ranks.len() })
    }

    /// Together these stay within half of a part, which leaves the rest for whoever turns out to need it.
    pub(crate) fn usual_credit(&self, producers: usize) -> u64 {
        const ENOUGH_TO_STREAM: u64 = 4 << 20;
        (self.capacity / (2 * producers.max(1) as u64)).min(ENOUGH_TO_STREAM)
    }
}

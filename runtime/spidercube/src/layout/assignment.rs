//! Which rank gets what.

use std::fmt;

use bytesize::ByteSize;
use spidercube_engine::Plan;
use spidercube_topology::Rank;

use super::{Layout, LayoutError, Ranks, Threads};

/// A layout applied to a number of ranks. It prints as one line for each kind of rank.
#[derive(Clone, Debug)]
pub struct Assignment {
    layout: Layout,
    plan: Plan,
}

impl Layout {
    /// Applies it to ranks on these hosts, one entry a rank, with equal numbers for one host.
    pub fn assign(&self, hosts: &[u32]) -> Result<Assignment, LayoutError> {
        Ok(Assignment { plan: self.plan(hosts.to_vec())?, layout: self.clone() })
    }
}

impl Assignment {
    /// The ranks that run `role`.
    pub fn ranks_of(&self, role: &str) -> Result<&[Rank], LayoutError> {
        Ok(&self.plan.roles[self.layout.role_id(role)?].ranks)
    }

    /// The ranks that hold a part of `table`.
    pub fn parts_of(&self, table: &str) -> Result<&[Rank], LayoutError> {
        Ok(&self.plan.tables[self.layout.table_id(table)?].parts)
    }

    /// The roles of `rank`, its parts, and their capacity together.
    fn describe(&self, rank: Rank) -> [String; 3] {
        let list = |names: Vec<String>| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let roles = self.plan.roles.iter().filter(|role| role.ranks.binary_search(&rank).is_ok());
        let roles = roles.map(|role| match self.layout.roles[&role.name].threads {
            Threads::Count(1) => role.name.clone(),
            Threads::Count(count) => format!("{} ({count} threads)", role.name),
            Threads::Cores => format!("{} (a thread a core)", role.name),
        });
        let parts = self.plan.tables.iter().filter(|table| table.parts.binary_search(&rank).is_ok());
        let capacity = ByteSize(parts.clone().map(|table| table.capacity).sum());
        [list(roles.collect()), list(parts.map(|table| table.name.clone()).collect()), capacity.to_string()]
    }
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut kinds: Vec<([String; 3], Vec<Rank>)> = Vec::new();
        for rank in 0..self.plan.hosts.len() as Rank {
            let description = self.describe(rank);
            match kinds.iter_mut().find(|kind| kind.0 == description) {
                Some(kind) => kind.1.push(rank),
                None => kinds.push((description, vec![rank])),
            }
        }
        for ([roles, parts, capacity], ranks) in kinds {
            let plural = if ranks.len() > 1 { "s" } else { "" };
            writeln!(f, "rank{plural} {}\n  runs   {roles}", Ranks::from_iter(ranks))?;
            if parts != "none" {
                writeln!(f, "  holds  {parts} (at most {capacity})")?;
            }
        }
        Ok(())
    }
}

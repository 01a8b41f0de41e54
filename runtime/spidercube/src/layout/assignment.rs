//! Which rank gets what.

use std::collections::BTreeMap;
use std::fmt;

use bytesize::ByteSize;
use spidercube_engine::{Plan, TableId};
use spidercube_topology::Rank;

use super::sequences::Path;
use super::{Layout, LayoutError, Ranks, Threads};

/// A layout applied to a number of ranks. It prints each kind of rank, and the ordered tables' sequences.
#[derive(Clone, Debug)]
pub struct Assignment {
    layout: Layout,
    plan: Plan,
    paths: Vec<(TableId, Path)>,
}

impl Layout {
    /// Applies it to ranks on these hosts, one entry a rank, with equal numbers for one host.
    pub fn assign(&self, hosts: &[u32]) -> Result<Assignment, LayoutError> {
        let plan = self.plan(hosts.to_vec())?;
        Ok(Assignment { paths: self.paths(&plan.tables)?, plan, layout: self.clone() })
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

    /// For each pair of ranks that follow each other in an ordered table, in how many tables they do.
    pub fn edge_loads(&self) -> BTreeMap<(Rank, Rank), usize> {
        let mut loads = BTreeMap::new();
        for (table, path) in &self.paths {
            for pair in path.parts.windows(2) {
                let [one, other] = [pair[0], pair[1]].map(|part| self.plan.tables[*table].parts[part]);
                *loads.entry((one.min(other), one.max(other))).or_default() += 1;
            }
        }
        loads
    }

    fn write_sequences(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RANKS_SHOWN: usize = 32;
        for (table, path) in &self.paths {
            let table = &self.plan.tables[*table];
            let ranks: Vec<String> =
                path.parts.iter().take(RANKS_SHOWN).map(|&part| table.parts[part].to_string()).collect();
            let more = if path.parts.len() > RANKS_SHOWN { " …" } else { "" };
            let along =
                if path.parts.len() > 1 { format!(" along {}", path.sequence) } else { String::new() };
            writeln!(f, "table {} is ordered{along}\n  ranks  {}{more}", table.name, ranks.join(" "))?;
        }
        let mut edges_by_load: BTreeMap<usize, usize> = BTreeMap::new();
        self.edge_loads().into_values().for_each(|load| *edges_by_load.entry(load).or_default() += 1);
        if let Some((busiest, _)) = edges_by_load.last_key_value() {
            writeln!(f, "the busiest edge carries {busiest} of these sequences")?;
        }
        edges_by_load
            .iter()
            .rev()
            .try_for_each(|(load, edges)| writeln!(f, "  edges that carry {load}: {edges}"))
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
        self.write_sequences(f)
    }
}

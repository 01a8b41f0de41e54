//! Checks that a layout makes sense, and turns it into the plan of one job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use spidercube_engine::{
    self as engine, Bytes, Column, ColumnType, MAX_ROLES, Plan, RoleId, RolePlan, RoleSet, Schema, TableId,
    TablePlan,
};
use spidercube_topology::{Cube, Rank, Sequence};

use super::values::{MAX_PROCESSES, processes_expected};
use super::{Layout, LayoutError, Placement, Ranks, RoleLayout, TableLayout, Threads};
use crate::row::Field;

const MAX_TABLES: usize = 1024;
const SMALLEST_MEMORY_LIMIT: u64 = 1 << 20;
const MAX_CAPACITY: u64 = 1 << 50;

impl Layout {
    pub(crate) fn validate(&self) -> Result<(), LayoutError> {
        if !(1..=MAX_ROLES).contains(&self.roles.len()) {
            let problem =
                format!("a layout has 1 to {MAX_ROLES} roles, each written as [roles.NAME] with its `ranks`");
            return Err(self.error(&["roles"], problem));
        }
        if self.tables.len() > MAX_TABLES {
            return Err(self.error(&["tables"], format!("a layout has at most {MAX_TABLES} tables")));
        }
        self.sequence(Cube::new(1))?;
        self.roles.iter().try_for_each(|(name, role)| self.validate_role(name, role))?;
        self.tables.iter().try_for_each(|(name, table)| self.validate_table(name, table))
    }

    fn validate_role(&self, name: &str, role: &RoleLayout) -> Result<(), LayoutError> {
        let fail = |key: &str, problem: String| Err(self.error(&["roles", name, key], problem));
        role.threads.check().map(drop).or_else(|problem| fail("threads", problem))?;
        match (role.processes, role.key_of_workers()) {
            (Some(Threads::Count(count)), _) if count > MAX_PROCESSES => {
                fail("processes", processes_expected())
            }
            (Some(Threads::Count(0)), Some(key)) => {
                fail(key, format!("`{key}` is for worker processes; remove it, or `processes = 0`"))
            }
            _ if role.attempts == Some(0) => fail("attempts", "`attempts` is at least 1".to_owned()),
            _ if role.tasks_per_process == Some(0) => fail(
                "tasks_per_process",
                "`tasks_per_process` is at least 1; leave it out to keep each worker".to_owned(),
            ),
            _ if role.memory_limit.is_some_and(|limit| limit < SMALLEST_MEMORY_LIMIT) => fail(
                "memory_limit",
                "`memory_limit` is at least 1 MiB; write it with a unit, such as \"2 GiB\"".to_owned(),
            ),
            _ => Ok(()),
        }
    }

    fn validate_table(&self, name: &str, table: &TableLayout) -> Result<(), LayoutError> {
        let fail = |key: &str, problem: &str| {
            Err(self.error(&["tables", name, key], format!("in table `{name}`, {problem}")))
        };
        for (key, roles) in
            [("producers", &table.producers), ("consumers", &table.consumers), ("held_by", &table.held_by)]
        {
            if roles.is_empty() && key != "held_by" {
                return fail(key, &format!("`{key}` is empty; name at least one role"));
            }
            if let Some(problem) = roles.iter().find_map(|role| position(&self.roles, "role", role).err()) {
                return fail(key, &problem);
            }
        }
        let is_held_elsewhere = |role: &&String| !table.held_by.is_empty() && !table.held_by.contains(role);
        match (table.placement, &table.key[..], table.producers.iter().find(is_held_elsewhere)) {
            (Placement::Hash, [], _) => {
                return fail("placement", "hashing needs a column; add key = \"COLUMN\"");
            }
            (Placement::Hash, [_, _, ..], _) => {
                return fail("key", "hashing takes one column; name one, or use placement = \"ordered\"");
            }
            (Placement::Ordered, [], _) => {
                return fail("placement", "ordering needs columns; add key = [\"COLUMN\", …]");
            }
            (Placement::Hash | Placement::Ordered, ..) => {}
            (_, [_, ..], _) => {
                return fail(
                    "key",
                    "`key` needs placement = \"hash\" or \"ordered\"; for a lookup alone, use `indexes`",
                );
            }
            (Placement::Local, _, Some(role)) => {
                return fail(
                    "held_by",
                    &format!("local rows stay with their producer; add \"{role}\" to `held_by`"),
                );
            }
            _ => {}
        }
        for (key, is_named) in [("order", table.order.is_some()), ("start", table.start.is_some())] {
            if is_named && table.placement != Placement::Ordered {
                return fail(key, &format!("`{key}` needs placement = \"ordered\"; add that, or remove it"));
            }
        }
        self.named_sequence(name, table)?;
        if !(1..=MAX_CAPACITY).contains(&table.capacity) {
            return fail("capacity", "`capacity` is from 1 byte to 1 PiB");
        }
        if table.self_feeding && table.placement == Placement::Replicated {
            return fail(
                "self_feeding",
                "rows cannot be taken from a replicated table; choose another placement",
            );
        }
        if table.self_feeding && !table.producers.iter().any(|role| table.consumers.contains(role)) {
            return fail(
                "self_feeding",
                "no role feeds itself; name one under both `producers` and `consumers`",
            );
        }
        if table.priority.is_some() && matches!(table.placement, Placement::Ordered | Placement::Replicated) {
            return fail("priority", "`priority` needs placement = \"round-robin\", \"local\" or \"hash\"");
        }
        let Some(schema) = &table.columns else { return Ok(()) };
        match table.priority.as_ref().map(|name| schema.find(name).map(|at| &schema.0[at])) {
            Some(Err(problem)) => return fail("priority", &problem),
            Some(Ok(Column { name, kind, .. })) if !matches!(kind, ColumnType::Scalar(_)) => {
                return fail("priority", &format!("column `{name}` holds {kind}; a priority is one number"));
            }
            _ => {}
        }
        for name in &table.sums {
            match schema.find(name).map(|at| &schema.0[at]) {
                Err(problem) => return fail("sums", &problem),
                // Durable work says whether it can add up the terms in a column of bytes.
                Ok(column) if column.fixed_count().is_none() && column.kind != Bytes::TYPE => {
                    let problem = format!(
                        "column `{name}` cannot be a sum; that is a number, or an array with a shape \
                         in `columns`, such as \"{name}: f64[40, 50]\""
                    );
                    return fail("sums", &problem);
                }
                Ok(_) => {}
            }
        }
        let looked_up = table
            .key
            .iter()
            .map(|key| ("key", key))
            .chain(table.indexes.iter().map(|index| ("indexes", index)));
        for (key, column) in looked_up {
            match schema.find(column) {
                Err(problem) => return fail(key, &problem),
                Ok(at) if !schema.0[at].kind.is_comparable() => {
                    return fail(key, &format!("column `{column}` is an array; use a number, text or bytes"));
                }
                Ok(_) => {}
            }
        }
        Ok(())
    }

    /// The job's sequence on `cube`.
    pub fn sequence(&self, cube: Cube) -> Result<Sequence, LayoutError> {
        let named = Sequence::new(self.order.clone().unwrap_or_default(), 0);
        Ok(named.map_err(|problem| self.error(&["order"], problem))?.resized(cube.dimension()))
    }

    pub(crate) fn role_id(&self, name: &str) -> Result<RoleId, LayoutError> {
        position(&self.roles, "role", name).map_err(|problem| self.error(&[], problem))
    }

    pub(crate) fn table_id(&self, name: &str) -> Result<TableId, LayoutError> {
        position(&self.tables, "table", name).map_err(|problem| self.error(&[], problem))
    }

    /// Gives table `name` the columns of a program's rows, unless it has others.
    pub(crate) fn declare_columns(&mut self, name: &str, declared: &Schema) -> Result<(), LayoutError> {
        self.table_id(name)?;
        let known =
            self.tables.get_mut(name).expect("it has an id").columns.get_or_insert_with(|| declared.clone());
        // A row type has no shapes, and so agrees with any.
        let agree = |(one, other): (&Column, &Column)| {
            (&one.name, one.kind) == (&other.name, other.kind)
                && (one.shape == other.shape || one.shape.is_empty() || other.shape.is_empty())
        };
        if known.0.len() == declared.0.len() && known.0.iter().zip(&declared.0).all(agree) {
            let shaped = known.0.iter_mut().zip(&declared.0).filter(|(_, other)| !other.shape.is_empty());
            shaped.for_each(|(one, other)| one.clone_from(other));
            return Ok(());
        }
        let problem = format!(
            "table `{name}` has the columns {known}, but a program's rows have {declared}; make them the same"
        );
        Err(self.error(&["tables", name, "columns"], problem))
    }

    /// The plan for ranks on these hosts. A table whose columns are not known has none, and no indexes.
    pub(crate) fn plan(&self, hosts: Vec<u32>) -> Result<Plan, LayoutError> {
        self.validate()?;
        if hosts.is_empty() {
            return Err(self.error(&[], "a job has at least one rank".to_owned()));
        }
        let named = self.roles.values().filter(|role| !matches!(role.ranks, Ranks::All | Ranks::Rest));
        let taken: BTreeSet<Rank> = named.flat_map(|role| role.ranks.select(&hosts)).collect();
        let roles = self.roles.iter().map(|(name, role)| {
            let mut ranks = role.ranks.select(&hosts);
            if role.ranks == Ranks::Rest && taken.len() < hosts.len() {
                ranks.retain(|rank| !taken.contains(rank));
            }
            RolePlan { name: name.clone(), ranks }
        });
        let mut plan = Plan::new(hosts.clone(), roles.collect());
        let tables = self.tables.iter().map(|(name, table)| self.table_plan(name, table, &plan));
        let mut tables: Vec<TablePlan> = tables.collect::<Result<_, _>>()?;
        for (table, path) in self.paths(&tables)? {
            tables[table].sequence = path.parts;
        }
        plan.tables = tables.into_iter().map(Arc::new).collect();
        Ok(plan)
    }

    fn table_plan(&self, name: &str, table: &TableLayout, plan: &Plan) -> Result<TablePlan, LayoutError> {
        let set =
            |names: &[String]| names.iter().map(|name| self.role_id(name)).collect::<Result<RoleSet, _>>();
        let holders = match table.placement {
            _ if !table.held_by.is_empty() => table.held_by.clone(),
            Placement::Local => [&table.producers[..], &table.consumers].concat(),
            _ => table.consumers.clone(),
        };
        let schema = table.columns.clone().unwrap_or_default();
        let columns =
            |names: &[String]| names.iter().filter_map(|name| schema.find(name).ok()).collect::<Vec<_>>();
        let (key, looked_up) = match table.placement {
            Placement::Ordered => (columns(&table.key), columns(&table.indexes)),
            _ => (Vec::new(), [columns(&table.key), columns(&table.indexes)].concat()),
        };
        let placement = match table.placement {
            Placement::RoundRobin => engine::Placement::RoundRobin,
            Placement::Local => engine::Placement::Local,
            Placement::Hash => engine::Placement::Hash(looked_up.first().copied().unwrap_or(0)),
            Placement::Replicated => engine::Placement::Replicated,
            Placement::Ordered => engine::Placement::Ordered,
        };
        let first_mentions =
            looked_up.iter().enumerate().filter(|(at, column)| !looked_up[..*at].contains(column));
        Ok(TablePlan {
            name: name.to_owned(),
            placement,
            capacity: table.capacity,
            indexes: first_mentions.map(|(_, &column)| column).collect(),
            priority: columns(table.priority.as_slice()).pop(),
            self_feeding: table.self_feeding,
            producers: set(&table.producers)?,
            consumers: set(&table.consumers)?,
            parts: plan.ranks_of(set(&holders)?),
            producer_ranks: plan.ranks_of(set(&table.producers)?),
            key,
            sequence: Vec::new(),
            schema,
        })
    }
}

fn position<T>(entries: &BTreeMap<String, T>, kind: &str, name: &str) -> Result<usize, String> {
    entries.keys().position(|known| known == name).ok_or_else(|| {
        let known: Vec<String> = entries.keys().map(|known| format!("`{known}`")).collect();
        let known =
            if known.is_empty() { String::new() } else { format!(", or use one of {}", known.join(", ")) };
        format!("there is no {kind} `{name}`; add [{kind}s.{name}]{known}")
    })
}

//! What a job did with its tables.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use spidercube_engine::{Counters, Placement, Plan};

use crate::monitor::{RunRecord, Stop};

/// The counters of a finished job. It prints as one line a table.
#[derive(Clone, Debug)]
pub struct Summary {
    /// From the start of the roles to the end of the job, on this rank.
    pub elapsed: Duration,
    /// In the order of their names.
    pub tables: Vec<TableSummary>,
    /// Why it wound down before its work was done.
    pub stopped: Option<Stop>,
    /// How it ran, if it was [watched](crate::Job::watch), on the lowest rank that asked for that.
    pub record: Option<RunRecord>,
}

/// The counters of one table.
#[derive(Clone, Debug)]
pub struct TableSummary {
    /// Its name in the layout.
    pub name: String,
    /// By rank.
    pub ranks: Vec<Counters>,
    /// The rows still in it, with replicas counted once.
    pub rows_left: u64,
}

impl Summary {
    pub(crate) fn new(plan: &Plan, counters: &[Vec<Counters>], elapsed: Duration) -> Self {
        let tables = plan.tables.iter().enumerate().map(|(id, table)| {
            let ranks: Vec<Counters> = counters.iter().map(|tables| tables[id].clone()).collect();
            let copies = if table.placement == Placement::Replicated { table.parts.len() as u64 } else { 1 };
            let rows_left = ranks.iter().map(|rank| rank.held_rows).sum::<u64>() / copies;
            TableSummary { name: table.name.clone(), ranks, rows_left }
        });
        Self { elapsed, tables: tables.collect(), stopped: None, record: None }
    }

    /// The table called `name`.
    pub fn table(&self, name: &str) -> Option<&TableSummary> {
        self.tables.iter().find(|table| table.name == name)
    }
}

impl TableSummary {
    /// One counter, summed over the ranks.
    pub fn total(&self, counter: impl Fn(&Counters) -> u64) -> u64 {
        self.ranks.iter().map(counter).sum()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for table in &self.tables {
            writeln!(
                f,
                "table {}: {} rows ({}), {} taken locally, {} stolen, {} left, {:.2} s of waiting",
                table.name,
                table.total(|rank| rank.inserted_rows),
                ByteSize(table.total(|rank| rank.inserted_bytes)),
                table.total(|rank| rank.local_takes),
                table.total(|rank| rank.stolen_takes),
                table.rows_left,
                table.total(|rank| rank.waited_ns) as f64 * 1e-9,
            )?;
        }
        Ok(())
    }
}

//! The sequence along which each ordered table lies, on the cube over its parts.

use std::borrow::Borrow;

use spidercube_engine::{Placement, TableId, TablePlan};
use spidercube_topology::{Cube, Sequence};

use super::{Layout, LayoutError, TableLayout};

/// A table's sequence, and the parts that it visits as positions among the table's.
#[derive(Clone, Debug)]
pub(super) struct Path {
    pub sequence: Sequence,
    pub parts: Vec<usize>,
}

impl Layout {
    /// The sequence that `table` names, if it does, on a cube as large as it takes.
    pub(super) fn named_sequence(
        &self,
        name: &str,
        table: &TableLayout,
    ) -> Result<Option<Sequence>, LayoutError> {
        let fail = |key: &str, problem: String| {
            self.error(&["tables", name, key], format!("in table `{name}`, {problem}"))
        };
        match (&table.order, table.start) {
            (None, None) => Ok(None),
            (None, Some(_)) => {
                Err(fail("start", "`start` needs an order; add one, such as order = [3, 1, 2]".to_owned()))
            }
            (Some(order), start) => {
                Sequence::new(order.clone(), 0).map_err(|problem| fail("order", problem.to_string()))?;
                let sequence = Sequence::new(order.clone(), start.unwrap_or(0));
                sequence.map(Some).map_err(|problem| fail("start", problem.to_string()))
            }
        }
    }

    /// The path of each ordered table. Those that name none take turns through the alternatives to
    /// the job's sequence that no table names.
    pub(super) fn paths(
        &self,
        tables: &[impl Borrow<TablePlan>],
    ) -> Result<Vec<(TableId, Path)>, LayoutError> {
        let mut ordered = Vec::new();
        for (id, (plan, (name, table))) in tables.iter().map(Borrow::borrow).zip(&self.tables).enumerate() {
            if plan.placement == Placement::Ordered {
                let cube = Cube::new(plan.parts.len() as u32);
                let named = self.named_sequence(name, table)?.map(|named| named.resized(cube.dimension()));
                ordered.push((id, name, cube, named));
            }
        }
        let taken: Vec<&Sequence> = ordered.iter().filter_map(|(.., named)| named.as_ref()).collect();
        let (mut paths, mut next) = (Vec::new(), 0);
        for (id, name, cube, named) in &ordered {
            let job = self.sequence(*cube)?;
            let sequence = named.clone().unwrap_or_else(|| {
                let is_free = |&number: &usize| !taken.contains(&&job.alternative(number, *cube));
                let number = (next..=next + taken.len()).find(is_free).unwrap_or(next);
                next = number + 1;
                job.alternative(number, *cube)
            });
            job.positions_in(&sequence, *cube).map_err(|problem| {
                self.error(&["tables", name, "order"], format!("in table `{name}`, {problem}"))
            })?;
            let parts = sequence.nodes(*cube).map(|node| job.position(node) as usize).collect();
            paths.push((*id, Path { sequence, parts }));
        }
        Ok(paths)
    }
}

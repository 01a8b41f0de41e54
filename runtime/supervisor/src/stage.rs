//! Which roles work on tasks, at first hand or later, as the producers and consumers of tables show.

use std::collections::VecDeque;

use spidercube_engine::{Placement, Plan, RoleId, RoleSet, TableId};

/// What a role's inserts into a table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Results, or the tasks of a later stage. They wait for their task to succeed.
    Onward,
    /// Anything else that a task leaves. It waits too, unless the worker needs it to be seen.
    Aside,
    /// Requests whose answers the role itself reads, which cannot wait.
    Request,
}

/// A role's place on the way from tasks to results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    /// The tables whose rows are its tasks.
    pub inputs: Vec<TableId>,
    /// By table.
    pub uses: Vec<Use>,
    /// Whether it serves the requests of an earlier stage, which waits for it.
    pub is_awaited: bool,
}

impl Stage {
    /// For each role, its stage if it has one. The consumers of `results` only store them.
    pub fn of_each_role(plan: &Plan, tasks: TableId, results: TableId) -> Vec<Option<Self>> {
        let graph = Graph { plan, results };
        let distances = graph.distances_from([tasks]);
        let is_on_the_way =
            |table: TableId| distances[table].is_some() && graph.distances_from([table])[results].is_some();
        let on_the_way: Vec<bool> = (0..plan.tables.len()).map(is_on_the_way).collect();
        let stage = |role: RoleId| {
            let taken = |table: &TableId| on_the_way[*table] && graph.takers(*table).contains(role);
            let taken: Vec<TableId> = (0..plan.tables.len()).filter(taken).collect();
            let depth = taken.iter().map(|&table| distances[table]).min()?;
            let downstream = graph.distances_from(graph.outputs(role));
            let is_input = |table: TableId| {
                taken.contains(&table) && (distances[table] == depth || downstream[table].is_none())
            };
            let is_answer = |table: TableId| plan.tables[table].consumers.contains(role) && !is_input(table);
            let use_of = |table: TableId| {
                let mut reached = graph.distances_from([table]).into_iter().enumerate();
                match reached.any(|(other, distance)| distance.is_some() && is_answer(other)) {
                    true if table != results && !is_input(table) => Use::Request,
                    _ if on_the_way[table] => Use::Onward,
                    _ => Use::Aside,
                }
            };
            let inputs: Vec<TableId> = taken.iter().copied().filter(|&table| is_input(table)).collect();
            Some(Self {
                is_awaited: inputs.iter().any(|&table| table != tasks && downstream[table].is_some()),
                uses: (0..plan.tables.len()).map(use_of).collect(),
                inputs,
            })
        };
        (0..plan.roles.len()).map(stage).collect()
    }
}

/// Rows flow from a table to those that its takers produce.
struct Graph<'a> {
    plan: &'a Plan,
    results: TableId,
}

impl Graph<'_> {
    fn takers(&self, table: TableId) -> RoleSet {
        let plan = &self.plan.tables[table];
        let is_taken = table != self.results && plan.placement != Placement::Replicated;
        if is_taken { plan.consumers } else { RoleSet::default() }
    }

    fn outputs(&self, role: RoleId) -> impl Iterator<Item = TableId> {
        (0..self.plan.tables.len()).filter(move |&table| self.plan.tables[table].producers.contains(role))
    }

    /// By table: how many roles a row passes on its shortest way there.
    fn distances_from(&self, starts: impl IntoIterator<Item = TableId>) -> Vec<Option<usize>> {
        let mut distances = vec![None; self.plan.tables.len()];
        let mut queue: VecDeque<_> = starts.into_iter().map(|table| (table, 0)).collect();
        let mut passed = RoleSet::default();
        while let Some((table, distance)) = queue.pop_front() {
            if distances[table].is_some() {
                continue;
            }
            distances[table] = Some(distance);
            let takers = self.takers(table);
            let outputs =
                takers.iter().filter(|&role| !passed.contains(role)).flat_map(|role| self.outputs(role));
            queue.extend(outputs.map(|next| (next, distance + 1)));
            passed = passed | takers;
        }
        distances
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use spidercube_engine::{RolePlan, Schema};

    use super::Use::{Aside, Onward, Request};
    use super::*;

    /// Each table is its producers and consumers. The first has the tasks, and the last the results.
    fn stages(roles: usize, tables: &[(&[RoleId], &[RoleId])]) -> Vec<Option<Stage>> {
        let mut plan = Plan::new(vec![0], vec![RolePlan { name: String::new(), ranks: vec![0] }; roles]);
        for &(producers, consumers) in tables {
            let [producers, consumers] = [producers, consumers].map(|roles| roles.iter().copied().collect());
            plan.tables.push(Arc::new(plan.queue("", Schema::default(), producers, consumers)));
        }
        Stage::of_each_role(&plan, 0, tables.len() - 1)
    }

    fn inputs(stages: &[Option<Stage>]) -> Vec<Option<&[TableId]>> {
        stages.iter().map(|stage| Some(&stage.as_ref()?.inputs[..])).collect()
    }

    #[test]
    fn a_pipeline_has_a_stage_for_each_role_between_its_ends() {
        // Generator, first, second, analysis of copies, writer.
        let stages = stages(5, &[(&[0], &[1]), (&[1], &[2]), (&[1], &[3]), (&[2], &[4])]);
        assert_eq!(inputs(&stages), [None, Some(&[0][..]), Some(&[1]), None, None]);
        assert_eq!(stages[1].as_ref().unwrap().uses[1..3], [Onward, Aside]);
    }

    #[test]
    fn the_answers_to_a_workers_requests_are_not_its_tasks() {
        // Generator, worker, fitter, writer.
        let stages = stages(4, &[(&[0], &[1]), (&[1], &[1, 2]), (&[2], &[1]), (&[1], &[3])]);
        assert_eq!(inputs(&stages), [None, Some(&[0][..]), Some(&[1]), None]);
        let [worker, fitter] = [1, 2].map(|role| stages[role].clone().unwrap());
        assert_eq!((worker.uses[1], worker.uses[3], worker.is_awaited), (Request, Onward, false));
        assert_eq!((fitter.uses[2], fitter.is_awaited), (Onward, true));
    }

    #[test]
    fn tasks_that_a_task_makes_wait_for_its_success() {
        let stages = stages(3, &[(&[0, 1], &[1]), (&[1], &[2])]);
        assert_eq!(stages[1], Some(Stage { inputs: vec![0], uses: vec![Onward; 2], is_awaited: false }));
    }

    #[test]
    fn a_stage_may_be_fed_by_two_others() {
        let stages = stages(5, &[(&[0], &[1]), (&[1], &[2]), (&[1], &[3]), (&[2], &[3]), (&[3], &[4])]);
        assert_eq!(inputs(&stages)[3], Some(&[2, 3][..]));
    }
}

//! Which threads and workers a rank has for its roles.

use spidercube_engine::{Plan, RoleId};

use super::{Code, Job, Program};
use crate::error::LayoutError;
use crate::fatal::warn;
use crate::layout::{Ranks, Threads};
use crate::tasks::Supervision;
use crate::world::World;

/// Where one member of a role runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Where {
    /// The one that called `run`, where the program's own settings hold.
    CallingThread,
    Thread,
    /// At this place among the rank's workers.
    Worker(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub role: RoleId,
    /// Its number in the role on this rank.
    pub thread: usize,
    pub place: Where,
    pub takes_tasks: bool,
    pub cores: usize,
}

pub(super) struct Staff<'a> {
    pub members: Vec<Member>,
    /// By role.
    codes: Vec<Option<Code<'a>>>,
}

impl<'a> Staff<'a> {
    /// The code for one member of `role`.
    pub fn program(&mut self, role: RoleId) -> Program<'a> {
        match self.codes[role].take().expect("a member's role has code") {
            Code::OneThread(program) => program,
            Code::ThreadSafe(program) => {
                self.codes[role] = Some(Code::ThreadSafe(program.clone()));
                Box::new(move |handle| program(handle))
            }
        }
    }
}

impl<'a> Job<'a> {
    pub(super) fn staff(
        &mut self,
        plan: &Plan,
        supervision: Option<&Supervision>,
        world: &World,
    ) -> Result<Staff<'a>, LayoutError> {
        let (rank, codes) = (world.rank(), self.codes(plan, world)?);
        let stage = |role: RoleId| supervision.and_then(|supervision| supervision.stages[role].as_ref());
        let is_in_place = supervision.is_some_and(|supervision| supervision.tasks.in_place);
        let mut roles = Vec::from_iter(
            (0..plan.roles.len()).filter(|&role| plan.roles[role].ranks.binary_search(&rank).is_ok()),
        );
        // The first worker, which keeps the program's random numbers, is one of the first stage.
        roles.sort_by_key(|&role| {
            supervision.is_some_and(|own| !plan.tables[own.tasks.table.id].consumers.contains(role))
        });
        let (mut members, mut workers) = (Vec::new(), 0);
        for role in roles {
            let (name, takes_tasks) = (&plan.roles[role].name, stage(role).is_some());
            let layout = &self.layout.roles[name];
            self.check_code(name, codes[role].as_ref(), rank)?;
            if let Some(key) =
                layout.key_of_workers().filter(|_| !takes_tasks && plan.roles[role].ranks[0] == rank)
            {
                warn(format_args!(
                    "role `{name}` takes no durable tasks, so it is a thread, and its `{key}` is ignored"
                ));
            }
            let for_each_core = (world.cores() / layout.cores.map_or(1, usize::from)).max(1);
            let count = |count| if let Threads::Count(count) = count { count } else { for_each_core };
            let (count, has_workers) = match (layout.threads, layout.processes.unwrap_or_default()) {
                _ if takes_tasks && is_in_place => (1, false),
                (threads, processes) if !takes_tasks || processes == Threads::Count(0) => {
                    (count(threads), false)
                }
                (Threads::Cores, Threads::Cores) => (for_each_core, true),
                (threads, processes) => (count(threads) * count(processes), true),
            };
            for thread in 0..count {
                let place = if has_workers { Where::Worker(workers) } else { Where::Thread };
                members.push(Member { role, thread, place, takes_tasks, cores: world.cores() });
                workers += usize::from(has_workers);
            }
        }
        for member in members.iter_mut().filter(|member| member.place != Where::Thread) {
            let asked = self.layout.roles[&plan.roles[member.role].name].cores;
            member.cores = asked.map_or((world.cores() / workers).max(1), usize::from);
        }
        let claim = |member: &Member| {
            let (role, ranks) = (member.role, &self.layout.roles[&plan.roles[member.role].name].ranks);
            let consumes = plan.tables.iter().any(|table| table.consumers.contains(role));
            let produces = plan.tables.iter().any(|table| table.producers.contains(role));
            let is_wide = matches!(ranks, Ranks::All | Ranks::Rest);
            (
                member.takes_tasks,
                plan.roles[role].ranks.len(),
                is_wide,
                consumes && produces,
                consumes,
                member.thread == 0,
            )
        };
        let stores =
            |role| supervision.is_some_and(|own| plan.tables[own.tasks.results.id].consumers.contains(role));
        let threads =
            members.iter_mut().filter(|member| member.place == Where::Thread && !stores(member.role));
        if let Some(member) = threads.rev().max_by_key(|member| claim(member)) {
            member.place = Where::CallingThread;
        }
        Ok(Staff { members, codes })
    }

    fn codes(&mut self, plan: &Plan, world: &World) -> Result<Vec<Option<Code<'a>>>, LayoutError> {
        let mut codes: Vec<Option<Code<'a>>> = plan.roles.iter().map(|_| None).collect();
        for (name, code) in self.roles.drain(..) {
            if codes[self.layout.role_id(&name)?].replace(code).is_some() {
                let problem =
                    format!("the program on rank {} gives role `{name}` its code twice", world.rank());
                return Err(self.layout.error(&["roles", &name], problem));
            }
        }
        Ok(codes)
    }

    fn check_code(&self, name: &str, code: Option<&Code<'_>>, rank: u32) -> Result<(), LayoutError> {
        match (code, self.layout.roles[name].threads) {
            (None, _) => {
                let problem = format!(
                    "the program on rank {rank} has no code for role `{name}`; give it some, or move or remove \
                     the role. The writer of durable work gets its code from that work"
                );
                Err(self.layout.error(&["roles", name], problem))
            }
            (Some(Code::ThreadSafe(_)), _) | (_, Threads::Count(1)) => Ok(()),
            (Some(Code::OneThread(_)), _) => {
                let problem =
                    format!("the code of role `{name}` is not declared thread-safe; set threads = 1");
                Err(self.layout.error(&["roles", name, "threads"], problem))
            }
        }
    }
}

//! What each task needs, and so which ranks have workers.

use std::num::NonZeroUsize;
use std::time::Duration;

use rustix::thread::{CpuSet, sched_getaffinity};
use spidercube::{Failure, Ranks, RoleLayout, Threads, World, visible_gpus};

/// What each task needs. The default is a core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// The workers on each rank, in place of as many as its cores and GPUs allow.
    pub processes: Option<NonZeroUsize>,
    /// The cores of each.
    pub cores: Option<NonZeroUsize>,
    /// The GPUs of each.
    pub gpus: Option<NonZeroUsize>,
    /// As `row_time_limit` of a layout.
    pub timeout: Option<Duration>,
    /// As `memory_limit`.
    pub memory: Option<u64>,
    /// As the key of this name.
    pub attempts: Option<u32>,
    /// As the key of this name.
    pub tasks_per_process: Option<u64>,
}

/// A rank's host, the GPUs that it sees, its cores, and the processors that it may run on.
type Seat = (u32, Vec<String>, usize, Vec<usize>);

impl Needs {
    /// The workers' role, and the processors that this rank's may use if they have other ranks' too. *Collective.*
    pub(crate) fn place(&self, world: &World) -> Result<(RoleLayout, Option<CpuSet>), Failure> {
        let mut role = RoleLayout {
            processes: Some(self.processes.map_or(Threads::Cores, |count| Threads::Count(count.get()))),
            cores: self.cores,
            gpus: self.gpus.map(usize::from),
            row_time_limit: self.timeout,
            memory_limit: self.memory,
            attempts: self.attempts,
            tasks_per_process: self.tasks_per_process,
            ..Ranks::All.into()
        };
        if self.processes.is_some() || self.cores.or(self.gpus).is_none() {
            return Ok((role, None));
        }
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let processors = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
        let gpus = self.gpus.map(|_| visible_gpus()).unwrap_or_default();
        let seats: Vec<Seat> =
            world.all(&(world.hosts()[world.rank() as usize], gpus, world.cores(), processors))?;
        let (ranks, processes) = self.share_out(&seats);
        (role.ranks, role.processes) =
            (ranks.iter().map(|ranks| ranks.start as u32).collect(), Some(Threads::Count(processes)));
        let own = ranks
            .into_iter()
            .find(|ranks| ranks.start == world.rank() as usize)
            .filter(|ranks| ranks.len() > 1);
        let joined = own.map(|ranks| {
            let mut joined = CpuSet::new();
            seats[ranks].iter().flat_map(|seat| &seat.3).for_each(|&cpu| joined.set(cpu));
            joined
        });
        Ok((role, joined))
    }

    /// Runs of ranks whose first has workers with the cores of all, and how many workers that is.
    fn share_out(&self, seats: &[Seat]) -> (Vec<std::ops::Range<usize>>, usize) {
        let (mut runs, mut processes, mut first) = (Vec::new(), usize::MAX, 0);
        for sharers in seats.chunk_by(|one, other| (one.0, &one.1) == (other.0, &other.1)) {
            let by_cores =
                sharers.iter().map(|seat| seat.2).sum::<usize>() / self.cores.map_or(1, usize::from);
            let workers = self.gpus.map_or(by_cores, |gpus| by_cores.min(sharers[0].1.len() / gpus)).max(1);
            let length = (sharers.len() / workers).max(1);
            runs.extend(
                (0..workers.min(sharers.len())).map(|run| first + run * length..first + (run + 1) * length),
            );
            processes = processes.min((workers / sharers.len()).max(1));
            first += sharers.len();
        }
        (runs, processes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shared(
        cores: usize,
        gpus: usize,
        hosts: &[(u32, usize, usize)],
    ) -> (Vec<std::ops::Range<usize>>, usize) {
        let seat =
            |&(host, cores, gpus): &(u32, usize, usize)| (host, vec![String::new(); gpus], cores, Vec::new());
        let needs =
            Needs { cores: NonZeroUsize::new(cores), gpus: NonZeroUsize::new(gpus), ..Needs::default() };
        needs.share_out(&Vec::from_iter(hosts.iter().map(seat)))
    }

    #[test]
    fn workers_are_as_many_as_the_scarcer_of_cores_and_gpus_allows() {
        assert_eq!(shared(4, 0, &[(0, 18, 0)]), (Vec::from_iter(std::iter::once(0..1)), 4));
        assert_eq!(shared(1, 1, &[(0, 16, 2)]).1, 2);
        assert_eq!(
            shared(2, 0, &[[(0, 1, 0); 5], [(1, 1, 0); 5]].concat()),
            (vec![0..2, 2..4, 5..7, 7..9], 1)
        );
        assert_eq!(shared(1, 2, &[(0, 1, 4); 6]), (vec![0..3, 3..6], 1));
    }
}

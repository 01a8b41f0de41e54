//! The ranks of a program: starting MPI, numbering them along the sequence, and their communicators.

mod agreement;
mod cores;
mod examination;
mod launcher;

use std::collections::HashMap;
use std::ops::Range;
use std::process::ExitCode;

use mpi::Threading;
use mpi::environment::Universe;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use spidercube_topology::{Cube, Rank, Sequence, SequenceError, ranks_by_host};

pub use examination::{RoundTrip, Seat, host_name};
pub use launcher::{launcher_rank, mpi_version};

use crate::error::Failure;
use crate::fatal::{abort, catch_panic, report};
use crate::signals::{Action, StopSignals};

/// Makes each run of so many ranks on a machine act as a host, to try a cluster's paths on one machine.
const RANKS_PER_HOST: &str = "SPIDERCUBE_RANKS_PER_HOST";

/// Starts MPI, runs `program` on every rank, and prints the first failure once.
pub fn launch(program: impl FnOnce(&World) -> Result<(), Failure>) -> ExitCode {
    let outcome = World::start().inspect_err(report).and_then(|world| {
        let result = catch_panic(|| program(&world))
            .unwrap_or_else(|panic| abort(&Failure::new(format!("rank {} {panic}", world.rank))));
        StopSignals::outlast_repeats();
        world.leave(result.err()).inspect_err(|failure| {
            if world.rank == 0 {
                report(failure);
            }
        })
    });
    outcome.map_or_else(|failure| ExitCode::from(failure.status), |()| ExitCode::SUCCESS)
}

/// The ranks of this program, renumbered so that each host holds one run of the sequence.
///
/// Methods marked *collective* are called by every rank, in the same order, and outside any role.
pub struct World {
    sequence: SimpleCommunicator,
    host: SimpleCommunicator,
    rank: Rank,
    /// For each rank, the first on its host.
    hosts: Vec<u32>,
    machine: (u32, u32),
    cores: f64,
    shares_memory: bool,
    has_left: std::cell::Cell<bool>,
    /// Last, because dropping it finalises MPI.
    universe: Option<Universe>,
}

impl World {
    /// Starts MPI, or joins `MPI_COMM_WORLD` if the program has started it. *Collective.*
    pub fn start() -> Result<Self, Failure> {
        // MPICH takes this one over for checkpoints, which no build of today makes.
        let on_warning = Action::of(libc::SIGUSR1);
        let during_start = (!mpi::environment::is_initialized()).then(|| {
            launcher::prepare_for_mpi();
            (launcher::ShellsStep::hide(), launcher::Alone::declare())
        });
        let universe = mpi::initialize_with_threading(Threading::Multiple).map(|(universe, _)| universe);
        on_warning.restore();
        drop(during_start);
        let everyone = SimpleCommunicator::world();
        if universe.is_some() {
            launcher::check_match(everyone.size())?;
            launcher::check_threads()?;
        }
        let mut world = Self::adopt(&everyone)?;
        world.universe = universe;
        Ok(world)
    }

    /// Runs on the ranks of a communicator of the program's own, which stays the program's, as
    /// does `MPI_Finalize`. Drop the world before that. *Collective.*
    pub fn adopt(communicator: &impl Communicator) -> Result<Self, Failure> {
        if mpi::environment::threading_support() != Threading::Multiple {
            return Err(Failure::new(
                "spidercube answers other ranks from a thread of its own, so MPI must allow threads; \
                 start it with MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided)",
            ));
        }
        let launched = communicator.duplicate();
        let machine = launched.split_shared(launched.rank());
        let mut first_on_machine = launched.rank() as u32;
        machine.process_at_rank(0).broadcast_into(&mut first_on_machine);
        let wants_sharing =
            std::env::var("SPIDERCUBE_SHARED_MEMORY").map_or(true, |value| !matches!(&*value, "0" | "off"));
        let host_size =
            std::env::var(RANKS_PER_HOST).map_or(u32::MAX, |size| size.trim().parse().unwrap_or(0));
        let own = [first_on_machine, machine.rank() as u32, wants_sharing.into(), host_size];
        let mut facts = vec![[0; 4]; launched.size() as usize];
        launched.all_gather_into(&own[..], facts.as_flattened_mut());

        // A rank with a bad setting gives 0, and all of them fail.
        let size = facts.iter().map(|fact| fact[3]).min().filter(|&size| size > 0);
        let size =
            size.ok_or_else(|| Failure::bad_input(format!("{RANKS_PER_HOST} is a number from 1 up")))?;
        let places: Vec<_> =
            facts.iter().map(|&[first, on_machine, ..]| (first, on_machine / size)).collect();
        let ranks = ranks_by_host(&places);
        let mut firsts = HashMap::new();
        let mut hosts = vec![0; ranks.len()];
        for (place, &rank) in places.iter().zip(&ranks) {
            hosts[rank as usize] = *firsts.entry(place).or_insert(rank);
        }
        let (rank, machine_ranks) = (ranks[launched.rank() as usize], machine.size() as u32);
        Ok(Self {
            sequence: split(&launched, 0, rank),
            cores: cores::own_share(&machine),
            shares_memory: facts.iter().all(|fact| fact[2] == 1),
            machine: (machine_ranks, machine_ranks.div_ceil(size)),
            host: if size < machine_ranks { split(&machine, hosts[rank as usize], rank) } else { machine },
            rank,
            hosts,
            has_left: false.into(),
            universe: None,
        })
    }

    /// This rank's position in the sequence.
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> u32 {
        self.hosts.len() as u32
    }

    /// Each rank's host, as a number that is equal for ranks that share one.
    pub fn hosts(&self) -> &[u32] {
        &self.hosts
    }

    /// How many cores this rank has to itself, and at least 1.
    pub fn cores(&self) -> usize {
        (self.cores as usize).max(1)
    }

    /// Neighbours, sub-cubes and trees of the ranks.
    pub fn cube(&self) -> Cube {
        Cube::new(self.ranks())
    }

    /// A new communicator of all ranks, in the order of the sequence. *Collective.*
    pub fn communicator(&self) -> SimpleCommunicator {
        self.sequence.duplicate()
    }

    /// A new communicator of this rank's sub-cube of dimension `level`. *Collective.*
    pub fn sub_cube_communicator(&self, level: u32) -> SimpleCommunicator {
        split(&self.sequence, self.cube().sub_cube(self.rank, level).start, self.rank)
    }

    /// A new communicator of all ranks in the order of `other`, where `job` is the
    /// [sequence](crate::Layout::sequence) that gives them their nodes. *Collective.*
    pub fn communicator_along(
        &self,
        job: &Sequence,
        other: &Sequence,
    ) -> Result<SimpleCommunicator, SequenceError> {
        let positions = job.resized(self.cube().dimension()).positions_in(other, self.cube())?;
        Ok(split(&self.sequence, 0, positions[self.rank as usize]))
    }

    pub(crate) fn own_communicator(&self) -> &SimpleCommunicator {
        &self.sequence
    }

    pub(crate) fn host_communicator(&self) -> &SimpleCommunicator {
        &self.host
    }

    /// The first rank of each host.
    pub(crate) fn leaders(&self) -> impl Iterator<Item = Rank> {
        self.hosts.chunk_by(|one, next| one == next).map(|host| host[0])
    }

    pub(crate) fn ranks_on_host(&self) -> Range<Rank> {
        let first = self.hosts[self.rank as usize];
        first..first + self.host.size() as Rank
    }

    pub(crate) fn shares_memory(&self) -> bool {
        self.shares_memory
    }

    /// The ranks on this rank's machine, and how many hosts those act as.
    pub(crate) fn machine(&self) -> (u32, u32) {
        self.machine
    }

    pub(crate) fn share_of_cores(&self) -> f64 {
        self.cores
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            abort(&Failure::new(format!("rank {} panicked", self.rank)));
        }
        // Whoever still expects this rank hears that it has gone.
        let _ = self.leave(None);
    }
}

fn split(communicator: &SimpleCommunicator, part: u32, position: Rank) -> SimpleCommunicator {
    communicator
        .split_by_color_with_key(Color::with_value(part as i32), position as i32)
        .expect("every rank has a colour")
}

//! Two ranks that a benchmark measures between, while any others only wait.

use std::time::{Duration, Instant};

use spidercube::mpi::topology::{Process, SimpleCommunicator};
use spidercube::mpi::traits::Communicator;
use spidercube::{ALL, Error, Failure, Found, Handle, Layout, Ranks, Row, Table, TableLayout, World};

/// The last rank of each half of the job. On two hosts with several ranks, neither watches the network.
pub(crate) struct Pair<'a> {
    pub world: &'a World,
    ranks: [u32; 2],
    communicator: SimpleCommunicator,
}

/// Nobody inserts one. Its table ends with the role that takes the time.
#[derive(Row)]
pub(crate) struct Stop;

impl<'a> Pair<'a> {
    pub fn new(world: &'a World) -> Result<Self, Failure> {
        if world.ranks() < 2 {
            return Err(Failure::bad_input("this benchmark needs 2 ranks, not 1; start it with mpirun -n 2"));
        }
        Ok(Self {
            world,
            ranks: [world.ranks().div_ceil(2) - 1, world.ranks() - 1],
            communicator: world.communicator(),
        })
    }

    pub fn second_rank(&self) -> usize {
        self.ranks[1] as usize
    }

    /// A layout with one role on each, and the table `stop`, which ends with the first.
    pub fn layout(&self, [first, second]: [&str; 2]) -> Layout {
        let [one, other] = self.ranks.map(|rank| Ranks::from_iter([rank]));
        Layout::new().role(first, one).role(second, other).table("stop", TableLayout::new([first], [second]))
    }

    /// Runs plain MPI on each with the other as its peer, and gives every rank the figure of the first.
    pub fn by_hand(
        &self,
        first: impl FnOnce(Process<'_>) -> f64,
        second: impl FnOnce(Process<'_>),
    ) -> Result<f64, Failure> {
        let peer = |place: usize| self.communicator.process_at_rank(self.ranks[place] as i32);
        if self.world.rank() == self.ranks[1] {
            second(peer(0));
        }
        self.figure_of_first(if self.world.rank() == self.ranks[0] { first(peer(1)) } else { 0.0 })
    }

    pub fn figure_of_first(&self, own: f64) -> Result<f64, Failure> {
        self.world.once(self.world.rank() == self.ranks[0], || Ok(own))
    }
}

/// Keeps a core busy until the table ends, and makes one call in a long while to see if it has.
pub(crate) fn compute_until(handle: &Handle<'_>, stop: Table<Stop>) -> Result<(), Error> {
    const STRETCH: Duration = Duration::from_millis(170);
    while matches!(handle.try_select_and_delete(stop, ALL, Duration::ZERO)?, Found::NotYet) {
        let start = Instant::now();
        while start.elapsed() < STRETCH {}
    }
    Ok(())
}

//! Finds out how the ranks have been placed, and how fast the cube's edges are.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use mpi::point_to_point::send_receive_into;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Source};
use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};
use spidercube_topology::Rank;

use super::World;
use super::launcher::mpi_version;
use crate::error::Failure;
use crate::fatal::abort;

const PATIENCE: Duration = Duration::from_secs(60);
/// An edge is timed this often, or for this long.
const ROUND_TRIPS: usize = 200;
const LONGEST_TIMING: Duration = Duration::from_millis(200);

/// Where one rank runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seat {
    /// The name of its host.
    pub host: String,
    /// The CPUs that it may run on.
    pub cpus: Vec<u32>,
    /// Its share of them, with each split among the ranks that may use it.
    pub cores: f64,
    /// The first words of its MPI library about itself.
    pub mpi: String,
}

/// One edge of the cube, timed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoundTrip {
    /// Its dimension, from the smallest sub-cube up.
    pub level: u32,
    /// Its ends.
    pub ranks: [Rank; 2],
    /// The median for one byte.
    pub seconds: f64,
}

/// The name of the host that this process runs on.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl World {
    /// Where each rank runs. *Collective.*
    pub fn seats(&self) -> Result<Vec<Seat>, Failure> {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        self.all(&Seat {
            host: host_name(),
            cpus: (0..CpuSet::MAX_CPU as u32).filter(|&cpu| allowed.is_set(cpu as usize)).collect(),
            cores: self.cores,
            mpi: mpi_version(),
        })
    }

    /// Sends a message along every edge of the cube, and times one edge of each dimension while the
    /// other ranks sleep. It ends the job if an edge stays silent. *Collective.*
    pub fn round_trips(&self) -> Result<Vec<RoundTrip>, Failure> {
        let (communicator, cube, mut timed) = (self.communicator(), self.cube(), Vec::new());
        for level in 0..cube.dimension() {
            if let Some(neighbour) = cube.neighbour(self.rank, level) {
                self.exchange(&communicator, neighbour);
            }
            self.agree(Ok(()))?;
            // The two ranks on either side of the first border between sub-cubes are always there.
            let ranks = [(1 << level) - 1, 1 << level];
            let own = ranks.contains(&self.rank).then(|| ping_pong(&communicator, ranks)).flatten();
            timed.extend(self.first(own)?.map(|seconds| RoundTrip { level, ranks, seconds }));
        }
        Ok(timed)
    }

    fn exchange(&self, communicator: &SimpleCommunicator, neighbour: Rank) {
        let (waiting, answered) = channel::<()>();
        let (rank, other) = (self.rank, communicator.process_at_rank(neighbour as i32));
        std::thread::spawn(move || {
            if answered.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                abort(&Failure::new(format!(
                    "rank {rank} has not heard from rank {neighbour} for {PATIENCE:?}; tell MPI which network interface \
                     joins the hosts (in Open MPI, OMPI_MCA_btl_tcp_if_include), and check their firewalls"
                )));
            }
        });
        send_receive_into(&0_u8, &other, &mut 0_u8, &other);
        drop(waiting);
    }
}

/// Gives the median on the first of the two ranks. The byte says whether another follows.
fn ping_pong(communicator: &SimpleCommunicator, ranks: [Rank; 2]) -> Option<f64> {
    let [first, second] = ranks.map(|rank| communicator.process_at_rank(rank as i32));
    if communicator.rank() == second.rank() {
        while first.receive::<u8>().0 == 1 {
            first.send(&0_u8);
        }
        return None;
    }
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 3 || times.len() < ROUND_TRIPS && start.elapsed() < LONGEST_TIMING {
        let sent = Instant::now();
        second.send(&1_u8);
        second.receive::<u8>();
        times.push(sent.elapsed());
    }
    second.send(&0_u8);
    times.sort_unstable();
    Some(times[times.len() / 2].as_secs_f64())
}

//! `spidercube doctor`

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use spidercube::{Failure, Layout, Ranks, RoundTrip, Seat, World};

use crate::terminal::print;
use crate::trials::Trials;

/// Past this many ranks, only the first and last of each host get a line.
const MOST_LISTED: usize = 64;
/// A fast interconnect answers well within this many seconds.
const SLOW_NETWORK: f64 = 25e-6;

pub fn run(world: &World, folder: &Path) -> Result<(), Failure> {
    let versions = world.all(&format!(
        "spidercube {}, HDF5 {}",
        env!("CARGO_PKG_VERSION"),
        spidercube_files::hdf5_version()
    ))?;
    let (seats, trips) = (world.seats()?, world.round_trips()?);
    let trials = Trials::make(world, folder)?;
    if world.rank() != 0 {
        return Ok(());
    }
    let (cube, hosts) = (world.cube(), world.hosts());
    let (sequence, width) = (Layout::new().sequence(cube)?, cube.dimension().max(1) as usize);
    let mut text = format!("{}, {}\n", versions[0], seats[0].mpi);
    writeln!(
        text,
        "ranks: {}, hosts: {}, cube dimension: {}\n",
        seats.len(),
        BTreeSet::from_iter(hosts).len(),
        cube.dimension()
    )?;
    writeln!(text, "rank  {:width$}  {:20}  own cores  CPUs", "node", "host")?;
    for (rank, seat) in seats.iter().enumerate() {
        let is_inside = rank > 0 && hosts.get(rank + 1) == Some(&hosts[rank - 1]);
        if seats.len() <= MOST_LISTED || !is_inside {
            let (node, cpus) = (
                format!("{:0width$b}", sequence.node(rank as u32)),
                Ranks::from_iter(seat.cpus.iter().copied()),
            );
            writeln!(text, "{rank:4}  {node:4}  {:20}  {:9.2}  {cpus}", seat.host, seat.cores)?;
        }
    }
    text.extend((!trips.is_empty()).then_some("\ndimension  ranks        round trip\n"));
    let crosses = |trip: &RoundTrip| hosts[trip.ranks[0] as usize] != hosts[trip.ranks[1] as usize];
    for trip @ RoundTrip { level, ranks: [one, other], seconds } in &trips {
        let place = if crosses(trip) { "between hosts" } else { "within a host" };
        writeln!(text, "{level:9}  {:11}  {:7.1} µs {place}", format!("{one} and {other}"), seconds * 1e6)?;
    }
    let network = trips.iter().filter(|trip| crosses(trip)).map(|trip| trip.seconds).reduce(f64::min);
    text.extend(trials.findings.iter().map(|line| format!("\n{line}")).chain(["\n".to_owned()]));
    let advice = [advice(&seats, &versions, network), trials.advice].concat();
    text.extend(advice.iter().map(|line| format!("\nadvice: {line}")));
    text += if advice.is_empty() && trials.faults.is_empty() { "\nNothing needs changing.\n" } else { "\n" };
    print(&text)?;
    match trials.faults.is_empty() {
        true => Ok(()),
        false => Err(Failure::new(format!("a job would fail here:\n  {}", trials.faults.join("\n  ")))),
    }
}

fn advice(seats: &[Seat], versions: &[String], network: Option<f64>) -> Vec<String> {
    let mut advice = Vec::new();
    let software = |rank: usize| format!("{}, {}", versions[rank], seats[rank].mpi);
    if let Some(rank) = (1..seats.len()).find(|&rank| software(rank) != software(0)) {
        advice.push(format!(
            "{} has {}, unlike rank 0. Load the same modules on every host.",
            seats[rank].host,
            software(rank)
        ));
    }
    let crowded = seats.iter().position(|seat| seat.cores < 0.99);
    if let Some(rank) = crowded {
        advice.push(format!(
            "rank {rank} has {:.2} of a core on {}. Start no more ranks than there are cores, or loosen their binding \
             (mpirun --bind-to none, srun --cpu-bind=none).",
            seats[rank].cores, seats[rank].host
        ));
    }
    let allotted =
        std::env::var("SLURM_CPUS_PER_TASK").ok().and_then(|count| count.parse::<usize>().ok()).unwrap_or(1);
    if let Some(rank) = seats.iter().position(|seat| seat.cpus.len() < allotted) {
        advice.push(format!(
            "Slurm gives each task {allotted} CPUs, but rank {rank} may use {}. Pass --cpus-per-task={allotted} to srun, \
             or --bind-to none to mpirun.",
            seats[rank].cpus.len()
        ));
    }
    if seats.len() == 1 && spidercube::launcher_rank().is_none() {
        advice.push("this is one rank with no launcher. To examine a cluster, start it as the job will be: mpirun -n 32 spidercube doctor".into());
    }
    if let Some(seconds) = network.filter(|&seconds| seconds > SLOW_NETWORK && crowded.is_none()) {
        advice.push(format!(
            "a round trip between hosts takes {:.0} µs, as over TCP. A farm does not mind, but for low latency use an MPI \
             built for the cluster's interconnect.",
            seconds * 1e6
        ));
    }
    advice
}

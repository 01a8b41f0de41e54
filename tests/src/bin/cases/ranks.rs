//! Communicators, successive jobs, and living inside another program's MPI.

use std::process::ExitCode;

use spidercube::mpi::topology::{Color, SimpleCommunicator};
use spidercube::mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use spidercube::topology::Sequence;
use spidercube::{ALL, Ranks, World, mpi};

use crate::{Item, Outcome, pipeline};

/// On 12 ranks.
pub fn communicators(world: &World) -> Outcome {
    let members = |communicator: SimpleCommunicator| {
        let mut ranks = vec![0_u32; communicator.size() as usize];
        communicator.all_gather_into(&world.rank(), &mut ranks[..]);
        ranks
    };
    assert!(members(world.communicator()).into_iter().eq(0..12));
    assert!(members(world.sub_cube_communicator(3)).into_iter().eq(if world.rank() < 8 {
        0..8
    } else {
        8..12
    }));
    let (job, other) = (Sequence::natural(4), Sequence::new(vec![1, 2, 4, 3], 1)?);
    let along: Vec<u32> =
        members(world.communicator_along(&job, &other)?).into_iter().map(|rank| job.node(rank)).collect();
    assert_eq!(
        along,
        [0b0001, 0b0011, 0b0010, 0b0000, 0b0100, 0b0110, 0b0111, 0b0101, 0b1101, 0b1111, 0b1110, 0b1100]
    );
    let refused = world
        .communicator_along(&job, &Sequence::new(vec![4, 3, 2, 1], 0)?)
        .err()
        .expect("it leaves the job");
    assert!(refused.to_string().ends_with("use the order 1,2,4,3 from node 0"), "{refused}");
    Ok(())
}

/// One farm, whose rows are `phase` and whose last rank is slow.
fn farm(world: &World, phase: u64) -> Outcome {
    let (mut job, items) = pipeline::<Item>(Ranks::All, |table| table);
    let last = world.ranks() - 1;
    job.role("producer", |handle| Ok(handle.insert_batch(items, (0..500).map(|_| Item { number: phase }))?));
    job.role("consumer", |handle| {
        while let Some(item) = handle.select_and_delete(items, ALL)? {
            assert_eq!(item.number, phase);
        }
        std::thread::sleep(std::time::Duration::from_millis(if handle.rank() == last { 5 } else { 0 }));
        Ok(())
    });
    assert_eq!(job.run(world)?.tables[0].total(|rank| rank.local_takes + rank.stolen_takes), 500);
    Ok(())
}

pub fn phases(world: &World) -> Outcome {
    (0..20).try_for_each(|phase| farm(world, phase))
}

/// Half of the ranks run a farm on a communicator on which they have a wildcard receive posted.
pub fn host_owns_mpi() -> ExitCode {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).expect("MPI is not running");
    let half = universe
        .world()
        .split_by_color(Color::with_value(universe.world().rank() % 2))
        .expect("each has a colour");
    let own_message = half.any_process().immediate_receive::<i32>();
    if universe.world().rank() % 2 == 0 {
        let world = World::adopt(&half).expect("threads are allowed");
        assert_eq!(world.ranks() as i32, half.size());
        farm(&world, 7).expect("the farm runs");
    }
    half.process_at_rank((half.rank() + 1) % half.size()).send(&42);
    assert_eq!(own_message.get().0, 42);
    universe.world().barrier();
    ExitCode::SUCCESS
}

pub fn host_without_threads() -> ExitCode {
    let _universe = mpi::initialize().expect("MPI is not running");
    spidercube::launch(|_| Ok(()))
}

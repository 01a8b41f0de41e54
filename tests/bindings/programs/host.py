"""A program that owns MPI, and runs a job on its last four ranks."""

from mpi4py import MPI

import spidercube

world, totals = MPI.COMM_WORLD, []
part = world.Split(min(world.rank, 1))
if world.rank > 0:
    spidercube.start(part)
    job = spidercube.Job("alone.toml")
    job.role(lambda: totals.append(spidercube.Group().sum(spidercube.rank() + 1)), "alone")
    job.run()
    assert spidercube.communicator().allgather(world.rank) == [1, 2, 3, 4]
    assert spidercube.sub_cube_communicator(1).allgather(world.rank) in ([1, 2], [3, 4])
    assert spidercube.communicator_along([2, 1]).allgather(world.rank) == [1, 4, 3, 2]
total = world.allreduce(sum(totals))
if world.rank == 0:
    print(total)

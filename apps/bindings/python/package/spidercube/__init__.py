"""Distributed in-memory tables on a hypercube of MPI ranks, and a track finder and fitter.

Importing it does not start MPI. docs/bindings.md is the manual.
"""

from spidercube._native import ClosedError, DeadlockError, Stopping, __version__
from spidercube.group import Group, Place, place
from spidercube.job import Job, JobFailed
from spidercube.lists import Lists
from spidercube.raw import write_raw
from spidercube.result import Result
from spidercube.result_files import JobResult, read_result
from spidercube.table import Table
from spidercube.tracker import Tracker
from spidercube.world import (
    communicator,
    communicator_along,
    finish,
    rank,
    ranks,
    start,
    sub_cube_communicator,
)

__all__ = [
    "ClosedError",
    "DeadlockError",
    "Group",
    "Job",
    "JobFailed",
    "JobResult",
    "Lists",
    "Place",
    "Result",
    "Stopping",
    "Table",
    "Tracker",
    "__version__",
    "communicator",
    "communicator_along",
    "finish",
    "place",
    "rank",
    "ranks",
    "read_result",
    "start",
    "sub_cube_communicator",
    "write_raw",
]

"""Runs many tasks on every core of a laptop or an MPI job, and finds and fits particle tracks.

- `spidercube.map`, `map_sum` and `Pool` call a function on many items: see docs/one-line.md.
- `Job` and `Table` are for jobs of several roles, which pass rows through tables: see docs/bindings.md.
- `Tracker`, `write_raw` and `read_result` work on hits and tracks: see docs/tracker-library.md.

Importing the package does not start MPI.
"""

from spidercube._native import ClosedError, DeadlockError, Stopping, __version__
from spidercube.group import Group, Place, place
from spidercube.job import Job, JobFailed
from spidercube.lists import Lists
from spidercube.one_line.maps import TasksFailed, map_sum
from spidercube.one_line.maps import map as map
from spidercube.one_line.pickles import WorkerError
from spidercube.one_line.pool import Pool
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

# `map` is left out, so that `import *` does not hide the built-in one.
__all__ = [
    "ClosedError",
    "DeadlockError",
    "Group",
    "Job",
    "JobFailed",
    "JobResult",
    "Lists",
    "Place",
    "Pool",
    "Result",
    "Stopping",
    "Table",
    "TasksFailed",
    "Tracker",
    "WorkerError",
    "__version__",
    "communicator",
    "communicator_along",
    "finish",
    "map_sum",
    "place",
    "rank",
    "ranks",
    "read_result",
    "start",
    "sub_cube_communicator",
    "write_raw",
]

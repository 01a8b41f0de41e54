"""Starting MPI or adopting the program's, and communicators for mpi4py."""

import atexit
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from types import TracebackType
from typing import TYPE_CHECKING

from spidercube import _native

if TYPE_CHECKING:
    from mpi4py.MPI import Comm


@dataclass
class _State:
    # Whether the other ranks have left the script, to serve this one's maps and pools.
    has_parted: bool = False
    # Ends the job of an open pool.
    yield_ranks: Callable[[], None] | None = None


state = _State()


def make_way() -> None:
    """Before any other use of the ranks."""
    if state.yield_ranks:
        state.yield_ranks()


def gather() -> None:
    """Before a collective call."""
    ensure_started()
    if state.has_parted:
        raise RuntimeError(
            "only the first rank goes on past a map or a Pool, so make collective calls before those"
        )
    make_way()


def start(communicator: "Comm | None" = None) -> None:
    """Starts MPI or joins the program's, on all ranks or on those of an mpi4py communicator.

    Only the latter needs this call: whatever needs MPI starts it. Collective.
    """
    end_job_on_exception()
    _native.start(None if communicator is None else communicator.py2f())
    atexit.register(finish)


def finish() -> None:
    """Ends what `start` began, as the end of the program does. MPI is finalised if that started it."""
    atexit.unregister(finish)
    if _native.place() is not None:
        make_way()
        _native.finish()


def ensure_started() -> tuple[int, int]:
    """This rank and the number of ranks."""
    while (place := _native.place()) is None:
        start()
    return place


@cache
def end_job_on_exception() -> None:
    """Without this, a rank that dies of an exception would wait in MPI_Finalize for the others."""
    earlier_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if not state.has_parted:
            _native.end_parallel_job(error)
        earlier_hook(kind, error, traceback)

    sys.excepthook = hook


def rank() -> int:
    """This rank's position in the sequence."""
    return ensure_started()[0]


def ranks() -> int:
    """How many ranks there are."""
    return ensure_started()[1]


def communicator() -> "Comm":
    """A new communicator of all ranks, in the order of the sequence. Collective, and outside any job."""
    gather()
    return _for_mpi4py(_native.communicator())


def sub_cube_communicator(level: int) -> "Comm":
    """The same for this rank's sub-cube of dimension `level`."""
    gather()
    return _for_mpi4py(_native.sub_cube_communicator(level))


def communicator_along(order: Sequence[int], start: int = 0, job_order: Sequence[int] = ()) -> "Comm":
    """The same for all ranks in another order of the bit positions. `job_order` is the layout's `order`."""
    gather()
    return _for_mpi4py(_native.communicator_along(job_order, order, start))


def _for_mpi4py(handle: int) -> "Comm":
    from mpi4py import MPI

    return MPI.Comm.f2py(handle)

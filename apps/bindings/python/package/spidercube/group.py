"""A thread's place in its role, and calls that the threads of some roles make together."""

import pickle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spidercube import _native


class Place(NamedTuple):
    """Where a role's thread runs. Several readers can share out their input by it."""

    role_rank: int
    role_ranks: int
    thread: int


def place() -> Place:
    """This rank's position among those of its role, how many those are, and this thread's number."""
    thread, (role_rank, role_ranks) = _native.place_in_role()
    return Place(role_rank, role_ranks, thread)


class Group:
    """Every thread of some roles, or else of the caller's. All make the same calls, in the same order."""

    def __init__(self, *roles: str) -> None:
        self._roles = ",".join(roles)

    def barrier(self) -> None:
        """Returns once every member has called it, with all their earlier inserts visible."""
        _native.barrier(self._roles)

    def sum(self, values: ArrayLike) -> Any:
        """Adds up the members' numbers or arrays. All get the same bits. It fails after durable tasks.

        All give integers or all give floats. Python's `sum` of nothing is an integer, so start it at 0.0.
        """
        return _native.sum(self._roles, values, False).reshape(np.shape(values))[()]

    def prefix_sum(self, values: ArrayLike) -> Any:
        """Adds up those of the members before this one along the sequence. The first gets zeros."""
        return _native.sum(self._roles, values, True).reshape(np.shape(values))[()]

    def broadcast(self, value: object = None) -> Any:
        """Gives every member the value of the one member that passes one."""
        return pickle.loads(_native.broadcast(self._roles, None if value is None else pickle.dumps(value)))

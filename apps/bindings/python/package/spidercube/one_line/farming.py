"""Runs a farm on every rank, of which only the first follows the script."""

import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias, TypedDict

from numpy.typing import NDArray

from spidercube import _native, workers, world
from spidercube.job import JobFailed
from spidercube.one_line import numbers, shipping
from spidercube.one_line.pickles import dump_exception, dumps

# A task's place among the items, its cause, its traceback, and the pickle of any exception.
Failed: TypeAlias = tuple[int, str, str, bytes]
Deliver: TypeAlias = Callable[[list[int], list[bytes], list[Failed]], None]

# The ranks are sent this much at once.
PIECE = 256 << 20
# A worker keeps this many of a pool's functions loaded.
MOST_CODES = 16


class Needs(TypedDict, total=False):
    """What each task needs. `map` describes these options."""

    cores: int
    gpus: int
    timeout: float | str
    memory: int | str
    attempts: int
    tasks_per_process: int


@dataclass
class Order:
    """What every rank must know of a farm."""

    processes: int | None
    needs: Needs
    is_sum: bool = False
    output: str | None = None
    script: tuple[str, list[str]] | None = None
    options: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Worker:
    """What the compiled module calls in each worker."""

    function: Callable[[Any], Any] | None
    initializer: Callable[[], object] | None
    is_sum: bool = False
    _error: Exception | None = None
    _codes: dict[int, tuple[dict[str, object], Any]] = field(default_factory=dict)
    _undo: dict[str, object] = field(default_factory=dict)

    def start(self) -> Callable[[bytes], object]:
        try:
            if self.initializer:
                self.initializer()
        except Exception as error:
            self._error = error
        return self._caller(self.function)

    def has_code(self, number: int) -> bool:
        return number in self._codes

    def switch(self, number: int, parcel: bytes | None) -> Callable[[bytes], object]:
        shipping.bind(self._undo)
        self._undo = {}
        changed, function = self._codes.pop(number) if parcel is None else shipping.unpack(parcel)
        self._codes = dict([*self._codes.items(), (number, (changed, function))][-MOST_CODES:])
        self._undo = shipping.bind(changed)
        return self._caller(function)

    def _caller(self, function: Any) -> Callable[[bytes], object]:
        def refuse(_: bytes) -> None:
            raise RuntimeError(f"the initializer has failed: {self._error!r}") from self._error

        if self._error:
            return refuse
        if self.is_sum:
            return lambda item: list(numbers.terms(function(pickle.loads(item))))
        return lambda item: dumps(function(pickle.loads(item)))

    dump_exception = staticmethod(dump_exception)


@dataclass
class _Servants:
    """What the other ranks have from the first."""

    mirror: shipping.Mirror = field(default_factory=shipping.Mirror)
    variables: dict[str, str] = field(default_factory=os.environ.copy)


@cache
def part() -> _Servants | None:
    """Only the first rank returns. The others serve it, and end when it does."""
    rank, ranks = world.ensure_started()
    world.state.has_parted = ranks > 1
    if rank == 0:
        return _Servants() if ranks > 1 else None
    while (message := _receive()) is not None:
        _serve(*pickle.loads(message))
    raise SystemExit(0)


def _send(message: bytes) -> None:
    for start in range(0, len(message) + 1, PIECE):
        _native.from_first(message[start : start + PIECE])


def _receive() -> bytes | None:
    pieces = [_native.from_first(None)]
    while pieces[-1] is not None and len(pieces[-1]) == PIECE:
        pieces.append(_native.from_first(None))
    return None if None in pieces else b"".join(filter(None, pieces))


def _serve(
    order: Order, folder: str, path: list[str], variables: dict[str, str | None], parcel: bytes
) -> None:
    os.chdir(folder)
    sys.path[:] = path
    workers.set_variables(variables.items())
    changed, worker = shipping.unpack(parcel)
    shipping.bind(changed)
    # The first rank decides what follows from a failure.
    with suppress(JobFailed):
        _farm(order, worker, (), lambda *_: None)


def run(order: Order, worker: Worker, feed: Iterable[object], deliver: Deliver) -> list[numbers.Term]:
    """On the first rank: farms what `feed` gives, and gives the sums."""
    _native.check_needs(order.processes, order.needs)
    if servants := part():
        mirror, before, now = servants.mirror, servants.variables, os.environ.copy()
        mirror.look_again()
        survey = mirror.survey(worker)
        variables = {name: now.get(name) for name in before.keys() | now if before.get(name) != now.get(name)}
        _send(pickle.dumps((order, os.getcwd(), sys.path, variables, mirror.parcel(survey))))
        mirror.settle(survey)
        servants.variables = now
    return _farm(order, worker, feed, deliver)


def _farm(order: Order, worker: Worker, feed: Iterable[object], deliver: Deliver) -> list[numbers.Term]:
    def derive(values: list[Any], sums: list[numbers.Term]) -> Iterator[tuple[str, NDArray[Any]]]:
        if not order.is_sum:
            # Each value takes the place of its pickle, so that not both are in memory.
            for at, pickled in enumerate(values):
                values[at] = None if pickled is None else pickle.loads(pickled)
            yield from numbers.datasets("value", values)
            return
        # The caller hears of terms that do not fit together.
        with suppress(TypeError, ValueError):
            for name, array in numbers.datasets("value", [numbers.total(sums)]):
                yield name, array[0, ...]

    try:
        status, message, sums = _native.farm(order, worker, iter(feed), deliver, derive)
    finally:
        workers.forget()
    if status != 0:
        raise JobFailed(status, message)
    return sums

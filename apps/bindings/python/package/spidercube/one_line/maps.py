"""Calls a function on each of some items, on every core of every rank."""

import builtins
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike, fspath
from typing import Any, Literal, TypeVar, Unpack

from spidercube import world
from spidercube.job import File
from spidercube.one_line import farming, numbers, pickles
from spidercube.sources import build_of_functions

Item = TypeVar("Item")
Value = TypeVar("Value")

# A message names this many failures.
MOST_NAMED = 10


class TasksFailed(Exception):
    """Some tasks have failed, and all the others are done.

    `failures` has each exception by its item's position. `results` is what the call would have given,
    with `None` for those items, or for `map_sum` without their terms.
    """

    def __init__(self, results: Any, failures: Mapping[int, Exception]) -> None:
        super().__init__(results, failures)
        self.results = results
        self.failures = dict(sorted(failures.items()))

    def __str__(self) -> str:
        named = [f"\n  item {at}: {error!r}" for at, error in list(self.failures.items())[:MOST_NAMED]]
        return f"{len(self.failures)} of the tasks failed, and the others are done:{''.join(named)}"


class Options(farming.Needs, total=False):
    """docs/one-line.md explains them."""

    processes: int
    start: Literal["resume", "retry", "fresh", "force"]
    inputs: File | Iterable[File]
    build: str
    time_limit: str


def map(
    function: Callable[[Item], Value],
    items: Iterable[Item],
    output: File | None = None,
    **options: Unpack[Options],
) -> list[Value]:
    """Gives `function(item)` for each item, in their order.

    With an `output`, the values are saved in that HDF5 file, and a rerun computes only the new items.
    Only the first rank goes on past this call. If tasks fail, it raises `TasksFailed` at the end.
    """
    values: list[Value] = _run(function, items, output, options, is_sum=False)
    return values


def map_sum(
    function: Callable[[Item], Any],
    items: Iterable[Item],
    output: File | None = None,
    **options: Unpack[Options],
) -> Any:
    """Like `map`, but gives the sum of the values, whose bits do not depend on the ranks or the order.

    They are numbers, NumPy arrays, histograms of `hist` or `boost_histogram`, or dicts or tuples of them.
    """
    return _run(function, items, output, options, is_sum=True)


def _run(function: Any, items: Iterable[Any], output: File | None, options: Options, is_sum: bool) -> Any:
    if not callable(function):
        raise TypeError(f"the function comes first and then the items, but the first is {function!r:.60}")
    farming.part()
    world.make_way()
    order, items = _order(function, output, options, is_sum), iter(items)
    results: Any = []
    failures: dict[int, Exception] = {}
    bad_items: list[Exception] = []

    def feed() -> Iterator[object]:
        # The tasks so far are finished, so the ranks stay fit for the next call.
        try:
            yield from builtins.map(pickles.dumps if output is None else pickles.described, items)
        except Exception as error:
            bad_items.append(error)

    def deliver(positions: list[int], values: list[bytes], failed: list[farming.Failed]) -> None:
        failures.update((at, pickles.load_exception(*details)) for at, *details in failed)  # type: ignore[arg-type]
        if not is_sum:
            results.extend([None] * (max([-1, *positions, *(its[0] for its in failed)]) + 1 - len(results)))
            for at, value in zip(positions, builtins.map(pickle.loads, values), strict=True):
                results[at] = value

    try:
        sums = farming.run(order, farming.Worker(function, None, is_sum), feed(), deliver)
    finally:
        pickles.forget_code()
        if bad_items:
            raise bad_items[0] from None
    results = numbers.total(sums) if is_sum else results
    if failures:
        raise TasksFailed(results, failures) from failures[min(failures)]
    return results


def _order(function: object, output: File | None, options: Options, is_sum: bool) -> farming.Order:
    needs: Any = dict(options)
    saving = {name: needs.pop(name) for name in ("start", "inputs", "build", "time_limit") if name in needs}
    order = farming.Order(needs.pop("processes", None), needs, is_sum)
    if output is None:
        if saving:
            raise TypeError(f"`{next(iter(saving))}` needs an output")
        return order
    inputs = saving.pop("inputs", ())
    order.output = fspath(output)
    order.options += [("setting", f"call={'map_sum' if is_sum else 'map'}"), *saving.items()]
    order.options += [
        ("input", fspath(path)) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)
    ]
    if "build" not in saving:
        build = build_of_functions([("function", function)])
        order.script = " ".join([build.code, *build.arguments]), []
    return order

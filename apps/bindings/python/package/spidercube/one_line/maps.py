"""Calls a function on each item of a list, on every core of every rank."""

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

    `failures` maps the position of each failed item to its exception. `results` is the list of values with
    `None` for those items, or for `map_sum` the sum without them.
    """

    def __init__(self, results: Any, failures: Mapping[int, Exception]) -> None:
        super().__init__(results, failures)
        self.results = results
        self.failures = dict(sorted(failures.items()))

    def __str__(self) -> str:
        named = [f"\n  item {at}: {error!r}" for at, error in list(self.failures.items())[:MOST_NAMED]]
        return f"{len(self.failures)} of the tasks failed, and the others are done:{''.join(named)}"


class Options(farming.Needs, total=False):
    """The options of `map`, which describes them."""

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
    """Calls `function` on each item, on every core, and returns a list of the values in the items' order.

        fits = spidercube.map(fit_toy, range(10_000), output="toys.h5", timeout="10 min")

    With an `output`, the values are saved in that HDF5 file as they come. A later run computes only the
    items that are missing, and is refused if the function has changed. Under `mpirun` or `srun`, only the
    first rank returns from this call, and the others run tasks for it until it ends.

    If tasks fail, the others are finished, and then `TasksFailed` is raised with the values and the errors.

    The options, which docs/one-line-reference.md describes in full:

    - `timeout`, `memory`: the limits of each task, such as `"10 min"` and `"2 GiB"`, or seconds and bytes.
    - `attempts`: how often a task may fail before it is given up.
    - `cores`, `gpus`: how many to reserve for each task.
    - `processes`: the workers on each rank, by default as many as its cores and GPUs allow.
    - `tasks_per_process`: replaces a worker after this many tasks, for code that leaks memory.
    - `start`: `"retry"` runs the failed items again, and `"force"` discards the saved values.
    - `inputs`: the files that the function reads. A later run is refused if they have changed.
    - `build`: your own name for the version of the code, in place of a hash of it.
    - `time_limit`: when to save and stop, such as `"2 h"`. By default, shortly before the Slurm job ends.

    The last four need an `output`.
    """
    values: list[Value] = _run(function, items, output, options, is_sum=False)
    return values


def map_sum(
    function: Callable[[Item], Any],
    items: Iterable[Item],
    output: File | None = None,
    **options: Unpack[Options],
) -> Any:
    """Like `map`, with the same options, but returns the sum of the values.

    The values may be numbers, NumPy arrays, histograms of `hist` or `boost_histogram`, or dicts or tuples of
    those. The sum is the same, bit for bit, on any number of ranks and after any resume. With an `output`,
    a later run may add items to the list, but not leave any out.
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

"""A caller's table of hits or particles, in any of the shapes that physicists have, as flat columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from spidercube import _native
from spidercube.lists import Lists

# The names that `spidercube import csv` knows.
EVENT_NAMES = ("event", "event_id", "event_number", "event_no", "evt")


class Columns:
    """The columns of a dict, a DataFrame, or an array of records from NumPy or Awkward.

    A column has either one value a row, or one list an event, as uproot gives them.
    """

    def __init__(self, table: Any) -> None:
        self._table = table
        records = getattr(getattr(table, "dtype", None), "names", None)
        self.names: list[Any] = list(table.fields if _is_awkward(table) else records or table)
        self.offsets: NDArray[np.int64] | None = None
        """Where each event's list starts, once a column of lists has been read."""
        self._first: tuple[str, bool] | None = None

    def first_of(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if name in self.names), None)

    def flat(self, name: str) -> Any:
        """A column's values, with its lists joined. Those of all columns must have the same lengths."""
        values, offsets = _unnested(self._table[name])
        if self._first is None:
            self._first, self.offsets = (name, offsets is not None), offsets
        first, has_lists = self._first
        if has_lists != (offsets is not None):
            raise ValueError(f"only one of `{first}` and `{name}` has a list for each event")
        if offsets is not None and self.offsets is not None and not np.array_equal(offsets, self.offsets):
            raise ValueError(f"the lists of `{first}` and `{name}` differ in length")
        return values

    def keys(self) -> dict[str, NDArray[np.uint64]]:
        """The events' ids and runs, by the table's names: one for each list, or else for each row."""
        event = self.first_of(EVENT_NAMES)
        names = [name for name in (event, "run") if name in self.names and name is not None]
        if self.offsets is not None:
            return {name: self._of_each_list(name) for name in names}
        return {name: exactly(name, self.flat(name), np.uint64) for name in names} if event else {}

    def _of_each_list(self, name: str) -> NDArray[np.uint64]:
        values, offsets = _unnested(self._table[name])
        values = exactly(name, values, np.uint64)
        if offsets is None:
            return values
        # `awkward.zip` repeats an event's values for each of its hits.
        counts = np.diff(offsets)
        if not counts.all() or not np.array_equal(np.repeat(values[offsets[:-1]], counts), values):
            raise ValueError(
                f"`{name}` needs one value for each event, even for an event whose lists are empty"
            )
        return values[offsets[:-1]]


def grouped(keys: list[NDArray[Any]]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows in the order of their keys, of which the last counts most, and where each new key starts."""
    rows = np.lexsort(keys)
    ordered = np.array([key[rows] for key in keys])
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    return rows, np.flatnonzero(is_first)


def exactly(name: str, values: ArrayLike, kind: DTypeLike) -> NDArray[Any]:
    """Converts a column, unless that changes an integer."""
    given = _native.as_array(values)
    if given.ndim != 1 or given.dtype.kind not in "iuf":
        raise TypeError(f"`{name}` must be one column of numbers, not {given.shape} of {given.dtype}")
    with np.errstate(invalid="ignore"):
        converted = given.astype(kind, copy=False)
    if converted.dtype.kind != "f" and len(changed := given[converted != given]):
        raise ValueError(f"`{name}` holds {changed[0]}, which is no {converted.dtype}")
    if converted.dtype.kind != "f" and given.dtype.kind == "f":
        exact_below = 2.0 ** (np.finfo(given.dtype).nmant + 1)
        if len(large := given[np.abs(given) >= exact_below]):
            raise ValueError(f"`{name}` holds the float {large[0]}, which may be rounded; give integers")
    return np.require(converted, requirements=["C", "A"])


def _is_awkward(value: Any) -> bool:
    return type(value).__module__.startswith("awkward")


def _unnested(column: Any) -> tuple[Any, NDArray[np.int64] | None]:
    """A column's values, and its offsets if it has a list for each event."""
    if _is_awkward(column):
        import awkward

        if column.ndim != 2:
            return awkward.to_numpy(column), None
        counts = awkward.to_numpy(awkward.fill_none(awkward.num(column), 0))
        return awkward.to_numpy(awkward.flatten(column)), np.append(0, np.cumsum(counts, dtype=np.int64))
    may_have_lists = isinstance(column, list | tuple) or getattr(column, "dtype", None) == np.dtype(object)
    if may_have_lists and isinstance(next(iter(column), None), list | tuple | np.ndarray):
        lists = Lists.of(column)
        return lists.values, lists.offsets
    return column, None

"""Tables, with rows as dicts and batches as dicts of NumPy columns."""

from collections.abc import Iterator, Mapping
from math import inf
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spidercube import _native
from spidercube.lists import Lists

Row: TypeAlias = dict[str, Any]
Batch: TypeAlias = dict[str, Any]

ROWS_A_BATCH = 1024


class Table:
    """A table of the layout, for whichever role uses it.

    `where` is a predicate such as "pt > 0.5". Further keywords name columns that must equal their
    values, which need no quoting: `select_one(run=7)`. A call that finds no match within its
    `timeout`, in seconds, raises `TimeoutError`.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._table = _native.Table(name)

    def __repr__(self) -> str:
        return f"Table({self.name!r})"

    @property
    def columns(self) -> dict[str, str]:
        """The type of each column."""
        return dict(self._table.columns())

    def insert(self, row: Mapping[str, Any] | None = None, /, **columns: Any) -> None:
        """Adds a row, given as a dict, as keywords, or both together. Waits while the table is full."""
        self._table.insert(columns if row is None else {**row, **columns}, inf)

    def try_insert(self, row: Mapping[str, Any], timeout: float = 0) -> bool:
        """Adds a row unless the table stays full, and says whether it did."""
        return self._table.insert(dict(row), timeout)

    def insert_batch(self, batch: Mapping[str, Any] | None = None, /, **columns: Any) -> None:
        """Adds rows from columns. One of arrays is a 2-D array, a list of arrays, or `Lists`."""
        self.try_insert_batch(columns if batch is None else {**batch, **columns}, inf)

    def try_insert_batch(self, batch: Mapping[str, Any], timeout: float = 0) -> int:
        """Adds the first rows until the table stays full, and says how many."""
        lengths = {name: _length(name, column) for name, column in batch.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns of a batch for table `{self.name}` differ in length: {lengths}")
        columns = [(name, *_flattened(column)) for name, column in batch.items()]
        return self._table.insert_batch(max(lengths.values(), default=0), columns, timeout)

    def flush(self) -> None:
        """Returns once this thread's inserts are visible to all."""
        self._table.flush()

    def close(self) -> None:
        """Declares that this thread will insert no more. The end of a role does the same."""
        self._table.close()

    def select_and_delete(self, where: str = "", *, timeout: float = inf, **equal: Any) -> Row | None:
        """Takes a row, which no other caller gets. Gives None once no match can come any more."""
        return self._table.find(True, where, equal, timeout)

    def select_and_delete_batch(
        self, where: str = "", *, rows: int = ROWS_A_BATCH, timeout: float = inf, **equal: Any
    ) -> Batch | None:
        """Takes up to `rows` rows, and waits only for the first."""
        return _with_lists(self._table.take_batch(rows, where, equal, timeout))

    def __iter__(self) -> Iterator[Row]:
        """Takes rows until the table ends."""
        while (row := self._table.find(True, "", {}, inf)) is not None:
            yield row

    def batches(self, where: str = "", *, rows: int = ROWS_A_BATCH, **equal: Any) -> Iterator[Batch]:
        """Takes batches until the table ends."""
        while (batch := _with_lists(self._table.take_batch(rows, where, equal, inf))) is not None:
            yield batch

    def select_one(self, where: str = "", **equal: Any) -> Row | None:
        """Reads one row, or gives None if there is no match now."""
        try:
            return self._table.find(False, where, equal, 0)
        except TimeoutError:
            return None

    def select_last(self, where: str = "", **equal: Any) -> Row | None:
        """Reads the match with the highest key in an ordered table, or gives None if there is none now."""
        return self._table.last(where, equal)

    def wait_for(self, where: str = "", *, timeout: float = inf, **equal: Any) -> Row | None:
        """Reads one row, waiting while a match may still come."""
        return self._table.find(False, where, equal, timeout)

    def select(self, where: str = "", **equal: Any) -> Iterator[Row]:
        """Reads every matching row once, and leaves it in the table."""
        selection = self._table.select(where, equal)
        try:
            while rows := self._table.next_rows(selection, 64):
                yield from rows
        finally:
            self._table.end_selection(selection)

    def select_batches(self, where: str = "", *, rows: int = ROWS_A_BATCH, **equal: Any) -> Iterator[Batch]:
        """The same in batches."""
        selection = self._table.select(where, equal)
        try:
            while (batch := _with_lists(self._table.next_batch(selection, rows))) is not None:
                yield batch
        finally:
            self._table.end_selection(selection)

    def delete(self, where: str = "", **equal: Any) -> int:
        """Removes the matching rows, and counts them."""
        return self._table.delete(where, equal)

    def save(self, folder: str | PathLike[str], *roles: str, replace: bool = False) -> int:
        """Saves the rows as HDF5 and counts them. Every thread of `roles`, or of this one, calls it."""
        return self._table.save(folder, ",".join(roles), replace)

    def load(self, folder: str | PathLike[str], *roles: str) -> int:
        """Inserts the rows saved in a folder, in the same way."""
        return self._table.load(folder, ",".join(roles))


def _length(name: str, column: Any) -> int:
    if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
        raise TypeError(f"column `{name}` of a batch needs one entry for each row")
    return len(column)


def _flattened(column: Any) -> tuple[ArrayLike, NDArray[np.int64] | None, bool]:
    """A column's values, its offsets if its rows need them, and whether it is text."""
    if isinstance(column, Lists):
        return column.values, _native.as_array(column.offsets).astype(np.int64, casting="same_kind"), False
    if isinstance(column, np.ndarray) and column.dtype.kind not in "OUST":
        return column, None, False
    first = next(iter(column), 0)
    if isinstance(first, str):
        rows = list(map(str.encode, column))
        return np.frombuffer(b"".join(rows), np.uint8), np.cumsum([0, *map(len, rows)], dtype=np.int64), True
    # Arrays of one shape keep it, so that it can be checked against the column's.
    if len(shape := getattr(first, "shape", ())) > 1 and all(np.shape(row) == shape for row in column):
        return column, None, False
    if hasattr(first, "__len__"):
        return _flattened(Lists.of(column))
    return column, None, False


def _with_lists(batch: Batch | None) -> Batch | None:
    return batch and {name: Lists(*its) if isinstance(its, tuple) else its for name, its in batch.items()}

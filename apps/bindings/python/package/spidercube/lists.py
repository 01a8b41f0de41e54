"""A column whose rows are arrays of any lengths."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spidercube import _native


@dataclass(frozen=True, eq=False)
class Lists:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: NDArray[Any]
    offsets: NDArray[np.int64]

    @staticmethod
    def of(rows: Iterable[ArrayLike]) -> "Lists":
        """Joins some arrays, lists or `bytes`."""
        arrays = [
            np.frombuffer(row, np.uint8) if isinstance(row, bytes) else _native.as_array(row).ravel()
            for row in rows
        ]
        # An empty list has the type float, which would spread to integers.
        filled = [array for array in arrays if array.size] or [np.empty(0, np.uint8)]
        values = np.concatenate(filled)
        # Signed and unsigned integers together become floats too.
        if values.dtype.kind == "f" and all(row.dtype.kind != "f" for row in filled) and values.min() >= 0:
            values = np.concatenate(filled, dtype=np.uint64, casting="unsafe")
        return Lists(values, np.cumsum([0, *map(len, arrays)], dtype=np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> NDArray[Any]:
        row = range(len(self))[row]
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self.values[start:end] for start, end in pairwise(self.offsets))

"""A caller's hits, as the columns of a raw file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from spidercube import _native

REQUIRED = {"layer": np.uint32, "x": np.float64, "y": np.float64, "z": np.float64}
OPTIONAL = {"module": np.uint32, "sigma_u": np.float32, "sigma_v": np.float32}
# Those that `spidercube import csv` knows are among them.
ID_NAMES = ("hit_id", "id", "hit")
EVENT_NAMES = ("event", "event_id", "event_number", "event_no", "evt")


class Hits:
    """`columns` has each event's hits together, and `rows` says where the caller has each hit."""

    def __init__(self, hits: Mapping[str, Any], hit_offsets: ArrayLike | None) -> None:
        if missing := [name for name in REQUIRED if name not in hits]:
            raise ValueError(f"the hits lack the columns {missing}; they have {list(hits)}")
        kinds: dict[str, DTypeLike] = {**REQUIRED, **OPTIONAL}
        self.columns = {name: exactly(name, hits[name], kind) for name, kind in kinds.items() if name in hits}
        self.rows = np.arange(len(self.columns["layer"]))
        if name := next((name for name in ID_NAMES if name in hits), None):
            self.columns["id"] = exactly(name, hits[name], np.uint64)
        event = next((name for name in EVENT_NAMES if name in hits), None)
        if event is None:
            offsets = [0, len(self.rows)] if hit_offsets is None else hit_offsets
            self.columns["hit_offsets"] = exactly("hit_offsets", offsets, np.int64)
        elif hit_offsets is None:
            self._group(
                {name: exactly(name, hits[name], np.uint64) for name in (event, "run") if name in hits}
            )
        else:
            raise ValueError(f"the hits have a column `{event}`, so leave out that or `hit_offsets`")

    def places_of(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where some of the caller's rows are in `columns`. One that does not exist is at -1."""
        places = np.append(np.argsort(self.rows, kind="stable"), -1)
        return places[np.clip(rows, -1, len(self.rows))]

    def _group(self, keys: dict[str, NDArray[Any]]) -> None:
        """`keys` has each hit's event, and perhaps then its run."""
        count = len(self.rows)
        for name, column in (self.columns | keys).items():
            if len(column) != count:
                raise ValueError(f"`{name}` has {len(column)} hits, and `layer` has {count}")
        self.rows = np.lexsort(list(keys.values()))
        self.columns = {name: column[self.rows] for name, column in self.columns.items()}
        self.columns.setdefault("id", self.rows.astype(np.uint64))
        ordered = np.array([key[self.rows] for key in keys.values()])
        is_first = np.ones(count, bool)
        is_first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
        self.columns |= {name: key[is_first] for name, key in zip(("event_id", "run"), ordered, strict=False)}
        self.columns["hit_offsets"] = np.append(np.flatnonzero(is_first), count)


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

"""A caller's hits, as the columns of a raw file."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from spidercube.columns import Columns, exactly, grouped

REQUIRED = {"layer": np.uint32, "x": np.float64, "y": np.float64, "z": np.float64}
OPTIONAL = {"module": np.uint32, "sigma_u": np.float32, "sigma_v": np.float32}
# Those that `spidercube import csv` knows are among them.
ID_NAMES = ("hit_id", "id", "hit")


class Hits:
    """`columns` has each event's hits together, and `rows` says where the caller has each hit."""

    def __init__(self, hits: Any, hit_offsets: ArrayLike | None) -> None:
        self.given = given = Columns(hits)
        if missing := [name for name in REQUIRED if name not in given.names]:
            raise ValueError(f"the hits lack the columns {missing}; they have {given.names}")
        kinds: dict[str, DTypeLike] = {**REQUIRED, **OPTIONAL}
        self.columns = {
            name: exactly(name, given.flat(name), kind) for name, kind in kinds.items() if name in given.names
        }
        self.rows = np.arange(len(self.columns["layer"]))
        if name := given.first_of(ID_NAMES):
            self.columns["id"] = exactly(name, given.flat(name), np.uint64)
        keys = given.keys()
        self.is_grouped_by_column = given.offsets is None and bool(keys)
        if hit_offsets is not None and given.offsets is not None:
            raise ValueError("the hits have a list for each event, so leave out `hit_offsets`")
        if hit_offsets is not None and keys:
            raise ValueError(
                f"the hits have a column `{next(iter(keys))}`, so leave out that or `hit_offsets`"
            )
        if given.offsets is not None:
            self.columns |= {"run" if name == "run" else "event_id": key for name, key in keys.items()}
            self.columns["hit_offsets"] = given.offsets
        elif keys:
            self._group(keys)
        else:
            offsets = [0, len(self.rows)] if hit_offsets is None else hit_offsets
            self.columns["hit_offsets"] = exactly("hit_offsets", offsets, np.int64)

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
        self.rows, starts = grouped(list(keys.values()))
        self.columns = {name: column[self.rows] for name, column in self.columns.items()}
        self.columns.setdefault("id", self.rows.astype(np.uint64))
        names = ("event_id", "run")
        self.columns |= {
            name: key[self.rows[starts]] for name, key in zip(names, keys.values(), strict=False)
        }
        self.columns["hit_offsets"] = np.append(starts, count)

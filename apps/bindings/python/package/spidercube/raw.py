"""Raw files from arrays."""

from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spidercube import _native
from spidercube.columns import Columns, exactly, grouped
from spidercube.hits import Hits

# The names that `spidercube import csv` knows.
PARTICLE_NAMES = ("particle", "particle_id")
CODES = {"pdg": ("pdg", "pdg_id", "pdg_code"), "parent_pdg": ("parent_pdg", "parent_pdg_id", "mother_pdg")}
NUMBERS = {"charge": ("charge", "q")} | {name: (name,) for name in ("vx", "vy", "vz", "px", "py", "pz")}

Arrays = dict[str, NDArray[Any]]


def write_raw(
    path: str | PathLike[str],
    detector: str | PathLike[str],
    hits: Any,
    hit_offsets: ArrayLike | None = None,
    *,
    particles: Any = None,
    particle_offsets: ArrayLike | None = None,
    zero_is: Literal["noise", "particle"] | None = None,
    event_id: ArrayLike | None = None,
    run: ArrayLike | None = None,
    field: float | None = None,
    force: bool = False,
) -> None:
    """Writes a file for `spidercube reconstruct`. It replaces an existing one only with `force`.

    `hits` is as for a `Tracker`. With `particles`, the file has truth. The hits' column `particle` then holds
    a particle's `id`, or its row within its event if the particles have none. A negative or missing one is
    noise. `particles` is grouped into events as the hits are, and may have `pdg`, `parent_pdg`, `charge`,
    `vx`, `vy`, `vz`, `px`, `py` and `pz`. It may be the hits themselves, if they repeat those values.
    """
    given = Hits(hits, hit_offsets)
    columns = given.columns
    for name, values in (("event_id", event_id), ("run", run)):
        if values is not None and (given.is_grouped_by_column or name in columns):
            raise ValueError("the hits have a column of events, so give `event_id` and `run` only as columns")
        if values is not None:
            columns[name] = exactly(name, values, np.uint64)
    if particles is None and not (particle_offsets is None and zero_is is None):
        raise ValueError("`particle_offsets` and `zero_is` are for the truth, which needs `particles`")
    if particles is hits and particle_offsets is None:
        particle_offsets = hit_offsets
    truth = None if particles is None else _truth(given, Columns(particles), particle_offsets, zero_is)
    _native.write_raw(path, detector, field, columns, truth, force)


def _truth(hits: Hits, particles: Columns, offsets: ArrayLike | None, zero_is: str | None) -> Arrays:
    """The columns of `particles/` and their `offsets`, with each hit's `owner` and whether it `is_noise`."""
    if not (link := hits.given.first_of(PARTICLE_NAMES)):
        raise ValueError(f"the truth needs a column `particle` of the hits; they have {hits.given.names}")
    owners, is_noise = _ids(link, hits.given.flat(link))
    if len(owners) != len(hits.rows):
        raise ValueError(f"`{link}` has {len(owners)} hits, and `layer` has {len(hits.rows)}")
    columns, is_blank = _values(particles)
    events = _events(hits, particles, offsets, len(is_blank))

    if zero_is not in (None, "noise", "particle"):
        raise ValueError(f"`zero_is` is {zero_is!r}, but must be 'noise' or 'particle'")
    if "id" in columns:
        is_zero = (columns["id"] == 0) & ~is_blank
        # Hits that stand for their own particles list 0 whatever it means.
        if zero_is is None and is_zero.any() and not is_noise.any() and np.array_equal(columns["id"], owners):
            raise ValueError("particle 0 often means noise; give zero_is='noise' or zero_is='particle'")
        zero_is = zero_is or ("particle" if is_zero.any() or is_noise.any() else "noise")
        is_blank |= is_zero & (zero_is == "noise")
    is_noise |= (owners == 0) & (zero_is == "noise")

    rows = np.flatnonzero(~is_blank)
    rows = rows[np.argsort(events[rows], kind="stable")]
    return {name: column[rows] for name, column in columns.items()} | {
        "offsets": np.searchsorted(events[rows], np.arange(len(hits.columns["hit_offsets"]))),
        "owner": owners[hits.rows],
        "is_noise": is_noise[hits.rows].astype(np.uint8),
    }


def _filled(values: Any, unknown: float) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """A column with `unknown` for the values that are masked or NaN, and which those are."""
    is_masked = np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else False
    array = _native.as_array(values.data if np.ma.isMaskedArray(values) else values)
    is_missing = (array != array) | is_masked
    return (np.where(is_missing, unknown, array) if is_missing.any() else array), is_missing


def _ids(name: str, values: Any) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """Particles' ids, and which of them stand for none."""
    ids, is_none = _filled(values, 0)
    if ids.dtype.kind in "if":
        is_none |= ids < 0
        ids = np.maximum(ids, 0)
    return exactly(name, ids, np.uint64), is_none


def _values(particles: Columns) -> tuple[Arrays, NDArray[np.bool_]]:
    """The particles' columns in the caller's order, and which rows stand for noise."""
    columns, is_blank = {}, None
    if name := particles.first_of((*PARTICLE_NAMES, "id")):
        columns["id"], is_blank = _ids(name, particles.flat(name))
    for kinds, unknown, kind in (CODES, 0, np.int32), (NUMBERS, np.nan, np.float64):
        for own, names in kinds.items():
            if name := particles.first_of(names):
                columns[own] = exactly(name, _filled(particles.flat(name), unknown)[0], kind)
    if not columns:
        known = ["id", *CODES, *NUMBERS]
        raise ValueError(f"the particles have none of the columns {known}; they have {particles.names}")
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError(
            f"the particles' columns differ in length: { {n: len(c) for n, c in columns.items()} }"
        )
    return columns, np.zeros(len(next(iter(columns.values()))), bool) if is_blank is None else is_blank


def _events(hits: Hits, particles: Columns, offsets: ArrayLike | None, count: int) -> NDArray[np.intp]:
    """Each particle's event, as a row of the file's. Events without hits are added to `hits`."""
    keys = particles.keys()
    if offsets is not None and (keys or particles.offsets is not None):
        raise ValueError("the particles say which events they are in, so leave out `particle_offsets`")
    if hits.is_grouped_by_column != (particles.offsets is None and bool(keys)):
        raise ValueError(
            "give the hits and the particles each a column `event`, or give both lists or offsets"
        )
    if hits.is_grouped_by_column:
        return _merge_events(hits.columns, list(keys.values()), count)
    if particles.offsets is not None:
        offsets = particles.offsets
    ends = exactly("particle_offsets", [0, count] if offsets is None else offsets, np.int64)
    if len(ends) != len(hits.columns["hit_offsets"]):
        events = len(hits.columns["hit_offsets"]) - 1
        raise ValueError(f"the particles are in {len(ends) - 1} events, and the hits in {events}")
    if list(ends[:1]) != [0] or ends[-1] != count or (np.diff(ends) < 0).any():
        raise ValueError(f"`particle_offsets` must ascend from 0 to {count}")
    for name, key in keys.items():
        if not np.array_equal(key, hits.columns.setdefault("run" if name == "run" else "event_id", key)):
            raise ValueError(f"`{name}` differs between the particles and the hits")
    return np.repeat(np.arange(len(ends) - 1), np.diff(ends))


def _merge_events(hits: Arrays, keys: list[NDArray[np.uint64]], count: int) -> NDArray[np.intp]:
    names = [name for name in ("event_id", "run") if name in hits]
    if [len(key) for key in keys] != [count] * len(names):
        raise ValueError("each particle needs its event, and its run if and only if the hits have one")
    both = [np.concatenate([hits[name], key]) for name, key in zip(names, keys, strict=True)]
    rows, starts = grouped(both)
    events = np.empty_like(rows)
    events[rows] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
    with_hits = len(hits["event_id"])
    hit_counts = np.zeros(len(starts), np.int64)
    hit_counts[events[:with_hits]] = np.diff(hits["hit_offsets"])
    hits |= {name: key[rows[starts]] for name, key in zip(names, both, strict=True)}
    hits["hit_offsets"] = np.append(0, np.cumsum(hit_counts))
    return events[with_hits:]

"""Tracks and raw files from arrays, with no MPI.

`hits` is a dict or a DataFrame with the columns of a raw file's `hits/`: `layer`, `x`, `y` and `z`,
`module` if the detector has modules, and optionally `id`, `sigma_u` and `sigma_v`. `hit_offsets` says
where each event starts among them and where the last ends; without it they are one event.
"""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from spidercube import _native
from spidercube.lists import Lists
from spidercube.result import Result

REQUIRED = {"layer": np.uint32, "x": np.float64, "y": np.float64, "z": np.float64}
OPTIONAL = {"id": np.uint64, "module": np.uint32, "sigma_u": np.float32, "sigma_v": np.float32}
PARAMETERS = ("d0", "z0", "phi", "theta", "qop")
V0_VALUES = ("mass", "x", "y", "z", "px", "py", "pz", "chi2", "flight_significance")


class Tracker:
    """Gives the results of `spidercube reconstruct`. Threads may share it, and run in parallel."""

    def __init__(
        self, detector: str | PathLike[str], *, mass: str = "pion", field: float | None = None
    ) -> None:
        """`detector` is a built-in name or a file. `field`, in tesla, replaces its own."""
        self._tracker = _native.Tracker(detector, mass, field)

    def find(self, hits: Mapping[str, Any], hit_offsets: ArrayLike | None = None) -> Lists:
        """The hits of each track, as places in the columns."""
        return Lists(*self._tracker.find(_columns(hits, hit_offsets)))

    def fit(
        self, hits: Mapping[str, Any], lists: Iterable[ArrayLike], hit_offsets: ArrayLike | None = None
    ) -> Result:
        """Fits lists of hits, which may be your own. `tracks/list` says which gave each track."""
        lists = lists if isinstance(lists, Lists) else Lists.of(lists)
        columns = _columns(hits, hit_offsets)
        columns["list_hits"] = _exactly("lists", lists.values, np.int64)
        columns["list_offsets"] = _exactly("offsets", lists.offsets, np.int64)
        return _result(self._tracker.fit(columns))

    def reconstruct(self, hits: Mapping[str, Any], hit_offsets: ArrayLike | None = None) -> Result:
        """Finds and fits in one call, which is faster. A bad event is marked in `events/status`."""
        return _result(self._tracker.reconstruct(_columns(hits, hit_offsets)))


def write_raw(
    path: str | PathLike[str],
    detector: str | PathLike[str],
    hits: Mapping[str, Any],
    hit_offsets: ArrayLike | None = None,
    *,
    event_id: ArrayLike | None = None,
    run: ArrayLike | None = None,
    field: float | None = None,
    force: bool = False,
) -> None:
    """Writes a file for `spidercube reconstruct`. It replaces an existing one only with `force`."""
    columns = _columns(hits, hit_offsets)
    for name, values in (("event_id", event_id), ("run", run)):
        if values is not None:
            columns[name] = _exactly(name, values, np.uint64)
    _native.write_raw(path, detector, field, columns, force)


def _columns(hits: Mapping[str, Any], hit_offsets: ArrayLike | None) -> dict[str, NDArray[Any]]:
    if missing := [name for name in REQUIRED if name not in hits]:
        raise ValueError(f"the hits lack the columns {missing}; they have {list(hits)}")
    kinds: dict[str, DTypeLike] = {**REQUIRED, **OPTIONAL}
    columns = {name: _exactly(name, hits[name], kind) for name, kind in kinds.items() if name in hits}
    offsets = [0, len(columns["layer"])] if hit_offsets is None else hit_offsets
    return columns | {"hit_offsets": _exactly("hit_offsets", offsets, np.int64)}


def _exactly(name: str, values: ArrayLike, kind: DTypeLike) -> NDArray[Any]:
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


def _result(flat: dict[str, NDArray[Any]]) -> Result:
    """Gives the tracker's flat arrays the names and shapes of a result file."""

    def deal(group: str, names: tuple[str, ...], rows: NDArray[Any]) -> None:
        flat.update({f"{group}/{name}": rows[:, at] for at, name in enumerate(names)})

    for group, item in (("tracks", "track"), ("vertices", "vertex"), ("v0s", "v0")):
        counts = np.diff(flat[f"events/{item}_offsets"])
        flat[f"{group}/event_index"] = np.repeat(np.arange(len(counts)), counts)
        flat[f"{group}/event"] = np.repeat(flat["events/id"], counts)
    deal("tracks", PARAMETERS, flat.pop("tracks/parameters").reshape(-1, len(PARAMETERS)))
    flat["tracks/cov"] = flat["tracks/cov"].reshape(-1, 15)
    vertices = flat.pop("vertices/values").reshape(-1, 9)
    deal("vertices", ("x", "y", "z"), vertices)
    flat["vertices/cov"] = vertices[:, 3:]
    deal("v0s", V0_VALUES, flat.pop("v0s/values").reshape(-1, len(V0_VALUES)))
    first_tracks = flat["events/track_offsets"][flat["v0s/event_index"], np.newaxis]
    deal("v0s", ("positive_track", "negative_track"), flat.pop("v0s/tracks").reshape(-1, 2) + first_tracks)
    return Result(flat)

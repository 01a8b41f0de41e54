"""Tracks from arrays, with no MPI.

`hits` is a dict or a DataFrame with the columns of a raw file's `hits/`: `layer`, `x`, `y` and `z`,
`module` if the detector has modules, and optionally `hit_id` or `id`, `sigma_u` and `sigma_v`.
A column `event`, with `run` if there is one, groups rows in any order into events, which ascend. Or else
`hit_offsets` says where each event starts and where the last ends. With neither, the hits are one event.
The columns may instead have a list for each event, as the Awkward arrays that uproot reads do.
"""

import warnings
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spidercube import _native
from spidercube.columns import exactly
from spidercube.hits import Hits
from spidercube.lists import Lists
from spidercube.result import Result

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
        given = Hits(hits, hit_offsets)
        places, offsets = self._tracker.find(given.columns)
        return Lists(given.rows[places], offsets)

    def fit(
        self, hits: Mapping[str, Any], lists: Iterable[ArrayLike], hit_offsets: ArrayLike | None = None
    ) -> Result:
        """Fits lists of hits, which may be your own. `tracks/list` says which gave each track."""
        lists = lists if isinstance(lists, Lists) else Lists.of(lists)
        given = Hits(hits, hit_offsets)
        given.columns["list_hits"] = given.places_of(exactly("lists", lists.values, np.int64))
        given.columns["list_offsets"] = exactly("offsets", lists.offsets, np.int64)
        return _result(self._tracker.fit(given.columns))

    def reconstruct(self, hits: Mapping[str, Any], hit_offsets: ArrayLike | None = None) -> Result:
        """Finds and fits in one call, which is faster. Bad events get an `events/status` and a warning."""
        return _result(self._tracker.reconstruct(Hits(hits, hit_offsets).columns))


def _warn_of_marked(statuses: NDArray[Any]) -> None:
    marks, counts = np.unique(statuses[statuses != 0], return_counts=True)
    if len(marks):
        causes = (
            f"{count} {_native.describe_status(mark)}" for mark, count in zip(marks, counts, strict=True)
        )
        message = f"{counts.sum()} of {len(statuses)} events failed, and are marked in `events/status`"
        warnings.warn(f"{message}: {'; '.join(causes)}", RuntimeWarning, stacklevel=4)


def _result(flat: dict[str, NDArray[Any]]) -> Result:
    """Gives the tracker's flat arrays the names and shapes of a result file."""

    def deal(group: str, names: tuple[str, ...], rows: NDArray[Any]) -> None:
        flat.update({f"{group}/{name}": rows[:, at] for at, name in enumerate(names)})

    _warn_of_marked(flat["events/status"])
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

"""Tracks from arrays, with no MPI.

`hits` is a dict or a DataFrame with the columns of a raw file's `hits/`: `layer`, `x`, `y` and `z`,
`module` if the detector has modules, and optionally `hit_id` or `id`, `sigma_u` and `sigma_v`.
A column `event`, with `run` if there is one, groups rows in any order into events, which ascend. Or else
`hit_offsets` says where each event starts and where the last ends. With neither, the hits are one event.
The columns may instead have a list for each event, as the Awkward arrays that uproot reads do.
"""

import copy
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


class Tracker:
    """Gives the results of `spidercube reconstruct`. Threads may share it, and run in parallel.

    Unless the centre of the beam is given, each call measures it from its own events.
    """

    def __init__(
        self,
        detector: str | PathLike[str],
        *,
        mass: str | Iterable[str] = "pion",
        field: float | None = None,
        beam: Iterable[float] | None = None,
    ) -> None:
        """`detector` is a built-in name or a file. `field` in tesla and `beam` in mm replace its own.

        With several particles as `mass`, each track is also fitted as the later ones.
        """
        centre = None if beam is None else list(beam)
        if centre is not None and len(centre) != 3:
            raise ValueError(f"`beam` needs x, y and z in mm, not {centre}")
        names = mass if isinstance(mass, str) else ",".join(mass)
        self._tracker = _native.Tracker(detector, names, field, centre)
        for warning in self._tracker.warnings(detector):
            warnings.warn(f"{detector}: {warning}", RuntimeWarning, stacklevel=2)

    def with_beam_of(self, hits: Mapping[str, Any], hit_offsets: ArrayLike | None = None) -> "Tracker":
        """A tracker that uses the beam of these events in every call, so that batches agree."""
        settled = copy.copy(self)
        settled._tracker = self._tracker.with_beam_of(Hits(hits, hit_offsets).columns)
        return settled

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


def _warn_of_flagged(flags: NDArray[Any]) -> None:
    counts = ((np.count_nonzero(flags & flag), words) for flag, words in _native.event_flag_meanings())
    if causes := "; ".join(f"{count} {words}" for count, words in counts if count):
        message = f"{np.count_nonzero(flags)} of {len(flags)} events are marked in `events/flags`"
        warnings.warn(f"{message}: {causes}", RuntimeWarning, stacklevel=4)


def _result(flat: dict[str, NDArray[Any]]) -> Result:
    """Gives the tracker's flat arrays the shapes and row numbers of a result file."""
    _warn_of_marked(flat["events/status"])
    _warn_of_flagged(flat["events/flags"])
    for group, item in (("tracks", "track"), ("vertices", "vertex"), ("v0s", "v0")):
        counts = np.diff(flat[f"events/{item}_offsets"])
        flat[f"{group}/event_index"] = np.repeat(np.arange(len(counts)), counts)
        flat[f"{group}/event"] = np.repeat(flat["events/id"], counts)
    flat |= {name: values.reshape(-1, 15) for name, values in flat.items() if name.startswith("tracks/cov")}
    flat["vertices/cov"] = flat["vertices/cov"].reshape(-1, 6)
    for name in ("v0s/positive_track", "v0s/negative_track"):
        flat[name] = flat[name] + flat["events/track_offsets"][flat["v0s/event_index"]]
    return Result(flat)

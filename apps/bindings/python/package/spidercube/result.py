"""Reconstructed events for NumPy, pandas, Awkward Array and ROOT."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

OFFSETS = {"tracks": "events/track_offsets", "vertices": "events/vertex_offsets", "v0s": "events/v0_offsets"}
GROUPS = ("events", *OFFSETS, "track_hits")
DAUGHTERS = ("positive_track", "negative_track")


class Result(Mapping[str, NDArray[Any]]):
    """The datasets of a result file by name, such as `result["tracks/pt"]`."""

    def __init__(self, datasets: Mapping[str, NDArray[Any]], files: Sequence[Path] = ()) -> None:
        self._datasets = datasets
        self.files = list(files)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._datasets[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._datasets)

    def __len__(self) -> int:
        return len(self._datasets)

    def to_pandas(self, group: str = "tracks") -> Any:
        """A DataFrame of `events`, `tracks`, `track_hits`, `vertices` or `v0s`. `cov` becomes `cov_0`…

        A hit's `track`, and a V0's `positive_track` and `negative_track`, are rows of `tracks`.
        """
        import pandas

        columns = self._flat_columns(group)
        if group == "track_hits":
            counts = np.diff(self["tracks/hit_offsets"]).astype(np.int64)
            columns["track"] = np.repeat(np.arange(len(counts)), counts)
        return pandas.DataFrame(columns)

    def to_awkward(self) -> Any:
        """An array of events, each with its lists of `tracks`, `vertices` and `v0s`.

        A V0's tracks count within its event, so `events.tracks[events.v0s.positive_track]` gives them.
        """
        import awkward

        def nested(rows: Any, offsets: str) -> Any:
            return awkward.unflatten(rows, np.diff(self[offsets]))

        groups = {group: self._columns(group) for group in GROUPS}
        groups["v0s"] |= self._daughters_within_events()
        for name, values in groups["track_hits"].items():
            groups["tracks"][name] = nested(values, "tracks/hit_offsets")
        lists = {
            group: nested(awkward.zip(groups[group], depth_limit=1), OFFSETS[group]) for group in OFFSETS
        }
        return awkward.zip(groups["events"] | lists, depth_limit=1)

    def to_root(self, path: str | PathLike[str], *, force: bool = False) -> None:
        """Writes the tree `events`, with branches such as `tracks_pt[ntracks]`.

        A tree has no lists of lists, so `tracks_hit_count` cuts the event's `track_hits_*` into tracks.
        A V0's tracks count within its event.
        """
        import awkward
        import uproot

        if not force and os.path.lexists(path):
            raise FileExistsError(f"{path} exists; pass force=True to replace it")
        name, branches, step = self._tree()
        types = {name: awkward.type(awkward.Array(branch)).content for name, branch in branches.items()}
        with tempfile.TemporaryDirectory(dir=Path(path).absolute().parent) as folder:
            unfinished = Path(folder, "tree.root")
            # zlib, the default, takes several times as long for nearly the same size.
            with uproot.recreate(unfinished, compression=uproot.ZSTD(1)) as file:
                tree = file.mktree(name, types)
                # A basket holds less than 2 GiB.
                for start in range(0, max(map(len, branches.values())), step):
                    tree.extend({name: branch[start : start + step] for name, branch in branches.items()})
            unfinished.replace(path)

    def _tree(self) -> tuple[str, dict[str, Any], int]:
        """The name of the tree, its branches, and how many entries a basket has."""
        import awkward

        groups = {group: self._flat_columns(group) for group in GROUPS}
        groups["v0s"] |= self._daughters_within_events()
        groups["tracks"]["hit_count"] = np.diff(self["tracks/hit_offsets"]).astype(np.int32)
        offsets = {group: self[name] for group, name in OFFSETS.items()}
        offsets["track_hits"] = self["tracks/hit_offsets"][offsets["tracks"]]
        branches = groups["events"] | {
            group: awkward.unflatten(awkward.zip(groups[group]), np.diff(offsets[group])) for group in offsets
        }
        return "events", branches, self._events_a_basket()

    def _daughters_within_events(self) -> dict[str, Any]:
        tracks, v0s = (self[OFFSETS[group]].astype(np.int64) for group in ("tracks", "v0s"))
        first = np.repeat(tracks[:-1], np.diff(v0s))
        return {name: self[f"v0s/{name}"].astype(np.int64) - first for name in DAUGHTERS}

    def _events_a_basket(self) -> int:
        return max(1, len(self["events/id"]) * 1_000_000 // max(1, len(self["track_hits/hit_id"])))

    def _columns(self, group: str) -> dict[str, Any]:
        if group not in GROUPS:
            raise ValueError(f"there is no group `{group}`; choose one of {', '.join(GROUPS)}")
        names = (name for name in self if name.startswith(f"{group}/") and not name.endswith("_offsets"))
        return {name.removeprefix(f"{group}/"): self[name] for name in names}

    def _flat_columns(self, group: str) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        for name, values in self._columns(group).items():
            columns |= (
                {name: values}
                if values.ndim == 1
                else {f"{name}_{at}": its for at, its in enumerate(values.T)}
            )
        return columns

"""Reading the result of any durable job, from one file or from a folder of them."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spidercube.lists import Lists
from spidercube.result import DAUGHTERS, GROUPS, Result

EVENTS = "spidercube reconstructed events"
VERSIONS = {EVENTS: (1, 2), "spidercube results": (1,)}
# The datasets of reconstructed events that count the rows of another.
INDICES = {f"{group}/event_index": "events/id" for group in GROUPS} | {
    f"v0s/{name}": "tracks/chi2" for name in DAUGHTERS
}


class JobResult(Result):
    """The datasets of a job's result by name. `sums` names those that were added up.

    A column of text also comes whole, as an array of `str`, and one of arrays of any length as `Lists`.
    """

    def __init__(
        self, datasets: Mapping[str, NDArray[Any]], files: Sequence[Path], settings: Mapping[str, str]
    ) -> None:
        super().__init__(datasets, files)
        self.sums = re.findall(r"\w+", settings.get("sums", ""))
        self._kinds = dict(re.findall(r"(\w+): (\w+)", settings["columns"]))

    def __getitem__(self, name: str) -> Any:
        if name in self._datasets or f"{name}/offsets" not in self._datasets:
            return self._datasets[name]
        rows = Lists(self._datasets[f"{name}/values"], self._datasets[f"{name}/offsets"])
        if self._kinds.get(name) == "text":
            return np.array([row.tobytes().decode(errors="replace") for row in rows], object)
        return rows

    def to_pandas(self, group: str = "") -> Any:
        """A DataFrame with a row for each result. The sums are no part of it."""
        import pandas

        columns = self._row_columns()
        return pandas.DataFrame(
            {name: its if getattr(its, "ndim", 0) == 1 else list(its) for name, its in columns.items()}
        )

    def to_awkward(self) -> Any:
        """An array with a record for each result."""
        import awkward

        def nested(column: Any) -> Any:
            if isinstance(column, Lists):
                return awkward.unflatten(column.values, np.diff(column.offsets))
            return column.tolist() if column.dtype == object else column

        return awkward.zip({name: nested(its) for name, its in self._row_columns().items()}, depth_limit=1)

    def _tree(self) -> tuple[str, dict[str, Any], int]:
        rows = self.to_awkward()
        return (
            "results",
            {name: rows[name] for name in rows.fields},
            max(1, len(rows) * 2**26 // max(1, rows.nbytes)),
        )

    def _row_columns(self) -> dict[str, Any]:
        names = (name for name in self._kinds if {name, f"{name}/offsets"} & self._datasets.keys())
        columns = {name: self[name] for name in names if name not in self.sums}
        if "pickle" in columns and not self.sums:
            # The numbers of a map's values.
            lists = {name.removesuffix("/offsets") for name in self if name.endswith("/offsets")}
            derived = lists | {name for name in self if name.rpartition("/")[0] not in lists}
            columns |= {name: self[name] for name in sorted(derived) if name.split("/")[0] == "value"}
        return columns


@dataclass
class _File:
    path: Path
    format: str
    settings: dict[str, str]
    datasets: dict[str, Any]


def read_result(path: str | PathLike[str]) -> Result:
    """Reads the result of `spidercube reconstruct`, or of any other durable job, into memory.

    The files of a folder, as `--per-input` makes, come as one result, in the order of their names.
    `files` lists them, and `events/file` counts them.
    """
    path = Path(path)
    if not path.is_dir():
        if not (file := _read(path)):
            raise ValueError(f"{path} is no result of `spidercube reconstruct` or of another durable job")
        files = [file]
    elif not _is_finished(path):
        raise ValueError(
            f"the job that writes {path} has not finished; resume it, or read the files one by one"
        )
    elif not (files := [file for file in map(_read, sorted(filter(Path.is_file, path.iterdir()))) if file]):
        raise ValueError(f"there is no result in the folder {path}")
    first, paths = files[0], [file.path for file in files]
    for file in files:
        if (file.format, file.settings, file.datasets.keys()) != (
            first.format,
            first.settings,
            first.datasets.keys(),
        ):
            raise ValueError(f"{first.path} and {file.path} are the results of jobs with different settings")
    if first.format != EVENTS:
        sums = re.findall(r"\w+", first.settings.get("sums", ""))
        return JobResult(_joined(files, sums, {}), paths, first.settings)
    if path.is_dir():
        for number, file in enumerate(files):
            if file.datasets["events/file"].any():
                raise ValueError(f"{file.path} was made from several inputs; read it by itself")
            file.datasets["events/file"] += number
    return Result(_joined(files, [], INDICES), paths)


def _is_finished(folder: Path) -> bool:
    job = folder / "spidercube.work/job.json"
    return not job.exists() or b'"stage":{"Finished"' in job.read_bytes()


def _read(path: Path) -> _File | None:
    import h5py

    with open(path, "rb"):
        if not h5py.is_hdf5(path):
            return None
    with h5py.File(path, "r", locking=False) as file:
        kind, version = str(file.attrs.get("format")), file.attrs.get("format_version")
        if kind != EVENTS and "durable" not in file.attrs:
            return None
        if version not in VERSIONS.get(kind, [version]):
            raise ValueError(f"{path} has format_version {version}, which needs a newer spidercube")
        settings = (
            json.loads(file.attrs["durable"])["content"]["identity"]["settings"]
            if "durable" in file.attrs
            else {}
        )
        # Results that were made one at a time differ in these.
        settings = {
            name: its
            for name, its in settings.items()
            if name not in ("result files", "readable events of each input")
        }
        return _File(path, kind, settings, _datasets(file, GROUPS if kind == EVENTS else None))


def _datasets(file: Any, groups: Sequence[str] | None) -> dict[str, Any]:
    """Uses h5py's low-level calls, since its objects cost far more than reading a small file does."""
    from h5py import h5d, h5o, h5s

    datasets = {}

    def read(link: bytes) -> None:
        name = link.decode()
        if groups is not None and name.partition("/")[0] not in groups:
            return
        if isinstance(dataset := h5o.open(file.id, link), h5d.DatasetID):
            dataset.read(h5s.ALL, h5s.ALL, values := np.empty(dataset.shape, dataset.dtype))
            datasets[name] = values if values.ndim else values[()]

    file.id.links.visit(read)
    return datasets


def _joined(files: list[_File], sums: list[str], indices: Mapping[str, str]) -> dict[str, Any]:
    if len(files) == 1:
        return files[0].datasets
    joined = {}
    for name in files[0].datasets:
        parts = [file.datasets[name] for file in files]
        if name in sums:
            joined[name] = np.sum(parts, axis=0)
            continue
        if name.endswith(("_offsets", "/offsets")):
            parts = [parts[0][:1], np.cumsum(np.concatenate([np.diff(part) for part in parts]))]
        elif name in indices:
            starts = np.cumsum([0, *(len(file.datasets[indices[name]]) for file in files[:-1])])
            parts = [part + start for part, start in zip(parts, starts, strict=True)]
        joined[name] = np.concatenate(parts)
    return joined

"""Finds the numbers in values: as the terms of a sum, and as datasets for h5py."""

import io
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from spidercube import _native
from spidercube.one_line.pickles import PROTOCOL

# The pickled place and kind of one array in a value, and its numbers. Those of one form are added up.
Term: TypeAlias = tuple[bytes, NDArray[Any]]
# Each step is a container and a key or position in it.
Path: TypeAlias = tuple[tuple[type, Any], ...]

NUMBERS = (int, float, complex, np.number, np.bool_)


def _is_histogram(value: object) -> bool:
    return hasattr(type(value), "storage_type") and hasattr(value, "axes")


def _real(array: NDArray[Any]) -> NDArray[Any]:
    """A complex number becomes two, along a last axis."""
    array = np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array
    return array.astype(float) if array.dtype.kind == "f" and array.itemsize not in (4, 8) else array


def terms(value: Any, path: Path = ()) -> Iterator[Term]:
    if value is None:
        return
    if isinstance(value, Mapping | tuple) and value:
        kind, parts = (dict, value.items()) if isinstance(value, Mapping) else (tuple, enumerate(value))
        for key, part in parts:
            yield from terms(part, (*path, (kind, key)))
        return
    recipe: Any
    if isinstance(value, Mapping | tuple):
        recipe, array = dict if isinstance(value, Mapping) else tuple, np.zeros(0)
    elif _is_histogram(value):
        recipe, array = (type(value), list(value.axes), value.storage_type, vars(value)), _bins(value)
    elif isinstance(value, NUMBERS) or type(value) in (np.ndarray, np.memmap):
        recipe, array = "number" if isinstance(value, NUMBERS) else "array", np.asarray(value)
    else:
        raise TypeError(
            f"map_sum cannot add a `{type(value).__name__}`; "
            "return numbers, NumPy arrays, histograms, or dicts or tuples of them"
        )
    if array.dtype.kind not in "biufc":
        raise TypeError(f"map_sum adds floats and integers of up to 64 bits, not {value!r:.60}")
    pickler = pickle.Pickler(form := io.BytesIO(), PROTOCOL)
    # Equal forms are then equal bytes.
    pickler.fast = True
    pickler.dump((path, recipe, array.dtype.kind, array.shape))
    yield form.getvalue(), _real(array)


def _bins(histogram: Any) -> NDArray[Any]:
    bins = np.asarray(histogram.view(flow=True))
    if bins.dtype.names == ("value", "variance"):
        return np.stack([bins["value"], bins["variance"]], axis=-1)
    if bins.dtype.names:
        raise TypeError("map_sum cannot add profiles; fill histograms of the weights and of their moments")
    return bins


def total(sums: Iterable[Term]) -> Any:
    """Puts a value together from the sums of its terms, which come in a fixed order. It is 0 without any."""
    leaves = [_leaf(form, numbers) for form, numbers in sums]
    return _assemble(leaves, "the values") if leaves else 0


def _leaf(form: bytes, numbers: NDArray[Any]) -> tuple[Path, Any]:
    path, recipe, kind, shape = pickle.loads(form)
    array = (numbers.view(complex) if kind == "c" else numbers).reshape(shape)
    array = array.astype(np.int64) if kind == "b" else array
    if recipe in ("number", "array"):
        return path, array.item() if recipe == "number" else array
    if recipe in (dict, tuple):
        return (*path, (recipe, None)), None
    histogram_type, axes, storage, attributes = recipe
    histogram = histogram_type(*axes, storage=storage())
    vars(histogram).update(attributes)
    bins = np.asarray(histogram.view(flow=True))
    if bins.dtype.names:
        bins["value"], bins["variance"] = array[..., 0], array[..., 1]
    else:
        bins[...] = array
    return path, histogram


def _assemble(leaves: list[tuple[Path, Any]], where: str) -> Any:
    kinds = {path[0][0] if path else None for path, _ in leaves}
    if len(kinds) > 1:
        raise TypeError(f"{where} are of different kinds, which cannot be added")
    if kinds == {None}:
        values = [value for _, value in leaves]
        if len(shapes := {value.shape for value in values if isinstance(value, np.ndarray)} - {()}) > 1:
            raise ValueError(f"{where} are arrays of different shapes: {sorted(shapes)}")
        return sum(values[1:], values[0])
    groups: dict[Any, list[tuple[Path, Any]]] = {}
    for path, value in leaves:
        # That marks an empty container.
        if value is not None or len(path) > 1:
            groups.setdefault(path[0][1], []).append((path[1:], value))
    keys = list(groups)
    with suppress(TypeError):
        keys = sorted(keys)
    parts = {key: _assemble(groups[key], f"{where} under {key!r}") for key in keys}
    return parts if kinds == {dict} else tuple(map(parts.get, range(max(parts, default=-1) + 1)))


def datasets(name: str, rows: Sequence[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Arrays with an entry for each row, of whatever all the rows have as numbers. `None` gives NaN or 0."""
    if not (present := [row for row in rows if row is not None]):
        return
    kinds = set(map(type, present))
    if all(issubclass(kind, Mapping | tuple) or hasattr(kind, "storage_type") for kind in kinds):
        parts = [{} if row is None else _parts(row) for row in rows]
        for key in dict.fromkeys(key for part in parts for key in part):
            step = quote(key, safe=" +=,()[]", errors="replace").replace(".", "%2E" if key == "." else ".")
            yield from datasets(f"{name}/{step or '%'}", [part.get(key) for part in parts])
    elif all(issubclass(kind, (*NUMBERS, list)) or kind is np.ndarray for kind in kinds):
        is_there = np.array([row is not None for row in rows])
        # What is not numbers, or is ragged within a row, stays in the pickles alone.
        with suppress(ValueError, TypeError, OverflowError):
            yield from _stacked(name, present, is_there, all(issubclass(kind, NUMBERS) for kind in kinds))


def _parts(row: Any) -> dict[str, Any]:
    if _is_histogram(row):
        edges = {f"edges_{at}": np.asarray(axis.edges) for at, axis in enumerate(row.axes)}
        return {"values": np.asarray(row.values()), "variances": row.variances(), **edges}
    parts = (
        row.items()
        if isinstance(row, Mapping)
        else zip(getattr(row, "_fields", range(len(row))), row, strict=True)
    )
    return {str(key): part for key, part in parts}


def _stacked(
    name: str, present: list[Any], is_there: NDArray[np.bool_], are_numbers: bool
) -> Iterator[tuple[str, NDArray[Any]]]:
    arrays = present if are_numbers else list(map(_native.as_array, present))
    is_ragged = not are_numbers and len({array.shape for array in arrays}) > 1
    # An empty list would make floats of integers.
    joined = (
        np.concatenate([array for array in arrays if len(array)]) if is_ragged else _native.as_array(arrays)
    )
    if joined.dtype.kind not in "biufc":
        return
    if is_ragged:
        lengths = np.zeros(len(is_there) + 1, np.int64)
        lengths[1:][is_there] = list(map(len, arrays))
        yield from ((f"{name}/values", _real(joined)), (f"{name}/offsets", np.cumsum(lengths)))
    elif is_there.all():
        yield name, _real(joined)
    else:
        filled = np.full(
            (len(is_there), *joined.shape[1:]), np.nan if joined.dtype.kind in "fc" else 0, joined.dtype
        )
        filled[is_there] = joined
        yield name, _real(filled)

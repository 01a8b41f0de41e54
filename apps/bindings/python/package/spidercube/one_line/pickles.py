"""Items, values and exceptions as bytes."""

import io
import pickle
import reprlib
import sys
from functools import cache
from numbers import Number
from os import PathLike
from types import FunctionType
from typing import Any

import cloudpickle

from spidercube.typed_code import TypedCode

PROTOCOL = 5
LONGEST_LABEL = 1000


class WorkerError(RuntimeError):
    """A task has crashed, overrun a limit, or raised something that cannot be pickled."""


class WorkerTraceback(Exception):
    """Where a task was when it failed. It is the `__cause__` of the task's exception."""


def is_top_level(value: Any) -> bool:
    """Whether a class or a function goes by its own name in the main script."""
    return (
        getattr(sys.modules["__main__"], value.__qualname__, None) is value and value.__module__ == "__main__"
    )


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        # A copy of the class would not be the one that the script knows.
        if isinstance(value, type) and is_top_level(value):
            return NotImplemented
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    """A pickle, of lambdas and local classes too."""
    try:
        return pickle.dumps(value, PROTOCOL)
    except (pickle.PicklingError, AttributeError):
        _Pickler(file := io.BytesIO(), PROTOCOL).dump(value)
        return file.getvalue()


@cache
def _code_digest(definition: object) -> str:
    return repr(sorted(TypedCode([("", definition)]).digests.items()))


class _ContentPickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> object:
        if type(value) in (set, frozenset):
            return sorted(map(content, value))
        if isinstance(value, FunctionType | type) and value.__module__ == "__main__":
            return _code_digest(value)
        return None


def content(item: object) -> bytes:
    """Equal items give the same bytes in any run, whichever of their parts are one object."""
    pickler = _ContentPickler(file := io.BytesIO(), PROTOCOL)
    pickler.fast = True
    try:
        pickler.dump(item)
    except (pickle.PicklingError, AttributeError, ValueError, RecursionError):
        return dumps(item)
    return file.getvalue()


def forget_code() -> None:
    """Before the next list of items, for which a global may have another value."""
    _code_digest.cache_clear()


def described(item: object) -> tuple[bytes, str, bytes]:
    """The pickle of an item that is saved, a label for people, and its content."""
    if type(item) is float or (type(item) is int and item.bit_length() <= 128):
        return (pickled := pickle.dumps(item, PROTOCOL)), repr(item), pickled
    label = (
        str(item) if isinstance(item, str | PathLike | Number) and not isinstance(item, int) else _short(item)
    )
    return dumps(item), label[:LONGEST_LABEL].encode(errors="replace").decode(), content(item)


def _short(item: object) -> str:
    try:
        return reprlib.repr(item)
    except ValueError:
        # An integer of thousands of digits.
        return type(item).__name__


def dump_exception(error: BaseException) -> bytes:
    """Nothing if the caller could not load it, or would take it for a request to exit."""
    try:
        pickle.loads(pickled := dumps(error))
    except Exception:
        return b""
    return pickled if isinstance(error, Exception) else b""


def load_exception(cause: str, traceback: str, pickled: bytes) -> Exception:
    error: Exception = pickle.loads(pickled) if pickled else WorkerError(f"the task {cause}")
    error.__cause__ = WorkerTraceback(traceback)
    return error

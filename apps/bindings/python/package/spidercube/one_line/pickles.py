"""Items, values and exceptions as bytes."""

import io
import pickle
import pickletools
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
LONGEST_PLAIN = 256
SETS = ("EMPTY_SET", "FROZENSET")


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


def _is_plain(pickled: bytes) -> bool:
    """Whether an item is small, and has nothing that the slow `_ContentPickler` would replace."""
    if len(pickled) > LONGEST_PLAIN or b"__main__" in pickled:
        return False
    may_have_sets = pickle.EMPTY_SET in pickled or pickle.FROZENSET in pickled
    return not (may_have_sets and any(code.name in SETS for code, *_ in pickletools.genops(pickled)))


def content(item: object, is_plain: bool = False) -> bytes:
    """Equal items give the same bytes in any run, whichever of their parts are one object."""
    pickler = (pickle.Pickler if is_plain else _ContentPickler)(file := io.BytesIO(), PROTOCOL)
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
    pickled = dumps(item)
    is_plain = _is_plain(pickled)
    label = _label(item, is_plain)[:LONGEST_LABEL].encode(errors="replace").decode()
    return pickled, label, content(item, is_plain)


def _label(item: object, is_plain: bool) -> str:
    if isinstance(item, str | PathLike | Number) and not isinstance(item, int):
        return str(item)
    try:
        return repr(item) if is_plain else reprlib.repr(item)
    except Exception:
        # An integer of thousands of digits, or a faulty `__repr__`.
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

"""Names code that has no file, as in a notebook, by what its functions are and what they refer to."""

import dis
import hashlib
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# Their objects differ from one session to the next, whatever the user types.
VOLATILE = ("spidercube", "os", "random", "numpy.random", "IPython", "ipykernel", "ctypes", "tqdm")
PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis))


class TypedCode:
    """A digest for each of some functions, and for each global name that they reach."""

    def __init__(self, functions: Iterable[tuple[str, object]]) -> None:
        self.digests: dict[str, str] = {}
        self.modules: set[str] = set()
        self.attributes: set[str] = set()
        self._wanted = dict(functions)
        while names := self._wanted.keys() - self.digests.keys():
            self.digests |= {name: self._digest(self._wanted[name]) for name in names}

    def _digest(self, value: object) -> str:
        digest, stack = hashlib.sha256(), [value]
        # Each is kept alive, so that no other gets its id.
        seen: dict[int, tuple[object, int]] = {}
        while stack:
            value = stack.pop()
            if type(value) in PLAIN:
                digest.update((hex(value) if type(value) is int else ascii(value)).encode() + b",")
            elif isinstance(value, np.ndarray) and not value.dtype.hasobject and not np.ma.is_masked(value):
                digest.update(f"{value.dtype}{value.shape}".encode())
                digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            elif id(value) in seen:
                digest.update(b"again %d" % seen[id(value)][1])
            else:
                # Whether two equal tuples are one object is the compiler's choice.
                if type(value) not in (tuple, frozenset):
                    seen[id(value)] = value, len(seen)
                parts = list(self._parts(value))
                digest.update(f"{type(value).__qualname__} of {len(parts)}".encode())
                stack += parts
        return digest.hexdigest()[:12]

    def _parts(self, value: Any) -> Iterator[object]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) is dict:
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self._digest, value))
        elif isinstance(value, CodeType):
            self.attributes.update(value.co_names)
            yield from (
                value.co_code,
                value.co_consts,
                value.co_names,
                value.co_varnames,
                value.co_exceptiontable,
            )
        elif isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            yield value.__name__
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, type):
            self.modules.add(value.__module__)
            yield value.__qualname__
            if value.__module__ == "__main__":
                yield from (
                    value.__bases__,
                    {name: its for name, its in vars(value).items() if _is_typed(name, its)},
                )
        elif isinstance(value, property):
            yield from (value.fget, value.fset)
        elif wrapped := getattr(value, "__dict__", {}).get("__wrapped__", getattr(value, "__func__", None)):
            yield from (wrapped, getattr(value, "__self__", None))
        elif not any(f"{type(value).__module__}.".startswith(f"{name}.") for name in VOLATILE):
            yield from _state(value)

    def _function(self, function: FunctionType) -> Iterator[object]:
        if function.__globals__ is not vars(sys.modules["__main__"]):
            self.modules.add(function.__globals__.get("__name__", ""))
            yield from (function.__qualname__, getattr(function, "__wrapped__", None))
        else:
            yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
            steps = _instructions(function.__code__)
            self.modules.update(step.argval for step in steps if step.opname == "IMPORT_NAME")
            for name in global_names(function.__code__) & function.__globals__.keys():
                self._wanted.setdefault(f".{name}", function.__globals__[name])
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:
                yield None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


@lru_cache(4096)
def global_names(code: CodeType) -> frozenset[str]:
    return frozenset(
        step.argval for step in _instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )


def _is_typed(name: str, value: object) -> bool:
    """Python adds other members to a class, some of them only once it has been used."""
    return isinstance(value, FunctionType) or not (name.startswith("__") or name == "_abc_impl")


def _state(value: Any) -> Iterator[object]:
    """What pickle would save of it. An open file and the like have only their type."""
    try:
        reduced = value.__reduce_ex__(4)
        yield from (
            [reduced]
            if isinstance(reduced, str)
            else [*reduced[:3], *(list(its or ()) for its in reduced[3:5])]
        )
    except Exception:
        yield type(value)

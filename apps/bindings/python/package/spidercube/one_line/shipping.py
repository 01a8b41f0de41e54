"""Brings other processes up to date with the main script's functions, classes and globals.

Functions arrive with the receiver's own `__main__` as their globals, so they see what an
initializer has set, and the libraries and files that it has opened for itself.
"""

import ctypes
import enum
import functools
import hashlib
import io
import marshal
import pickle
import random
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from spidercube.one_line.pickles import PROTOCOL, is_top_level
from spidercube.typed_code import PLAIN, global_names

# While one set of workers lives, a larger global is pickled again only if its name is bound anew.
LARGEST_WATCHED = 1 << 20
ABSENT = object()
_CACHED = type(functools.cache(print))
_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__defaults__", "__kwdefaults__", "__dict__")


def _main() -> ModuleType:
    return sys.modules["__main__"]


def _get(name: str) -> Any:
    """A global, or an attribute of a class as `Class.attribute`."""
    owner, _, attribute = name.rpartition(".")
    return getattr(_get(owner) if owner else _main(), "__dict__", {}).get(attribute, ABSENT)


def _set(name: str, value: object) -> None:
    owner, _, attribute = name.rpartition(".")
    place = _get(owner) if owner else _main()
    if value is not ABSENT:
        setattr(place, attribute, value)
    elif _get(name) is not ABSENT:
        delattr(place, attribute)


def _function(code: bytes, cells: int) -> FunctionType:
    closure = tuple(CellType() for _ in range(cells))
    return FunctionType(marshal.loads(code), vars(_main()), closure=closure)


def _fill(function: FunctionType, state: tuple[list[Any], list[list[Any]]]) -> None:
    for name, value in zip(_ATTRIBUTES, state[0], strict=True):
        setattr(function, name, value)
    for cell, contents in zip(function.__closure__ or (), state[1], strict=True):
        if contents:
            cell.cell_contents = contents[0]


def _contents(cell: CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


_marshalled = functools.lru_cache(4096)(marshal.dumps)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the globals that it meets, and refers by name to the classes that the receiver has."""

    def __init__(self, classes: Container[type]) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, PROTOCOL)
        self._classes = classes
        self.names: set[str] = set()
        self.has_copied_classes = False

    def dumps(self, value: object) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if type(value) is FunctionType and value.__globals__ is vars(_main()):
            self.names |= global_names(value.__code__)
            cells = [_contents(cell) for cell in value.__closure__ or ()]
            state = [getattr(value, name) for name in _ATTRIBUTES], cells
            return _function, (_marshalled(value.__code__), len(cells)), state, None, None, _fill
        if type(value) is _CACHED and value.__module__ == "__main__":
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, type) and is_top_level(value):
            self.names.add(value.__qualname__)
            if value in self._classes:
                return NotImplemented
        if isinstance(value, ctypes.CDLL):
            raise TypeError("a shared library stays in the process that has loaded it")
        # No two workers may get one stream of random numbers.
        if type(value) in (random.Random, np.random.RandomState) or isinstance(value, np.random.BitGenerator):
            return type(value), ()
        reduced = super().reducer_override(value)
        self.has_copied_classes |= isinstance(value, type) and reduced is not NotImplemented
        return reduced


class _SharingPickler(_Pickler):
    """An object that the receiver has as a global must stay that one object."""

    def __init__(self, classes: Container[type], shared: Mapping[int, str]) -> None:
        self._shared = shared
        super().__init__(classes)

    def persistent_id(self, value: object) -> str | None:
        return self._shared.get(id(value))


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> Any:
        return _get(name)


@dataclass(frozen=True)
class _Sight:
    """What has been seen of a value."""

    # It differs whenever the value does.
    mark: object
    names: Iterable[str] = ()
    # Why it cannot be sent.
    error: Exception | None = None


@dataclass(frozen=True)
class Survey:
    """A payload, and the globals that the receivers lack for it. Those that are equal would ship alike."""

    marks: tuple[object, ...]
    payload: object = field(compare=False)
    changed: dict[str, _Sight] = field(compare=False)
    unchanged: list[str] = field(compare=False)


class Mirror:
    """What some other processes have of `__main__`. At first they have run the same script up to here."""

    def __init__(self) -> None:
        own = vars(_main())
        self._ids = {name: id(value) for name, value in own.items()}
        self._classes = {value for value in own.values() if isinstance(value, type)}
        self._kinds: set[type] = {FunctionType, ModuleType}
        self._modules = set(sys.modules)
        self._marks: dict[str, object] = {}
        # Those that are known by their identity, which holding them keeps apart.
        self._lasting: dict[str, tuple[object, _Sight]] = {}

    def survey(self, payload: object) -> Survey:
        """An item may be of any class of the script, or be any of its functions, so all those count."""
        pickler, sights = _Pickler(self._classes), dict[str, _Sight]()
        mark = pickler.dumps(payload)
        for name, sight in self._reach(pickler.names, sights):
            if sight.error and self._ids.get(name) != id(_get(name)):
                raise TypeError(
                    f"the global `{name}` is newer than the workers, and cannot be sent ({sight.error}); "
                    "make it before the first map or Pool, or in an initializer"
                )
        own = [name for name, value in vars(_main()).items() if _is_definition(value)]
        sights.update(self._reach(own, sights))
        sendable = {name: sight for name, sight in sights.items() if not sight.error}
        changed = {name: sight for name, sight in sendable.items() if self._marks.get(name) != sight.mark}
        marks = frozenset((name, sight.mark) for name, sight in changed.items())
        return Survey((mark, marks), payload, changed, [name for name in sights if name not in changed])

    def _reach(self, names: Iterable[str], sights: dict[str, _Sight]) -> list[tuple[str, _Sight]]:
        wanted, found = list(names), []
        while wanted:
            if (name := wanted.pop()) not in sights and (value := _get(name)) is not ABSENT:
                sights[name] = self._look(name, value)
                found.append((name, sights[name]))
                wanted += sights[name].names
        return found

    def _look(self, name: str, value: Any) -> _Sight:
        if (lasting := self._lasting.get(name)) and lasting[0] is value:
            return lasting[1]
        pickler, is_lasting = _Pickler(self._classes), True
        try:
            if isinstance(value, type) and is_top_level(value):
                sight = _Sight(value, list(self._names_in(name, value)))
                if value not in self._classes:
                    pickler.dumps(value)
            elif len(pickled := pickler.dumps(value)) > LARGEST_WATCHED:
                sight = _Sight(hashlib.sha256(pickled).digest(), pickler.names)
            else:
                sight, is_lasting = _Sight(pickled, pickler.names), _is_constant(value)
                if type(value) not in self._kinds and not pickler.has_copied_classes:
                    # Some objects can be pickled but not loaded.
                    pickle.loads(pickled)
                    self._kinds.add(type(value))
        except Exception as error:
            sight, is_lasting = _Sight(None, pickler.names, error), True
        if is_lasting:
            self._lasting[name] = value, sight
        return sight

    def _names_in(self, name: str, kind: type) -> Iterator[str]:
        """The globals of a class's methods, and its own data."""
        for attribute, member in vars(kind).items():
            if hasattr(member, "__get__"):
                pickler = _Pickler(self._classes)
                with suppress(Exception):
                    pickler.dumps(getattr(member, "func", member))
                yield from pickler.names
            elif not (attribute.startswith("__") or attribute == "_abc_impl" or issubclass(kind, enum.Enum)):
                yield f"{name}.{attribute}"

    def parcel(self, survey: Survey) -> bytes:
        """What `unpack` takes."""
        values = {name: _get(name) for name in [*survey.unchanged, *survey.changed]}
        changed = {name: values[name] for name in sorted(survey.changed)}
        shared = {
            id(values[name]): name for name in survey.unchanged if type(values[name]) not in (*PLAIN, tuple)
        }
        # `import a.b` binds only `a`.
        packages = {value.__name__ for value in values.values() if isinstance(value, ModuleType)}
        modules = sorted(
            name for name in sys.modules.keys() - self._modules if name.partition(".")[0] in packages
        )
        return _SharingPickler(self._classes, shared).dumps((modules, changed, survey.payload))

    def settle(self, survey: Survey) -> None:
        """Notes that every receiver has these globals for good."""
        self._marks |= {name: sight.mark for name, sight in survey.changed.items()}
        self._classes |= {sight.mark for sight in survey.changed.values() if isinstance(sight.mark, type)}

    def look_again(self) -> None:
        """Has the next survey notice what has changed within large values."""
        self._lasting.clear()


def _is_definition(value: object) -> bool:
    return (type(value) in (FunctionType, _CACHED) and value.__module__ == "__main__") or (
        issubclass(type(value), type) and is_top_level(value)
    )


def _is_constant(value: Any) -> bool:
    if type(value) is FunctionType:
        parts = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return not (value.__closure__ or vars(value)) and all(map(_is_constant, parts))
    return type(value) in (*PLAIN, ModuleType, CodeType)


def unpack(parcel: bytes) -> tuple[dict[str, object], Any]:
    """The globals to `bind`, and the payload."""
    modules, changed, payload = _Unpickler(io.BytesIO(parcel)).load()
    for name in modules:
        # Some are made by their package, and have no file.
        with suppress(ImportError):
            import_module(name)
    return changed, payload


def bind(values: Mapping[str, object]) -> dict[str, object]:
    """Sets globals, and gives what undoes that."""
    earlier = {}
    for name, value in values.items():
        earlier[name] = _get(name)
        _set(name, value)
    return dict(reversed(earlier.items()))

"""What Python needs round the fork of a worker process. The compiled module calls these."""

import atexit
import faulthandler
import gc
import io
import os
import random
import signal
import sys
import threading
import traceback
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any


@dataclass
class _Inheritance:
    """The program's objects that a fork would spoil. Only the rank searches, so its memory stays shared."""

    objects: list[Any] = field(default_factory=list)
    random_state: tuple[Any, ...] = ()


_inherited = _Inheritance()
_FILES = (io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)


def is_interactive() -> bool:
    return hasattr(sys, "ps1") or bool(sys.flags.interactive)


def describe(error: BaseException) -> str:
    """One line with the exception, and then its traceback."""
    _flush([])
    line = "".join(traceback.format_exception_only(error)).strip().splitlines()[0]
    return f"{line}\n{''.join(traceback.format_exception(error))}".rstrip()


def prepare() -> None:
    """In the rank, before its template is forked."""
    numpy = sys.modules.get("numpy.random")
    kinds = (*_FILES, random.Random, *((numpy.BitGenerator, numpy.RandomState) if numpy else ()))
    found = _instances(kinds)
    _flush(own for own in found if isinstance(own, _FILES))
    _inherited.objects, _inherited.random_state = found, random.getstate()


def forget() -> None:
    """In the rank, after its job. A file that nothing else holds can then close."""
    _inherited.objects = []


def start(is_first: bool, variables: list[tuple[str, str | None]]) -> None:
    """In a new worker."""
    # A collection would write to every page that the workers share.
    gc.freeze()
    atexit._clear()
    set_variables(variables)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    faulthandler.enable(2, all_threads=False)
    faulthandler.register(signal.SIGXCPU, 2, all_threads=False, chain=True)
    if is_first:
        # The module has reseeded itself.
        random.setstate(_inherited.random_state)
    else:
        for own in _inherited.objects:
            _reseed(own)


def set_variables(variables: Iterable[tuple[str, str | None]]) -> None:
    for name, value in variables:
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def end() -> None:
    """In a worker, in place of the end of the interpreter, which is for the rank."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    _flush(own for own in _inherited.objects + _instances(_FILES) if isinstance(own, _FILES))


def _instances(kinds: tuple[type, ...]) -> list[Any]:
    objects = gc.get_objects()
    # A proxy object may do anything when it is asked for its class.
    wanted = {kind for kind in set(map(type, objects)) if issubclass(kind, kinds)}
    return [own for own in objects if type(own) in wanted]


def _flush(files: Iterable[Any]) -> None:
    for file in [*files, sys.stdout, sys.stderr]:
        # It may be closed, or be no file at all.
        with suppress(ValueError, AttributeError):
            file.flush()


def _reseed(own: Any) -> None:
    numpy = sys.modules.get("numpy.random")
    if isinstance(own, random.Random):
        own.seed()
    elif numpy and isinstance(own, numpy.BitGenerator):
        # In place, since its Generator points at it. That renews what `spawn` gives too.
        own.__init__()
    elif numpy and isinstance(own, numpy.RandomState):
        own.set_state(own.get_state(legacy=False) | {"has_gauss": 0})

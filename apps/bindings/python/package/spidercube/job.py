"""A layout with Python functions as its roles."""

import atexit
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from os import PathLike, fspath
from typing import Literal, TypeAlias, TypeVar

from spidercube import _native, workers, world
from spidercube.sources import own_build

File: TypeAlias = str | PathLike[str]
Code = TypeVar("Code", bound=Callable[[], object])


class JobFailed(SystemExit):
    """A job did not get done, on any rank. The first rank has printed why.

    Unless it is caught, the program ends quietly with the job's status.
    """

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return self.message


class Job:
    """Each rank makes its own, and runs the roles that the layout file gives it."""

    def __init__(
        self, layout: File, *, status_file: File | None = None, record_file: File | None = None
    ) -> None:
        """`spidercube status` shows a `status_file`, and `spidercube report` a `record_file`."""
        world.end_job_on_exception()
        atexit.register(self._warn_of_no_run)
        self._layout = layout
        self._roles: list[tuple[str, Callable[[], object], bool]] = []
        self._durable: tuple[File, list[str]] | None = None
        files = {"status_file": status_file, "record_file": record_file}
        self._options = [(name, fspath(path)) for name, path in files.items() if path is not None]

    def role(self, code: Code, name: str | None = None) -> Code:
        """Makes a function the role of its name, once on each of its ranks. It serves as a decorator.

        Its end closes its tables. An exception that it lets out fails the durable task in hand, or
        else ends the whole job.
        """
        return self._add(code, name, is_thread_safe=False)

    def threaded_role(self, code: Code, name: str | None = None) -> Code:
        """The same for thread-safe code, which runs on as many threads as the layout says."""
        return self._add(code, name, is_thread_safe=True)

    def durable(
        self,
        output: File,
        tasks: str,
        results: str,
        key: str,
        *,
        start: Literal["resume", "retry", "fresh", "force"] = "resume",
        inputs: File | Iterable[File] = (),
        settings: Mapping[str, object] | None = None,
        build: str | None = None,
        keep: str | None = None,
        time_limit: str | None = None,
    ) -> None:
        """Makes a row of table `tasks` done once a row of `results` with its `key` is on disk.

        A rerun skips what is done, and the last writes the HDF5 file `output`. It is refused if the
        `inputs`, the `settings` or the `build` have changed. By default that is the main script, with
        the modules that it imports, apart from the standard library and installed packages. Without
        `settings`, the script's arguments count too.
        """
        self._durable = (output, [tasks, results, key])
        once = {"start": start, "build": build, "keep": keep, "time_limit": time_limit}
        self._options += [(name, value) for name, value in once.items() if value is not None]
        self._options += [
            ("input", fspath(path)) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)
        ]
        self._options += [("setting", f"{name}={value}") for name, value in (settings or {}).items()]

    def is_done(self, key: int) -> bool:
        """Whether an earlier run has done this key. Workers skip such tasks, so a generator need not ask."""
        return _native.is_done(key)

    def run(self) -> str:
        """Runs until every role has ended on every rank, and gives the tables' counters. Collective."""
        atexit.unregister(self._warn_of_no_run)
        world.ensure_started()
        script = (code, sys.argv[1:]) if self._durable and (code := own_build()) else None
        try:
            status, text = _native.run(self._layout, self._roles, self._durable, script, self._options)
        finally:
            workers.forget()
        if status != 0:
            raise JobFailed(status, text)
        return text

    def _warn_of_no_run(self) -> None:
        has_raised = hasattr(sys, "last_value")
        if self._roles and not has_raised:
            print("warning: a job has roles, but its run() was never called", file=sys.stderr)

    def _add(self, code: Code, name: str | None, is_thread_safe: bool) -> Code:
        name = name or code.__name__
        if inspect.isgeneratorfunction(code) or inspect.iscoroutinefunction(code):
            raise TypeError(f"role `{name}` would do nothing when called; write it without yield or async")
        self._roles.append((name, code, is_thread_safe))
        return code

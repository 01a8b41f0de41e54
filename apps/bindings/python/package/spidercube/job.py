"""A layout with Python functions as its roles."""

import atexit
import inspect
import sys
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

from spidercube import _native, workers, world
from spidercube.sources import own_build
from spidercube.typed_code import TypedCode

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
    """A job of roles that pass rows through tables. Every rank creates it, adds the roles and calls `run`.

    The `layout` file says which of the roles each rank runs.
    """

    def __init__(
        self, layout: File, *, status_file: File | None = None, record_file: File | None = None
    ) -> None:
        """The job writes a `status_file` for `spidercube status`, a `record_file` for `spidercube report`."""
        world.end_job_on_exception()
        atexit.register(self._warn_of_no_run)
        self._layout = layout
        self._roles: list[tuple[str, Callable[[], object], bool]] = []
        self._durable: tuple[File, list[str]] | None = None
        files = {"status_file": status_file, "record_file": record_file}
        self._options = [(name, fspath(path)) for name, path in files.items() if path is not None]

    def role(self, code: Code, name: str | None = None) -> Code:
        """Decorates a function as the code of the layout's role with the same name, or with `name`.

        It is called once on each of the role's ranks, and its tables are closed when it returns. An
        exception that escapes from it fails its durable task, or ends the whole job if it has none.
        """
        return self._add(code, name, is_thread_safe=False)

    def threaded_role(self, code: Code, name: str | None = None) -> Code:
        """Like `role`, for thread-safe code, which runs on as many threads as the layout says."""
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
        ignore: str | Iterable[str] = (),
        keep: str | None = None,
        time_limit: str | None = None,
    ) -> None:
        """Saves the job's results as they come, so that it can be resumed, and writes them to `output`.

        A row of the table `tasks` is done once a row of the table `results` with the same integer in the
        column `key` is on disk. A later run skips the tasks that are done, and adds any new ones.

        That run is refused if the `inputs`, the `settings` or the `build` have changed, or if a task has
        changed outside the columns to `ignore`. By default, the build is a hash of the main script or of a
        notebook's functions, with your own modules and shared libraries. Without `settings`, the script's
        arguments count too. docs/durable-work-reference.md describes every option.
        """
        self._durable = (output, [tasks, results, key])
        once = {"start": start, "build": build, "keep": keep, "time_limit": time_limit}
        self._options += [(name, value) for name, value in once.items() if value is not None]
        self._options += [
            ("input", fspath(path)) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)
        ]
        self._options += [("ignore", column) for column in _names(ignore)]
        self._options += [("setting", f"{name}={value}") for name, value in (settings or {}).items()]

    def is_done(self, key: int) -> bool:
        """Whether an earlier run has done this key. Workers skip such tasks, so a generator need not ask."""
        return _native.is_done(key)

    def run(self) -> str:
        """Runs until every role has ended on every rank, and gives the tables' counters. Collective."""
        atexit.unregister(self._warn_of_no_run)
        world.gather()
        script = None
        if self._durable and "build" not in dict(self._options):
            build = own_build(self._computing_roles(tasks=self._durable[1][0]))
            script = build.code, build.arguments
        try:
            status, text = _native.run(self._layout, self._roles, self._durable, script, self._options)
        finally:
            workers.forget()
        if status != 0:
            raise JobFailed(status, text)
        return text

    def _computing_roles(self, tasks: str) -> Iterator[tuple[str, object]]:
        """A role that only makes tasks may change, since each task is compared by itself, unless it asks."""
        try:
            tables = tomllib.loads(Path(self._layout).read_text("utf-8-sig"))["tables"]
            users = {
                name: [*_names(its["consumers"]), *(_names(its["producers"]) if name != tasks else ())]
                for name, its in tables.items()
            }
            only_make = set(_names(tables[tasks]["producers"])).difference(*users.values())
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            # The run says what is wrong with the layout.
            only_make = set()
        for name, code, _ in self._roles:
            if name not in only_make or "is_done" in TypedCode([(name, code)]).attributes:
                yield name, code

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


def _names(names: str | Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names

"""A layout with Python functions as its roles."""

import inspect
from collections.abc import Callable
from os import PathLike
from typing import TypeVar

from spidercube import _native, world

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

    def __init__(self, layout: str | PathLike[str]) -> None:
        world.end_job_on_exception()
        self._layout = layout
        self._roles: list[tuple[str, Callable[[], object], bool]] = []

    def role(self, code: Code, name: str | None = None) -> Code:
        """Makes a function the role of its name, on one thread a rank. It serves as a decorator.

        Its end closes its tables, and an exception that it lets out ends the whole job.
        """
        return self._add(code, name, is_thread_safe=False)

    def threaded_role(self, code: Code, name: str | None = None) -> Code:
        """The same for thread-safe code, which runs on as many threads as the layout says."""
        return self._add(code, name, is_thread_safe=True)

    def run(self) -> str:
        """Runs until every role has ended on every rank, and gives the tables' counters. Collective."""
        world.ensure_started()
        status, text = _native.run(self._layout, self._roles)
        if status != 0:
            raise JobFailed(status, text)
        return text

    def _add(self, code: Code, name: str | None, is_thread_safe: bool) -> Code:
        name = name or code.__name__
        if inspect.isgeneratorfunction(code) or inspect.iscoroutinefunction(code):
            raise TypeError(f"role `{name}` would do nothing when called; write it without yield or async")
        self._roles.append((name, code, is_thread_safe))
        return code

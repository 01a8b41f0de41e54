"""An Executor whose workers are on every core of every rank."""

import atexit
import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice, repeat
from typing import Any, ParamSpec, TypeVar, Unpack

from spidercube import _native, world
from spidercube.one_line import farming, shipping
from spidercube.one_line.pickles import dumps, load_exception

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

# A map reads ahead of the values that its caller has taken by this many items, or bytes of them.
ITEMS_AHEAD = 1 << 16
BYTES_AHEAD = 256 << 20
# Those of a list are queued this many at a time.
AT_ONCE = 64
# The workers are sent about this many seconds of tasks, so that the rest can be cancelled.
SECONDS_AHEAD = 0.05
# Workers are forked from the pool's thread, and run on a copy of its stack.
STACK_BYTES = 64 << 20


@dataclass
class _Code:
    """A function with its globals, as the workers get it."""

    number: int
    parcel: bytes
    unanswered: int = 0


@dataclass(eq=False)
class _Call:
    """One call of `map` or `submit`."""

    survey: shipping.Survey
    future: Future[Any] | None = None
    # Those that are not yet queued.
    items: Iterator[Any] | None = None
    at_once: int = 1
    # For each value that the caller has yet to take, in order: the size of its item.
    sizes: deque[int] = field(default_factory=deque)
    bytes_ahead: int = 0
    queued: int = 0
    values: dict[int, bytes | BaseException] = field(default_factory=dict)
    is_cancelled: bool = False

    def has_room(self) -> bool:
        return len(self.sizes) < ITEMS_AHEAD and self.bytes_ahead < BYTES_AHEAD


def _spread(function: Callable[..., Value], call: tuple[tuple[Any, ...], dict[str, Any]]) -> Value:
    return function(*call[0], **call[1])


class _Session:
    """One farm, which runs on a thread of its own until it is closed."""

    def __init__(self, order: farming.Order, worker: farming.Worker, size: int) -> None:
        self.mirror = shipping.Mirror()
        self.mirror.settle(self.mirror.survey(None))
        self.error: BaseException | None = None
        lock = threading.RLock()
        self.has_values, self._has_work = threading.Condition(lock), threading.Condition(lock)
        self._codes: dict[shipping.Survey, _Code] = {}
        self._numbers = count(1)
        self._queue: deque[tuple[_Call, _Code, int, list[bytes]]] = deque()
        # By position, for each task that has been sent.
        self._routes: dict[int, tuple[_Call, _Code, int]] = {}
        self._least_ahead, self._answered, self._since = 4 * size, [0, 0], 0.0
        self._is_closing = self._is_interrupted = False
        self._started = threading.Event()
        self._thread = threading.Thread(
            target=self._run, args=(order, worker), name="spidercube", daemon=True
        )
        usual = threading.stack_size(STACK_BYTES)
        self._thread.start()
        threading.stack_size(usual)
        # The program must hold still while it is forked.
        self._started.wait()

    def enqueue(self, call: _Call, first: int, items: list[bytes]) -> None:
        with self._has_work:
            if self.error:
                raise BrokenExecutor(f"the pool has failed: {self.error}") from self.error
            if not (code := self._codes.get(call.survey)):
                code = self._codes[call.survey] = _Code(next(self._numbers), self.mirror.parcel(call.survey))
            code.unanswered += len(items)
            self._queue.append((call, code, first, items))
            self._has_work.notify()

    def cancel_queued(self) -> None:
        with self._has_work:
            futures = [call.future for call, *_ in self._queue if call.future]
        for future in futures:
            future.cancel()

    def close(self, waits: bool = True, interrupts: bool = False) -> None:
        with self._has_work:
            self._is_closing = True
            self._is_interrupted |= interrupts
            self._has_work.notify()
        try:
            if waits and threading.current_thread() is not self._thread:
                self._thread.join()
        except KeyboardInterrupt:
            self.close(waits=False, interrupts=True)
            raise

    def _run(self, order: farming.Order, worker: farming.Worker) -> None:
        try:
            farming.run(order, worker, self._feed(), self._deliver)
        except BaseException as error:
            with self.has_values:
                self.error = error
                calls = [route[0] for route in self._routes.values()] + [entry[0] for entry in self._queue]
                self.has_values.notify_all()
            for future in (call.future for call in calls):
                if future and (future.running() or future.set_running_or_notify_cancel()):
                    future.set_exception(BrokenExecutor(f"the pool has failed: {error}"))
        self._started.set()

    def _has_room(self) -> bool:
        return bool(self._queue) and len(self._routes) < self._least_ahead + sum(self._answered)

    def _is_over(self) -> bool:
        return self._is_interrupted or (self._is_closing and not (self._queue or self._routes))

    def _feed(self) -> Iterator[object]:
        """Items, `(code number, parcel)` before those of another code, a number to drop, or None to flush."""
        self._started.set()
        positions, sent, current = count(), set[int](), 0
        while True:
            batch: list[object] = []
            with self._has_work:
                self._has_work.wait_for(lambda: self._has_room() or self._is_over())
                if self._is_interrupted:
                    raise KeyboardInterrupt
                if not self._queue:
                    return
                while self._has_room():
                    call, code, first, items = self._queue.popleft()
                    if call.is_cancelled or (call.future and not call.future.set_running_or_notify_cancel()):
                        code.unanswered -= len(items)
                        continue
                    if code.number != current:
                        batch.append((current := code.number, None if current in sent else code.parcel))
                        sent.add(current)
                    routes = zip(repeat(call), repeat(code), range(first, first + len(items)))
                    self._routes.update(zip(islice(positions, len(items)), routes, strict=True))
                    batch += items
                if len(self._codes) > farming.MOST_CODES:
                    idle = [survey for survey, code in self._codes.items() if not code.unanswered]
                    dropped = sent.intersection(self._codes.pop(survey).number for survey in idle)
                    sent -= dropped
                    batch += dropped
            yield from batch
            yield None

    def _deliver(self, positions: list[int], values: list[bytes], failed: list[farming.Failed]) -> None:
        answers: list[tuple[int, bytes | Exception]] = list(zip(positions, values, strict=True))
        answers += [
            (at, load_exception(cause, traceback, pickled)) for at, cause, traceback, pickled in failed
        ]
        futures = []
        with self.has_values:
            for position, value in answers:
                call, code, at = self._routes.pop(position)
                code.unanswered -= 1
                if call.future:
                    futures.append((call.future, value))
                else:
                    call.values[at] = value
            if (waited := time.monotonic() - self._since) > SECONDS_AHEAD:
                self._answered = [self._answered[1] if waited < 2 * SECONDS_AHEAD else 0, 0]
                self._since += waited
            self._answered[1] += len(answers)
            self.has_values.notify_all()
            if self._queue or self._is_closing:
                self._has_work.notify()
        for future, value in futures:
            try:
                future.set_result(_opened(value))
            except Exception as error:
                future.set_exception(error)


def _opened(value: bytes | BaseException) -> Any:
    if isinstance(value, BaseException):
        raise value
    return pickle.loads(value)


class Pool(Executor):
    """A `concurrent.futures.Executor` with workers on every core, for round after round of tasks.

        with spidercube.Pool() as pool:
            sampler = emcee.EnsembleSampler(32, 2, log_probability, pool=pool)

    Under `mpirun` or `srun`, only the first rank returns from `Pool()`, and the others run tasks for it.
    Each rank has `processes` workers, by default one for each core, and `size` is their total number.
    Each worker calls `initializer(*initargs)` before its first task. The keywords `timeout`, `memory`,
    `attempts`, `cores`, `gpus` and `tasks_per_process` are those of `spidercube.map`.

    If a task crashes, its future raises `WorkerError`, and the pool goes on. A pool saves nothing.
    """

    def __init__(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        **needs: Unpack[farming.Needs],
    ) -> None:
        _native.check_needs(processes, needs)
        farming.part()
        world.make_way()
        self.size = world.ranks() * (processes or max(1, _native.cores() // needs.get("cores", 1)))
        self._order = farming.Order(processes, needs)
        self._worker = farming.Worker(None, initializer and partial(initializer, *initargs))
        self._lock = threading.RLock()
        self._session: _Session | None = None
        self._maps: set[_Call] = set()
        self._is_shut = False
        self._process = os.getpid()
        atexit.register(self.shutdown)

    def submit(
        self, function: Callable[Arguments, Value], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Value]:
        """Has a worker call `function(*args, **kwargs)`, and returns the future of its value."""
        future, item = Future[Value](), dumps((args, kwargs))
        with self._lock:
            session = self._open_session()
            session.enqueue(_Call(session.mirror.survey(partial(_spread, function)), future), 0, [item])
        return future

    def map(  # type: ignore[override]
        self,
        function: Callable[..., Value],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        **_: object,
    ) -> Iterator[Value]:
        """Yields the values in order. It reads the items as it goes, and ignores a `chunksize`."""
        items: Iterable[Any] = (
            iterables[0] if len(iterables) == 1 else zip(zip(*iterables, strict=False), repeat({}))
        )
        end = None if timeout is None else time.monotonic() + timeout
        with self._lock:
            survey = self._open_session().mirror.survey(
                function if len(iterables) == 1 else partial(_spread, function)
            )
            call = _Call(survey, items=iter(items))
            call.at_once = AT_ONCE if all(isinstance(iterable, Sized) for iterable in iterables) else 1
            self._maps.add(call)
        self._read_ahead(call)
        return self._values(call, end)

    # SciPy's `workers` takes a function like `map`.
    __call__ = map

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Finishes the tasks, unless they are cancelled, and ends the workers."""
        for call in list(self._maps):
            if cancel_futures:
                self._end_items(call, RuntimeError("the pool was shut down before it had read all the items"))
            self._read_ahead(call, to_the_end=True)
        self._is_shut = True
        if self._session:
            if cancel_futures:
                self._session.cancel_queued()
            self._session.close(wait)
        if wait:
            atexit.unregister(self.shutdown)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._session and kind and issubclass(kind, KeyboardInterrupt):
            self._session.close(interrupts=True)
        self.shutdown(cancel_futures=kind is not None)

    def _open_session(self) -> _Session:
        if self._is_shut or os.getpid() != self._process:
            raise RuntimeError("the pool has been shut down" if self._is_shut else "a task cannot use a pool")
        if not self._session:
            world.make_way()
            self._session = _Session(self._order, self._worker, self.size)
            world.state.yield_ranks = self._pause
        return self._session

    def _pause(self) -> None:
        """The ranks run one job at a time. The next task starts new workers."""
        with self._lock:
            if self._session and os.getpid() == self._process:
                self._session.close()
                self._session = self._session if self._session.error else None

    def _read_ahead(self, call: _Call, to_the_end: bool = False) -> None:
        while call.items and (to_the_end or call.has_room()):
            items: list[bytes] = []
            error = None
            try:
                items += map(dumps, islice(call.items, call.at_once))
            except Exception as raised:
                error = raised
            if items:
                with self._lock:
                    self._open_session().enqueue(call, call.queued, items)
                call.queued += len(items)
                call.sizes += map(len, items)
                call.bytes_ahead += sum(map(len, items))
            if error or len(items) < call.at_once:
                self._end_items(call, error)

    def _end_items(self, call: _Call, error: Exception | None) -> None:
        """The caller meets the error in its place among the values."""
        call.items = None
        self._maps.discard(call)
        if error:
            call.values[call.queued] = error
            call.sizes.append(0)

    def _values(self, call: _Call, end: float | None) -> Iterator[Any]:
        try:
            for at in count():
                if call.items and len(call.sizes) <= ITEMS_AHEAD // 2:
                    self._read_ahead(call)
                if not call.sizes:
                    return
                if at not in call.values:
                    self._wait(call, at, end)
                call.bytes_ahead -= call.sizes.popleft()
                yield _opened(call.values.pop(at))
        finally:
            call.is_cancelled = True
            self._end_items(call, None)

    def _wait(self, call: _Call, at: int, end: float | None) -> None:
        if not (session := self._session):
            return
        with session.has_values:
            patience = None if end is None else end - time.monotonic()
            if not session.has_values.wait_for(lambda: at in call.values or session.error, patience):
                raise TimeoutError
        if at not in call.values:
            raise BrokenExecutor(f"the pool has failed: {session.error}") from session.error

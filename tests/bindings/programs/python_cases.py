"""Runs the case that the first argument names."""

import itertools
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
from pytest import raises

import spidercube

rows, tiny = spidercube.Table("rows"), spidercube.Table("tiny")
GOOD = {"id": 1, "name": "a", "list": [1.0]}


def run(code):
    job = spidercube.Job("alone.toml")
    job.role(code, "alone")
    job.run()


def mistakes():
    def alone():
        for change, kind, phrase in [
            ({"colour": 1}, LookupError, "no column `colour`"),
            ({"id": 256}, TypeError, "`id` of table `rows`, 256 does not fit into u8"),
            ({"id": 2**70}, TypeError, "does not fit into 64 bits"),
            ({"id": 1.5}, TypeError, "a float cannot become u8"),
            ({"id": None}, TypeError, "one u8 belongs, not `NoneType`"),
            ({"name": 1}, TypeError, "text belongs, not `int`"),
            ({"list": "abc"}, TypeError, "text cannot become f64"),
            ({"list": b"12345678"}, TypeError, "numbers belong, not `bytes`"),
            ({"list": [1j]}, TypeError, "numbers belong"),
            ({"list": [[1], [1, 2]]}, TypeError, "numbers belong"),
        ]:
            with raises(kind, match=phrase):
                rows.insert(GOOD | change)
        with raises(ValueError, match="no value for column `name`"):
            rows.insert(id=1, list=[])
        masked = np.ma.masked_equal([1, 99], 99)
        for call in [
            lambda: rows.insert(GOOD, list=masked),
            lambda: rows.insert(GOOD, list=[masked, masked]),
            lambda: rows.insert(GOOD, id=np.ma.array(99, mask=True)),
            lambda: rows.insert_batch(id=masked, name=["a", "b"], list=np.ones((2, 3))),
            lambda: rows.insert_batch(id=[1], name=["a"], list=[masked]),
            lambda: spidercube.Group().sum(masked),
        ]:
            with raises(ValueError, match="a value is masked"):
                call()
        assert spidercube.Group().sum(masked[:1]) == [1]
        with raises(ValueError, match="differ in length"):
            rows.insert_batch(id=[1, 2], name=["a"], list=np.ones((2, 3)))
        with raises(TypeError, match="300 does not fit"):
            rows.insert_batch(id=[1, 300], name=["a", "b"], list=np.ones((2, 3)))
        with raises(TypeError, match="column `name`"):
            rows.insert_batch(id=[1, 2], name=[1, 2], list=np.ones((2, 3)))
        with raises(LookupError, match="no table `rose`"):
            spidercube.Table("rose").flush()
        with raises(LookupError):
            rows.delete(id=1, colour=2)
        with raises(TimeoutError):
            rows.select_and_delete(timeout=0.01)
        for batches in (rows.batches, rows.select_batches):
            with raises(ValueError, match="at least one row"):
                next(batches(rows=0))
        rows.insert_batch(id=[], name=[], list=[])
        rows.insert_batch(id=[2, 3], name=np.array(["a", ""]), list=np.ones((3, 2)).T)
        assert [(row["name"], len(row["list"])) for row in rows.select()] == [("a", 3), ("", 3)]
        assert tiny.try_insert_batch({"id": [1, 2]}) == 1 and not tiny.try_insert({"id": 3})
        with raises(spidercube.DeadlockError):
            tiny.insert(id=3)
        rows.close()
        with raises(spidercube.ClosedError):
            rows.insert(GOOD)
        assert len(list(rows)) == 2

    run(alone)
    with raises(RuntimeError, match="this thread runs no role"):
        rows.insert(GOOD)
    with raises(spidercube.JobFailed, match=r"missing\.toml") as failure:
        spidercube.Job("missing.toml").run()
    assert failure.value.status == 2


def members_disagree():
    def alone():
        with raises(ValueError, match="integers from all or floats from all"):
            spidercube.Group().sum(1.5 if spidercube.rank() else 0)
        with raises(spidercube.DeadlockError):
            rows.wait_for() if spidercube.rank() else rows.save("saved")

    run(alone)


def large_integers():
    def alone():
        wide, large = spidercube.Table("wide"), 2**63 + 1
        wide.insert(id=0, list=[1, large])
        wide.insert_batch(id=[1, large], list=[[2], [3, large]])
        found = {row["id"]: row["list"].tolist() for row in wide.select()}
        assert found == {0: [1, large], 1: [2], large: [3, large]}
        assert spidercube.Group().sum([1, large]).tolist() == [1, large]

    run(alone)


def waits_without_the_gil():
    def alone():
        ticks = []
        ticker = threading.Thread(target=lambda: [ticks.append(time.sleep(0.001)) for _ in range(20)])
        ticker.start()
        with raises(TimeoutError):
            rows.wait_for(timeout=1)
        assert len(ticks) == 20

    run(alone)


def waits_long():
    run(lambda: (print("waiting", flush=True), rows.wait_for(timeout=100)))


def raises_in_a_role():
    run(lambda: 1 / 0 if spidercube.rank() == 2 else rows.wait_for(timeout=100))


def raises_outside():
    communicator = spidercube.communicator()
    assert spidercube.rank() != 2, "not this rank"
    communicator.barrier()


def has_a_slow_producer():
    job = spidercube.Job("slow.toml", record_file="record.json")
    job.role(lambda: [(time.sleep(0.01), rows.insert(id=id)) for id in range(150)], "producer")
    job.role(lambda: list(rows), "consumer")
    job.run()


def durable():
    """The first run signals itself after some tasks. Task 700 always fails."""
    job = spidercube.Job("durable.toml")
    tasks, results = spidercube.Table("tasks"), spidercube.Table("results")
    job.durable(
        "squares.h5",
        "tasks",
        "results",
        "start",
        inputs=Path("durable.toml"),
        settings={"version": sys.argv[2]},
    )

    @job.role
    def generator():
        for start in range(1000) if job.is_done(0) else itertools.count():
            tasks.insert(start=start)
            time.sleep(0 if job.is_done(0) else 0.02)

    @job.role
    def worker():
        for task in tasks:
            assert task["start"] != 700, "a bad event"
            results.insert(task, primes=task["start"] ** 2)
            if task["start"] == 3 and not job.is_done(0):
                os.kill(os.getpid(), signal.SIGUSR1)

    job.run()


globals()[sys.argv[1]]()

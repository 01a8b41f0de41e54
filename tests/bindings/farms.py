"""Writes small durable farms in Python, and starts and watches them."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
from conftest import MPIRUN

LAYOUT = """
roles.generator.ranks = "first"
roles.worker = {{ ranks = "all"{keys} }}
roles.writer.ranks = "last"
tables.tasks = {{ producers = "generator", consumers = "worker", columns = ["n: u64"] }}
tables.results = {{ producers = "worker", consumers = "writer", columns = ["n: u64", "v: f64"] }}
"""
PROGRAM = """
import os, signal, subprocess, sys, time
import numpy as np
import spidercube

job = spidercube.Job("farm.toml")
tasks, results = spidercube.Table("tasks"), spidercube.Table("results")
job.durable("out.h5", "tasks", "results", key="n", build="test", {options})
job.role(lambda: tasks.insert_batch(n=range({count})), "generator")

def note(text, name="notes"):
    with open(name, "a") as file:
        file.write(f"{{text}}\\n")

@job.role
def worker():
{worker}

{main}
"""
LOOP = """
for task in tasks:
    n = v = task["n"]
{body}
    results.insert(n=n, v=v)
"""


def indented(code):
    return textwrap.indent(textwrap.dedent(code), "    ")


def farm(count, body="", *, worker=None, main="job.run()", keys="", layout="", options="", ranks=0):
    """Gives the command of a farm whose worker runs `body` on task `n`, and inserts `v`."""
    Path("farm.toml").write_text(LAYOUT.format(keys=keys and f", {keys}") + textwrap.dedent(layout))
    worker = indented(worker or LOOP.format(body=indented(body)))
    program = PROGRAM.format(count=count, worker=worker, main=textwrap.dedent(main), options=options)
    Path("farm.py").write_text(program)
    return [*([MPIRUN, "-n", ranks] if ranks else []), sys.executable, "farm.py"]


def column(name, path="out.h5"):
    with h5py.File(path) as file:
        return file[name][()].tolist()


def notes(name="notes"):
    return Path(name).read_text().split() if Path(name).exists() else []


def until(condition, seconds=100):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, Path("log").read_text()
        time.sleep(0.002)


def family(pid):
    """A process and all below it, parents first."""
    children = []
    with suppress(OSError):
        for path in Path(f"/proc/{pid}/task").glob("*/children"):
            children += path.read_text().split()
    return [pid, *(below for child in children for below in family(int(child)))]


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def signal_each(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def started(command, **variables):
    """A job in the background, whose output goes to `log`. It does not outlive the block."""
    with open("log", "a") as log:
        job = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env=os.environ | variables)
    try:
        yield job
    finally:
        if job.poll() is None:
            signal_each(family(job.pid), signal.SIGKILL)
            job.wait()

"""Durable work from Fortran, C++ and Python."""

import os
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import CHECKOUT, EXAMPLES, MPIRUN, run, the_error


def primes_in_each_thousand():
    is_prime = np.arange(1_000_000) > 1
    for divisor in range(2, 1000):
        is_prime[divisor**2 :: divisor] = False
    return dict(zip(range(0, 1_000_000, 1000), is_prime.reshape(1000, -1).sum(axis=1), strict=True))


def results_in(path):
    with h5py.File(path) as file:
        return list(zip(file["start"][()], file["primes"][()], strict=True))


def test_the_fortran_example_writes_each_result_once(program):
    run(MPIRUN, "-n", 3, *program(EXAMPLES / "fortran/durable.f90", EXAMPLES / "fortran/primes.f"))
    assert results_in("primes.h5") == list(primes_in_each_thousand().items())


def test_cpp_gets_threads_only_if_declared_safe_and_stops_at_its_time_limit(program):
    farm = program("threads.cpp")
    assert "not declared thread-safe" in the_error(run(*farm, "unsafe", "endless", status=2))
    assert "stopped: the time limit" in run(MPIRUN, "-n", 2, *farm, "safe", "endless", status=75).stderr
    run(*farm, "safe", "finite")
    assert results_in("squares.h5") == [(start, start**2) for start in range(100)]


def test_python_stops_resumes_and_sets_a_failing_task_aside(program):
    farm = [*program("python_cases.py"), "durable"]
    assert "stopped: SIGUSR1" in run(*farm, "first", status=75).stderr
    assert "setting `version` was `first`" in the_error(run(*farm, "second", status=2))
    for _ in range(2):
        assert "(on row 700)" in the_error(run(*farm, "first", status=1))
    assert "1 row is set aside:\n  row 700" in the_error(run(MPIRUN, "-n", 2, *farm, "first", status=3))
    assert results_in("squares.h5") == [(start, start**2) for start in range(1000) if start != 700]
    with h5py.File("squares.h5") as file:
        assert file.attrs["inputs"] == "durable.toml"


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("slurmd"), reason="starting Slurm takes root")
def test_the_requeue_script_outlasts_a_segfault_a_loop_and_a_stop(prefix, program):
    farm = program(EXAMPLES / "fortran/durable.f90", "faulty_primes.f")
    script = prefix / "share/spidercube/job-scripts/requeue.sbatch"
    submit = ["sbatch", "--wait", "--ntasks-per-node=1", "--output=log", script, "primes.h5", *farm]
    run(CHECKOUT / "tools/with-slurm", *submit, status=3, seconds=300)
    listed = Path("log").read_text().partition("done, but 3 rows are set aside:")[2]
    expected = primes_in_each_thousand()
    for start, cause in {137000: "SIGSEGV", 500000: "time limit", 861000: "exit"}.items():
        assert re.search(f"row {start} .*{cause}", listed), listed
        del expected[start]
    assert results_in("primes.h5") == list(expected.items())

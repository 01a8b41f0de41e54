"""Durable work from Fortran and Python."""

import h5py
import numpy as np
from conftest import EXAMPLES, MPIRUN, run, the_error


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


def test_python_stops_resumes_and_sets_a_failing_task_aside(program):
    farm = [*program("python_cases.py"), "durable"]
    assert "stopped: SIGUSR1" in run(*farm, "first", status=75).stderr
    assert "setting `version` was `first`" in the_error(run(*farm, "second", status=2))
    for _ in range(2):
        assert "(on row 700)" in the_error(run(*farm, "first", status=1))
    assert "1 row is set aside:\n  row 700" in the_error(run(MPIRUN, "-n", 2, *farm, "first", status=3))
    assert results_in("squares.h5") == [(start, start**2) for start in range(1000) if start != 700]

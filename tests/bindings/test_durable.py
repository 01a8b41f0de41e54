"""Durable work from Fortran, C++ and Python."""

import re
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import CHECKOUT, EXAMPLES, HAS_SLURM, MPIRUN, run, the_error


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


def test_a_compiled_program_depends_on_its_arguments_too(program):
    farm = program(EXAMPLES / "fortran/durable.f90", EXAMPLES / "fortran/primes.f")
    run(*farm, "--cut", 1)
    assert "had `arguments:--cut,1`, and now has nothing more" in the_error(run(*farm, status=2))
    assert "is complete" in run(*farm, "--cut", 1, "durable.toml", "primes.h5", "--resume").stderr


def test_a_segfault_keeps_the_backtrace_of_fortran(program):
    farm = program(EXAMPLES / "fortran/durable.f90", "faulty_primes.f")
    ended = run(*farm, status=3)
    assert "row 137000 crashed with SIGSEGV" in ended.stderr
    assert ended.stderr.count("faulty_primes.f:8") == 1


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
    ended = run(MPIRUN, "-n", 2, *farm, "first", status=3)
    assert "1 row is set aside:\n  row 700 failed: " in the_error(ended)
    assert results_in("squares.h5") == [(start, start**2) for start in range(1000) if start != 700]
    with h5py.File("squares.h5") as file:
        assert file.attrs["inputs"] == "durable.toml"


def farm_of(function, ending=""):
    """Writes a farm of 100 tasks whose worker imports its function from another folder."""
    Path("library").mkdir(exist_ok=True)
    Path("library/analysis.py").write_text(f"def compute(start):\n    return {function}\n")
    Path("farm.py").write_text(f"""
import sys, spidercube
sys.path.append("library")
job, results = spidercube.Job("durable.toml"), spidercube.Table("results")
job.durable("out.h5", "tasks", "results", key="start")
job.role(lambda: spidercube.Table("tasks").insert_batch(start=range(100)), "generator")
@job.role
def worker():
    import analysis
    for task in spidercube.Table("tasks"):
        results.insert(task, primes=analysis.compute(task["start"]))
    {ending}
job.run()
""")
    return [sys.executable, "-B", "farm.py"]


def test_an_edited_module_is_another_build_and_may_retry_its_bad_row(prefix):
    farm = farm_of("start + 0 // (start - 50)")
    assert "row 50 failed: ZeroDivisionError: " in the_error(run(*farm, status=3))
    farm = farm_of("start")
    assert re.search("had `analysis:.*SPIDERCUBE_RETRY=1", the_error(run(*farm, status=2)))
    assert "a retry keeps the results" in run("env", "SPIDERCUBE_RETRY=1", *farm).stderr
    with h5py.File("out.h5") as file:
        assert re.search(r'"earlier_builds": ?\[\s*"__main__:', file.attrs["durable"])
    assert "out.h5 is complete" in run(*farm).stderr
    assert "the program has changed" in the_error(run(*farm_of("2 * start"), status=2))
    assert results_in("out.h5") == [(start, start) for start in range(100)]


def test_other_arguments_are_another_job_unless_they_name_its_files(prefix):
    farm = farm_of("start * int(__import__('sys').argv[1])")
    run(*farm, 2)
    assert "had `arguments:2`, and now has `arguments:3`" in the_error(run(*farm, 3, status=2))
    assert "out.h5 is complete" in run(*farm, 2, "durable.toml", "out.h5", "--resume").stderr
    assert results_in("out.h5") == [(start, 2 * start) for start in range(100)]


def test_a_program_that_has_failed_on_every_row_may_be_mended(prefix):
    assert "100 rows are set aside" in the_error(run(*farm_of("strat"), status=3))
    run(*farm_of("start"))
    assert results_in("out.h5") == [(start, start) for start in range(100)]


def test_a_sum_that_a_resume_would_spoil_is_refused(prefix):
    farm = farm_of("start", ending="spidercube.Group().sum([1])")
    assert "put the terms in the results" in the_error(run(MPIRUN, "-n", 2, *farm, status=1))


def test_a_failed_job_ends_though_its_abort_is_never_answered(prefix):
    code = "#include <unistd.h>\nint MPI_Abort(void) { for (;;) pause(); }"
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", "stuck.so", input=code)
    farm = ["env", "LD_PRELOAD=./stuck.so", *farm_of("start", ending="strat")]
    assert "error: NameError" in run(MPIRUN, "-n", 2, *farm, status=1, seconds=40).stderr


def test_a_job_that_is_never_run_says_so(prefix):
    code = "import spidercube; job = spidercube.Job('durable.toml'); job.role(lambda: None, 'worker')"
    assert "run() was never called" in run(sys.executable, "-c", code).stderr


@pytest.mark.skipif(not HAS_SLURM, reason="starting Slurm takes root")
def test_the_requeue_script_outlasts_a_segfault_a_loop_a_leak_and_a_stop(prefix, program):
    layout = Path("durable.toml")
    layout.write_text(layout.read_text().replace('"1 s"', '"3 s"\nmemory_limit = "32 MiB"'))
    farm = program(EXAMPLES / "fortran/durable.f90", "faulty_primes.f")
    script = prefix / "share/spidercube/job-scripts/requeue.sbatch"
    submit = ["sbatch", "--wait", "--ntasks-per-node=1", "--output=log", script, "primes.h5", *farm]
    run(CHECKOUT / "tools/with-slurm", *submit, status=3, seconds=300)
    listed = Path("log").read_text().partition("done, but 4 rows are set aside:")[2]
    assert "resum" not in Path("log").read_text()
    expected = primes_in_each_thousand()
    for start, cause in {
        137000: "SIGSEGV",
        500000: "time limit",
        700000: "memory limit",
        861000: "exit",
    }.items():
        assert re.search(f"row {start} .*{cause}", listed), listed
        del expected[start]
    assert results_in("primes.h5") == list(expected.items())

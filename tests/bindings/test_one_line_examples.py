"""The examples of docs/one-line.md, each unchanged with no launcher, under mpirun and under Slurm."""

import math
import os
import re
import signal
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import uproot
from conftest import BUILD, CHECKOUT, EXAMPLES, HAS_SLURM, MPIRUN, run
from farms import family, signal_each, started, until

pytestmark = pytest.mark.usefixtures("prefix")
HERE = EXAMPLES / "one_line"
LAUNCHERS = {
    "alone": [],
    "mpirun": [MPIRUN, "-n", 3],
    "slurm": [CHECKOUT / "tools/with-slurm", "srun", "--mpi=pmix", "--nodes=3", "--ntasks=3"],
}


@pytest.fixture(params=LAUNCHERS)
def launcher(request, monkeypatch):
    if request.param == "slurm" and not (HAS_SLURM and "Open MPI" in run(MPIRUN, "--version").stdout):
        pytest.skip("a Slurm cluster needs root, and its PMIx needs Open MPI")
    monkeypatch.setenv("SLURM_PMIX_FENCE", "ring")
    return LAUNCHERS[request.param]


def test_an_executable_over_300_files_of_which_some_fail_hang_and_crash(launcher):
    bad = {7: "corrupt", 100: "endless", 299: "fatal"}
    Path("out").mkdir()
    for number in range(300):
        Path(f"run {number}.txt").write_text(bad.get(number, f"{number}\n1\n"))
    Path("files.txt").write_text("".join(f"run {number}.txt\n" for number in range(300)))
    options = ["-o", "fits.h5", "--input-list", "files.txt", "--timeout", "3s", "--attempts", 1]
    run(*launcher, "spidercube", "run", *options, "--", HERE / "fit", "{}", "out/{/.}.sum", status=3)
    sums = {path.stem: int(path.read_text()) for path in Path("out").iterdir()}
    assert sums == {f"run {number}": number + 1 for number in range(300) if number not in bad}
    failed = run("spidercube", "log", "fits.h5", "--failed").stdout
    for phrase in [
        "status 4",
        "stderr| run 7.txt has no header",
        "time limit",
        "stdout| iterating",
        "SIGSEGV",
    ]:
        assert phrase in failed, failed


def test_a_production_grows_from_40_seeds_to_60(launcher):
    run(*launcher, sys.executable, HERE / "toys.py", 40)
    assert run(*launcher, sys.executable, HERE / "toys.py", 60).stdout.count("60 toys") == 1
    with h5py.File("toys.h5") as file:
        expected = [np.random.default_rng(seed).exponential(1.5, 10_000).mean() for seed in range(60)]
        assert list(file["value/lifetime"]) == expected
        assert max(map(int, re.findall(r'"inserted":(\d+)', file.attrs["run_record"]))) == 20


def test_root_files_become_summed_histograms_although_the_job_is_killed(launcher):
    random, paths = np.random.default_rng(1), [f"{number}.root" for number in range(12)]
    masses, weights = random.normal(91, 3, (12, 500)), random.lognormal(0, 3, (12, 500))
    for path, mass, weight in zip(paths, masses, weights, strict=True):
        with uproot.recreate(path) as file:
            file["events"] = {"mass": mass, "weight": weight}
    # Opening a pipe waits for ever, so the first run cannot finish.
    os.rename(paths[-1], "last"), os.mkfifo(paths[-1])
    command = [*launcher, sys.executable, HERE / "masses.py", *paths]
    with started(command) as job:
        until(lambda: list(Path().glob("masses.h5.work/*.sums")))
        signal_each(family(job.pid), signal.SIGKILL)
    os.replace("last", paths[-1])
    assert run(*command, seconds=200).stdout.startswith("6000 events")
    each = [
        np.histogram(mass, 60, (60, 120), weights=weight)[0]
        for mass, weight in zip(masses, weights, strict=True)
    ]
    with h5py.File("masses.h5") as file:
        assert file["value/mass/values"][()] == pytest.approx(list(map(math.fsum, zip(*each, strict=True))))


def test_emcee_finds_the_posterior_of_a_straight_line(launcher):
    printed = run(*launcher, sys.executable, HERE / "line_fit.py").stdout
    x = np.linspace(-1, 1, 100)
    y = 2 * x + 1 + np.random.default_rng(1).normal(0, 0.1, len(x))
    best, covariance = np.polyfit(x, y, 1, w=np.full(100, 10), cov="unscaled")
    means, errors = np.reshape(list(map(float, printed.split())), (2, 2))
    assert means == pytest.approx(best, abs=0.005)
    assert errors == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.2)


def test_rusts_map_counts_the_primes_and_then_reads_them_back():
    assert run(MPIRUN, "-n", 3, BUILD / "map").stdout == "78498 primes\n"
    again = run(BUILD / "map")
    assert again.stdout == "78498 primes\n" and "no task is run" in again.stderr

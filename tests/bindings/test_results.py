"""Sums, shapes, builds and pipelines from other languages, and reading results back."""

import math
import os
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import EXAMPLES, MPIRUN, run, the_error

LAYOUT = """
roles = { generator.ranks = "first", worker.ranks = "all", writer.ranks = "last" }
tables.tasks = { producers = "generator", consumers = "worker", columns = [%s] }
tables.results = { producers = "worker", consumers = "writer", columns = [%s], sums = [%s] }
"""
FARM = """
import ctypes, os, time, numpy as np, spidercube
job, tasks, results = spidercube.Job("own.toml"), spidercube.Table("tasks"), spidercube.Table("results")
job.durable("out.h5", "tasks", "results", key="n", ignore="stamp")
count = {count}
@job.role
def generator():
    tasks.insert_batch(n=range(count), stamp=[time.time()] * count)
{setup}
@job.role
def worker():
    for task in tasks:
        n = task["n"]
        results.insert(n=n, {columns})
job.run()
"""


@pytest.fixture
def spidercube(prefix):
    import spidercube

    return spidercube


def farm(columns, kinds='"v: f64"', sums="", setup="", count=5):
    Path("own.toml").write_text(LAYOUT % ('"n: u64", "stamp: f64"', f'"n: u64", {kinds}', sums))
    Path("farm.py").write_text(FARM.format(columns=columns, setup=setup, count=count))
    return [sys.executable, "-B", "farm.py"]


def test_the_fortran_example_gives_the_michel_spectrum_on_any_ranks(program):
    example, spectra = program(EXAMPLES / "fortran/histograms.f90"), []
    for ranks in 1, 3:
        run(MPIRUN, "-n", ranks, *example)
        with h5py.File("histograms.h5") as file:
            assert sorted(file) == ["decays", "seed", "spectrum"] and file["decays"][()] == 2_000_000
            spectra.append(file["spectrum"][()] / 2_000_000)
        Path("histograms.h5").unlink()
    assert spectra[0].tobytes() == spectra[1].tobytes()
    edges = np.linspace(0, 1, 101)
    np.testing.assert_allclose(spectra[0].sum(axis=0)[5:], np.diff(2 * edges**3 - edges**4)[5:], rtol=0.04)
    np.testing.assert_allclose(
        spectra[0].sum(axis=1), (1 + np.array([-0.75, -0.25, 0.25, 0.75]) / 3) / 4, rtol=0.01
    )


def test_sums_shapes_text_and_lists_come_back(spidercube):
    import uproot

    kinds = '"image: u16[2, 3]", "name: text", "hits: f32[]", "h: f32[2, 2]", "signed: i8", "passed: bool"'
    columns = "image=np.arange(6).reshape(2, 3) + n, name='é' * n, hits=[0.5] * n, "
    columns += "h=np.float32([[0.1 * n, 1e30], [-n, np.inf]]), signed=-100, passed=n > 1"
    run(MPIRUN, "-n", 2, *farm(columns, kinds, sums='"h", "signed", "passed"'))
    result = spidercube.read_result("out.h5")
    assert result["h"].tolist() == [
        [math.fsum(np.float32(0.1 * n) for n in range(5)), math.fsum([np.float32(1e30)] * 5)],
        [-10, np.inf],
    ]
    assert (result["signed"], result["passed"], result.sums) == (-500, 3, ["h", "signed", "passed"])
    assert result["image"].shape == (5, 2, 3) and result["image"][4, 1, 0] == 7
    assert result.to_pandas()["name"].tolist() == ["é" * n for n in range(5)]
    assert result.to_awkward()[2].tolist() == {
        "n": 2,
        "image": [[2, 3, 4], [5, 6, 7]],
        "name": "éé",
        "hits": [0.5] * 2,
    }
    result.to_root("out.root")
    assert uproot.open("out.root")["results/hits"].array().tolist() == [[0.5] * n for n in range(5)]


@pytest.mark.parametrize(
    ("value", "phrase"), [("np.ones((3, 2))", "[2, 3] belongs, not [3, 2]"), ("[1] * 5", "f64[2, 3]")]
)
def test_another_shape_is_refused(prefix, value, phrase):
    assert phrase in run(*farm(f"v={value}", '"v: f64[2, 3]"', count=1), status=None).stderr


def test_a_sum_that_overflows_is_refused(prefix):
    assert "`v` does not fit" in the_error(run(*farm("v=2**63", '"v: u64"', '"v"'), status=1))


@pytest.mark.parametrize(
    "loaded",
    [
        "value = ctypes.CDLL(os.environ['LIB']).value",
        "value = lambda: ctypes.CDLL(os.environ['LIB']).value()",
    ],
)
def test_a_changed_shared_library_is_another_build(prefix, monkeypatch, loaded):
    monkeypatch.setenv("LIB", "./libown.so")
    for value, status in (1, 0), (1, 0), (2, 2):
        Path("own.c").write_text(f"int value(void) {{ return {value}; }}")
        run("cc", "-shared", "-fPIC", "own.c", "-o", "libown.so")
        ended = run(*farm("v=value()", setup=loaded), status=status)
    assert "another `libown.so`" in the_error(ended)


def test_typed_code_is_known_by_what_its_workers_reach(spidercube):
    setup = """
import dataclasses, functools
cut, table, names, random = 0.5, np.arange(3), {"a", "b", "c"}, np.random.default_rng()
@dataclasses.dataclass
class Model:
    scale: float
    def of(self, n): return self.scale * n + table[1] + len(names) + 0 * random.random()
model = Model(2.0)
@functools.cache
def compute(n): return model.of(n) * cut
unused = 1
"""

    def typed(old="", new="", count=5, status=0):
        farm("v=compute(n)", setup=setup.replace(old, new), count=count)
        return run(sys.executable, input=Path("farm.py").read_text(), status=status)

    typed()
    typed("unused = 1", "\n\n# A comment.\nunused = 2", count=7)
    assert spidercube.read_result("out.h5")["v"].tolist() == [n + 2 for n in range(7)]
    for old, new, name in [
        ("0.5", "0.6", "cut"),
        ("arange(3)", "ones(3)", "table"),
        ("2.0", "3.0", "model"),
        ("* n +", "* n -", "model"),
        ("* cut", "/ cut", "compute"),
    ]:
        assert f".{name}:" in the_error(typed(old, new, count=7, status=2))


PIPELINE = """
import os, spidercube
tasks, results = spidercube.Table("tasks"), spidercube.Table("results")
def stage(number, generator):
    def worker():
        for task in tasks:
            with open("log", "a") as log:
                log.write(str(number))
            results.insert(n=task["n"], v=task["v"] * 2)
    job = spidercube.Job("own.toml")
    job.role(generator, "generator"), job.role(worker)
    job.durable(f"{number}.h5", "tasks", "results", key="n")
    job.run()
def last():
    assert "FAIL" not in os.environ
    tasks.load("2.h5")
count = int(os.environ["COUNT"])
stage(1, lambda: tasks.insert_batch(n=range(count), v=[[[n, 1]] for n in range(count)]))
stage(2, lambda: tasks.insert_batch(spidercube.read_result("1.h5")))
stage(3, last)
"""


def test_a_pipeline_resumes_at_its_stage_and_grows(spidercube):
    Path("own.toml").write_text(LAYOUT % ('"n: u64", "v: i64[1, 2]"', '"n: u64", "v: i64[1, 2]"', ""))
    Path("pipeline.py").write_text(PIPELINE)

    def computed(status=0, **variables):
        Path("log").write_text("")
        run(MPIRUN, "-n", 2, sys.executable, "pipeline.py", status=status, env=os.environ | variables)
        return [Path("log").read_text().count(number) for number in "123"]

    assert computed(COUNT="10", FAIL="", status=1) == [10, 10, 0]
    assert computed(COUNT="10") == [0, 0, 10]
    assert computed(COUNT="12") == [2, 2, 2]
    assert spidercube.read_result("3.h5")["v"].tolist() == [[[8 * n, 8]] for n in range(12)]


def test_a_folder_of_results_is_read_as_one(spidercube):
    for name, events in ("a", 70), ("b", 0), ("c", 90):
        run(
            "spidercube",
            "simulate",
            "--detector",
            "cplear",
            "--events",
            events,
            "--seed",
            events,
            "-o",
            f"{name}.h5",
        )
    run("spidercube", "reconstruct", "a.h5", "b.h5", "c.h5", "-o", "one.h5")
    run("spidercube", "reconstruct", "c.h5", "a.h5", "b.h5", "-o", "each", "--per-input")
    Path("each/notes.txt").write_text("no result")
    one, each = spidercube.read_result("one.h5"), spidercube.read_result("each")
    assert one.keys() == each.keys() and [path.name for path in each.files] == ["a.h5", "b.h5", "c.h5"]
    for name in one:
        np.testing.assert_array_equal(each[name], one[name], name, strict=True)
    slowly = ["--per-input", "--rate", 1, "--time-limit", "1s"]
    run("spidercube", "reconstruct", "b.h5", "a.h5", "-o", "some", *slowly, status=75)
    with pytest.raises(ValueError, match="has not finished"):
        spidercube.read_result("some")


def test_a_library_that_a_worker_loads_is_compared_while_the_work_is_unfinished(prefix):
    command = farm("v=ctypes.CDLL('./libown.so').value() / (n - 3)")
    for value, status in (1, 3), (2, 2):
        Path("own.c").write_text(f"int value(void) {{ return {value}; }}")
        run("cc", "-shared", "-fPIC", "own.c", "-o", "libown.so")
        ended = run(*command, status=status)
    assert "another `libown.so`" in the_error(ended)
    assert "a retry keeps the results" in run("env", "SPIDERCUBE_RETRY=1", *command, status=3).stderr
    run(*command, status=3)


def test_a_pipeline_in_c_sums_the_rows_of_its_first_job(program, monkeypatch):
    Path("squares.toml").write_text(LAYOUT % ('"n: u64"', '"n: u64", "square: i64"', ""))
    Path("total.toml").write_text(LAYOUT % ('"n: u64", "square: i64"', '"n: u64", "square: i64"', '"square"'))
    for count in 100, 150:
        monkeypatch.setenv("COUNT", str(count))
        run(MPIRUN, "-n", 2, *program("pipeline.c"))
        with h5py.File("total.h5") as file:
            assert file["square"][()] == sum(n * n for n in range(count))

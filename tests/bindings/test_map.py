"""Python's `map`, `map_sum` and `Pool`. Each program checks itself, alone and on three ranks."""

import sys
import textwrap
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import MPIRUN, run

pytestmark = pytest.mark.usefixtures("prefix")
anywhere = pytest.mark.parametrize("ranks", [0, 3])
HEAD = """\
import os, random, sys, time, traceback
from pathlib import Path
import numpy as np
from pytest import raises
import spidercube
from spidercube import Pool, TasksFailed, WorkerError, map_sum

def note(text):
    with open("notes", "a") as file:
        print(text, file=file)

def notes():
    Path("notes").touch()
    found = sorted(Path("notes").read_text().split())
    Path("notes").unlink()
    return found
"""


def check(program, *arguments, ranks=0, status=0):
    Path("program.py").write_text(f"{HEAD}{textwrap.dedent(program)}\nprint('reached')\n")
    ended = run(
        *([MPIRUN, "-n", ranks] if ranks else []), sys.executable, "program.py", *arguments, status=status
    )
    assert ended.stdout.count("reached") == (status == 0), ended.stdout
    return ended


@anywhere
def test_any_function_sees_what_the_first_rank_has(ranks):
    program = """
        import ctypes, dataclasses, functools
        libc, noise = ctypes.CDLL(None), np.random.rand()
        each = lambda function: spidercube.map(lambda n: (time.sleep(0.01), function(n))[1], range(30))
        assert each(lambda n: libc.abs(-n) + noise) == [n + noise for n in range(30)]

        import xml.dom.minidom
        @dataclasses.dataclass
        class Point:
            x: float
            scale = 2
            def moved(self):
                return Point(self.x * self.scale + offset)

        @functools.cache
        def fibonacci(n):
            return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        for offset, Point.scale in [(1, 2), (5, 3)]:
            assert each(lambda n: Point(n).moved()) == [Point(n * Point.scale + offset) for n in range(30)]
        assert spidercube.map(Point.moved, map(Point, range(30)))[-1] == Point(92)
        assert each(fibonacci)[-1] == 514229
        assert each(lambda n: xml.dom.minidom.Node.TEXT_NODE) == [3] * 30
        assert spidercube.map(lambda f: f(), [lambda n=n: n + offset for n in range(9)]) == [*range(5, 14)]

        parameter = np.zeros(1)
        model = {"parameter": parameter}
        def value(n):
            parameter[0] = n
            return model["parameter"][0]
        os.mkdir("below"), os.chdir("below"), os.environ.update(LATE="yes")
        assert each(value) == [*range(30)]
        assert set(each(lambda n: (os.getcwd(), os.environ["LATE"]))) == {(os.getcwd(), "yes")}
        assert spidercube.map(abs, []) == []
    """
    check(program, ranks=ranks)


@anywhere
def test_failures_come_at_the_end_with_the_other_results(ranks):
    program = """
        def fragile(n):
            if n == 1: raise KeyError("no such run")
            if n == 3: os.abort()
            if n == 5: time.sleep(1000)
            if n == 7: sys.exit()
            return (m for m in ()) if n == 9 else n
        with raises(TasksFailed) as raised:
            spidercube.map(fragile, range(11), timeout=3, attempts=1)
        results, failures = raised.value.results, raised.value.failures
        assert results == [None if n % 2 else n for n in range(11)]
        assert [type(error) for error in failures.values()] == [KeyError, *[WorkerError] * 3, TypeError]
        assert "SIGABRT" in str(failures[3]) and "time limit" in str(failures[5])
        assert all("in fragile" in "".join(traceback.format_exception(failures[n])) for n in (1, 3, 5))
        with raises(ZeroDivisionError):
            spidercube.map(abs, (1 / n for n in (2, 1, 0)))
        with raises(TypeError, match="no option `timout`"):
            spidercube.map(abs, [1], timout=1)
        assert spidercube.map(abs, [-1]) == [1]
        spidercube.map(fragile, [0, 1])
    """
    errors = check(program, ranks=ranks, status=1).stderr
    assert errors.count("TasksFailed: 1 of the tasks failed") == 1 and "item 1: KeyError" in errors, errors


@anywhere
def test_no_two_workers_share_a_stream_of_random_numbers(ranks):
    program = """
        generator = np.random.default_rng()
        def draws(_):
            time.sleep(0.01)
            return [random.random(), np.random.rand(), generator.random()]
        found = spidercube.map(draws, range(40), processes=2) + spidercube.map(draws, range(40)) + [draws(0)]
        with Pool(2) as pool:
            for late in (np.random.default_rng(), random.Random(), np.random.RandomState()):
                found += pool.map(lambda n: [late.random(), *draws(n)[1:]], range(40))
        assert len(set(np.ravel(found))) == np.size(found)
        assert spidercube.map(lambda own: own.random(), [random.Random(1)]) == [random.Random(1).random()]
    """
    check(program, ranks=ranks)


@anywhere
def test_saved_items_are_matched_by_content(ranks):
    program = """
        def measure(item):
            note(item["n"])
            assert item["n"] != 2 or Path("mended").exists()
            return item["n"] * 1.5
        def values(numbers, **options):
            items = [{"n": n, "cuts": {"pt", "eta", "phi"}} for n in numbers]
            return spidercube.map(measure, items, "out.h5", attempts=1, **options)
        if sys.argv[1] == "first":
            assert values([0, 1]) == [0, 1.5] and notes() == ["0", "1"]
            for fresh in (["2", "3"], []):
                with raises(TasksFailed) as raised:
                    values([3, 2, 1])
                assert raised.value.results == [4.5, None, 1.5] and notes() == fresh
                assert type(raised.value.failures[1]) is AssertionError
        else:
            Path("mended").touch()
            assert values([2, 0, 0, 3], start="retry") == [3, 0, 0, 4.5] and notes() == ["0", "2"]
            with raises(spidercube.JobFailed, match="changed"):
                spidercube.map(lambda item: 0, [5], "out.h5")
            assert values([1]) == [1.5]
    """
    check(program, "first", ranks=ranks), check(program, "second", ranks=ranks)
    with h5py.File("out.h5") as file:
        assert list(file["value"]) == [0, 1.5, 4.5, 3, 0]


def test_small_items_are_shown_whole_and_matched_whichever_parts_are_one_object():
    # The bytes of this number are pickle's codes for sets.
    program = """
        def values(one, other):
            items = [dict(e=one, d=other, c=0x918F, b=2, a=1), (one, frozenset(map(str, range(3))))]
            return spidercube.map(lambda item: note("ran") or len(item), items, "out.h5")
        word = "muon"
        assert values(word, word if sys.argv[1] == "first" else word.upper().lower()) == [5, 2]
        assert notes() == ["ran", "ran"] * (sys.argv[1] == "first")
        assert list(spidercube.read_result("out.h5")["item"]) == [
            "{'e': 'muon', 'd': 'muon', 'c': 37263, 'b': 2, 'a': 1}", "('muon', frozenset({'0', '1', '2'}))"
        ]
    """
    check(program, "first"), check(program, "second")


def test_saving_large_values_takes_little_more_than_twice_their_memory():
    program = """
        from resource import RUSAGE_SELF, getrusage
        spidercube.map(abs, [1], "first.h5")
        before = getrusage(RUSAGE_SELF).ru_maxrss
        values = spidercube.map(lambda n: np.full(1 << 17, n), range(100), "out.h5")
        assert (grown := (getrusage(RUSAGE_SELF).ru_maxrss - before) >> 10) < 300, grown
        assert np.array_equal(values, spidercube.read_result("out.h5")["value"]) and values[99][-1] == 99
    """
    check(program)


def test_without_a_launcher_mpi_starts_no_daemon_and_leaves_no_trace(monkeypatch):
    Path("tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("tmp").absolute()))
    monkeypatch.delenv("OMPI_MCA_pml")
    program = """
        from subprocess import check_output
        settings = lambda: {line for line in check_output("env").splitlines() if line.startswith(b"OMPI_")}
        before = settings()
        spidercube.start()
        assert not Path(f"/proc/self/task/{os.getpid()}/children").read_text()
        assert settings() - before <= {b"OMPI_MCA_mpi_warn_on_fork=0"}
        assert spidercube.map(abs, [-1]) == [1]
    """
    check(program)
    assert not list(Path("tmp").iterdir())


def test_numbers_arrays_and_dicts_become_plain_datasets():
    program = """
        def value(n):
            assert n != 2
            fit = {"cov": np.eye(2, dtype="f4") * n, "ok": n > 0, "a/b": 1j * n}
            return {"fit": fit, "hits": [n] * n, "name": str(n), "pair": (n, 0.5)}
        with raises(TasksFailed):
            spidercube.map(value, range(4), "out.h5")
        assert list(spidercube.read_result("out.h5").to_pandas()["item"]) == list("0123")
    """
    check(program)
    with h5py.File("out.h5") as file:
        value = file["value"]
        assert (set(value), value["fit/cov"].dtype) == ({"fit", "hits", "pair"}, "f4")
        np.testing.assert_equal(value["fit/cov"][:, 1, 1], [0, 1, np.nan, 3])
        assert (list(value["fit/ok"]), list(value["fit/a%2Fb"][3])) == ([False, True, False, True], [0, 3])
        assert (list(value["hits/values"]), list(value["hits/offsets"])) == ([1, 3, 3, 3], [0, 0, 1, 1, 4])
        assert list(value["pair/0"]) == [0, 1, 0, 3]


@anywhere
def test_sums_are_exact_in_any_order_and_grow(ranks):
    program = """
        import hist, math
        def terms(n):
            x = np.random.default_rng(n).normal(size=3) * 10.0 ** (n % 20)
            axes = hist.axis.StrCategory([], growth=True, name="set"), hist.axis.Regular(4, -2, 2, name="x")
            filled = hist.Hist(*axes, storage="weight").fill("ab"[n % 2], [0.5], weight=n)
            return {"x": x, "n": (1, 2**55 + n), f"only{n % 3}": 1j, "h": filled, "none": {}}
        exact = [math.fsum(terms(n)["x"][at] for n in range(60)) for at in range(3)]
        map_sum(terms, range(40), "out.h5")
        for total in (map_sum(terms, range(60)), map_sum(terms, range(59, -1, -1), "out.h5")):
            assert list(total["x"]) == exact and total["n"] == (60, 60 * 2**55 + 1770)
            assert (total["only2"], total["none"]) == (20j, {})
            odd = total["h"]["b", 0.5j]
            assert (odd.value, odd.variance) == (900, sum(n * n for n in range(1, 60, 2)))
        import h5py
        with h5py.File("out.h5") as file:
            assert list(file["value/x"]) == exact and file["value/h/values"][()].sum() == 1770
        with raises(spidercube.JobFailed, match="no term can be taken out"):
            map_sum(terms, range(1, 61), "out.h5")
        assert map_sum(terms, range(60), "out.h5")["n"][0] == 60
        assert (map_sum(abs, []), map_sum(abs, [1, -0.5])) == (0, 1.5)
        with raises(ValueError, match="different shapes"):
            map_sum(np.ones, [1, 2])
        with raises(TasksFailed, match="cannot add a `str`") as raised:
            map_sum(lambda item: item, [1, "a", 2])
        assert raised.value.results == 3
    """
    check(program, ranks=ranks)


@anywhere
def test_a_pool_is_an_executor(ranks):
    program = """
        import concurrent.futures as futures, itertools, scipy.optimize
        table, scale, weights = None, 1, np.ones(3)
        def load(size):
            global table
            table = [*range(size)]
        def look_up(n):
            return table[n] * scale * weights[0]
        with Pool(2, load, [10]) as pool:
            assert isinstance(pool, futures.Executor)
            for scale, weights[0] in [(1, 1), (2, 1), (2, 3), (1, 1)]:
                assert list(pool.map(look_up, range(10))) == [n * scale * weights[0] for n in range(10)]
            assert list(pool.map(pow, [2, 3], [3, 2, 1], chunksize=5)) == [8, 9]
            jobs = [pool.submit(lambda a, b, n=n: a * b + n, n, b=2) for n in range(100)]
            assert sorted(job.result() for job in futures.as_completed(jobs)) == [*range(0, 300, 3)]
            assert type(pool.submit(look_up, 10).exception()) is IndexError
            assert type(pool.submit(os.abort).exception()) is WorkerError
            assert list(itertools.islice(pool.map(abs, itertools.count()), 100_000)) == [*range(100_000)]
            assert sum(map(len, pool.map(bytes, [bytes(30 << 20)] * 12))) == 360 << 20
            assert spidercube.map(abs, [-2]) == [2]
            best = scipy.optimize.differential_evolution(
                scipy.optimize.rosen, [(0, 2)] * 2, workers=pool, updating="deferred", rng=1, maxiter=30
            )
            assert np.allclose(best.x, 1, atol=0.01)
            late = pool.map(look_up, range(3))
        assert list(late) == [0, 1, 2]
        with raises(RuntimeError, match="shut down"):
            pool.submit(abs, 1)

        pool = Pool(1)
        def wait():
            while not Path("go").exists(): time.sleep(0.01)
        jobs = [pool.submit(wait) for _ in range(50)] + [pool.submit(note, "cancelled")]
        with raises(TimeoutError):
            next(pool.map(abs, [1], timeout=0.1))
        assert jobs[-1].cancel()
        Path("go").touch(), pool.shutdown()
        assert all(job.done() for job in jobs) and not notes()
        assert "initializer has failed" in str(Pool(1, lambda: 1 / 0).submit(abs, 1).exception())
    """
    check(program, ranks=ranks)


def test_what_cannot_reach_the_other_ranks_is_named():
    program = """
        spidercube.map(abs, [1])
        late = open("program.py", "rb")
        with raises(TypeError, match="the global `late`"):
            spidercube.map(lambda n: late.tell(), [1])
        with raises(RuntimeError, match="only the first rank"):
            spidercube.Job("farm.toml").run()
    """
    check(program, ranks=2)


@pytest.mark.parametrize(
    "call", ["spidercube.map(interrupt, [1])", "with Pool() as p: p.submit(interrupt, 1).result()"]
)
def test_a_session_outlives_ctrl_c(call):
    typed = (
        f"{HEAD}\nimport signal; session = os.getpid()\n"
        "def interrupt(_): os.kill(session, signal.SIGINT); time.sleep(1000)\n\n"
        f"{call}\n\nprint(spidercube.map(lambda n: -n, [1, 2], 'out.h5'))\n"
    )
    ended = run(sys.executable, "-i", input=typed)
    assert "KeyboardInterrupt" in ended.stderr and ended.stdout == "[-1, -2]\n", ended.stderr

"""What each release has stored opens, resumes, retries and grows."""

import os
import re
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import CHECKOUT, MPIRUN, run


@pytest.fixture(autouse=True)
def samples(prefix, folder_with_layouts):
    shutil.copytree(CHECKOUT / "tests/released/0.1", ".", dirs_exist_ok=True)


def computed(name, *launcher, status=0, **variables):
    ended = run(*launcher, sys.executable, "farm.py", f"{name}.h5", status=status, env=os.environ | variables)
    return sorted(map(int, re.findall(r"computed (\d+)", ended.stdout)))


def assert_holds(name, keys):
    import spidercube

    result = spidercube.read_result(f"{name}.h5")
    assert result["n"].tolist() == list(keys) and result["square"].tolist() == [n * n for n in keys]
    assert result["name"].tolist() == [f"task {n}" for n in keys]
    assert [its.tolist() for its in result["divisors"]] == [
        [d for d in range(1, n + 1) if n % d == 0] for n in keys
    ]


def ask_for(tasks):
    Path("farm.py").write_text(re.sub(r"n=range\(\d+\)", f"n=range({tasks})", Path("farm.py").read_text()))


def test_a_finished_farm_is_left_alone_and_then_grows():
    before = Path("finished.h5").read_bytes()
    assert computed("finished") == [] and Path("finished.h5").read_bytes() == before
    assert_holds("finished", range(200))
    for old, new in (200, 230), (230, 240):
        ask_for(new)
        assert computed("finished") == list(range(old, new))
        assert_holds("finished", range(new))


def test_a_killed_farm_resumes():
    assert computed("killed") == list(range(89, 200))
    assert_holds("killed", range(200))


def test_a_row_that_was_set_aside_stays_so_until_a_retry():
    assert "row 13 failed: ValueError: unlucky" in run("spidercube", "status", "set-aside.h5").stdout
    assert computed("set-aside", status=3) == []
    assert_holds("set-aside", [n for n in range(200) if n != 13])
    assert computed("set-aside", SPIDERCUBE_RETRY="1") == [13]
    assert_holds("set-aside", range(200))
    assert not Path("set-aside.h5.work").exists()


def test_a_reconstruction_is_read_and_grows_by_another_input():
    import spidercube

    old = spidercube.read_result("reco.h5")
    run("spidercube", "report", "reco.h5", "--truth", "raw.h5", "-o", "report.html")
    # A checkout does not keep the time of the input.
    with h5py.File("reco.h5") as file:
        seconds, nanoseconds = map(
            int, re.search(r'"modified":\[(\d+),(\d+)', file.attrs["durable"]).groups()
        )
    os.utime("raw.h5", ns=(0, seconds * 10**9 + nanoseconds))
    shutil.copy("raw.h5", "again.h5")
    options = ["--residuals", "--calibration", "sets.toml"]
    run("spidercube", "reconstruct", "raw.h5", "again.h5", "-o", "reco.h5", *options, "--retry")
    run("spidercube", "reconstruct", "again.h5", "-o", "alone.h5", *options)
    grown, alone = map(spidercube.read_result, ["reco.h5", "alone.h5"])
    for name, values in old.items():
        np.testing.assert_array_equal(grown[name][: len(values)], values, name)
    assert grown["events/file"].tolist() == [0] * 60 + [1] * 60
    tracks = len(old["tracks/pt"])
    assert grown["tracks/event_index"][tracks:].tolist() == (alone["tracks/event_index"] + 60).tolist()
    assert grown["tracks/pt"][tracks:] == pytest.approx(alone["tracks/pt"], rel=0.05)


def test_a_saved_table_loads_and_is_replaced():
    Path("load.py").write_text("""
import spidercube
job, rows = spidercube.Job("saved.toml"), spidercube.Table("rows")
@job.role
def keeper():
    count = rows.load("saved")
    assert rows.save("saved", replace=True) == count
    if spidercube.rank() == 0:
        print([(row["n"], row["name"]) for row in rows.select()])
job.run()
""")
    expected = []
    for part in sorted(Path("saved").glob("*.h5")):
        with h5py.File(part) as file:
            names = np.split(file["name/values"][()], file["name/offsets"][1:-1])
            expected += [(int(n), name.tobytes().decode()) for n, name in zip(file["n"], names, strict=True)]
    for ranks in 3, 1:
        assert run(MPIRUN, "-n", ranks, sys.executable, "load.py").stdout == f"{expected}\n"


def test_the_other_files_open():
    run("spidercube", "simulate", "--detector", "detector.toml", "--events", 5, "-o", "new.h5")
    run("spidercube", "check", "farm.toml")
    run("spidercube", "report", "run.json", "-o", "run.html")
    assert "rank" in run("spidercube", "status", "killed.h5.work/status.json").stdout
    assert "89 results are saved" in run("spidercube", "status", "killed.h5").stdout

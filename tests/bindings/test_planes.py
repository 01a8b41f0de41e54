"""Detectors of planes through the command, its layouts, the importer and the libraries."""

import json
import os
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import CHECKOUT, MPIRUN, run, the_error

HEAD = 'format_version = 1\nname = "planes"\nfield.bz = 0\nbeam.momentum = 5\n'


def plane(z, more="", resolution="[0.005, 0.005]"):
    shape = f'shape = "plane"\nz = {z}\nx = [-10, 10]\ny = [-10, 10]'
    return f"[[layer]]\n{shape}\nresolution = {resolution}\nthickness = 0.1\n{more}\n"


@pytest.fixture(autouse=True)
def telescope(prefix, folder_with_layouts):
    Path("telescope.toml").write_text(HEAD + plane([0, 100, 200, 300]) + plane(150, "dut = true"))


def test_python_and_fitters_on_other_ranks_give_the_commands_result():
    import spidercube

    run("spidercube", "simulate", "--detector", "telescope.toml", "--events", 300, "-o", "raw.h5")
    command = ["spidercube", "reconstruct", "raw.h5", "--mass", "pion,proton", "-o"]
    run(*command, "reco.h5")
    run(MPIRUN, "-n", 3, *command, "spread.h5", "--layout", "tracks", "--rate", 5000)
    with h5py.File("raw.h5") as file:
        hits = {name: column[()] for name, column in file["hits"].items()}
        offsets = file["events/hit_offsets"][()]
    tracker, reco = (
        spidercube.Tracker("telescope.toml", mass="pion,proton"),
        spidercube.read_result("reco.h5"),
    )
    assert len(reco["tracks/tx_proton"]) == len(reco["tracks/dut_u_4"]) == 3000 and "tracks/d0" not in reco
    in_steps = tracker.fit(hits, tracker.find(hits, offsets), offsets)
    for other in spidercube.read_result("spread.h5"), tracker.reconstruct(hits, offsets), in_steps:
        for name in set(reco) - {"events/file", "events/run"}:
            np.testing.assert_array_equal(other[name], reco[name], name, strict=True)


def test_cpp_gives_the_track_and_its_crossing(program):
    printed = run(*program("dut.cpp", package="spidercube-tracker"), "telescope.toml").stdout
    assert list(map(float, printed.split())) == pytest.approx([1, -2, 0.002, 0, 1, 1.3, 0.03, 4, 1], abs=1e-6)


def test_hits_are_imported_by_their_place_on_a_sensor():
    grid = "grids = [{ count = [2, 1], pitch = [8, 0], offset = [-1, 1], half_u = 4, half_v = 4 }]"
    layers = plane(0, "tilt = [0, 0.5]") + plane(100, "stereo = 0.3", "0.01") + plane([200, 300], grid)
    Path("turned.toml").write_text(HEAD + layers)
    rows = {"event": 1, "layer": [0, 1, 2], "module": [None, None, 1], "u (um)": 2000, "v": [3, None, -1]}
    pd.DataFrame(rows).to_csv("hits.csv", index=False)
    pd.DataFrame(rows).rename(columns={"u (um)": "x (um)", "v": "y"}).to_csv("named.csv", index=False)
    expected = [[2 * np.cos(0.5), 3, -2 * np.sin(0.5)], [2 * np.cos(0.3), 2 * np.sin(0.3), 100], [6, -1, 201]]
    command = ["spidercube", "import", "csv", "--detector", "turned.toml", "-o", "raw.h5", "--force"]
    for arguments in ["hits.csv"], ["named.csv", "--column", "u=x,v=y"]:
        run(*command, *arguments)
        with h5py.File("raw.h5") as file:
            np.testing.assert_allclose(np.transpose([file[f"hits/{axis}"] for axis in "xyz"]), expected)
            assert list(file["hits/module"]) == [0, 0, 1]
    for change, cause in [
        ({"v": None}, "line 2: layer 0 has pixels"),
        ({"module": None}, "line 4: a hit on layer 2 needs a module"),
        ({"layer": [4, 1, 2]}, "there is no layer 4"),
    ]:
        pd.DataFrame(rows | change).to_csv("hits.csv", index=False)
        assert cause in the_error(run(*command, "hits.csv", status=2))


def test_a_detector_in_which_no_track_can_be_found_is_refused():
    Path("strips.toml").write_text(HEAD + plane([0, 10, 20, 30, 40, 50], resolution="0.01"))
    assert "all strips run the same way" in the_error(run("spidercube", "detector", "strips.toml", status=2))


@pytest.mark.skipif("SPIDERCUBE_TEST_DATA" not in os.environ, reason="it names no folder of outside events")
@pytest.mark.parametrize(("sample", "findable"), [("forward", 9), ("telescope", 5)])
def test_the_figures_on_full_simulation(sample, findable):
    folder = Path(os.environ["SPIDERCUBE_TEST_DATA"], "geant4")
    hits = folder / f"{sample}.csv.gz"
    run("spidercube", "import", "csv", hits, "--detector", folder / f"{sample}.toml", "-o", "raw.h5")
    run("spidercube", "reconstruct", "raw.h5", "-o", "reco.h5")
    score = [sys.executable, CHECKOUT / "tools/physics/score.py", "planes", "reco.h5", hits]
    scores = json.loads(run(*score, "--findable", findable).stdout)
    assert scores["efficiency"] > 0.995 and scores["fake_rate"] + scores["duplicate_rate"] < 0.01
    assert sample == "telescope" or 0.9 < scores["qop_pull_width"] < 1.1
    run("spidercube", "report", "reco.h5", "--truth", "raw.h5", "-o", "report.html")
    page = Path("report.html").read_text()
    assert "Pull of tx" in page and ("Momentum resolution" in page) == (sample == "forward")

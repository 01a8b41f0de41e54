"""Follows the manual as a reader would."""

import gzip
import json
import os
import re
import shutil
import sys
from pathlib import Path

import h5py
import pandas as pd
import pytest
from conftest import BUILD, CHECKOUT, EXAMPLES, HAS_SLURM, MPIRUN, run

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
# Building is the business of `make test-installed`.
BUILDS = ("make", "cargo")
needs_slurm = pytest.mark.skipif(not HAS_SLURM, reason="starting Slurm takes root")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A reader's home, after `make install`."""
    home = tmp_path_factory.mktemp("home")
    run(CHECKOUT / "tools/install", BUILD, home / ".local", env=os.environ | {"FFLAGS": "-frecursive"})
    return home


@pytest.fixture
def follow(prefix, home, monkeypatch):
    """Runs commands as a reader's shell would, and gives what they print. `sbatch` has tests of its own."""
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PKG_CONFIG_PATH", str(home / ".local/lib/pkgconfig"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("WITH_SLURM", str(CHECKOUT / "tools/with-slurm"))

    def follow(*commands, submits=False):
        lines = [line for line in "".join(commands).splitlines() if not line.startswith(BUILDS)]
        assert lines
        if not submits:
            lines = [line for line in lines if not line.startswith("sbatch")]
        sbatch = 'sbatch() { "$WITH_SLURM" sbatch --wait --ntasks-per-node=1 "$@"; }'
        return run("bash", "-ec", "\n".join([sbatch, *lines]), seconds=300).stdout

    return follow


def outside_data(name):
    if "SPIDERCUBE_TEST_DATA" not in os.environ:
        pytest.skip("SPIDERCUBE_TEST_DATA names no folder of outside events")
    return Path(os.environ["SPIDERCUBE_TEST_DATA"], name)


def track_count(path="reco.h5"):
    with h5py.File(path) as file:
        return len(file["tracks/pt"])


def write_files(page):
    """Saves each block that the page introduces with a file's name."""
    for name, text in re.findall(
        r"`([\w.]+)`:\n\n```\w+\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL
    ):
        Path(name).write_text(text)


def test_the_readme(follow):
    write_files("README.md")
    follow(*blocks("README.md", "sh"), "python3 lifetimes.py")
    assert "\n1000: 2 2 2 5 5 5\n" in follow("spidercube log factors.h5 --stdout")
    with h5py.File("lifetimes.h5") as toys, h5py.File("squares.h5") as squares:
        assert toys["value"][()].mean() == pytest.approx(1.5, abs=0.005)
        assert list(squares["square"][()]) == [n * n for n in range(10_000)]
    assert Path("report.html").exists()


def test_the_tutorial(follow):
    write_files("docs/tutorial.md")
    printed = follow(*blocks("docs/tutorial.md", "sh"))
    assert "1000 toys, pull width 1.0" in printed and "fits.h5: finished, with 2000 results" in printed


@needs_slurm
def test_the_job_script_of_the_tutorial(follow):
    write_files("docs/tutorial.md")
    follow(*(block for block in blocks("docs/tutorial.md", "sh") if "sbatch" in block), submits=True)
    assert "with 3000 results" in follow("spidercube status fits.h5")


def test_the_page_on_one_line(follow):
    follow(*blocks("docs/one-line.md", "sh"))
    assert follow("spidercube log squares.h5 --stdout").split() == [str(n * n) for n in range(1, 201)]
    (failing,) = (block for block in blocks("docs/one-line.md", "python") if "TasksFailed" in block)
    Path("page.py").write_text(f"import spidercube\n{failing}")
    assert follow("python page.py").splitlines() == re.findall("# (.*)", failing)


def test_the_page_on_bindings(follow, events):
    for source in ["c/farm.c", "fortran/farm.f90", "fortran/primes.f", "python/analysis.py"]:
        shutil.copy(EXAMPLES / source, ".")
    shutil.copy(events / "raw.h5", ".")
    assert "78498" in follow(*blocks("docs/bindings.md", "sh"))
    assert track_count() == track_count(events / "reco.h5")


@needs_slurm
def test_the_job_script_of_the_page_on_bindings(follow, program, home):
    shutil.copy(*program(EXAMPLES / "fortran/durable.f90", EXAMPLES / "fortran/primes.f"), "durable")
    shutil.copy(home / ".local/share/spidercube/job-scripts/requeue.sbatch", ".")
    follow(*(block for block in blocks("docs/bindings.md", "sh") if "sbatch" in block), submits=True)
    with h5py.File("primes.h5") as file:
        assert file["primes"][()].sum() == 78498


def test_the_page_on_the_tracker_as_a_library(follow):
    # Hits on a circle of radius 3.8 m, which is 0.5 GeV in 0.44 T.
    write = blocks("docs/file-formats.md", "python")[0]
    read = 'hits = {name: h5py.File("raw.h5")[f"hits/{name}"][()] for name in ("layer", *"xyz")}\n'
    Path("page.py").write_text(
        f"import spidercube\n{write}{read}{blocks('docs/tracker-library.md', 'python')[0]}"
    )
    assert float(follow("python page.py").splitlines()[-1].strip("[]")) == pytest.approx(0.5, rel=0.05)


def test_the_page_on_reconstruction(follow):
    write_files("docs/reconstruction.md")
    assert "a K0S mass of 0.50 GeV" in follow(*blocks("docs/reconstruction.md", "sh"), "python kaons.py")


def test_the_pages_on_detectors(follow):
    write_files("docs/detectors.md")
    assert follow(*blocks("docs/detectors.md", "sh")).count("stereo 0.050 rad") == 4
    assert track_count() > 14_000
    (whole,), (telescope, _) = blocks("docs/detectors.md", "toml"), blocks("docs/planes.md", "toml")
    material, modules, grids, field_map, field_grid = blocks("docs/detectors-reference.md", "toml")
    whole = whole.replace("[field]\nbz = 1.2\n", field_map).replace('"beryllium"', '"foam"')
    Path("parts.toml").write_text(whole + modules + material)
    follow("spidercube detector parts.toml")
    parts = telescope.replace("[field]\nbz = 0\n", field_grid).replace("[-8, 8]", "[-30, 30]")
    Path("parts.toml").write_text(parts.replace("[-4, 4]", "[-30, 30]") + grids)
    assert "8 modules" in follow("spidercube detector parts.toml")


def test_the_page_on_planes(follow):
    write_files("docs/planes.md")
    follow(*blocks("docs/planes.md", "sh"))
    assert track_count() > 5700 and track_count("tracks.h5") > 4500
    Path("page.py").write_text(*blocks("docs/planes.md", "python"))
    efficiency = float(follow("python page.py"))
    shown = re.search(r"Efficiency</dt><dd>([\d.]+)%", Path("report.html").read_text())
    assert efficiency == pytest.approx(0.95, abs=0.01)
    assert float(shown[1]) / 100 == pytest.approx(efficiency, abs=0.003)


def test_the_page_on_file_formats_writes_and_reads_with_h5py(follow):
    write, read = blocks("docs/file-formats.md", "python")
    Path("page.py").write_text(
        f'{write}subprocess.run("spidercube reconstruct raw.h5 -o reco.h5".split(), check=True)\n{read}'
    )
    # Its hits lie on a circle of radius 3.8 m, in 0.44 T.
    assert float(follow("python page.py").splitlines()[-1].strip("[]")) == pytest.approx(0.5, rel=0.05)


def test_the_page_on_importing_with_hit_lists(follow, events):
    with h5py.File(events / "raw.h5") as file:
        hits = pd.DataFrame({name: file[f"hits/{name}"][: file["events/hit_offsets"][1]] for name in "xyz"})
    hits.assign(event=1).to_csv("hits.csv", index=False)
    (hits / 10).assign(trigger=1).rename(columns={"x": "pos_x"}).to_csv("hits.txt", sep=" ", index=False)
    follow("spidercube detector cplear >mine.toml")
    for command in blocks("docs/importing.md", "sh")[0].splitlines():
        follow(command)
        with h5py.File("raw.h5") as file:
            assert sorted(file["hits/x"]) == pytest.approx(sorted(hits["x"]), abs=1e-3)
        Path("raw.h5").unlink()


def test_the_page_on_importing_with_outside_events(follow):
    _, acts, own_detector, trackml = blocks("docs/importing.md", "sh")
    Path("DIR").symlink_to(outside_data("acts/muons"))
    follow(acts, "rm raw.h5\n", own_detector, "rm DIR raw.h5")
    Path("DIR").symlink_to(outside_data("trackml/small"))
    Path("detectors.csv").symlink_to(outside_data("trackml/detectors.csv"))
    follow(trackml)
    assert len(pd.read_csv("submission.csv")) == len(pd.read_csv(next(Path("DIR").glob("*-hits.csv.gz"))))


@pytest.mark.parametrize(
    ("sample", "truth", "least"),
    [("full", "event000021000-pixeltruth", 0.975), ("small", "event000000001-truth", 0.96)],
)
def test_the_trackml_scores(sample, truth, least, prefix):
    events, modules = outside_data(f"trackml/{sample}"), outside_data("trackml/detectors.csv")
    run("spidercube", "import", "trackml", events, "--modules", modules, "-o", "raw.h5")
    run("spidercube", "reconstruct", "raw.h5", "-o", "reco.h5")
    score = [sys.executable, CHECKOUT / "tools/physics/score.py", "trackml", "reco.h5"]
    assert json.loads(run(*score, events / f"{truth}.csv.gz").stdout)["score"] >= least


def test_the_page_on_tables(follow, events):
    write_files("docs/tables.md")
    Path("target").mkdir()
    Path("target/release").symlink_to(BUILD)
    Path("reco.h5").symlink_to(events / "reco.h5")
    assert "total charge 1500.0" in follow(*blocks("docs/tables.md", "sh"))


def test_the_reference_on_tables(follow):
    code = re.sub(r"[\s,]", "", (CHECKOUT / "tests/src/bin/cases/manual.rs").read_text())
    for line in "".join(blocks("docs/tables-reference.md", "rust")).splitlines():
        assert re.sub(r"/\*.*|[\s,]", "", line) in code
    (_, tasks), (conditions,) = blocks("docs/tables.md", "toml"), blocks("docs/tables-reference.md", "toml")
    Path("layout.toml").write_text(
        'roles = { loader.ranks = "first", worker.ranks = "all" }\n'
        + tasks.replace("generator", "loader")
        + 'held_by = "loader"\n'
        + conditions.replace('["loader"]', '["loader", "worker"]')
        + '[tables.tracks]\nproducers = "loader"\nconsumers = "worker"\n'
    )
    run(MPIRUN, "-n", 3, BUILD / "cases", "manual", "layout.toml")
    Path("page.py").write_text(
        f"{blocks('docs/tables-reference.md', 'python')[0]}assert list(time) == 2 * [*range(100)]"
    )
    follow("python page.py")


def test_the_tutorial_on_a_telescope(follow):
    write_files("docs/telescope.md")
    printed = follow(*blocks("docs/telescope.md", "sh"))
    tracks, mean, width = re.search(
        r"(\d+) tracks with .*\n.* mean (.*) µm, pull width (.*)", printed
    ).groups()
    assert int(tracks) > 5970 and abs(float(mean)) < 0.2 and 0.95 < float(width) < 1.05
    assert "Median before" in Path("report.html").read_text()


def test_the_page_on_alignment(follow):
    assert "a curl" in follow(*blocks("docs/alignment.md", "sh"))
    Path("page.toml").write_text(*blocks("docs/file-formats.md", "toml"))
    follow("spidercube simulate --detector acts-generic --events 1 --calibration page.toml -o moved.h5")


def test_the_page_on_running_on_line(follow, events):
    Path("raw.h5").symlink_to(events / "raw.h5")
    layout = CHECKOUT / "apps/reco/layouts/live.toml"
    Path("source").write_text(f'#!/bin/sh\nexec "{BUILD}/programs" guests "layout={layout}" events=50\n')
    Path("source").chmod(0o755)
    follow(*blocks("docs/online.md", "sh"))
    assert 0 < track_count("selected.h5") < track_count("replayed.h5") == track_count(events / "reco.h5")
    with h5py.File("live-000000.h5") as file:
        assert len(file["events/id"]) == 50


def test_the_page_on_the_report(follow):
    Path("tools").symlink_to(CHECKOUT / "tools")
    printed = follow(
        "spidercube simulate --detector cplear --events 2000 -o raw.h5\n",
        "spidercube reconstruct raw.h5 -o reco.h5\n",
        "tools/physics/score.py raw reco.h5 raw.h5\n",
        *blocks("docs/report.md", "sh"),
    )
    efficiency = json.loads(printed[printed.index("{") : printed.rindex("}") + 1])["efficiency"]
    assert efficiency > 0.99 and f"{efficiency:.2%}" in Path("report.html").read_text()


@pytest.mark.parametrize("sample", ["silicon", "silicon-off-axis"])
def test_the_figures_on_full_simulation(sample, follow):
    Path("tools").symlink_to(CHECKOUT / "tools")
    Path("hits.csv").write_bytes(gzip.decompress(outside_data(f"geant4/{sample}.csv.gz").read_bytes()))
    # The first block needs ACTS, and the first line of the second Geant4.
    printed = follow(blocks("docs/performance.md", "sh")[1].partition("\n")[2])
    scores = json.loads(printed[printed.index("{") :])
    assert scores["efficiency"] > 0.99 and scores["fake_rate"] + scores["duplicate_rate"] < 0.012
    assert all(scores[v0]["efficiency"] > 0.85 and scores[v0]["purity"] > 0.83 for v0 in ("k0s", "lambda"))
    for axis in map(scores["vertices"].get, "xyz"):
        assert abs(axis["bias"]) < 0.01 and 0.85 < axis["pull_width"] < 1.2
    assert 0.9 < scores["primary pions"]["qop"]["pull_width"] < 1.15


def test_printed_outputs_are_true(follow, monkeypatch):
    Path("layout.toml").write_text(*blocks("docs/layouts.md", "toml"))
    follow("spidercube check layout.toml")
    monkeypatch.chdir(CHECKOUT)
    shown = [block for page in PAGES for block in blocks(page, "text") if block.startswith("$ ")]
    assert len(shown) >= 2
    for command, _, output in (block[2:].partition("\n") for block in shown):
        assert follow(command) == output


def test_the_calibration_file_and_layout_are_accepted(events):
    sets, roles = blocks("docs/online.md", "toml")
    Path("sets.toml").write_text(sets)
    run("spidercube", "reconstruct", events / "raw.h5", "-o", "reco.h5", "--calibration", "sets.toml")
    Path("layout.toml").write_text((CHECKOUT / "apps/reco/layouts/farm.toml").read_text() + roles)
    assert "calibrator" in run("spidercube", "check", "layout.toml", "--ranks", 4).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_quotes_are_true(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", line.lower()).replace(" ", "-") for line in headings]
    for target, quote in re.findall(
        r"\]\(([^)]*apps/examples/[^)]+)\):\n\n```\w+\n(.*?)```", text, re.DOTALL
    ):
        assert quote in (page.parent / target).read_text(), target


def test_every_page_is_listed():
    lists = (CHECKOUT / "README.md").read_text() + (CHECKOUT / "docs/README.md").read_text()
    assert not [page.name for page in PAGES if not re.search(rf"\((docs/)?{page.name}\)", lists)]


def test_the_rust_example_of_durable_work_counts_the_primes(prefix):
    run(MPIRUN, "-n", 3, BUILD / "durable")
    with h5py.File("primes.h5") as file:
        assert file["primes"][()].sum() == 78498

"""`spidercube report`, beside NumPy's figures and in a real browser."""

import html
import json
import os
import re
import shutil
from collections import Counter
from itertools import pairwise
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import MPIRUN, run, the_error

HOSTILE = "<img src=x onerror=alert(1)>&amp;\"'"

PIXELS = """
format_version = 1
name = "pixels"
field.bz = 1.5
beam = { sigma_xy = 0.02, sigma_z = 10 }
layer = [
{shape="cylinder", r=[35, 70, 140, 250, 400], z=[-600, 600], resolution=[0.02, 0.05], thickness=0.3},
{shape="disc", z=[-1000, -750, 750, 1000], r=[50, 420], resolution=[0.03, 0.1], thickness=0.3},
]
"""


def report(*arguments):
    run("spidercube", "report", *arguments, "--force", "-o", "report.html")
    return Path("report.html").read_text()


def facts(page):
    return dict(re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", page))


def lists(values, offsets):
    values = values[()]
    return [values[start:end] for start, end in pairwise(offsets[()])]


def matches(raw, reco):
    """The first track of each found particle, by rows, and the number of fake tracks."""
    particle_hits = lists(raw["particle_hits/hit"], raw["particles/hit_offsets"])
    track_hits = lists(reco["track_hits/hit_id"], reco["tracks/hit_offsets"])
    found, fakes = {}, 0
    for ids, particles, tracks in zip(
        lists(raw["hits/id"], raw["events/hit_offsets"]),
        pairwise(raw["events/particle_offsets"][()]),
        pairwise(reco["events/track_offsets"][()]),
        strict=True,
    ):
        owner = {ids[hit]: particle for particle in range(*particles) for hit in particle_hits[particle]}
        for track in range(*tracks):
            particle, shared = Counter(map(owner.get, track_hits[track])).most_common(1)[0]
            if particle is not None and 2 * shared > max(
                len(track_hits[track]), len(particle_hits[particle])
            ):
                found.setdefault(particle, track)
            else:
                fakes += 1
    return found, fakes


def test_the_figures_are_those_of_a_plain_analysis(events):
    page = report(events / "reco.h5", "--truth", events / "raw.h5")
    with h5py.File(events / "raw.h5") as raw, h5py.File(events / "reco.h5") as reco:
        found, fakes = matches(raw, reco)
        true = {name: column[()] for name, column in raw["particles"].items()}
        qop, variance, masses = reco["tracks/qop"][()], reco["tracks/cov"][:, 14], reco["v0s/mass"][()]
    findable = set(np.flatnonzero(np.diff(true["hit_offsets"]) >= 7))
    expected = {
        "Events": "1000",
        "Tracks": str(len(qop)),
        "Findable particles": str(len(findable)),
        "Efficiency": f"{len(findable & found.keys()) / len(findable):.2%}",
        "Fake tracks": f"{fakes / len(qop):.2%}",
    }
    assert {name: facts(page)[name] for name in expected} == expected
    assert f"{np.sum(abs(masses - 0.497611) <= 0.03)} pairs lie within 30 MeV" in page

    particles, tracks = np.array(
        [pair for pair in found.items() if np.hypot(true["vx"], true["vy"])[pair[0]] <= 10]
    ).T
    misses = (
        qop[tracks]
        - (true["charge"] / np.linalg.norm([true[f"p{axis}"] for axis in "xyz"], axis=0))[particles]
    )
    widths = [
        np.ptp(np.percentile(own, [15.8655, 84.1345])) / 2
        for own in (misses, misses / variance[tracks] ** 0.5)
    ]
    rows = re.findall(r"<tr><td>([^<]*)</td><td>([^< ]+) [^<]*</td><td>[^<]*</td><td>([^<]*)</td></tr>", page)
    shown = {name: [float(resolution), float(pull)] for name, resolution, pull in rows}
    assert shown["q/p"] == pytest.approx(widths, rel=0.01)
    assert len(shown) == 5 and all(0.8 < pull < 1.25 for _, pull in shown.values())


def pixel_events():
    """Makes raw.h5 and reco.h5 in nine layers, of which every particle crosses the five barrels."""
    Path("pixels.toml").write_text(PIXELS)
    run("spidercube", "simulate", "--detector", "pixels.toml", "--events", 50, "-o", "raw.h5")
    run("spidercube", "reconstruct", "raw.h5", "-o", "reco.h5")


def test_findable_follows_the_layers_that_a_track_crosses(prefix):
    pixel_events()
    page = report("reco.h5", "--truth", "raw.h5")
    assert facts(page)["Findable particles"] == "500" and "findable with 4 hits" in page
    assert float(facts(page)["Efficiency"].rstrip("%")) > 98


def test_only_what_the_truth_and_the_detector_tell_is_drawn(prefix):
    def titles_without(*columns):
        with h5py.File("raw.h5", "r+") as raw:
            for column in columns:
                raw["particles"][column][:] = np.nan
        page = report("reco.h5", "--truth", "raw.h5")
        assert "<td>–" not in page and "strip or wire" not in page
        assert "500 tracks.</p>" in re.search("Azimuth.*?</figure>", page, re.DOTALL)[0]
        return set(re.findall("<figcaption>(.*?)</figcaption>", page)), page

    pixel_events()
    everything, page = titles_without()
    some, page_of_some = titles_without("vx", "vy", "vz", "charge")
    assert everything - some == {
        f"{kind} of {name}" for kind in ("Residual", "Pull") for name in ("d0", "z0", "φ")
    }
    assert re.search("<td>q/p.*?</tr>", page)[0] in page_of_some
    fewest, page = titles_without("px", "py", "pz")
    assert "The truth has no momenta" in page
    assert not any(re.match("Residual|Pull|Momentum res|Efficiency", title) for title in fewest)


def test_a_wrong_unit_or_sign_of_the_truth_is_named(events):
    def doubts(**factors):
        with h5py.File(shutil.copy(events / "raw.h5", "raw.h5"), "r+") as raw:
            for column, factor in factors.items():
                raw["particles"][column][:] *= factor
        page = report(events / "reco.h5", "--truth", "raw.h5")
        return re.findall("true momenta are [0-9.]+ times|in MeV|strength|sign of", page)

    assert doubts() == []
    assert doubts(px=1000, py=1000, pz=1000) == ["true momenta are 1000 times", "in MeV"]
    assert doubts(charge=-1) == ["sign of"]
    assert doubts(px=2, py=2, pz=2, charge=-1) == ["true momenta are 2 times", "strength", "sign of"]


def test_truth_follows_several_inputs_and_kept_events(events):
    run("spidercube", "simulate", "--detector", "cplear", "--events", 300, "--seed", 9, "-o", "other.h5")
    inputs = [events / "raw.h5", "other.h5"]
    run("spidercube", "reconstruct", *inputs, "--keep", "ntracks == 4", "-o", "kept.h5")
    assert float(facts(report("kept.h5", "--truth", *inputs))["Efficiency"].rstrip("%")) > 90
    with open("notes.txt", "w") as notes:
        notes.write("run 7 was good\n")
    for arguments, phrase in [
        (["kept.h5", "--truth", inputs[0]], "give --truth all the inputs"),
        (["kept.h5", "--truth", *inputs[::-1]], "is not the input of kept.h5"),
        (["kept.h5", "--truth", "kept.h5"], "not a file of raw events"),
        (["other.h5"], "neither reconstructed events nor the record"),
        (["notes.txt"], "neither a job's result nor the record"),
        (["farm.toml"], "farm.toml: TOML parse error at line 1"),
        (["missing.h5"], "No such file"),
    ]:
        assert phrase in the_error(run("spidercube", "report", *arguments, "-o", "refused.html", status=2))
    assert "exists" in the_error(run("spidercube", "report", "kept.h5", "-o", "report.html", status=2))
    assert not list(Path().glob("refused*"))


def test_a_result_without_events_has_a_page(prefix):
    run("spidercube", "simulate", "--detector", "cplear", "--events", 0, "-o", "raw.h5")
    run("spidercube", "reconstruct", "raw.h5", "-o", "reco.h5")
    page = report("reco.h5", "--truth", "raw.h5")
    assert facts(page)["Events"] == "0" and "NaN" not in page and "K0S" not in page


def test_any_programs_record_names_its_bottleneck(program):
    run(MPIRUN, "-n", 4, *program("python_cases.py"), "has_a_slow_producer")
    record = json.loads(Path("record.json").read_text())

    def page_with(cores):
        for rank in record["last"]["ranks"]:
            rank["cores"] = cores / 4
        Path("record.json").write_text(json.dumps(record))
        return report("record.json")

    crowded, page = page_with(cores=2), page_with(cores=4)
    assert "4 ranks share 2 cores" in crowded and "is the bottleneck" not in crowded
    assert "Role “producer” is the bottleneck" in page and "on only 1 of 4 ranks" in page
    assert facts(page)["Ranks"] == "4" and "Edges of level" in page and "Transverse" not in page
    Path("later.json").write_text(
        json.dumps(json.loads(Path("record.json").read_text()) | {"format_version": 3})
    )
    assert "format_version is 3" in the_error(
        run("spidercube", "report", "later.json", "-o", "x.html", status=2)
    )


# It runs in a page beside the report, whose own policy allows no script.
PROBE = """<iframe src="report.html" width="1200" height="900" onload="
    const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    document.body.textContent = JSON.stringify({
        title: page.title,
        text: page.body.textContent,
        foreign: all('img, script, link, iframe').length,
        sections: all('nav a').map(link => page.querySelector(link.hash + ' h2').textContent),
        smallest: Math.min(...all('figure svg').map(chart => chart.getBoundingClientRect().width)),
        marks: all('#events circle').length,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    })"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_a_browser_draws_it_offline_and_keeps_users_text_as_text(events):
    name = f"{HOSTILE}.h5"
    with h5py.File(shutil.copy(events / "reco.h5", name), "r+") as file:
        record = json.loads(file.attrs["run_record"])
        record["layout"] = record["last"]["tables"][0]["name"] = HOSTILE
        record["last"]["ranks"][0]["threads"][0]["role"] = HOSTILE
        file.attrs.update(run_record=json.dumps(record), command=HOSTILE)
    report(name, "--truth", events / "raw.h5")
    Path("probe.html").write_text(PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    flags += " --disable-component-update --user-data-dir=profile --allow-file-access-from-files --dump-dom"
    flags += " --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    dom = run("chromium", *flags.split(), offline, Path("probe.html").resolve().as_uri()).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["title"] == name and seen["text"].count(HOSTILE) >= 8 and seen["foreign"] == 0
    physics = ["Result", "Events", "Tracks", "Vertices", "Efficiency", "Resolution"]
    assert seen["sections"] == [*physics, "Run", "Roles", "Traffic"]
    assert seen["smallest"] > 300 and seen["marks"] > 40 and seen["overflow"] == 0

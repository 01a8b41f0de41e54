"""The tracker and the files from Python, C and C++, beside the command."""

from pathlib import Path

import awkward
import h5py
import numpy as np
import pandas
import pytest
import uproot
from conftest import CHECKOUT, EXAMPLES, MPIRUN, run


@pytest.fixture(scope="module")
def spidercube(prefix):
    import spidercube

    return spidercube


@pytest.fixture(scope="module")
def raw(events):
    with h5py.File(events / "raw.h5") as file:
        return {name: column[()] for name, column in file["hits"].items()}, file["events/hit_offsets"][()]


@pytest.fixture(scope="module")
def reco(spidercube, events):
    reco = spidercube.read_result(events / "reco.h5")
    assert len(reco["tracks/pt"]) > 2000 and len(reco["v0s/mass"]) > 20
    return reco


def assert_same(ours, theirs, but=()):
    for name in set(theirs) - set(but):
        np.testing.assert_array_equal(ours[name], theirs[name], name, strict=True)


def test_python_gives_the_commands_result_in_one_step_or_two(spidercube, raw, reco):
    (hits, offsets), tracker = raw, spidercube.Tracker("cplear")
    assert_same(tracker.reconstruct(hits, offsets), reco, but=["events/file", "events/run"])
    fitted = tracker.fit(pandas.DataFrame(hits), tracker.find(hits, offsets), offsets)
    assert_same(fitted, reco, but=["events/file", "events/run"])
    assert list(fitted["tracks/list"]) == list(range(len(reco["tracks/pt"])))


def test_a_circle_of_known_radius_has_its_momentum(spidercube):
    radii, circle = np.array([250, 302, 354, 406, 458, 510]), 3790.5
    y = -(radii**2) / (2 * circle)
    hits = {"layer": range(2, 8), "x": np.sqrt(radii**2 - y**2), "y": y, "z": np.zeros(6)}
    tracks = spidercube.Tracker("cplear").fit(hits, [[0], [], range(6)]).to_pandas()
    assert (list(tracks.list), list(tracks.charge)) == ([2], [1])
    assert tracks.pt[0] == pytest.approx(0.5, rel=0.02)
    doubled = spidercube.Tracker("cplear", field=0.88).fit(hits, [range(6)])
    assert doubled["tracks/pt"][0] == pytest.approx(1, rel=0.02)


def test_bad_arrays_are_refused_with_their_cause(spidercube):
    tracker, hits = spidercube.Tracker("cplear"), {"layer": [0, 0], "x": [95, 0], "y": [0, 95], "z": [0, 0]}
    for phrase, call in {
        "lack the columns": lambda: tracker.find({"x": [1]}),
        "`z` has 1 hits": lambda: tracker.find(hits | {"z": [0]}),
        "`layer` holds -1": lambda: tracker.find(hits | {"layer": [0, -1]}),
        "`layer` holds 0.5": lambda: tracker.find(hits | {"layer": [0, 0.5]}),
        "may be rounded": lambda: tracker.find(hits | {"id": [1.0, 2**53 + 1]}),
        "is masked": lambda: tracker.find(hits | {"z": np.ma.masked_equal([0, -999], -999)}),
        "`event` has 1 hits": lambda: tracker.find(hits | {"event": [0]}),
        "leave out that or `hit_offsets`": lambda: tracker.find(hits | {"event": [0, 1]}, [0, 2]),
        "only as columns": lambda: spidercube.write_raw(
            "raw.h5", "cplear", hits | {"event": [0, 0]}, run=[1]
        ),
        "list 1 names a hit": lambda: tracker.fit(hits | {"event": [1, 0]}, [[0], [2]]),
        "must ascend from 0 to 2": lambda: tracker.find(hits, [0, 3]),
        "not a valid number": lambda: tracker.find(hits | {"z": [0, np.nan]}),
        "hits of several events": lambda: tracker.fit(hits, [[0, 1]], [0, 1, 2]),
        "does not exist": lambda: tracker.fit(hits, [[-1]]),
        "need a column `module`": lambda: spidercube.Tracker("trackml").reconstruct(hits),
        "detector has modules": lambda: spidercube.write_raw("raw.h5", "trackml", hits),
        "unknown particle": lambda: spidercube.Tracker("cplear", mass="quark"),
    }.items():
        with pytest.raises(ValueError, match=phrase):
            call()
    with pytest.warns(RuntimeWarning, match="1 of 3 events failed.* 1 with a position") as warned:
        marked = tracker.reconstruct(hits | {"z": [0, np.nan]}, [0, 1, 1, 2])
    assert list(marked["events/status"]) == [0, 0, 1] and warned[0].filename == __file__


def test_a_column_of_events_groups_rows_in_any_order(spidercube, raw, reco):
    (hits, offsets), tracker = raw, spidercube.Tracker("cplear")
    frame = pandas.DataFrame(hits).rename(columns={"id": "hit_id"})
    frame["event"] = np.repeat(reco["events/id"], np.diff(offsets).astype(int))
    frame = frame.iloc[np.argsort(frame.groupby("event").cumcount(), kind="stable")]
    # An event without hits has no rows, so the later ones move up.
    but = [name for name in reco if name.startswith("events/") or name.endswith("/event_index")]
    result = tracker.reconstruct(frame)
    assert_same(result, reco, but)
    assert list(result["events/id"]) == list(reco["events/id"][np.diff(offsets) > 0])
    lists = tracker.find(frame)
    assert list(frame.hit_id.iloc[lists.values]) == list(hits["id"][tracker.find(hits, offsets).values])
    assert_same(tracker.fit(frame, lists), reco, but)
    rows = tracker.reconstruct(frame.drop(columns="hit_id"))["track_hits/hit_id"]
    assert list(frame.hit_id.iloc[rows]) == list(reco["track_hits/hit_id"])
    assert len(tracker.reconstruct(frame[:0])["events/id"]) == 0


def test_a_raw_file_keeps_the_events_of_two_runs_apart(spidercube):
    hits = {"run": [2, 1, 2, 1], "event": [7, 9, 7, 7], "z": [0, 1, 2, 3]}
    spidercube.write_raw("own.h5", "cplear", hits | {"layer": [0] * 4, "x": [95] * 4, "y": [0] * 4})
    with h5py.File("own.h5") as file:
        written = [list(file[name]) for name in ("events/run", "events/id", "events/hit_offsets", "hits/z")]
    assert written == [[1, 1, 2], [7, 9, 7], [0, 1, 2, 4], [3, 1, 0, 2]]


def test_the_command_fails_only_if_every_event_failed(spidercube):
    for x, status in ([9.5, 9.5], 2), ([9.5, 95], 0):
        hits = {"event": [0, 1], "layer": [0, 0], "x": x, "y": [0, 0], "z": [0, 0]}
        spidercube.write_raw("own.h5", "cplear", hits, force=True)
        ended = run("spidercube", "reconstruct", "own.h5", "-o", "reco.h5", "--force", status=status)
        assert ("every event failed" in ended.stderr) == (status == 2)
        assert spidercube.read_result("reco.h5")["events/status"][0] == 3


@pytest.fixture
def off_axis(prefix):
    """Writes raw.h5, and gives its hits and their offsets."""
    run("spidercube", "simulate", "--detector", "cplear", "--events", 300, "--beam", "2,-1,9", "-o", "raw.h5")
    with h5py.File("raw.h5") as file:
        return {name: column[()] for name, column in file["hits"].items()}, file["events/hit_offsets"][()]


def test_python_measures_the_beam_and_fits_further_masses_as_the_command_does(spidercube, off_axis):
    run("spidercube", "reconstruct", "raw.h5", "-o", "reco.h5", "--mass", "pion,proton,kaon")
    (hits, offsets), reco = off_axis, spidercube.read_result("reco.h5")
    assert [reco[f"events/beam_{axis}"][0] for axis in "xyz"] == pytest.approx([2, -1, 9], rel=0.2)
    assert reco["tracks/cov_kaon"].shape == reco["tracks/cov"].shape
    assert np.median(reco["tracks/pt_proton"] - reco["tracks/pt_kaon"]) > 0
    tracker, but = (
        spidercube.Tracker("cplear", mass=["pion", "kaon", "proton"]),
        ["events/file", "events/run"],
    )
    assert_same(tracker.reconstruct(hits, offsets), reco, but)
    assert_same(tracker.fit(hits, tracker.find(hits, offsets), offsets), reco, but)

    first = {name: column[: offsets[1]] for name, column in hits.items()}
    assert tracker.with_beam_of(hits, offsets).reconstruct(first)["events/beam_x"] == reco["events/beam_x"][0]
    assert spidercube.Tracker("cplear", beam=np.array([1, 2, 3])).reconstruct(first)["events/beam_y"] == 2
    with pytest.raises(ValueError, match="needs x, y and z"):
        spidercube.Tracker("cplear", beam=[1, 2])


def test_a_host_that_traps_and_rounds_upwards_measures_the_beam_as_the_command_does(
    spidercube, program, off_axis
):
    run("spidercube", "reconstruct", "raw.h5", "-o", "reco.h5", "--mass", "pion,kaon")
    (hits, offsets), reco = off_axis, spidercube.read_result("reco.h5")
    frame = pandas.DataFrame(hits).assign(event=np.repeat(np.arange(300), np.diff(offsets).astype(int)))
    lines = "".join(f"{hit.event} {hit.layer} {hit.x!r} {hit.y!r} {hit.z!r}\n" for hit in frame.itertuples())
    printed = run(*program("trapping.cpp", package="spidercube-tracker"), input=lines).stdout
    expected = [reco["tracks/qop_kaon"], reco["v0s/mass_lambda"], reco["v0s/negative_py"], reco["vertices/x"]]
    assert [list(map(float.fromhex, line.split())) for line in printed.splitlines()] == list(
        map(list, expected)
    )


def test_python_warns_of_dropped_hits_and_of_a_copy_of_light_silicon(spidercube, raw):
    hits = {name: column[: raw[1][1]].copy() for name, column in raw[0].items()}
    hits["x"][0] += 2000
    with pytest.warns(RuntimeWarning, match="1 with stray hits"):
        assert list(spidercube.Tracker("cplear").reconstruct(hits)["events/dropped_hits"]) == [1]
    Path("mine.toml").write_text(run("spidercube", "detector", "acts-generic").stdout)
    with pytest.warns(RuntimeWarning, match="thousand times too light"):
        spidercube.Tracker("mine.toml")
    assert (
        "too light"
        in run("spidercube", "simulate", "--detector", "mine.toml", "--events", 1, "-o", "a.h5").stderr
    )


def test_a_result_of_the_first_format_version_is_read(spidercube):
    old = spidercube.read_result(CHECKOUT / "tests/released/reconstruct-1/finished.h5")
    assert len(old.to_pandas()) == 40 and len(old.to_awkward()) == 12


def test_v0s_and_hits_lead_to_their_tracks(reco):
    reco.to_root("reco.root")
    tree, events = uproot.open("reco.root:events").arrays(), reco.to_awkward()
    for name, charge in ("positive_track", 1), ("negative_track", -1):
        daughters = events.tracks[events.v0s[name]]
        assert awkward.all(daughters.charge == charge)
        for pt in daughters.pt, tree.tracks_pt[tree[f"v0s_{name}"]]:
            assert list(awkward.flatten(pt)) == list(reco["tracks/pt"][reco[f"v0s/{name}"]])
    by_track = reco.to_pandas("track_hits").groupby("track").hit_id.apply(list)
    assert by_track.to_dict() == dict(enumerate(awkward.flatten(events.tracks.hit_id).tolist()))


def test_c_and_cpp_give_the_commands_result(program, raw, reco):
    (hits, offsets), event = (
        raw,
        reco["v0s/event_index"][np.isin(reco["v0s/event"], reco["vertices/event"])][0],
    )
    own = pandas.DataFrame(hits)[offsets[event] : offsets[event + 1]]
    lines = "".join(f"{hit.layer} {hit.x!r} {hit.y!r} {hit.z!r}\n" for hit in own.itertuples())
    expected = reco.to_awkward()[event]

    ended = run(*program("tracker.c", package="spidercube-tracker"), input=lines)
    tracks = [[t.d0, t.qop, t.cov[14], t.chi2, list(own.id).index(t.hit_id[0])] for t in expected.tracks]
    others = [[value] for value in (*expected.vertices.z, *expected.v0s.mass)]
    assert [list(map(float, line.split())) for line in ended.stdout.splitlines()] == tracks + others
    causes = [
        "neither a built-in detector",
        "`lists` is a null pointer",
        "detector lacks",
        "has been freed",
        "need a column `module`",
    ]
    assert all(cause in line for cause, line in zip(causes, ended.stderr.splitlines(), strict=True))

    printed = run(*program(EXAMPLES / "cpp/tracks.cpp", package="spidercube-tracker"), input=lines).stdout
    assert printed == "".join(f"{track.pt:.17g} GeV, {len(track.hit_id)} hits\n" for track in expected.tracks)


def test_a_raw_file_from_arrays_gives_the_same_result(spidercube, raw, reco):
    spidercube.write_raw("own.h5", "cplear", *raw, event_id=reco["events/id"], run=reco["events/run"])
    run("spidercube", "reconstruct", "own.h5", "-o", "reco.h5")
    assert_same(spidercube.read_result("reco.h5"), reco)
    with pytest.raises(OSError, match="force=True"):
        spidercube.write_raw("own.h5", "cplear", *raw)
    with pytest.raises(ValueError, match="is no result"):
        spidercube.read_result("own.h5")


def test_large_ids_in_a_list_keep_every_bit(spidercube):
    ids = [1, 2**63 + 1]
    hits = {"id": ids, "layer": [0, 0], "x": [95, 0], "y": [0, 95], "z": [0, 0]}
    spidercube.write_raw("own.h5", "cplear", hits, [0, 1, 2], event_id=ids)
    with h5py.File("own.h5") as file:
        assert file["hits/id"][()].tolist() == file["events/id"][()].tolist() == ids


def test_a_root_tree_has_every_track_and_hit(reco):
    reco.to_root("reco.root")
    tree, events = uproot.open("reco.root:events").arrays(), reco.to_awkward()
    assert awkward.array_equal(tree.tracks_pt, events.tracks.pt)
    assert list(tree.ntracks) == list(np.diff(reco["events/track_offsets"]))
    assert list(awkward.flatten(tree.tracks_cov_14)) == list(reco["tracks/cov"][:, 14])
    assert awkward.array_equal(tree.track_hits_hit_id, awkward.flatten(events.tracks.hit_id, axis=2))
    assert awkward.all(tree.tracks_hit_count == awkward.num(events.tracks.hit_id, axis=2))
    with pytest.raises(FileExistsError):
        reco.to_root("reco.root")


def test_a_result_without_tracks_converts(spidercube):
    nothing = spidercube.Tracker("cplear").reconstruct(dict.fromkeys(["layer", "x", "y", "z"], ()), [0, 0, 0])
    nothing.to_root("empty.root")
    assert list(uproot.open("empty.root:events")["ntracks"].array()) == [0, 0]
    assert len(nothing.to_pandas()) == 0 and len(nothing.to_awkward()) == 2


def test_a_python_rank_joins_the_command_and_leaves_its_result_unchanged(spidercube, program, events, reco):
    command = ["spidercube", "reconstruct", events / "raw.h5", "-o", "reco.h5", "--layout", "analysis.toml"]
    run(MPIRUN, "-n", 1, *program(EXAMPLES / "python/analysis.py"), ":", "-n", 3, *command)
    assert_same(spidercube.read_result("reco.h5"), reco)
    assert list(np.loadtxt("pt.txt")) == list(np.histogram(reco["tracks/pt"], 50, (0, 1))[0])

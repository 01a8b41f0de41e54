"""Raw files that h5py and `write_raw` make."""

import sys
from pathlib import Path

import awkward
import h5py
import numpy as np
import pandas
import pytest
import uproot
from conftest import EXAMPLES, run

FORMAT = "spidercube raw events"
VALUES = ["pdg", "parent_pdg", "charge", "vx", "vy", "vz", "px", "py", "pz"]


@pytest.fixture(scope="module")
def spidercube(prefix):
    import spidercube

    return spidercube


def read(path):
    with h5py.File(path) as file:
        groups = (group for group in file.values() if isinstance(group, h5py.Group))
        return {column.name[1:]: column[()] for group in groups for column in group.values()}


def write_with_h5py(text=str, version=1, column=np.array, units="mm", **options):
    """Six hits on a circle of radius 3.8 m, which is 0.5 GeV."""
    hits = {"id": range(6), "layer": range(2, 8), "x": [249.9, 301.8, 353.6, 405.4, 457.2, 508.8]}
    hits |= {"y": [-8.2, -12.0, -16.5, -21.7, -27.7, -34.3], "z": [125.0, 151.0, 177.1, 203.1, 229.1, 255.2]}
    with h5py.File("raw.h5", "w") as file:
        file.attrs.update(format=text(FORMAT), format_version=version)
        file["detector"] = text("# In µm.\n" + run("spidercube", "detector", "cplear").stdout)
        file["events/id"], file["events/hit_offsets"] = 7, column([0, 6])
        for name, values in hits.items():
            # Long runs, since HDF5 stores a chunk that does not shrink as it is.
            chunks = {"chunks": (512,), "maxshape": (None,)} if options else {}
            file.create_dataset(f"hits/{name}", data=column(values), **chunks, **options)
        file["hits/x"].attrs["units"] = text(units) if isinstance(units, str) else units
        file["hits/sigma_u"] = np.zeros(6, np.float16)


def fixed(encoding, padding=0):
    return lambda text: np.array(text.encode(), h5py.string_dtype(encoding, len(text.encode()) + padding))


@pytest.mark.parametrize(
    "form",
    [
        {"compression": "lzf", "shuffle": True, "fletcher32": True},
        {"compression": "gzip"},
        {"text": fixed("utf-8")},
        {"text": fixed("ascii", 5000)},
        {"text": str.encode, "version": 1.0},
        {"text": lambda text: [text], "version": [1]},
        {"text": lambda text: np.array([text.encode()]), "version": "1"},
        {"column": lambda values: np.array(values)[:, np.newaxis], "units": "millimeter"},
        {"column": lambda values: np.array(values)[np.newaxis]},
        {"column": lambda values: (array := np.array(values)).astype(array.dtype.newbyteorder())},
    ],
    ids=lambda form: "-".join(form),
)
def test_what_h5py_writes_is_read(form, prefix):
    write_with_h5py(**form)
    run("spidercube", "reconstruct", "raw.h5", "-o", "reco.h5")
    reco = read("reco.h5")
    assert list(reco["events/id"]) == [7] and list(reco["tracks/pt"]) == [pytest.approx(0.5, rel=0.05)]


def test_what_would_be_misread_is_refused(prefix):
    def refusal():
        return run(
            "spidercube", "reconstruct", "raw.h5", "-o", "reco.h5", "--skip-unreadable", status=2
        ).stderr

    for form, cause in [
        ({"units": ["cm"]}, "is in 'cm'"),
        ({"units": "cm", "text": fixed("utf-8")}, "is in 'cm'"),
        ({"units": 10}, "must be the text 'mm'"),
        ({"version": 1.5}, "format_version is 1.5"),
        ({"version": [1, 1]}, "not one number"),
        ({"column": lambda values: np.array([values, values])}, "must have one dimension"),
        # An id that HDF5 keeps for tests, so that no plugin has it.
        ({"compression": 300, "allow_unknown_filter": True}, "needs the HDF5 filter 300"),
    ]:
        write_with_h5py(**form)
        assert cause in refusal()
    with h5py.File("raw.h5", "r+") as file:
        del file["detector"]
        file.create_group("detector")
    assert "`detector` is damaged, no dataset, or too new for HDF5" in refusal()


@pytest.fixture(scope="module")
def simulated(events):
    """The simulator's file, and its hits and particles with a list for each event."""
    raw = read(events / "raw.h5")
    hit_counts, counts = (np.diff(raw[f"events/{item}_offsets"]) for item in ("hit", "particle"))
    owners = np.repeat(np.arange(counts.sum()), np.diff(raw["particles/hit_offsets"]))
    event = np.repeat(np.arange(len(counts)), counts)[owners]
    places = raw["events/hit_offsets"][event] + raw["particle_hits/hit"]
    rows, ids = np.full((2, hit_counts.sum()), -1)
    rows[places], ids[places] = owners - raw["events/particle_offsets"][event], raw["particles/id"][owners]
    hits = {name: raw[f"hits/{name}"] for name in ("id", "layer", "x", "y", "z")} | {
        "row": rows,
        "particle": ids,
    }
    particles = {name: raw[f"particles/{name}"] for name in ("id", *VALUES)}
    # A particle's hits have no order.
    raw["particle_hits/hit"] = raw["particle_hits/hit"][np.lexsort([places, owners])]
    return (
        raw,
        awkward.unflatten(awkward.zip(hits), hit_counts),
        awkward.unflatten(awkward.zip(particles), counts),
    )


def as_frame(lists, raw):
    event = np.repeat(raw["events/id"], awkward.num(lists))
    return awkward.to_dataframe(awkward.flatten(lists)).assign(event=np.asarray(event))


def assert_holds(expected, but=()):
    found = read("raw.h5")
    assert found.keys() == expected.keys()
    for name in expected.keys() - set(but):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-15, err_msg=name)


def test_truth_in_each_shape_gives_the_simulators_file(spidercube, simulated):
    raw, hits, particles = simulated
    offsets = {name: raw[f"events/{name}"] for name in ("hit_offsets", "particle_offsets")}
    frames = as_frame(hits, raw), as_frame(particles, raw)
    of_arrays = {name: np.array([*map(np.asarray, hits[name]), None], object)[:-1] for name in hits.fields}
    noise_as_none = awkward.with_field(hits, awkward.mask(hits.particle, hits.particle >= 0), "particle")
    for own_hits, own_particles, options in [
        (hits, particles, {}),
        (noise_as_none, particles, {}),
        (of_arrays | {"event": raw["events/id"]}, particles, {}),
        (awkward.flatten(hits), awkward.flatten(particles).to_numpy(), offsets),
        (*(frame.sort_values("event", ascending=False, kind="stable") for frame in frames), {}),
    ]:
        spidercube.write_raw("raw.h5", "cplear", own_hits, particles=own_particles, force=True, **options)
        assert_holds(raw)
    tracks = spidercube.Tracker("cplear").reconstruct
    assert list(tracks(hits)["tracks/pt"]) == list(tracks(frames[0])["tracks/pt"])


def test_a_root_tree_goes_in_through_uproot(spidercube, simulated):
    raw, hits, particles = simulated
    in_cm = awkward.zip({"layer": hits.layer, "mc": hits.row} | {axis: hits[axis] / 10 for axis in "xyz"})
    branches = {"event": raw["events/id"], "hit": in_cm, "mc": particles}
    with uproot.recreate("hits.root") as file:
        types = {name: awkward.type(awkward.Array(branch)).content for name, branch in branches.items()}
        file.mktree("events", types).extend(branches)
    run(sys.executable, EXAMPLES / "python/from_root.py")
    assert_holds(
        raw, but=["hits/id", *(f"particles/{name}" for name in ("id", "parent_pdg", "vx", "vy", "vz"))]
    )
    run("spidercube", "reconstruct", "raw.h5", "-o", "reco.h5", "--true-hits")
    assert len(read("reco.h5")["tracks/pt"]) > 2000


HITS = {"event": [4, 4, 4, 9], "layer": [0, 1, 0, 0], "x": [95, 127, 0, 95], "y": [0, 0, 95, 0], "z": [0] * 4}


def test_hits_may_stand_for_their_particles(spidercube):
    def written(ids, **options):
        frame = pandas.DataFrame(HITS | {"particle": ids, "pdg": [211, 211, None, 13]})
        spidercube.write_raw("raw.h5", "cplear", frame, particles=frame, force=True, **options)
        raw = read("raw.h5")
        return [list(raw[name]) for name in ("particles/id", "particles/pdg", "particle_hits/hit")]

    assert written([0, 0, -1, 5]) == written([0, 0, None, 5]) == [[0, 5], [211, 13], [0, 1, 0]]
    assert written([2**63 + 1, 2**63 + 1, 0, 5], zero_is="noise")[0] == [2**63 + 1, 5]
    assert written([3, 3, 0, 5], zero_is="particle") == [[3, 0, 5], [211, 0, 13], [0, 1, 2, 0]]
    with pytest.raises(ValueError, match="zero_is="):
        written([3, 3, 0, 5])
    with pytest.raises(ValueError, match="event 4: `pdg` differs between the rows of particle 3"):
        written([3, 3, 3, 5])


def test_an_event_with_only_particles_is_kept(spidercube):
    particles = {"event": [9, 6, 4], "id": [5, 1, 3], "q": [1, 0, -1]}
    spidercube.write_raw("raw.h5", "cplear", HITS | {"particle": [3, 8, 0, 5]}, particles=particles)
    raw = {name: list(values) for name, values in read("raw.h5").items()}
    assert (raw["events/id"], raw["events/hit_offsets"]) == ([4, 6, 9], [0, 3, 3, 4])
    # No particle is listed as 0, so that is noise. Of particle 8, only its hit is known.
    assert (raw["particles/id"], raw["events/particle_offsets"]) == ([3, 8, 1, 5], [0, 2, 3, 4])
    np.testing.assert_array_equal(raw["particles/charge"], [-1, np.nan, 0, 1])


def test_arrays_that_disagree_are_refused(spidercube):
    lists = {"layer": [[0], [0]], "x": [[95], [0]], "y": [[0], [95]], "z": [[0], [0]], "particle": [[0], [1]]}
    for cause, hits, particles in [
        ("lists of `layer` and `z` differ", lists | {"z": [[0, 0], []]}, None),
        ("only one of `layer` and `z`", lists | {"z": [0, 0]}, None),
        ("is masked", awkward.Array(lists | {"z": [[0], [None]]}), None),
        ("one value for each event", lists | {"event": [[1], []]}, None),
        ("needs a column `particle`", HITS, {"event": [4], "id": [1]}),
        ("none of the columns", lists, {"mass": [[1], [1]]}),
        ("particles are in 1 events, and the hits in 2", lists, {"pdg": [[13]]}),
        ("each a column `event`", lists, {"event": [0, 1], "pdg": [13, 13]}),
        ("`event` differs", lists | {"event": [1, 2]}, {"event": [2, 1], "pdg": [[13], [13]]}),
        ("event 1: a hit is of the particle in row 1", lists, {"pdg": [[13], [13]]}),
    ]:
        with pytest.raises(ValueError, match=cause):
            spidercube.write_raw("raw.h5", "cplear", hits, particles=particles)
        assert not list(Path().glob("*raw*"))


def test_a_simulation_is_the_same_on_any_threads(prefix):
    for threads in 1, 3:
        simulate = ["spidercube", "simulate", "--detector", "cplear", "--events", 100, "-o", f"{threads}.h5"]
        run("env", f"RAYON_NUM_THREADS={threads}", *simulate)
    with h5py.File("1.h5") as one, h5py.File("3.h5") as three:
        assert list(three["events/id"]) == list(range(100))
        for name in "events/hit_offsets", "hits/x", "particles/px":
            np.testing.assert_array_equal(one[name], three[name])

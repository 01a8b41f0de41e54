"""Files in the formats of ACTS's versions, of a made-up geometry in which muons follow exact helices."""

import tomllib
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import run

TESLA, EVENTS, MUONS, STEREO = 2, 3, 12, 0.02
PIXELS, STRIPS, ENDCAP = 8, 13, 9
ERRORS = {PIXELS: [0.015, 0.02], ENDCAP: [0.015, 0.02], STRIPS: [0.03]}
PARTS = ["particle_id_pv", "particle_id_sv", "particle_id_part", "particle_id_gen", "particle_id_subpart"]
MAKE = "import detector acts/detectors.csv --field 2 --force -o mine.toml"
KNOWN = "--resolution 13=0.03 --resolution 0.015,0.02 --radiation-lengths 0"
IMPORT = "import acts acts --detector mine.toml --force -o raw.h5"


def spidercube(line, status=0):
    return run("spidercube", *line.split(), status=status).stderr


def surfaces():
    """Barrels of pixels and of double-sided strips, and discs of trapezoids. Axes point either way."""
    rows = [(5, 2, 0, [0, 0, 0], [1, 0, 0], [0, 1, 0], 1, [20, 900, 3.14, 0])]
    rows.append((5, 3, 0, [0, 0, 0], [1, 0, 0], [0, 1, 0], 1, [25, 900, 3.14, 0]))
    barrels = [(PIXELS, r, 150, [0]) for r in (40, 80, 120, 160)]
    barrels += [(STRIPS, r, 300, [-STEREO, STEREO]) for r in (250, 350)]
    for number, (volume, r, half_z, angles) in enumerate(barrels, 1):
        places = [(phi, z, a) for phi in np.arange(24) * np.pi / 12 for z in (-0.8, 0, 0.8) for a in angles]
        for module, (phi, z, angle) in enumerate(places, 1):
            out, round_ = np.array([np.cos(phi), np.sin(phi), 0]), np.array([-np.sin(phi), np.cos(phi), 0])
            u = np.cos(angle) * round_ + [0, 0, np.sin(angle)]
            v = -np.sin(angle) * round_ + [0, 0, np.cos(angle)]
            centre, half = (r + 100 * angle) * out + [0, 0, z * half_z], [r * 0.131, 0.4 * half_z]
            bounds = [-half[0], -half[1], *half]
            rows.append((volume, 2 * number, module, centre, u * (-1) ** (module // 2), v, 6, bounds))
    for number, z in enumerate((400, 500), 1):
        for module, phi in enumerate(np.arange(24) * np.pi / 12, 1):
            out, sign = np.array([np.cos(phi), np.sin(phi), 0]), (-1) ** module
            bounds = [*[5.2, 26.2][::sign], 80, 0]
            u = [-out[1], out[0], 0]
            rows.append((ENDCAP, 2 * number, module, 120 * out + [0, 0, z], u, sign * out, 7, bounds))
    return pd.DataFrame(
        {"geometry_id": volume << 56 | layer << 36 | module << 8}
        | {"volume_id": volume, "layer_id": layer, "module_id": module, "bounds_type": kind, "module_t": 0.15}
        | {f"c{axis}": centre[at] for at, axis in enumerate("xyz")}
        | {
            f"rot_{axis}{name}": its[at]
            for at, axis in enumerate("xyz")
            for name, its in [("u", u), ("v", v)]
        }
        | {f"bound_param{at}": value for at, value in enumerate([*bounds, -1, -1, -1])}
        for volume, layer, module, centre, u, v, kind, bounds in rows
    )


def frames(modules):
    return [
        modules[[name.format(axis) for axis in "xyz"]].to_numpy() for name in ("c{}", "rot_{}u", "rot_{}v")
    ]


def crossings(modules, pt, phi, slope, charge):
    """The modules that a helix from the origin meets, and its local coordinates on them."""
    (centre, u, v), bend = frames(modules), -charge * 0.299792458e-3 * TESLA / pt
    normal, path = np.cross(u, v), np.linalg.norm(centre, axis=1) / np.hypot(1, slope)
    for _ in range(20):
        turn = phi + bend * path
        point = np.c_[(np.sin(turn) - np.sin(phi)) / bend, (np.cos(phi) - np.cos(turn)) / bend, slope * path]
        miss = ((point - centre) * normal).sum(1)
        path = path - miss / (np.c_[np.cos(turn), np.sin(turn), slope + 0 * turn] * normal).sum(1)
    local = np.c_[((point - centre) * u).sum(1), ((point - centre) * v).sum(1)]
    p0, p1, p2, p3 = (modules[f"bound_param{at}"].to_numpy() for at in range(4))
    is_rectangle = modules.bounds_type.to_numpy() == 6
    half_u = np.where(is_rectangle, p2, p0 + (p1 - p0) * (local[:, 1] / p2 + 1) / 2)
    inside = (abs(local[:, 0]) < half_u) & (abs(local[:, 1]) < np.where(is_rectangle, p3, p2))
    met = inside & (abs(miss) < 1e-6) & (path > 0) & (path < 500)
    return modules[met].assign(local0=local[met, 0], local1=local[met, 1], tt=path[met])


@pytest.fixture(scope="module")
def tables(prefix):
    """As version 44 and later write them, by their files' names."""
    random, tables = np.random.default_rng(1), {"detectors": surfaces()}
    modules = tables["detectors"].query("module_id > 0")
    for event in range(EVENTS):
        pt, phi = random.uniform(1, 4, MUONS), random.uniform(-np.pi, np.pi, MUONS)
        slope, q = random.uniform(-0.7, 0.7, MUONS), random.choice([-1, 1], MUONS)
        ids = pd.DataFrame({part: range(1, MUONS + 1) if "_part" in part else 1 for part in PARTS})
        particles = ids.assign(particle_type=-13 * q, q=q, vx=0, vy=0, vz=0)
        particles = particles.assign(px=pt * np.cos(phi), py=pt * np.sin(phi), pz=pt * slope)
        each = zip(pt, phi, slope, q, strict=True)
        hits = pd.concat([crossings(modules, *own).assign(**ids.iloc[at]) for at, own in enumerate(each)])
        hits = hits.sort_values("geometry_id").reset_index(drop=True)
        errors = np.array([[*ERRORS[volume], 0][:2] for volume in hits.volume_id])
        local = random.normal(hits[["local0", "local1"]], errors) * (errors > 0)
        measurements = hits[["geometry_id"]].assign(
            measurement_id=hits.index, local_key=np.where(errors[:, 1] > 0, "\x06", "\x02")
        )
        measurements[["local0", "local1", "var_local0", "var_local1"]] = np.c_[local, errors**2]
        own = {"measurements": measurements, "hits": hits[[*PARTS, "tt"]], "particles_simulated": particles}
        own["measurement-simhit-map"] = pd.DataFrame({"measurement_id": hits.index, "hit_id": hits.index})
        tables |= {f"event{event:09}-{stem}": table for stem, table in own.items()}
    return tables


def save(tables, change=lambda table: table, rename=lambda name: name):
    Path("acts").mkdir(exist_ok=True)
    for path in Path("acts").iterdir():
        path.unlink()
    for name, table in tables.items():
        change(table.copy()).to_csv(f"acts/{rename(name)}.csv", index=False)


def read(path="raw.h5"):
    with h5py.File(path) as file:
        groups = (group for group in file.values() if isinstance(group, h5py.Group))
        return {column.name[1:]: column[()] for group in groups for column in group.values()}


@pytest.fixture
def clean(tables):
    save(tables)
    spidercube(f"{MAKE} {KNOWN}")
    assert spidercube(IMPORT) == ""
    return read()


def assert_imports(expected, but=()):
    notes, found = spidercube(IMPORT), read()
    assert found.keys() == expected.keys()
    for name in expected.keys() - set(but):
        np.testing.assert_array_equal(found[name], expected[name], name)
    return notes


def test_a_detector_made_of_the_modules_finds_every_muon(clean):
    spidercube("reconstruct raw.h5 -o reco.h5 --mass muon")
    reco = read("reco.h5")
    assert list(np.diff(reco["events/track_offsets"])) == [MUONS] * EVENTS
    assert len(reco["track_hits/hit_id"]) >= 0.99 * len(clean["hits/id"])
    px, py, pz, charge = (clean[f"particles/{name}"] for name in ("px", "py", "pz", "charge"))
    true = np.lexsort([np.arctan2(py, px), np.arange(len(px)) // MUONS])
    found = np.lexsort([reco["tracks/phi"], reco["tracks/event"]])
    misses = reco["tracks/qop"][found] - (charge / np.sqrt(px**2 + py**2 + pz**2))[true]
    assert 0.6 < np.sqrt(np.mean(misses**2 / reco["tracks/cov"][found, 14])) < 1.4


def test_the_detector_file_has_the_layers_their_sides_and_their_material(tables):
    save(tables)
    notes = spidercube(f"{MAKE} --resolution 13=0.03 --resolution 0.015,0.02 --radiation-lengths 8=0.01")
    assert "volumes 9,13 got 0.02 radiation lengths" in notes
    made = tomllib.loads(Path("mine.toml").read_text())
    layers, passives = pd.DataFrame(made["layer"]), pd.DataFrame(made["passive"])
    assert list(layers["shape"]) == ["cylinder"] * 4 + ["disc"] * 2 + ["cylinder"] * 4
    assert list(layers.r[6:]) == [248, 252, 348, 352] and list(layers.z[4:6]) == [400, 500]
    assert list(layers.stereo) == [0] * 6 + [-STEREO, STEREO] * 2
    assert list(layers.resolution) == [ERRORS[PIXELS]] * 6 + [ERRORS[STRIPS]] * 4
    assert all(module["half_u"] == [5.2, 26.2] for module in layers.modules[4])
    # The beam pipe is the last, and the layer that only guides ACTS's navigation is not there.
    assert (len(passives), passives.r.iloc[-1]) == (9, 20)
    whole = layers.radiation_lengths.sum() + passives.radiation_lengths[:-1].sum()
    assert whole == pytest.approx(4 * 0.01 + 4 * 0.02)
    assert list(layers.radiation_lengths) == pytest.approx([0.15 / 93.7] * 10, rel=1e-3)


def test_older_tables_of_modules_give_the_same_detector(tables):
    def layers(table, options=KNOWN):
        save({"detectors": table})
        spidercube(f"{MAKE} {options}")
        return tomllib.loads(Path("mine.toml").read_text())["layer"]

    table = tables["detectors"]
    expected, is_rectangle = layers(table), table.bounds_type == 6
    assert layers(table.assign(bounds_type=table.bounds_type.replace({6: 7, 7: 8}))) == expected
    as_trackml = table.assign(
        module_minhu=abs(table.bound_param0),
        module_maxhu=table.bound_param2.where(is_rectangle, table.bound_param1),
        module_hv=table.bound_param3.where(is_rectangle, table.bound_param2),
        pitch_u=np.where(table.volume_id == STRIPS, 0.03, 0.015) * 12**0.5,
        pitch_v=np.where(table.volume_id == STRIPS, -1, 0.02 * 12**0.5),
    )
    assert layers(as_trackml.drop(columns="bounds_type")[2:], "--radiation-lengths 0") == expected


def test_what_makes_no_detector_is_refused_with_its_cause(tables):
    table = tables["detectors"]
    for change, options, cause in [
        ({}, "--resolution 8=0.1,0.1", "--resolution 9,13=U,V"),
        ({}, f"{KNOWN} --resolution 7=0.1", "volume 7, which is not one of 8,9,13"),
        ({}, f"{KNOWN} --resolution 13=0.1", "volume 13 twice"),
        ({}, "--resolution 0.1,0", "above 0"),
        ({}, "--resolution 0.1,0.1 --radiation-lengths 2", "1% is 0.01"),
        ({"bounds_type": 11}, KNOWN, "line 4: the module has the bounds_type 11"),
        ({"rot_xu": 5}, KNOWN, "no rotation"),
        ({"module_id": 0}, KNOWN, "no module"),
    ]:
        save({"detectors": table.assign(**change)})
        assert cause in spidercube(f"{MAKE} {options}", 2)
        assert not Path("mine.toml").exists()


@pytest.mark.parametrize(
    ("particles", "hits", "variance"),
    [("particles_initial", "hits", "var_local"), ("particles", "simhits", "varLocal"), (None, "hits", "cov")],
)
def test_files_from_before_version_44_give_the_same(particles, hits, variance, tables, clean):
    def older(table):
        if PARTS[0] in table:
            table["particle_id"] = sum(
                table.pop(part) * 2**at for part, at in zip(PARTS, shifts, strict=True)
            )
        return table.rename(columns={f"var_local{axis}": f"{variance}{axis}" for axis in "01"})

    def renamed(name):
        return name.replace("-hits", f"-{hits}").replace(
            "particles_simulated", particles or "particles_final"
        )

    shifts = [52, 40, 24, 16, 0]
    save(tables, older, renamed)
    if particles:
        assert assert_imports(clean) == ""
    else:
        assert "no momenta" in assert_imports(clean, but=[name for name in clean if "particle" in name])
        assert sorted(read()["particles/id"]) == sorted(clean["particles/id"])
        assert np.isnan(read()["particles/px"]).all()


@pytest.mark.parametrize("variance", [0, -1, None])
@pytest.mark.parametrize("key", ["byte", "number", None])
def test_hits_without_variances_stay_where_they_are(variance, key, tables, clean):
    def without(table):
        if "local_key" in table:
            table = table.assign(var_local0=variance, var_local1=variance)
            table["local_key"] = table.local_key.map({"byte": str, "number": ord, None: lambda _: None}[key])
        return table.dropna(axis="columns")

    save(tables, without)
    notes = assert_imports(clean, but=["hits/sigma_u", "hits/sigma_v"])
    assert f"{len(clean['hits/id'])} measurements lack a variance" in notes
    # A strip's second error comes from its length.
    is_strip, found = clean["hits/layer"] >= 6, read()
    assert not found["hits/sigma_u"].any()
    assert list(found["hits/sigma_v"]) == list(clean["hits/sigma_v"] * is_strip)


@pytest.mark.parametrize("blank", [0, None])
def test_a_strip_is_known_without_its_key(blank, tables, clean):
    def unkeyed(table):
        if "local_key" in table:
            table = table.assign(local_key=6, local1=table.local1.where(table.var_local1 > 0, blank))
        return table

    save(tables, unkeyed)
    assert assert_imports(clean) == ""


def test_the_table_of_modules_may_be_elsewhere(clean):
    Path("acts/detectors.csv").rename("elsewhere.csv")
    assert "--modules" in spidercube(IMPORT, 2)
    spidercube(f"{IMPORT} --modules elsewhere.csv")
    assert list(read()["hits/x"]) == list(clean["hits/x"])
    assert "import detector" in spidercube(
        f"{IMPORT} --modules elsewhere.csv".replace("mine.toml", "trackml --field 2"), 2
    )

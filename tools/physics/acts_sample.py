#!/usr/bin/env python3
"""Simulates events with ACTS, and lets it reconstruct them on one thread.

It needs `pip install pyacts==48.1.0 numpy`.

OUT/            ACTS's standard CSV files, untouched but for any noise: the input of `spidercube import acts`
OUT/reference/  ACTS's own tracks (kf: true hit lists; ckf: found), flat truth and timing.csv. Its
                modules.csv and passive.csv are the geometry to check acts-generic.toml against.
Units: mm, GeV, rad, e, tesla. The same arguments give the same events.
"""

import argparse
import csv
import json
import math
import pathlib
from typing import Any

import acts
import acts.examples as ex
import acts.examples.json as exjson
import acts.json
import numpy as np
from acts.examples import reconstruction as rec
from acts.examples import simulation as sim

Frames = dict[int, tuple[np.ndarray, np.ndarray]]
U, QUIET = acts.UnitConstants, acts.logging.WARNING
PRESETS = {  # pdg, vertices per event, particles per vertex, pT range, events
    "muons": (acts.PdgParticle.eMuon, 1, 4, (0.5, 10.0), 500),
    "busy": (acts.PdgParticle.ePionPlus, 10, 20, (0.3, 5.0), 20),
}
PITCH = {(7, 8, 9): (0.05, 0.05), (12, 13, 14): (0.08, 1.2), (16, 17, 18): (0.12, 10.8)}
PARS = ["d0", "z0", "phi", "theta", "qop", "t"]


def table(path: pathlib.Path, header: list[str], rows: list[list[Any]]) -> None:
    with open(path, "w", newline="") as f:
        w = csv.writer(f, lineterminator="\n")
        w.writerow(header)
        w.writerows([f"{v:.10g}" if isinstance(v, float) else v for v in r] for r in rows)


def barcode(b: Any) -> str:
    return f"{b.vertexPrimary}-{b.vertexSecondary}-{b.particle}-{b.generation}-{b.subParticle}"


def material(geo: Any, out: pathlib.Path) -> dict[tuple[int, int, int], list[float]]:
    """Write the passive surfaces; return (volume, layer, module) -> X0, L0 of the sensitive ones."""
    exjson.JsonMaterialWriter(
        level=QUIET,
        fileName=str(out / "material"),
        writeFormat=exjson.JsonFormat.Json,
        converterCfg=acts.json.MaterialMapJsonConverter.Config(),
    ).write(geo)
    entries = json.loads((out / "material.json").read_text())["Surfaces"]["entries"]
    (out / "material.json").unlink()  # 42 MB
    active, rows = {}, []
    for e in entries:
        v = e["value"]
        slab = v["material"]["data"][0][0]
        if "sensitive" in e:
            active[e["volume"], e["layer"], e["sensitive"]] = slab["material"][:2]
        elif e.get("layer", 0) % 2 == 0:  # odd layers are navigation-only copies, never crossed
            b, z = v["bounds"]["values"], (v["transform"]["translation"] or [0.0] * 3)[2]
            box = [b[0], b[0], z - b[1], z + b[1]] if v["type"] == "CylinderSurface" else [b[0], b[1], z, z]
            rows.append(
                [
                    e["volume"],
                    e.get("layer", 0),
                    e.get("approach", 0),
                    v["type"],
                    *box,
                    slab["thickness"],
                    *slab["material"][:4],
                ]
            )
    table(
        out / "passive.csv",
        [
            "volume_id",
            "layer_id",
            "approach",
            "type",
            "rmin",
            "rmax",
            "zmin",
            "zmax",
            "thickness",
            "X0",
            "L0",
            "A",
            "Z",
        ],
        rows,
    )
    return active


def modules(geo: Any, out: pathlib.Path) -> Frames:
    """Write the module table; return geometry id -> (centre, rotation)."""
    active = material(geo, out)
    ctx, frames, rows = acts.GeometryContext.dangerouslyDefaultConstruct(), {}, []
    for gid, s in sorted(geo.geoIdSurfaceMap().items(), key=lambda kv: kv[0].value):
        if not gid.sensitive:
            continue
        t = s.localToGlobalTransform(ctx)
        c = np.array([t.translation[i] for i in range(3)])
        r = np.array([[t.rotation[i, j] for j in range(3)] for i in range(3)])
        frames[gid.value] = c, r
        rows.append(
            [
                gid.value,
                gid.volume,
                gid.layer,
                gid.sensitive,
                *c,
                *r.flat,
                s.thickness,
                *active[gid.volume, gid.layer, gid.sensitive],
            ]
        )
    table(
        out / "modules.csv",
        ["geometry_id", "volume_id", "layer_id", "module_id", "cx", "cy", "cz"]
        + [f"rot_{a}{b}" for a in "xyz" for b in "uvw"]
        + ["thickness", "X0", "L0"],
        rows,
    )
    return frames


class Flat(ex.IAlgorithm):
    """Hits in global coordinates, particles, and both track sets with full covariance."""

    def __init__(self, frames: Frames, out: pathlib.Path) -> None:
        ex.IAlgorithm.__init__(self, "Flat", QUIET)
        self.frames, self.out, self.h = frames, out, {}
        for key, kind in {
            "measurements": ex.MeasurementContainer,
            "particles_simulated": ex.SimParticleContainer,
            "measurement_particles_map": ex.MeasurementParticlesMap,
            "kf_tracks": ex.ConstTrackContainer,
            "ambi_tracks": ex.ConstTrackContainer,
        }.items():
            self.h[key] = ex.ReadDataHandle(self, kind, key)
            self.h[key].initialize(key)

    def execute(self, ctx: Any) -> Any:
        def get(key: str) -> Any:
            return self.h[key](ctx.eventStore)

        def name(stem: str) -> pathlib.Path:
            return self.out / f"event{ctx.eventNumber:09d}-{stem}.csv"

        owner, rows = get("measurement_particles_map"), []
        for m in get("measurements"):
            g, p, v = m.geometryId, m.fullParameters, m.fullCovariance
            c, r = self.frames[g.value]
            rows.append(
                [
                    m.index,
                    g.value,
                    g.volume,
                    g.layer,
                    g.sensitive,
                    *(c + r @ [p[0], p[1], 0.0]),
                    p[0],
                    p[1],
                    math.sqrt(v[0, 0]),
                    math.sqrt(v[1, 1]),
                    " ".join(map(barcode, owner.valuesFor(m.index))),
                ]
            )
        table(
            name("hits"),
            [
                "hit_id",
                "geometry_id",
                "volume_id",
                "layer_id",
                "module_id",
                "x",
                "y",
                "z",
                "u",
                "v",
                "sigma_u",
                "sigma_v",
                "particle_id",
            ],
            rows,
        )
        table(
            name("particles"),
            ["particle_id", "pdg", "q", "m", "vx", "vy", "vz", "px", "py", "pz", "nhits", "path_x0"],
            [
                [
                    barcode(p.particleId),
                    int(p.pdg),
                    p.charge,
                    p.mass,
                    *(p.position[i] for i in range(3)),
                    *(p.momentum[i] for i in range(3)),
                    p.numberOfHits,
                    p.pathInX0,
                ]
                for p in get("particles_simulated")
            ],
        )
        upper = [(i, j) for i in range(6) for j in range(i, 6)]
        for key, stem in (("kf_tracks", "kf"), ("ambi_tracks", "ckf")):
            rows = []
            for t in get(key):
                if not t.hasReferenceSurface:
                    continue
                hits = [
                    ex.IndexSourceLink.fromSourceLink(s.uncalibratedSourceLink).index()
                    for s in t.trackStatesReversed
                    if s.typeFlags.isMeasurement
                ][::-1]
                p, v = t.parameters, t.covariance
                rows.append(
                    [
                        t.index,
                        *(p[i] for i in range(6)),
                        *(v[i, j] for i, j in upper),
                        t.chi2,
                        t.nDoF,
                        t.nHoles,
                        t.nOutliers,
                        " ".join(map(str, hits)),
                    ]
                )
            table(
                name(stem),
                [
                    "track_id",
                    *PARS,
                    *(f"cov_{PARS[i]}_{PARS[j]}" for i, j in upper),
                    "chi2",
                    "ndf",
                    "holes",
                    "outliers",
                    "hit_ids",
                ],
                rows,
            )
        return ex.ProcessCode.SUCCESS


class Noise(ex.IAlgorithm):
    """Copies the measurements and adds noise, with a layer, a module and a place on it drawn for each hit."""

    def __init__(self, geo: Any, share: float, seed: int) -> None:
        ex.IAlgorithm.__init__(self, "Noise", QUIET)
        self.share, self.random = share, np.random.default_rng(seed)
        layers: dict[tuple[int, int], list[Any]] = {}
        for gid, surface in sorted(geo.geoIdSurfaceMap().items(), key=lambda kv: kv[0].value):
            if gid.sensitive:
                layers.setdefault((gid.volume, gid.layer), []).append(surface)
        self.layers = list(layers.values())
        self.rows: dict[int, list[list[object]]] = {}
        self.clean = ex.ReadDataHandle(self, ex.MeasurementContainer, "measurements")
        self.clean.initialize("measurements")
        self.noisy = ex.WriteDataHandle(self, ex.MeasurementContainer, "noisy_measurements")
        self.noisy.initialize("noisy_measurements")

    def execute(self, ctx: Any) -> Any:
        clean, noisy = self.clean(ctx.eventStore), ex.MeasurementContainer()
        for m in clean:
            p, v = m.fullParameters, m.fullCovariance
            noisy.emplaceMeasurement(m.geometryId, [0, 1], [p[0], p[1]], [v[0, 0], v[1, 1]])
        rows = self.rows[ctx.eventNumber] = []
        for _ in range(round(self.share * len(clean))):
            layer = self.layers[self.random.integers(len(self.layers))]
            surface = layer[self.random.integers(len(layer))]
            gid, bounds = surface.geometryId, surface.bounds.values()
            # A rectangle gives its corners, and a trapezoid its two half widths and its half length.
            half = bounds[2:4] if bounds[0] < 0 else [min(bounds[:2]), bounds[2]]
            local = [self.random.uniform(-size, size) for size in half]
            variances = [p * p / 12 for vols, pitch in PITCH.items() if gid.volume in vols for p in pitch]
            number = noisy.emplaceMeasurement(gid, [0, 1], local, variances).index
            rows.append([number, gid.value, "\x06", *local, 0, 0, 0, *variances, 0, 0, 0, 0, 0, 0])
        self.noisy(ctx, noisy)
        return ex.ProcessCode.SUCCESS

    def append_to(self, folder: pathlib.Path) -> None:
        for event, rows in self.rows.items():
            with (folder / f"event{event:09d}-measurements.csv").open("a") as file:
                csv.writer(file, lineterminator="\n").writerows(rows)


class AllNoisy(ex.IAlgorithm):
    """Hands all of Noise's measurements to the track finder."""

    def __init__(self, key: str) -> None:
        ex.IAlgorithm.__init__(self, "AllNoisy", QUIET)
        self.noisy = ex.ReadDataHandle(self, ex.MeasurementContainer, "noisy_measurements")
        self.noisy.initialize("noisy_measurements")
        self.subset = ex.WriteDataHandle(self, ex.MeasurementSubset, key)
        self.subset.initialize(key)

    def execute(self, ctx: Any) -> Any:
        noisy = self.noisy(ctx.eventStore)
        self.subset(ctx, ex.MeasurementSubset(noisy, range(len(noisy))))
        return ex.ProcessCode.SUCCESS


def main() -> None:
    ap = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    ap.add_argument("preset", choices=PRESETS)
    ap.add_argument("out", type=pathlib.Path)
    ap.add_argument("--seed", type=int, default=1)
    ap.add_argument("--events", type=int)
    ap.add_argument("--field", type=float, default=2.0, help="Bz in tesla")
    ap.add_argument("--vertices", type=int, help="per event")
    ap.add_argument("--pt", type=float, nargs=2, metavar=("MIN", "MAX"))
    ap.add_argument("--noise", type=float, default=0.0, help="noise hits for each true one")
    ap.add_argument(
        "--reverse-filter",
        action="store_true",
        help="fit the true hits with a second, inward filter: slower, but better for tracks above 10 GeV",
    )
    a = ap.parse_args()
    pdg, nvtx, ntrk, pt, events = PRESETS[a.preset]
    nvtx, pt = a.vertices or nvtx, a.pt or pt
    out, std = a.out / "reference", a.out
    out.mkdir(parents=True, exist_ok=True)
    (out / "sample.json").write_text(json.dumps({"preset": a.preset, "seed": a.seed, "field": a.field}))

    smear = [
        {
            "volume": v,
            "value": {
                "smearing": [
                    {"index": i, "mean": 0.0, "stddev": p / math.sqrt(12), "type": "Gauss"}
                    for i, p in enumerate(pitch)
                ]
            },
        }
        for vols, pitch in PITCH.items()
        for v in vols
    ]
    (out / "smearing.json").write_text(
        json.dumps(
            {
                "acts-geometry-hierarchy-map": {
                    "format-version": 0,
                    "value-identifier": "digitization-configuration",
                },
                "entries": smear,
            }
        )
    )
    (out / "seed-layers.json").write_text(json.dumps([{"volume": v} for v in (7, 8, 9)]))

    detector = ex.GenericDetector(logLevel=QUIET)
    geo, field = detector.trackingGeometry(), acts.ConstantBField(acts.Vector3(0, 0, a.field * U.T))
    rnd = ex.RandomNumbers(seed=a.seed)
    s = ex.Sequencer(
        events=a.events or events, numThreads=1, trackFpes=False, logLevel=QUIET, outputDir=str(out)
    )

    beam = ex.GaussianVertexGenerator(
        mean=acts.Vector4(0, 0, 0, 0), stddev=acts.Vector4(0.015, 0.015, 55.0, 0)
    )
    sim.addParticleGun(
        s,
        sim.MomentumConfig(*pt, transverse=True),
        sim.EtaConfig(-2.5, 2.5, uniform=True),
        sim.ParticleConfig(ntrk, pdg, randomizeCharge=True),
        multiplicity=nvtx,
        vtxGen=beam,
        rnd=rnd,
    )
    sim.addFatras(s, geo, field, rnd=rnd, pMin=0.1, outputDirCsv=std)  # the default drops p < 0.5 GeV
    sim.addDigitization(s, geo, field, out / "smearing.json", rnd=rnd, outputDirCsv=std)
    sim.addDigiParticleSelection(s, sim.ParticleSelectorConfig(measurements=(7, None), removeNeutral=True))
    mass = acts.ParticleHypothesis.muon if a.preset == "muons" else acts.ParticleHypothesis.pion
    prior = {
        "initialSigmas": [1.0, 1.0, U.degree, U.degree, 0.0, U.ns],
        "initialSigmaQoverPt": 0.1,
        "initialSigmaPtRel": 0.1,
        "particleHypothesis": mass,
    }

    # (1) Kalman fit of the true hit lists, started from smeared truth with a weak prior
    rec.addSeeding(
        s,
        geo,
        field,
        seedingAlgorithm=rec.SeedingAlgorithm.TruthSmeared,
        rnd=rnd,
        initialVarInflation=[100.0] * 6,
        **prior,
    )
    rec.addKalmanTracks(s, geo, field, reverseFilteringMomThreshold=math.inf if a.reverse_filter else 0.0)

    # (2) pixel triplets -> CKF -> greedy ambiguity resolution -> adaptive multi-vertex finder
    P = "f_"
    noise = Noise(geo, a.noise, a.seed)
    if a.noise:
        s.addAlgorithm(noise)
        s.addAlgorithm(AllNoisy(P + "measurement_subset"))
    else:
        s.addWhiteboardAlias(P + "measurement_subset", "measurement_subset")
    rec.addSeeding(
        s,
        geo,
        field,
        rec.SeedFinderConfigArg(
            r=(None, 200.0),
            z=(-2000.0, 2000.0),
            deltaR=(1.0, 300.0),
            collisionRegion=(-250.0, 250.0),
            maxSeedsPerSpM=1,
            sigmaScattering=5,
            radLengthPerSeed=0.1,
            minPt=0.8 * pt[0],
            impactMax=3.0,
        ),
        rec.SeedFinderOptionsArg(bFieldInZ=abs(a.field) * U.T),
        geoSelectionConfigFile=out / "seed-layers.json",
        prefix=P,
        **prior,
    )
    rec.addCKFTracks(
        s,
        geo,
        field,
        rec.TrackSelectorConfig(
            pt=(0.8 * pt[0], None),
            absEta=(None, 3.0),
            loc0=(-4.0, 4.0),
            nMeasurementsMin=7,
            maxHoles=2,
            maxOutliers=2,
        ),
        rec.CkfConfig(numMeasurementsCutOff=2, seedDeduplication=True, stayOnSeed=True),
        prefix=P,
    )
    rec.addAmbiguityResolution(s, rec.AmbiguityResolutionConfig(3, 7, 1000000), prefix=P)
    s.addWhiteboardAlias("ambi_tracks", P + "ambi_tracks")
    rec.addVertexFitting(
        s, field, tracks=P + "ambi_tracks", vertexFinder=rec.VertexFinder.AMVF, outputDirCsv=std
    )

    s.addWriter(
        ex.CsvTrackingGeometryWriter(
            level=QUIET, trackingGeometry=geo, outputDir=str(std), writePerEvent=False
        )
    )
    s.addAlgorithm(Flat(modules(geo, out), out))
    s.run()
    noise.append_to(std)


if __name__ == "__main__":
    main()

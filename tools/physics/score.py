#!/usr/bin/env python3
"""Scores a result against the truth, and prints JSON. It needs `pip install h5py numpy pandas`.

score.py acts RECO.h5 SAMPLE_DIR     tracks and vertices beside ACTS's, on a sample of acts_sample.py
score.py geant4 RECO.h5 HITS.csv     tracks, vertices and V0s, on a `cplear` or `silicon` sample of g4hits
score.py planes RECO.h5 HITS.csv     tracks and q/p, on a `forward` or `telescope` sample of g4hits
score.py raw RECO.h5 RAW.h5          tracks against the truth in a raw file
score.py trackml RECO.h5 TRUTH.csv   the challenge's score of the event in the truth file's name

The rules are those of `spidercube report`. A track finds a particle if they share more than half of each
other's hits; a further such track is a duplicate, and any other is fake. A particle is findable with
--findable hits, which `spidercube detector FILE` gives. Of a Geant4 particle, only the hits count up to where
it turns back.
"""

import argparse
import json
import re
import tomllib
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

Scores = dict[str, Any]
PARAMETERS = ["d0", "z0", "phi", "theta", "qop"]
PARTICLE = ["event", "particle_id"]
GEV_PER_TESLA_MM = 0.299792458e-3
VERTEX_WINDOW_MM = 0.2
ETA_BINS = [0, 1, 1.5, 2, 2.5, 3, 3.5, 5]
SPECIES = {"electron": 11, "muon": 13, "pion": 211, "kaon": 321, "proton": 2212}
# The parent's code, its mass, the half width of its window, and the datasets of its masses.
V0S = {
    "k0s": (310, 0.497611, 0.030, ["mass"]),
    "lambda": (3122, 1.115683, 0.010, ["mass_lambda", "mass_antilambda"]),
}


def read_group(path: Path, name: str, variances: list[str]) -> pd.DataFrame:
    """Its columns, with `cov_A_A` for each of the `variances`."""
    with h5py.File(path) as file:
        columns = {key: its[:] for key, its in file[name].items() if its.ndim == 1 and "offsets" not in key}
        for at, key in enumerate(variances):
            columns[f"cov_{key}_{key}"] = file[name]["cov"][:, at * (at + 3) // 2]
    table = pd.DataFrame(columns)
    return table.astype(dict.fromkeys(table.select_dtypes("uint64").columns, np.int64))


def read_tracks(path: Path) -> pd.DataFrame:
    with h5py.File(path) as file:
        offsets, ids = (
            file["tracks/hit_offsets"][:].astype(int),
            file["track_hits/hit_id"][:].astype(np.int64),
        )
    return read_group(path, "tracks", PARAMETERS).assign(hits=np.split(ids, offsets[1:-1]))


def read_events(folder: Path, stem: str) -> pd.DataFrame:
    files = sorted(folder.glob(f"event*-{stem}.csv"))
    return pd.concat([pd.read_csv(f).assign(event=int(f.name[5:14])) for f in files], ignore_index=True)


def wrap(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def core_width(values: np.ndarray) -> float:
    return float(np.diff(np.percentile(values, [15.865, 84.135]))[0] / 2)


def true_perigee(p: pd.DataFrame, field: float) -> pd.DataFrame:
    pt, phi = np.hypot(p.px, p.py), np.arctan2(p.py, p.px)
    radius = pt / (GEV_PER_TESLA_MM * field * p.q)  # positive for a clockwise turn
    cx, cy, sign = p.vx + radius * np.sin(phi), p.vy - radius * np.cos(phi), np.sign(radius)
    phi0 = np.arctan2(cx * sign, -cy * sign)
    return pd.DataFrame(
        {
            "d0": radius - sign * np.hypot(cx, cy),
            "z0": p.vz - wrap(phi0 - phi) * radius * p.pz / pt,
            "phi": phi0,
            "theta": np.arctan2(pt, p.pz),
            "qop": p.q / np.hypot(pt, p.pz),
        }
    )


def links_of(tracks: pd.DataFrame) -> pd.DataFrame:
    """A row for each hit of each track."""
    links = tracks[["event", "hits"]].explode("hits").rename_axis("track").reset_index()
    return links.assign(hit_id=links.pop("hits").astype(np.int64))


def match(links: pd.DataFrame, hits: pd.DataFrame) -> pd.DataFrame:
    """The tracks that share more than half of the hits of both with a particle, each with that particle."""
    shared = links.merge(hits[[*PARTICLE, "hit_id"]]).groupby(["track", *PARTICLE]).size()
    pairs = shared.reset_index(name="shared").join(hits.groupby(PARTICLE).size().rename("size"), on=PARTICLE)
    return pairs[2 * pairs.shared > np.maximum(pairs["size"], pairs.track.map(links.track.value_counts()))]


def findable(hits: pd.DataFrame, fewest_hits: int) -> pd.Index:
    sizes = hits.groupby(PARTICLE).size()
    return sizes.index[sizes >= fewest_hits]


def judge_finding(tracks: pd.DataFrame, hits: pd.DataFrame, wanted: pd.Index) -> tuple[Scores, pd.Series]:
    """Gives the track of each particle that is found too."""
    pairs = match(links_of(tracks), hits)
    found = pairs.drop_duplicates(PARTICLE).set_index(PARTICLE).track
    scores = {
        "tracks": len(tracks),
        "findable": len(wanted),
        "efficiency": float(wanted.isin(found.index).mean()),
        "fake_rate": 1 - len(pairs) / len(tracks),
        "duplicate_rate": (len(pairs) - len(found)) / len(tracks),
        "hits_per_track": float(tracks.hits.map(len).mean()),
    }
    return scores, found


def judge_fits(fitted: pd.DataFrame, true: pd.DataFrame) -> Scores:
    result = {}
    for name in PARAMETERS:
        residual = fitted[name].values - true[name].values
        residual = wrap(residual) if name == "phi" else residual
        pull = residual / np.sqrt(fitted[f"cov_{name}_{name}"].values)
        result[name] = {
            "resolution": core_width(residual),
            "pull_median": float(np.median(pull)),
            "pull_width": core_width(pull),
            "beyond_5_sigma": float((abs(pull) > 5).mean()),
        }
    return result


def judge_vertices(found: pd.DataFrame, particles: pd.DataFrame, window: float) -> Scores:
    """Pairs true and found vertices one to one, the nearest in z first."""
    true = particles.drop_duplicates(["event", "vz"])[["event", "vx", "vy", "vz"]].reset_index(drop=True)
    pairs = true.reset_index(names="true").merge(found.reset_index(names="found"), on="event")
    pairs = pairs.assign(miss=(pairs.z - pairs.vz).abs()).query("miss < @window").sort_values("miss")
    taken, rows = set(), []
    for row, *ends in pairs[["true", "found"]].itertuples():
        if taken.isdisjoint(enumerate(ends)):
            taken.update(enumerate(ends))
            rows.append(row)
    pairs = pairs.loc[rows]
    result = {
        "true": len(true),
        "efficiency": len(pairs) / len(true),
        "purity": len(pairs) / max(len(found), 1),
    }
    for axis in "xyz" if len(pairs) else "":
        miss = pairs[axis] - pairs[f"v{axis}"]
        result[axis] = {"bias": miss.median(), "resolution": core_width(miss)}
        if (variance := pairs.get(f"cov_{axis}_{axis}")) is not None:
            result[axis]["pull_width"] = core_width(miss / np.sqrt(variance))
    return result


def judge_v0s(v0s: pd.DataFrame, particles: pd.DataFrame, wanted: pd.Index, found: pd.Series) -> Scores:
    """A decay is findable if both its daughters are. Purity is of the pairs in the window around its mass."""
    result = {}
    for name, (code, mass, window, columns) in V0S.items():
        daughters = particles[(particles.parent_pdg.abs() == code) & (particles.process == "Decay")]
        daughters = daughters[daughters.pdg.abs().isin([SPECIES["pion"], SPECIES["proton"]])]
        daughters = daughters.assign(track=found, findable=daughters.index.isin(wanted)).reset_index()
        decays = daughters[daughters.q > 0].merge(daughters[daughters.q < 0], on=["event", "parent"])
        counted = decays[decays.findable_x & decays.findable_y]
        if len(counted) < 10:
            continue
        pairs = pd.MultiIndex.from_frame(v0s[["positive_track", "negative_track"]].astype(float))
        is_true, is_counted = (
            pairs.isin(its.set_index(["track_x", "track_y"]).index) for its in (decays, counted)
        )
        offsets = v0s[columns].values - mass
        offset = offsets[np.arange(len(v0s)), abs(offsets).argmin(axis=1)]
        result[name] = {
            "findable": len(counted),
            "efficiency": is_counted.sum() / len(counted),
            "purity": is_true[abs(offset) < window].mean(),
            "peak": mass + np.median(offset[is_counted]),
            "width": core_width(offset[is_counted]),
        }
    return result


def score_acts(reco: Path, sample: Path, options: argparse.Namespace) -> Scores:
    reference = sample / "reference"
    hits, particles = read_events(reference, "hits"), read_events(reference, "particles")
    field = json.loads((reference / "sample.json").read_text())["field"]
    truth = true_perigee(particles.set_index(PARTICLE), field)

    def judge(tracks: pd.DataFrame) -> Scores:
        scores, found = judge_finding(tracks, hits, findable(hits, options.findable))
        return scores | judge_fits(tracks.iloc[found], truth.loc[found.index])

    result = {"ours": judge(read_tracks(reco))}
    for kind in "kf", "ckf":
        tracks = read_events(reference, kind)
        tracks["hits"] = [list(map(int, ids.split())) for ids in tracks.hit_ids]
        result[f"acts_{kind}"] = judge(tracks)
    # ACTS's fit of the true hits is not always its best; see --reverse-filter of acts_sample.py.
    best = {
        name: min(result[f"acts_{kind}"][name]["resolution"] for kind in ("kf", "ckf")) for name in PARAMETERS
    }
    result["resolution_over_acts"] = {name: result["ours"][name]["resolution"] / best[name] for name in best}
    theirs = read_events(sample, "vertices")[["event", "x", "y", "z"]]
    for name, vertices in (
        ("acts_vertices", theirs),
        ("our_vertices", read_group(reco, "vertices", list("xyz"))),
    ):
        result[name] = judge_vertices(vertices, particles, VERTEX_WINDOW_MM)
    return result


def read_geant4(sample: Path) -> pd.DataFrame:
    """The hits of particles, each one's in the order of time."""
    hits = pd.read_csv(sample, comment="#").rename(columns={"particle": "particle_id", "charge": "q"})
    hits["hit_id"] = hits.groupby("event").cumcount()
    return hits[hits.particle_id >= 0].sort_values([*PARTICLE, "time"])


def score_planes(reco: Path, sample: Path, options: argparse.Namespace) -> Scores:
    """Of the primaries. Electrons, which radiate, are left out of q/p."""
    hits, tracks = read_geant4(sample), read_tracks(reco)
    result, found = judge_finding(tracks, hits, findable(hits[hits.parent == 0], options.findable))
    true = hits.groupby(PARTICLE).first().join(found, how="inner").query("parent == 0 and abs(pdg) != 11")
    if len(true):
        fitted, qop = tracks.iloc[true.track], (true.q / np.sqrt(true.px**2 + true.py**2 + true.pz**2)).values
        result["qop_resolution"] = core_width(fitted.qop.values / qop - 1)
        result["qop_pull_width"] = core_width((fitted.qop.values - qop) / np.sqrt(fitted.cov_qop_qop.values))
    return result


def score_geant4(reco: Path, sample: Path, options: argparse.Namespace) -> Scores:
    hits = read_geant4(sample)
    particles = hits.groupby(PARTICLE).first()
    turns_back = hits.assign(r=np.hypot(hits.x, hits.y)).groupby(PARTICLE).r.diff() < 0.01
    first_legs = hits[~turns_back.groupby([hits.event, hits.particle_id]).cummax()]
    wanted = findable(first_legs, options.findable)
    wanted = wanted[np.hypot(particles.px, particles.py)[wanted] > options.min_pt]
    with h5py.File(reco) as file:
        field = tomllib.loads(file["detector"][:].tobytes().decode())["field"]["bz"]
        species = file.attrs["mass"].split(",")[0]

    tracks = read_tracks(reco)
    result, found = judge_finding(tracks, first_legs, wanted)
    # Most fakes by the rule are pieces of a particle's path, and not chance.
    votes = links_of(tracks).merge(hits[[*PARTICLE, "hit_id"]]).groupby(["track", "particle_id"]).size()
    result["chance_rate"] = 1 - (2 * votes.groupby("track").max()).gt(tracks.hits.map(len)).mean()
    primaries = particles[particles.parent == 0]
    own = found[
        found.index.isin(primaries.index[primaries.pdg.abs() == SPECIES[species]].intersection(wanted))
    ]
    result[f"primary {species}s"] = judge_fits(
        tracks.iloc[own], true_perigee(particles.loc[own.index], field)
    )
    with_tracks = (
        primaries[primaries.index.isin(wanted)].reset_index().groupby("event").filter(lambda p: len(p) > 1)
    )
    vertices = read_group(reco, "vertices", list("xyz"))
    result["vertices"] = judge_vertices(vertices[vertices.event.isin(with_tracks.event)], with_tracks, np.inf)
    return result | judge_v0s(read_group(reco, "v0s", []), particles, wanted, found)


def score_raw(reco: Path, raw: Path, options: argparse.Namespace) -> Scores:
    with h5py.File(raw) as file:
        per_event = np.diff(file["events/particle_offsets"][:].astype(int))
        sizes = np.diff(file["particles/hit_offsets"][:].astype(int))
        particles = np.repeat(np.arange(len(sizes)), sizes)
        events = np.repeat(np.arange(len(per_event)), per_event)[particles]
        rows = file["events/hit_offsets"][:].astype(int)[events] + file["particle_hits/hit"][:]
        columns = {"event": file["events/id"][:][events], "hit_id": file["hits/id"][:][rows]}
    hits = pd.DataFrame(columns).astype(np.int64).assign(particle_id=particles)
    return judge_finding(read_tracks(reco), hits, findable(hits, options.findable))[0]


def score_trackml(reco: Path, truth_file: Path, options: argparse.Namespace) -> Scores:
    """Only hits that the truth file lists count. A hit on several tracks stays with the first."""
    event = int(re.search(r"event(\d+)", truth_file.name)[1])
    tracks, truth = read_tracks(reco).query("event == @event"), pd.read_csv(truth_file).assign(event=event)
    links = links_of(tracks)
    counted = links.drop_duplicates("hit_id").query("hit_id in @truth.hit_id")
    pairs = match(counted, truth)
    particles = pd.read_csv(truth_file.with_name(re.sub(r"-\w+", "-particles", truth_file.name)))
    matched = pairs[["track", "particle_id"]].merge(particles).join(tracks, on="track")
    return {
        "tracks": len(tracks),
        "score": float(counted.merge(truth).merge(pairs).weight.sum() / truth.weight.sum()),
        "hits_per_track": len(links) / len(tracks),
        "q_over_pt": judge_curvature(matched[matched.nhits >= options.findable]),
    }


def judge_curvature(matched: pd.DataFrame) -> Scores:
    """The relative error of q/pT by |eta|, for particles from the beam line."""
    p = matched[np.hypot(matched.vx, matched.vy) < 0.1]
    pt = np.hypot(p.px, p.py)
    errors = p.qop / np.sin(p.theta) * pt * p.q - 1
    bins = errors.groupby(pd.cut(np.arcsinh(p.pz / pt).abs(), ETA_BINS), observed=True)
    return {str(eta): {"tracks": len(e), "bias": e.median(), "resolution": core_width(e)} for eta, e in bins}


if __name__ == "__main__":
    scorers = {
        "acts": score_acts,
        "geant4": score_geant4,
        "planes": score_planes,
        "raw": score_raw,
        "trackml": score_trackml,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=scorers)
    parser.add_argument("reco", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--findable", type=int, default=7, metavar="HITS", help="7 by default")
    parser.add_argument(
        "--min-pt", type=float, default=0, metavar="GEV", help="for the efficiencies of geant4"
    )
    args = parser.parse_args()
    print(json.dumps(scorers[args.kind](args.reco, args.truth, args), indent=1))

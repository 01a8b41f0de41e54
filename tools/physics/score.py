#!/usr/bin/env python3
"""Scores a result against the truth, and prints JSON. It needs `pip install h5py numpy pandas`.

score.py acts RECO.h5 SAMPLE_DIR     tracks and vertices beside ACTS's, on a sample of acts_sample.py
score.py trackml RECO.h5 TRUTH.csv   the challenge's score of the event in the truth file's name
score.py raw RECO.h5 RAW.h5          tracks and K0S against the truth in a raw file

For `raw`, a particle counts with six hits, four of them beyond layers 0 and 1, which in CPLEAR
are the proportional chambers. Any other detector is scored by the same rule.
"""

import argparse
import json
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

Scores = dict[str, Any]
PARAMETERS = ["d0", "z0", "phi", "theta", "qop"]
DIAGONAL = [0, 2, 5, 9, 14]  # of a 5x5 lower triangle stored row by row
GEV_PER_TESLA_MM = 0.299792458e-3
FINDABLE_HITS = 7
VERTEX_WINDOW_MM = 0.2
ETA_BINS = [0, 1, 1.5, 2, 2.5, 3, 3.5, 5]
K0S = 310
RAW_HITS, RAW_OUTER_HITS, RAW_FIRST_OUTER_LAYER = 6, 4, 2


def read_tracks(path: Path) -> pd.DataFrame:
    with h5py.File(path) as file:
        group = file["tracks"]
        tracks = pd.DataFrame({name: group[name][:] for name in ["event", *PARAMETERS]})
        covariance = group["cov"][:]
        for name, column in zip(PARAMETERS, DIAGONAL, strict=False):
            tracks[f"cov_{name}_{name}"] = covariance[:, column]
        offsets, ids = group["hit_offsets"][:], file["track_hits/hit_id"][:].astype(np.int64)
    tracks["hits"] = [ids[a:b] for a, b in pairwise(offsets)]
    return tracks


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


def judge_tracks(tracks: pd.DataFrame, hits: pd.DataFrame, truth: pd.DataFrame) -> Scores:
    """A track is true if it and one particle share more than half of each other's hits."""
    owner = dict(
        zip(
            zip(hits.event, hits.hit_id, strict=False),
            zip(hits.event, hits.particle_id, strict=False),
            strict=False,
        )
    )
    size = Counter(owner.values())
    matched, fakes = {}, 0
    for row, (event, ids) in enumerate(zip(tracks.event, tracks.hits, strict=False)):
        particle, shared = Counter(owner[event, i] for i in ids).most_common(1)[0]
        if 2 * shared > max(len(ids), size[particle]):
            matched.setdefault(particle, row)
        else:
            fakes += 1
    findable = {particle for particle, n in size.items() if n >= FINDABLE_HITS}
    result = {
        "tracks": len(tracks),
        "efficiency": len(findable & matched.keys()) / len(findable),
        "fake_rate": fakes / len(tracks),
        "duplicate_rate": 1 - (fakes + len(matched)) / len(tracks),
    }
    fitted, true = tracks.iloc[list(matched.values())], truth.loc[list(matched)]
    for name in PARAMETERS:
        residual = fitted[name].values - true[name].values
        residual = wrap(residual) if name == "phi" else residual
        pull = residual / np.sqrt(fitted[f"cov_{name}_{name}"].values)
        result[name] = {
            "resolution": core_width(residual),
            "pull_median": float(np.median(pull)),
            "pull_width": core_width(pull),
        }
    return result


def judge_vertices(found: pd.DataFrame, particles: pd.DataFrame) -> Scores:
    true = particles[["event", "vz"]].drop_duplicates()
    pairs = true.merge(found[["event", "z"]], on="event").assign(miss=lambda p: p.z - p.vz)
    nearest = pairs.loc[pairs.miss.abs().groupby([pairs.event, pairs.vz]).idxmin()].miss
    nearest = nearest[nearest.abs() < VERTEX_WINDOW_MM]
    return {
        "found": len(found),
        "true": len(true),
        "efficiency": len(nearest) / len(true),
        "z_resolution": core_width(nearest) if len(nearest) else None,
    }


def score_acts(reco: Path, sample: Path) -> Scores:
    reference = sample / "reference"
    hits, particles = read_events(reference, "hits"), read_events(reference, "particles")
    field = json.loads((reference / "sample.json").read_text())["field"]
    truth = true_perigee(particles.set_index(["event", "particle_id"]), field)
    result = {"ours": judge_tracks(read_tracks(reco), hits, truth)}
    for kind in "kf", "ckf":
        tracks = read_events(reference, kind)
        tracks["hits"] = [list(map(int, ids.split())) for ids in tracks.hit_ids]
        result[f"acts_{kind}"] = judge_tracks(tracks, hits, truth)
    result["acts_vertices"] = judge_vertices(read_events(sample, "vertices"), particles)
    with h5py.File(reco) as file:
        if "vertices" in file:
            found = pd.DataFrame({name: file["vertices"][name][:] for name in ("event", "z")})
            result["our_vertices"] = judge_vertices(found, particles)
    return result


def score_trackml(reco: Path, truth_file: Path) -> Scores:
    """Only hits that the truth file lists count. A hit on several tracks stays with the first."""
    tracks = read_tracks(reco)
    tracks = tracks[tracks.event == int(re.search(r"event(\d+)", truth_file.name)[1])]
    links = tracks.hits.explode().astype(np.int64).rename("hit_id").rename_axis("track").reset_index()
    truth = pd.read_csv(truth_file)
    linked = truth.merge(links.drop_duplicates("hit_id"), on="hit_id")
    pairs = linked.groupby(["track", "particle_id"]).weight.agg(["size", "sum"]).reset_index()
    good = (2 * pairs["size"] > pairs.track.map(linked.track.value_counts())) & (
        2 * pairs["size"] > pairs.particle_id.map(truth.particle_id.value_counts())
    )
    particles = pd.read_csv(truth_file.with_name(re.sub(r"-\w+", "-particles", truth_file.name)))
    return {
        "tracks": len(tracks),
        "score": float(pairs["sum"][good].sum() / truth.weight.sum()),
        "hits_per_track": len(links) / len(tracks),
        "q_over_pt": judge_curvature(pairs[good].merge(particles).join(tracks, on="track")),
    }


def judge_curvature(matched: pd.DataFrame) -> Scores:
    """The relative error of q/pT by |eta|, for findable particles from the beam line."""
    p = matched[(np.hypot(matched.vx, matched.vy) < 0.1) & (matched.nhits >= FINDABLE_HITS)]
    pt = np.hypot(p.px, p.py)
    errors = p.qop / np.sin(p.theta) * pt * p.q - 1
    bins = errors.groupby(pd.cut(np.arcsinh(p.pz / pt).abs(), ETA_BINS), observed=True)
    return {str(eta): {"tracks": len(e), "bias": e.median(), "resolution": core_width(e)} for eta, e in bins}


def score_raw(reco: Path, raw: Path) -> Scores:
    with h5py.File(raw) as file:
        first_hits, offsets = file["events/hit_offsets"][:], file["particles/hit_offsets"][:]
        per_event, parents = np.diff(file["events/particle_offsets"][:]), file["particles/parent_pdg"][:]
        events, sizes = np.repeat(np.arange(len(per_event)), per_event), np.diff(offsets)
        hits = pd.DataFrame({"particle": np.repeat(np.arange(len(sizes)), sizes)})
        rows = first_hits[events[hits.particle]] + file["particle_hits/hit"][:]
        hits = hits.assign(
            event=file["events/id"][:][events[hits.particle]],
            hit_id=file["hits/id"][:][rows].astype(np.int64),
            outer=file["hits/layer"][:][rows] >= RAW_FIRST_OUTER_LAYER,
        )
    counts = (sizes >= RAW_HITS) & (np.bincount(hits.particle, hits.outer, len(sizes)) >= RAW_OUTER_HITS)
    tracks = read_tracks(reco)
    links = tracks.explode("hits").rename_axis("track").reset_index()
    links = links.assign(hit_id=links.hits.astype(np.int64)).merge(hits, on=["event", "hit_id"])
    pairs = links.groupby(["track", "particle"]).size().reset_index(name="shared")
    pairs = pairs[2 * pairs.shared > np.maximum(sizes[pairs.particle], pairs.track.map(tracks.hits.map(len)))]
    owners = np.full(len(tracks), -1)
    owners[pairs.track] = pairs.particle
    result = {
        "tracks": len(tracks),
        "efficiency": float(np.isin(np.flatnonzero(counts), owners).mean()),
        "fake_rate": 1 - len(pairs) / len(tracks),
        "hits_per_track": float(tracks.hits.map(len).mean()),
    }

    # A simulated K0S's daughters follow each other, the positive one first.
    decays = np.flatnonzero(parents == K0S)[::2]
    decays = decays[counts[decays] & counts[decays + 1]]
    if len(decays):
        with h5py.File(reco) as file:
            positive, negative = (owners[file[f"v0s/{side}_track"][:]] for side in ("positive", "negative"))
            masses = file["v0s/mass"][:][np.isin(positive, decays) & (negative == positive + 1)]
        result["k0s"] = {
            "efficiency": len(masses) / len(decays),
            "peak": np.median(masses),
            "width": core_width(masses),
        }
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=["acts", "trackml", "raw"])
    parser.add_argument("reco", type=Path)
    parser.add_argument("truth", type=Path)
    args = parser.parse_args()
    print(
        json.dumps(
            {"acts": score_acts, "trackml": score_trackml, "raw": score_raw}[args.kind](
                args.reco, args.truth
            ),
            indent=1,
        )
    )

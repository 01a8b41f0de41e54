"""Aligns events that other programs made or measured."""

import gzip
import re
import tomllib

import h5py
import numpy as np
import pandas as pd
from conftest import BUILD, run
from test_manual import outside_data


def aligned(hits, detector):
    """The calibration file, and a table of the hits on tracks with their layers and residuals."""
    for line in (
        ["import", "csv", hits, "--detector", detector, "-o", "raw.h5"],
        ["align", "raw.h5", "-o", "sets.toml"],
        ["reconstruct", "raw.h5", "-o", "reco.h5", "--calibration", "sets.toml", "--residuals"],
    ):
        run(BUILD / "spidercube", *line)
    with h5py.File("reco.h5") as file:
        links = pd.DataFrame({name: values[:] for name, values in file["track_hits"].items()})
        lengths = np.diff(file["tracks/hit_offsets"][:]).astype(int)
        links = links.assign(
            event=np.repeat(file["tracks/event"][:], lengths), length=np.repeat(lengths, lengths)
        )
    table = pd.read_csv(hits, comment="#", usecols=["event", "layer"])
    table["hit_id"] = table.groupby("event").cumcount()
    with open("sets.toml", "rb") as file:
        return tomllib.load(file), links.astype({"event": int, "hit_id": int}).merge(table), table


def worst_mean(links):
    """Of the residuals of any plane and axis, with the outer 1% on each side clipped."""
    planes = links.groupby("layer")[["residual_u", "residual_v"]]
    return planes.agg(lambda own: own.clip(*own.quantile([0.01, 0.99])).mean()).abs().max(axis=None)


def test_a_telescope_of_full_simulation_is_recovered_within_its_errors():
    hits = outside_data("geant4/telescope-misaligned.csv.gz")
    sets, links, _ = aligned(hits, outside_data("geant4/telescope.toml"))
    widths = (links.residual_u / links.residual_sigma_u).groupby(links.layer).quantile([0.159, 0.841]).diff()[
        1::2
    ] / 2
    assert worst_mean(links) < 0.001 and widths.between(0.9, 1.1).all()

    lines = re.findall(
        r"^# layer \d+ shift (.*) turn (.*)", gzip.decompress(hits.read_bytes()).decode(), re.MULTILINE
    )
    truth, shifts = np.array([" ".join(line).split() for line in lines], float), sets["set"][0]["shifts"]
    # The rotation of the whole is not seen, nor are the shifts' mean and their trend with z.
    turn = truth[:, 5].mean()
    truth[:, :2] = truth[:, :2] @ [[1, -turn], [turn, 1]]
    for name, column, degree in [("x", 0, 1), ("y", 1, 1), ("rz", 5, 0)]:
        misses = np.array([shift[name] for shift in shifts]) - truth[:, column]
        misses -= np.polyval(np.polyfit(range(6), misses, degree), range(6))
        assert (abs(misses) < [3.5 * shift["errors"][column] for shift in shifts]).all(), name


def test_a_measured_test_beam_gets_whole_tracks():
    _, links, table = aligned(
        outside_data("testbeam/clusters.csv.gz"), outside_data("testbeam/telescope.toml")
    )
    layers = table.groupby("event").layer.agg(["size", "nunique"])
    one_hit_each = layers.index[(layers == 4).all(axis=1)]
    assert one_hit_each.isin(links.event[links.length == 4]).mean() > 0.95 and worst_mean(links) < 0.003

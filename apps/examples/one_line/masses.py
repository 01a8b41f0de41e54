"""Fills histograms from the tree `events` of some ROOT files, and adds them up."""

import sys

import hist
import uproot

import spidercube


def fill(path: str) -> dict[str, object]:
    with uproot.open(path) as file:
        events = file["events"].arrays(["mass", "weight"], library="np")
    mass = hist.Hist.new.Regular(60, 60, 120, name="mass").Weight()
    return {"mass": mass.fill(events["mass"], weight=events["weight"]), "events": len(events["mass"])}


total = spidercube.map_sum(fill, sys.argv[1:], output="masses.h5")
print(total["events"], "events,", total["mass"].sum().value, "weighted")

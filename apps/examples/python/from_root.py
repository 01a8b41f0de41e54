"""Turns the ROOT tree `events` of hits.root into raw.h5. Its branches have a list for each event."""

import uproot

import spidercube

tree = uproot.open("hits.root:events").arrays()
hits = {"event": tree.event, "layer": tree.hit_layer, "particle": tree.hit_mc}
hits |= {axis: 10 * tree[f"hit_{axis}"] for axis in "xyz"}  # from cm to mm
particles = {name: tree[f"mc_{name}"] for name in ("pdg", "charge", "px", "py", "pz")}
spidercube.write_raw("raw.h5", "cplear", hits, particles=particles)

"""Measures the bias of a lifetime fit on toy experiments. A later run may ask for more of them."""

import sys

import numpy as np

import spidercube

LIFETIME = 1.5


def toy(seed: int) -> dict[str, float]:
    times = np.random.default_rng(seed).exponential(LIFETIME, 10_000)
    return {"lifetime": times.mean(), "error": times.mean() / np.sqrt(len(times))}


fits = spidercube.map(toy, range(int(sys.argv[1])), output="toys.h5")
pulls = [(fit["lifetime"] - LIFETIME) / fit["error"] for fit in fits]
print(f"{len(pulls)} toys, pull {np.mean(pulls):.3f} ± {np.std(pulls):.3f}")

"""Samples the posterior of a straight line with emcee."""

import emcee
import numpy as np
from numpy.typing import NDArray

import spidercube

random = np.random.default_rng(1)
x = np.linspace(-1, 1, 100)
y = 2 * x + 1 + random.normal(0, 0.1, len(x))


def log_probability(line: NDArray[np.float64]) -> float:
    return float(-0.5 * np.sum((y - np.polyval(line, x)) ** 2) / 0.1**2)


np.random.seed(2)
with spidercube.Pool() as pool:
    sampler = emcee.EnsembleSampler(32, 2, log_probability, pool=pool)
    sampler.run_mcmc(random.normal([2, 1], 0.1, (32, 2)), 200)
chain = sampler.get_chain(discard=50, flat=True)
print(*chain.mean(axis=0), *chain.std(axis=0))

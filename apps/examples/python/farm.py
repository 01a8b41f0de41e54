"""Counts the primes below a million on any number of ranks: mpirun -n 8 python farm.py"""

from math import isqrt

import numpy as np

import spidercube

job = spidercube.Job("farm.toml")
tasks = spidercube.Table("tasks")


def count_primes(start: int) -> int:
    is_prime = np.arange(start, start + 1000) > 1
    for divisor in range(2, isqrt(start + 999) + 1):
        is_prime[max(divisor**2 - start, -start % divisor) :: divisor] = False
    return int(is_prime.sum())


@job.role
def generator() -> None:
    tasks.insert_batch(start=range(0, 1_000_000, 1000))


@job.role
def worker() -> None:
    primes = spidercube.Group().sum(sum(count_primes(task["start"]) for task in tasks))
    if spidercube.place().role_rank == 0:
        print(primes, "primes")


job.run()

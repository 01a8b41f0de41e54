#!/usr/bin/env python3
"""Times spidercube beside ACTS on one thread, on the same events with and without noise. Prints JSON.

It needs `pip install pyacts==48.1.0 h5py numpy pandas`. ACTS's time is what its own timers give for the named
stages. Ours is the CPU time that each further event adds to a whole job, with its files and vertices.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compare import seconds_an_event

HERE = Path(__file__).parent
FITTING = ["TrackFittingAlgorithm"]
FINDING = [
    "SpacePointMaker",
    "GridTripletSeedingAlgorithm",
    "TrackFindingAlgorithm",
    "GreedyAmbiguityResolutionAlgorithm",
]
# Noise hits for each true one, and how many copies of the sample are added to a job.
SAMPLES = {0: 50, 3: 10}


def run(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(args: argparse.Namespace, noise: int, sample: Path) -> Iterator[dict[str, Any]]:
    shape = ["--seed", args.seed, "--events", args.events, "--noise", noise]
    run(sys.executable, HERE / "acts_sample.py", "busy", sample, *shape)
    with (sample / "reference/timing.csv").open() as file:
        acts = {
            row["identifier"].split(":")[1]: float(row["time_perevent_s"]) for row in csv.DictReader(file)
        }
    making = ["import", "acts", str(sample), "--detector", "acts-generic", "--field", "2"]
    raw, reco = sample / "raw.h5", sample / "reco.h5"

    def line(name: str, ours: float, stages: list[str]) -> dict[str, Any]:
        theirs = sum(acts[stage] for stage in stages)
        return {
            "name": name,
            "noise": noise,
            "ms": 1e3 * ours,
            "acts_ms": 1e3 * theirs,
            "times_as_fast": theirs / ours,
        }

    def job(options: str) -> float:
        return seconds_an_event([args.program], making, options, SAMPLES[noise], args.repeats)[0]

    run(args.program, *making, "-o", raw)
    run(args.program, "reconstruct", raw, "-o", reco)
    scores = json.loads(run(sys.executable, HERE / "score.py", "acts", reco, sample))
    yield line("finding and fitting", job(""), FINDING) | {
        prefix + name: scores[whose][name]
        for prefix, whose in (("", "ours"), ("acts_", "acts_ckf"))
        for name in ("efficiency", "fake_rate")
    }
    if not noise:
        yield line("fitting the true hits", job("--true-hits"), FITTING)
        rate = json.loads(run(args.program, "bench", "fit", "--input", raw, "--json"))["value"]
        yield line("the fit alone", scores["acts_kf"]["tracks"] / args.events / rate, FITTING)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, nargs="?", default=Path("target/release/spidercube"))
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--events", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for noise in SAMPLES:
        with tempfile.TemporaryDirectory() as sample:
            for line in measure(args, noise, Path(sample)):
                print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()

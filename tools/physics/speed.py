#!/usr/bin/env python3
"""Times spidercube on one core beside the times that ACTS took for a sample of acts_sample.py.

Start-up is taken out: a job's cost is what each further copy of the sample adds to it. Prints JSON.
"""

import argparse
import csv
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

COPIES = 100
REPEATS = 3
FINDING = [
    "SpacePointMaker",
    "GridTripletSeedingAlgorithm",
    "TrackFindingAlgorithm",
    "GreedyAmbiguityResolutionAlgorithm",
]


def run(*words: object) -> str:
    return subprocess.run(list(map(str, words)), check=True, capture_output=True, text=True).stdout


def seconds_a_copy(program: Path, raw: Path, *options: str) -> float:
    def job(copies: int) -> float:
        start = time.perf_counter()
        run(program, "reconstruct", *names[:copies], "-o", raw.with_name("reco.h5"), "--force", *options)
        return time.perf_counter() - start

    names = sorted(raw.parent.glob("copy*.h5"))
    return (min(job(COPIES) for _ in range(REPEATS)) - min(job(1) for _ in range(REPEATS))) / (COPIES - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--program", type=Path, default=Path("target/release/spidercube"))
    args = parser.parse_args()
    reference = args.sample / "reference"
    with (reference / "timing.csv").open() as file:
        acts = {row["identifier"].split(":")[1]: float(row["time_total_s"]) for row in csv.DictReader(file)}
    tracks = sum(len(file.read_text().splitlines()) - 1 for file in reference.glob("event*-kf.csv"))
    field = json.loads((reference / "sample.json").read_text())["field"]

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder) / "raw.h5"
        run(
            args.program,
            "import",
            "acts",
            args.sample,
            "--detector",
            "acts-generic",
            "--field",
            field,
            "-o",
            raw,
        )
        for copy in range(COPIES):
            raw.with_name(f"copy{copy}.h5").write_bytes(raw.read_bytes())
        fit = tracks / json.loads(run(args.program, "bench", "fit", "--input", raw, "--json"))["value"]
        seconds = {
            "fit": (fit, acts["TrackFittingAlgorithm"]),
            "true_hits_job": (
                seconds_a_copy(args.program, raw, "--true-hits"),
                acts["TrackFittingAlgorithm"],
            ),
            "finding_job": (seconds_a_copy(args.program, raw), sum(acts[name] for name in FINDING)),
        }
    for name, (ours, theirs) in seconds.items():
        per_track = {"us_a_track": 1e6 * ours / tracks, "acts_us_a_track": 1e6 * theirs / tracks}
        print(json.dumps({"name": name, **per_track, "ratio": theirs / ours}))


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Compares the CPU time that two builds need for each added event, on one thread. Prints JSON.

Each build makes its own raw files, since those carry the finder's settings. The builds take turns, and the
least of the repeats counts. Start-up is taken out: the cost is what further copies of a sample add to a job.
"""

import argparse
import json
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import h5py

# What makes each sample, the options of its job, and how many copies are added.
SAMPLES = {
    "acts-generic": ("simulate --detector acts-generic --events 100", "", 4),
    "acts-generic, noise 3": ("simulate --detector acts-generic --events 2 --noise 3", "", 2),
    "acts-generic, 100 vertices": ("simulate --detector acts-generic --events 10 --vertices 100", "", 2),
    "acts-generic, true hits": ("simulate --detector acts-generic --events 100", "--true-hits", 10),
    "cplear": ("simulate --detector cplear --events 5000", "", 3),
    "cplear, 10 vertices": ("simulate --detector cplear --events 300 --vertices 10", "", 2),
}


def cpu_seconds(*words: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, words)), check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def seconds_an_event(
    programs: list[Path], making: list[str], options: str, added: int, repeats: int
) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        inputs = [
            [Path(folder, f"{at}-{copy}.h5") for copy in range(added + 1)] for at in range(len(programs))
        ]
        for program, (first, *copies) in zip(programs, inputs, strict=True):
            cpu_seconds(program, *making, "-o", first)
            for copy in copies:
                shutil.copy(first, copy)
        job = ["-o", Path(folder, "reco.h5"), "--force", "--threads", 1, *options.split()]
        turns = [
            [
                [cpu_seconds(program, "reconstruct", *files, *job) for files in (own[:1], own)]
                for program, own in zip(programs, inputs, strict=True)
            ]
            for _ in range(repeats)
        ]
        with h5py.File(inputs[0][0]) as file:
            events = added * len(file["events/id"])
    least = ([min(times) for times in zip(*own, strict=True)] for own in zip(*turns, strict=True))
    return [(many - one) / events for one, many in least]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("--trackml", nargs=2, metavar=("DIR", "DETECTORS.csv"), help="add these events")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    samples = {name: (making.split(), *rest) for name, (making, *rest) in SAMPLES.items()}
    if args.trackml:
        samples["trackml"] = (["import", "trackml", args.trackml[0], "--modules", args.trackml[1]], "", 3)
    programs = [args.program.absolute(), args.baseline.absolute()]
    for name, sample in samples.items():
        ours, theirs = seconds_an_event(programs, *sample, args.repeats)
        line = {"name": name, "ms": 1e3 * ours, "baseline_ms": 1e3 * theirs, "times_as_fast": theirs / ours}
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()

"""compare.py TARGET [ROW_BYTES]: `stream` through Rust, C and Python in turn, from TARGET's release build."""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

HERE = Path(__file__).resolve().parent
# Many short turns, since the machine's speed may change within seconds.
TURNS, ROUNDS = 25, 3


def output_of(*command: object) -> str:
    return subprocess.check_output(["timeout", "600", *map(str, command)], text=True, cwd=HERE)


def measure(target: Path, row_bytes: int, prefix: Path) -> dict[str, list[float]]:
    output_of(HERE.parents[2] / "tools/install", target / "release", prefix)
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lspidercube"]
    output_of(os.environ.get("MPICC", "mpicc"), "-O2", "stream.c", *flags, "-o", prefix / "stream")
    zipfile.ZipFile(max((target / "wheels").glob("*.whl"), key=os.path.getmtime)).extractall(prefix)
    os.environ["PYTHONPATH"] = str(prefix)

    # As many rows as `spidercube bench stream` sends in a round.
    sizes = [row_bytes, min(max((400 << 20) // row_bytes, 8), 2_000_000), ROUNDS]
    launcher, rates = [os.environ.get("MPIRUN", "mpirun"), "-n", 2], defaultdict(list)
    programs = {
        "Rust": [target / "release/examples/stream"],
        "C": [prefix / "stream"],
        "Python": [sys.executable, "stream.py"],
    }
    for _ in range(TURNS):
        bench = [prefix / "bin/spidercube", "bench", "stream", "--row-bytes", row_bytes, "--json"]
        rust = json.loads(output_of(*launcher, *bench))
        rates["bench batches"].append(rust["value"])
        rates["bench single"].append(rust["value_with_a_call_a_row"])
        for language, program in programs.items():
            rounds = [line.split() for line in output_of(*launcher, *program, *sizes).splitlines()]
            for calls in dict(rounds):
                rates[f"{language} {calls}"].append(
                    median(float(rate) for own, rate in rounds if own == calls)
                )
    return rates


with tempfile.TemporaryDirectory() as scratch:
    rates = measure(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 1024, Path(scratch))
# Each ratio is the median of those within a turn, with their quartiles.
for name, own in rates.items():
    print(f"{name:15} {median(own):12,.0f} rows/s")
    for baseline in (f"Rust {name.split()[1]}", "C packed"):
        if baseline in rates and baseline != name:
            low, middle, high = quantiles(
                ours / theirs for ours, theirs in zip(own, rates[baseline], strict=True)
            )
            print(f"    {middle:.2f} of {baseline} ({low:.2f} to {high:.2f})")

"""Installs the workspace's development build in a scratch folder, and runs programs against that."""

import os
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
EXAMPLES = CHECKOUT / "apps/examples"
PROGRAMS = CHECKOUT / "tests/bindings/programs"
MPIRUN = os.environ.get("MPIRUN", "mpirun")
COMPILERS = {".c": ("MPICC", "mpicc"), ".cpp": ("MPICXX", "mpicxx"), ".f90": ("MPIFC", "mpifort")}
TIMED_OUT = 124
# Starting Slurm takes root.
HAS_SLURM = os.geteuid() == 0 and shutil.which("slurmd") is not None

# Open MPI then runs as root and on too few cores, on loopback.
os.environ.update(
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    OMPI_MCA_rmaps_base_oversubscribe="1",
    PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
    OMPI_MCA_hwloc_base_binding_policy="none",
    OMPI_MCA_mpi_yield_when_idle="1",
    OMPI_MCA_btl_tcp_if_include="lo",
    OMPI_MCA_oob_tcp_if_include="lo",
    OMPI_MCA_pml="ob1",
    OPENBLAS_NUM_THREADS="1",
)


def run(*command, status=0, seconds=120, **options):
    """Runs a command in the test's folder. `status` is the one expected, or None for any failure."""
    words = ["timeout", "--kill-after=5", str(seconds), *map(str, command)]
    ended = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    is_expected = ended.returncode not in (0, TIMED_OUT) if status is None else ended.returncode == status
    assert is_expected, f"{shlex.join(words)} gave {ended.returncode}\n{ended.stdout}\n{ended.stderr}"
    return ended


def the_error(ended):
    """Asserts that there is one message, and gives all that was complained of."""
    assert sum(line.startswith("error: ") for line in ended.stderr.splitlines()) == 1, ended.stderr
    return ended.stderr


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed") / "a prefix"
    checks = {} if "FC" in os.environ else {"FFLAGS": "-frecursive -fcheck=bounds"}
    run(CHECKOUT / "tools/install", BUILD, prefix, env=os.environ | checks)
    package = prefix / "python/spidercube"
    shutil.copytree(CHECKOUT / "apps/bindings/python/package/spidercube", package)
    shutil.copy(BUILD / "libspidercube_native.so", package / "_native.abi3.so")
    sys.path.insert(0, str(package.parent))
    os.environ["PYTHONPATH"] = str(package.parent)
    os.environ["PKG_CONFIG_PATH"] = str(prefix / "lib/pkgconfig")
    os.environ["PATH"] = f"{prefix / 'bin'}:{os.environ['PATH']}"
    return prefix


@pytest.fixture(scope="session")
def program(prefix, tmp_path_factory):
    """Gives the command for some source files, which it builds with pkg-config's flags."""

    @cache
    def command(*names, package="spidercube"):
        sources = [PROGRAMS / name for name in names]
        if sources[0].suffix == ".py":
            return [sys.executable, sources[0]]
        if sources[0].suffix == ".f90":
            package = "spidercube-fortran"
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", package).stdout)
        folder = tmp_path_factory.mktemp("built")
        compiler = os.environ.get(*COMPILERS[sources[0].suffix])
        run(compiler, "-g", "-DOMPI_SKIP_MPICXX", *sources, *flags, "-o", "program", cwd=folder)
        return [folder / "program"]

    return command


@pytest.fixture(scope="session")
def events(prefix, tmp_path_factory):
    """A folder with raw.h5, and the command's reco.h5 of it."""
    folder = tmp_path_factory.mktemp("events")
    run("spidercube", "simulate", "--detector", "cplear", "--events", 1000, "-o", "raw.h5", cwd=folder)
    run("spidercube", "reconstruct", "raw.h5", "-o", "reco.h5", cwd=folder)
    return folder


@pytest.fixture(autouse=True)
def folder_with_layouts(tmp_path, monkeypatch):
    for layout in [*EXAMPLES.glob("*.toml"), *PROGRAMS.glob("*.toml")]:
        shutil.copy(layout, tmp_path)
    monkeypatch.chdir(tmp_path)

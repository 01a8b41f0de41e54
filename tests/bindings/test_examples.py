"""The examples, built as users build them."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import BUILD, CHECKOUT, EXAMPLES, MPIRUN, run, the_error

PRIMES = "78498 primes\n"


def test_cmake_builds_each_farm(prefix):
    run("cmake", "-S", EXAMPLES, "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build", "--parallel", 2)
    for farm in ["c", "c-static", "cpp", "fortran"]:
        assert run(MPIRUN, "-n", 3, f"build/farm-{farm}").stdout == PRIMES
    assert "libspidercube" not in run("ldd", "build/farm-c-static").stdout
    assert "libmpi" not in run("ldd", "build/tracks-cpp").stdout


def test_five_languages_share_one_farm(program):
    farms = [
        program(EXAMPLES / "python/farm.py"),
        [BUILD / "farm"],
        program(EXAMPLES / "c/farm.c", package="spidercube-static"),
        program(EXAMPLES / "cpp/farm.cpp"),
        program(EXAMPLES / "fortran/farm.f90", EXAMPLES / "fortran/primes.f"),
    ]
    assert run(MPIRUN, *[word for farm in farms for word in (":", "-n", 1, *farm)][1:]).stdout == PRIMES


def test_the_python_farm_needs_no_launcher(program):
    assert run(*program(EXAMPLES / "python/farm.py")).stdout == PRIMES


def test_the_c_farm_leaks_nothing_but_what_mpi_does(program):
    options = [
        "--leak-check=full",
        "--keep-debuginfo=yes",
        "--num-callers=60",
        "--fair-sched=yes",
        "--xml=yes",
    ]
    farm = program(EXAMPLES / "c/farm.c")
    assert (
        run(MPIRUN, "-n", 2, "valgrind", *options, "--xml-file=%p.xml", *farm, seconds=300).stdout == PRIMES
    )
    reports = [ElementTree.parse(report) for report in Path().glob("*.xml")]
    assert len(reports) == 2
    for error in (error for report in reports for error in report.iter("error")):
        # Rust's standard library keeps 48 bytes for the main thread, to which it points indirectly.
        if any(frame.findtext("fn") == "std::thread::current::init_current" for frame in error.iter("frame")):
            continue
        # The first frame outside the C library and valgrind belongs to whoever is responsible.
        objects = [Path(frame.findtext("obj", "")).name for frame in error.find("stack")]
        owner = next((name for name in objects if not re.match(r"vgpreload|libc\.|ld-", name)), "")
        assert not re.match("libspidercube|program", owner), ElementTree.tostring(error, "unicode")


@pytest.mark.parametrize(
    "header", ["runtime/bindings/c/include/spidercube.h", "apps/bindings/c/include/spidercube_tracker.h"]
)
def test_the_headers_are_those_that_make_headers_writes(header):
    header = CHECKOUT / header
    assert run(BUILD / "spidercube-headers", header.parents[1]).stdout == header.read_text()


def test_the_fortran_module_has_the_codes_of_the_header(prefix):
    in_c = set(re.findall(r"#define (SPC_\w+) (-?\d+)", (prefix / "include/spidercube.h").read_text()))
    module = (prefix / "share/spidercube/fortran/spidercube_c.inc").read_text()
    assert set(re.findall(r"(SPC_\w+) = (-?\d+)", module)) == {
        code for code in in_c if "SPC_U" not in code[0]
    }


def test_bash_completes_the_commands(prefix):
    script = (
        'source "$0"; COMP_WORDS=(spidercube recon) COMP_CWORD=1; _spidercube spidercube recon spidercube'
    )
    completions = prefix / "share/bash-completion/completions/spidercube"
    assert run("bash", "-c", script + "; echo $COMPREPLY", completions).stdout == "reconstruct\n"


def joined(program, events, *options):
    guest = [MPIRUN, "-n", 1, *program(EXAMPLES / "python/analysis.py"), ":", "-n", 2]
    return [
        *guest,
        "spidercube",
        "reconstruct",
        events / "raw.h5",
        "-o",
        "reco.h5",
        "--layout",
        "analysis.toml",
        *options,
    ]


def test_a_mistake_in_the_arguments_ends_a_joined_job(program, events):
    assert "--thraeds" in the_error(run(*joined(program, events, "--thraeds", 2), status=2))


def test_a_joined_analysis_never_gets_part_of_the_events_for_all(program, events):
    run(*joined(program, events, "--resume"))
    histogram = Path("pt.txt").read_text()
    assert "would lack the 1000 events" in the_error(run(*joined(program, events, "--resume"), status=2))
    assert Path("pt.txt").read_text() == histogram


def test_a_joined_job_is_told_the_lines_that_calibration_needs(program, events):
    Path("sets.toml").write_text("format_version = 1\n[[set]]\nfirst = { run = 0 }\nlast = { run = 0 }\n")
    job = joined(program, events, "--calibration", "sets.toml")
    lines = [
        line
        for line in the_error(run(*job, status=2)).splitlines()
        if line.startswith(("  roles.", "  tables."))
    ]
    Path("analysis.toml").write_text(Path("analysis.toml").read_text() + "\n".join(lines))
    run(*job)

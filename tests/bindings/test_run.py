"""`spidercube run` and `spidercube log`."""

import shutil
import signal
import sys
from pathlib import Path

import h5py
import pytest
from conftest import MPIRUN, run, the_error
from farms import family, is_alive, signal_each, started, until

pytestmark = pytest.mark.usefixtures("prefix")
RUN = ["spidercube", "run", "-o", "out.h5"]


def log(*words, **options):
    return run("spidercube", "log", "out.h5", *words, **options).stdout


def script(body, name="job"):
    Path(name).write_text(f'#!/bin/sh\necho "$1" >>ran\n{body}\n')
    Path(name).chmod(0o755)


def ran():
    """The items that have run since the last look."""
    Path("ran").touch()
    items = sorted(Path("ran").read_text().split())
    Path("ran").unlink()
    return items


@pytest.mark.skipif(not shutil.which("parallel"), reason="it compares with GNU parallel")
@pytest.mark.parametrize(
    "words", ["{} {.} {/} {/.} {//} {#}", "{2} {1} {1/.} {2.}x{1/}", "", "--in={1} {2//} {a}"]
)
def test_replacement_strings_mean_what_they_do_to_gnu_parallel(words):
    line = [
        "printf",
        "[%s]",
        *words.split(),
        ":::",
        "a.b/c.tar.gz",
        "a.b/c",
        ".rc",
        "/x",
        "d/",
        "two words.x",
    ]
    line += [":::", "1.5", "../up"]
    run(*RUN, "--", *line)
    assert log("--stdout") == run("parallel", "--will-cite", "--keep-order", "--quote", *line).stdout


def test_an_item_stays_one_argument():
    items = ["a b", "$(touch bad)", "; touch bad", "*", "", "-n", "'\"", "{}", "é\nx"]
    run(*RUN, "--", sys.executable, "-c", "import sys; print(ascii(sys.argv[1:]))", "{}", ":::", *items)
    assert log("--stdout") == "".join(f"{[item]!a}\n" for item in items)
    assert not Path("bad").exists()


def test_a_dry_run_prints_what_a_shell_would_take():
    printed = run("spidercube", "run", "--dry-run", "--", "echo", "{/.}", ":::", "a/b c.x", "$d.y").stdout
    assert run("sh", "-c", printed).stdout == "b c\n$d\n"
    assert not list(Path().glob("*.h5*"))


def test_a_rerun_takes_only_new_items_and_a_retry_only_failures():
    script('test "$1" != b -o -e mended')
    line = ["--attempts", 1, "--", "./job", ":::"]
    assert "row 1, item b" in the_error(run(*RUN, *line, "a", "b", "c", status=3))
    assert ran() == ["a", "b", "c"]
    run(*RUN, *line, "d", "c", "b", "a", "a", status=3)
    assert ran() == ["a", "d"]
    Path("mended").touch()
    run(*RUN, "--retry", *line, "d", "c", "b", "a", "a")
    assert ran() == ["b"]
    run(*RUN, *line, "e", "a")
    assert ran() == ["e"]
    assert [row.split()[-1] for row in log().splitlines()[1:]] == list("abcdae")


def test_another_command_line_or_executable_is_refused():
    script("")
    run(*RUN, "--", "./job", ":::", "a")
    assert "changed" in the_error(run(*RUN, "--", "./job", "{}", "-v", ":::", "a", "b", status=2))
    script("true")
    assert "changed" in the_error(run(*RUN, "--", "./job", ":::", "a", "b", status=2))
    assert ran() == ["a"]
    run(*RUN, "--force", "--", "./job", ":::", "a", "b")
    assert ran() == ["a", "b"]


def test_the_result_has_each_commands_status_time_memory_and_output():
    program = (
        "import sys, time; n = int(sys.argv[1]); x = b'x' * (n << 20); time.sleep(n / 200); print('o' * n)"
    )
    run(*RUN, "--output-limit", "20B", "--", sys.executable, "-c", program, ":::", 1, 200)
    with h5py.File("out.h5") as file:
        assert list(file["status"]) == [0, 0]
        assert file["seconds"][1] > 1 and file["peak_memory"][1] > 200 << 20 > file["peak_memory"][0]
    assert log("--stdout") == f"o\n{'o' * 10}\n[181 bytes are left out]\n{'o' * 9}\n"
    assert "stdout| o\n" in log(1) and len(log("--slowest", 1).splitlines()) == 2
    assert "no item `7`" in the_error(run("spidercube", "log", "out.h5", 7, status=2))


def test_a_command_that_overruns_its_memory_costs_only_itself():
    program = "import sys, time; n = int(sys.argv[1]); x = b'x' * (n << 20); time.sleep(n)"
    run(*RUN, "--memory", "100MiB", "--", sys.executable, "-c", program, ":::", 0, 300, 1, status=3)
    assert log("--failed").count("overran its memory limit") == 1


def test_commands_with_fixed_file_names_each_get_a_folder():
    Path("input").write_text("shared\n")
    Path("out").mkdir()
    script('ls -A | grep -vx ran; cat "$2" >fort.7; echo "$1" >>fort.7; mv fort.7 "$3"; touch left')
    run(*RUN, "--scratch", "-j", 2, "--", "./job", "{}", "input", "out/{}", ":::", *"abcd")
    assert [Path("out", item).read_text() for item in "abcd"] == [f"shared\n{item}\n" for item in "abcd"]
    assert log("--stdout") == "" and not Path("left").exists()


def test_cores_and_gpus_are_each_commands_own(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    script("echo $OMP_NUM_THREADS $CUDA_VISIBLE_DEVICES")
    run(MPIRUN, "-n", 2, *RUN, "--cores", 3, "--gpus", 2, "--", "./job", ":::", *"ab")
    assert log("--stdout") == "3 4,5\n" * 2


def test_a_command_may_use_mpi_itself():
    run(MPIRUN, "-n", 2, *RUN, "--", MPIRUN, "-n", "{}", "spidercube", "doctor", ":::", 1, 2)
    assert len(log().splitlines()) == 3


def test_an_interrupted_command_runs_again_and_a_failed_one_keeps_its_output():
    script("case $1 in a) echo why >&2; exit 5;; c) test -e go || { touch waits; sleep 1000; };; esac")
    line = [*RUN, "-j", 1, "--attempts", 1, "--", "./job", ":::", *"abcd"]
    with started(line) as job:
        until(lambda: Path("waits").exists() and "set a task aside" in Path("log").read_text())
        processes = family(job.pid)
        signal_each(processes, signal.SIGTERM)
        assert job.wait(100) == 75
    until(lambda: not any(map(is_alive, processes)))
    ran(), Path("go").touch()
    run(*line, status=3)
    assert {"c", "d"} <= set(ran()) <= {"b", "c", "d"}
    assert "status 5" in log("--failed") and "stderr| why" in log("--failed")


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["--", "./missing", ":::", "a"], "no program `./missing`"),
        (["--", "echo hello", ":::", "a"], "no shell splits it"),
        (["--", "echo"], "there are no items"),
        (["--", "echo", "{2}", ":::", "a"], "only 1 lists"),
        (["--input-list", "none.txt", "--", "echo"], "none.txt"),
        (["--memory", "100", "--", "echo", ":::", "a"], "with a unit"),
    ],
)
def test_a_bad_line_is_refused_before_anything_runs(words, phrase):
    assert phrase in the_error(run(*RUN, *words, status=2))
    assert not list(Path().glob("out.h5*"))

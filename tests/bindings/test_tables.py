"""The table operations, errors and hosts of each language, under a real launcher."""

import signal
import subprocess

import pytest
from conftest import MPIRUN, run, the_error


@pytest.mark.parametrize("writer, reader", [("c", "f90"), ("f90", "cpp"), ("cpp", "py"), ("py", "c")])
def test_one_language_reads_what_another_wrote(program, writer, reader):
    ended = run(MPIRUN, "-n", 1, *program(f"exchange.{writer}"), ":", "-n", 2, *program(f"exchange.{reader}"))
    assert ended.stdout == f"10 deleted, sum {sum(range(90))}\n"


ARGUMENT, NAME, TYPE, STATE, CLOSED, DEADLOCK = range(-1, -7, -1)
MISTAKES = {
    "spc_rank()": (STATE, "has not been started"),
    "spc_adopt_f(0)": (STATE, "MPI has not been started"),
    'spc_role("alone", NULL, NULL)': (ARGUMENT, "`code` is a null pointer"),
    'spc_option("colour", "red")': (NAME, "no option `colour`"),
    'spc_option("start", "retry")': (STATE, "declare the durable work before"),
    'spc_insert("rose")': (NAME, "no table `rose`; the layout has (rows, tiny, wide)"),
    "spc_insert(NULL)": (ARGUMENT, "spc_insert: `table` is a null pointer"),
    'spc_set_int("rows", "colour", 1)': (NAME, "no column `colour`; its columns are (id: u8, name: text"),
    'spc_set_int("rows", NULL, 1)': (ARGUMENT, "`column` is a null pointer"),
    'spc_set_int("rows", "id", 256)': (TYPE, "column `id` of table `rows`, 256 does not fit into u8"),
    'spc_set_int("rows", "id", -1)': (TYPE, "-1 does not fit into u8"),
    'spc_set_double("rows", "id", 1)': (TYPE, "a float cannot become u8"),
    'spc_set_text("rows", "id", "12")': (TYPE, "text cannot become u8"),
    'spc_set_text("rows", "id", "1")': (TYPE, "text cannot become u8"),
    'spc_set_int("rows", "name", 1)': (TYPE, "i64 cannot become text"),
    r'spc_set_text("rows", "name", "\xff")': (TYPE, "not UTF-8"),
    'spc_set("rows", "list", SPC_F64, NULL, 2)': (ARGUMENT, "`values` is a null pointer"),
    'spc_set("rows", "list", 99, numbers, 2)': (TYPE, "99 is no type"),
    'spc_set("rows", "list", SPC_F64, numbers, (size_t)-1)': (ARGUMENT, "negative or far too large"),
    'spc_insert("rows")': (ARGUMENT, "no value for column `id`"),
    'spc_insert_batch("rows", 2, uneven, 1, 0, NULL)': (ARGUMENT, "3 values do not make 2 equal rows"),
    'spc_insert_batch("rows", 2, backwards, 1, 0, NULL)': (ARGUMENT, "offsets must ascend"),
    'spc_get_int("rows", "id")': (STATE, "no row of table `rows` is at hand"),
    'spc_next("rows")': (STATE, "no open select"),
    'spc_select("rows", "id <")': (ARGUMENT, "in a predicate on table `rows`"),
    'spc_delete("rows", "colour == 1", NULL)': (ARGUMENT, "no column `colour`"),
    'spc_try_select_and_delete("rows", NULL, -1)': (ARGUMENT, "at least 0 seconds"),
    'spc_barrier("nobody")': (NAME, "no role `nobody`"),
    "spc_start()": (STATE, "a job is running"),
    'spc_select_and_delete("tiny", NULL)': (DEADLOCK, "every thread waits"),
    'spc_get_text("rows", "name", text, sizeof text)': (TYPE, "has 4 of text, and the variable 3"),
    'spc_get("rows", "list", SPC_F64, &one, 1, NULL)': (
        TYPE,
        "3 of f64, and the variable 1 of f64; spc_length",
    ),
    'spc_seek("rows", 1)': (ARGUMENT, "only 1 rows at hand"),
    'spc_insert("tiny")': (CLOSED, "table `tiny` is closed"),
    'spc_flush("rows")': (STATE, "this thread runs no role"),
    "spc_finish()": (STATE, "has been finished"),
    "(spc_start)()": (STATE, "MPI has been finalised"),
}


def test_each_mistake_in_c_names_its_cause(program):
    lines = [line.split(" -> ") for line in run(*program("mistakes.c")).stdout.splitlines() if " -> " in line]
    assert [call for call, _ in lines] == list(MISTAKES)
    for call, outcome in lines:
        status, phrase = MISTAKES[call]
        assert outcome.startswith(f"{status} ") and phrase in outcome, call


def test_each_mistake_in_python_raises_its_cause(program):
    run(*program("python_cases.py"), "mistakes")
    run(MPIRUN, "-n", 2, *program("python_cases.py"), "members_disagree")


@pytest.mark.parametrize(
    "ranks, source, case, phrases",
    [
        (3, "mistakes.c", "returns", ["no column `colour`", "in role `alone`"]),
        (1, "mistakes.c", "loops", ["no column `colour`"]),
        (3, "exchange.cpp", "throws", ["no such run", "in role `producer` on rank 0"]),
        (3, "exchange.f90", "misspell", ["no column `colour`", "in role `producer` on rank 0"]),
        (1, "exchange.f90", "stop", ["called exit() or STOP", "in role `producer`"]),
        (3, "python_cases.py", "raises_in_a_role", ["ZeroDivisionError", "python_cases.py", "on rank 2"]),
        (3, "python_cases.py", "raises_outside", ["AssertionError: not this rank"]),
    ],
)
def test_one_failure_ends_the_whole_job(program, ranks, source, case, phrases):
    launcher = [MPIRUN, "-n", ranks] if ranks > 1 else []
    error = the_error(run(*launcher, *program(source), case, status=1, seconds=60))
    assert all(phrase in error for phrase in phrases), error


def test_a_missing_role_is_bad_input(program):
    error = the_error(run(MPIRUN, "-n", 3, *program("exchange.f90"), "no role", status=2))
    assert "no code for role `producer`" in error


@pytest.mark.parametrize("source", ["host.c", "host.f90", "host.py"])
def test_a_host_keeps_its_mpi_and_lends_part_of_its_world(program, source):
    assert run(MPIRUN, "-n", 5, *program(source)).stdout == "40\n"


def test_a_host_that_called_plain_mpi_init_is_told_what_to_call(program):
    error = the_error(run(*program("host.c"), "plain", status=1))
    assert "MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided)" in error


def test_large_integers_in_python_lists_keep_every_bit(program):
    run(*program("python_cases.py"), "large_integers")


def test_python_waits_without_the_gil(program):
    run(*program("python_cases.py"), "waits_without_the_gil")


def test_ctrl_c_ends_a_waiting_python_job(program):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*program("python_cases.py"), "waits_long"], preexec_fn=as_in_a_terminal, **pipes
    ) as job:
        assert job.stdout.readline() == "waiting\n"
        job.send_signal(signal.SIGINT)
        assert job.wait(30) == 130
        assert "interrupted" in job.stderr.read()

"""A task behaves as it does alone, and a bad one costs only itself."""

import json
import os
import re
import signal
import sys
from collections import Counter
from pathlib import Path

import h5py
import pytest
from conftest import run, the_error
from farms import column, family, farm, is_alive, notes, signal_each, started, until

pytestmark = pytest.mark.usefixtures("prefix")


def test_a_task_has_the_settings_of_the_program_and_may_change_its_own():
    body = """
        os.makedirs(f"point{n}"), os.chdir(f"point{n}")
        signal.signal(signal.SIGALRM, lambda *_: None)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            v = sum(pool.map(abs, range(n + 2)))
        try:
            np.float64(1e308) * 10
        except FloatingPointError:
            v += 0.5
    """
    run(*farm(4, body, main="import multiprocessing; np.seterr(all='raise'); job.run()", ranks=2))
    assert column("v") == [1.5, 3.5, 6.5, 10.5]


def test_the_widest_role_of_any_job_runs_on_the_calling_thread():
    program = """if 1:
        import spidercube, threading
        job = spidercube.Job("farm.toml")
        job.role(lambda: None, "generator")
        job.role(lambda: print(threading.current_thread() is threading.main_thread()), "worker")
        job.run()
    """
    assert run(sys.executable, "-c", program).stdout == "True\n"


def test_a_task_may_run_a_program_that_uses_mpi(events):
    body = f"""v = subprocess.call(["spidercube", "reconstruct", "{events}/raw.h5", "-o", f"{{n}}.h5"])"""
    run(*farm(2, body, ranks=2))
    assert column("v") == [0, 0]


def test_what_is_written_is_kept_once():
    main = """
        import atexit
        atexit.register(note, "end")
        log = open("printed", "w")
        log.write("head ")
        job.run()
    """
    run(*farm(4, "log.write(f'{n} '); assert n != 2", main=main), status=3)
    assert (notes("printed"), notes()) == (["head", "0", "1", "2", "2", "3"], ["end"])


@pytest.mark.parametrize(
    ("fault", "cause", "detail"),
    [
        ("1 / 0", "failed: ZeroDivisionError: division by zero", "in worker"),
        ("import ctypes; ctypes.string_at(0)", "crashed with SIGSEGV", "in string_at"),
        ("sys.exit(4)", "failed: SystemExit: 4", "in worker"),
        ("os._exit(0)", "ended its process with exit or STOP", ""),
        ("os.kill(os.getpid(), signal.SIGTERM)", "was killed by SIGTERM", ""),
        ("time.sleep(100)", "overran its time limit of 3s", "in worker"),
        ("big = np.ones(50_000_000); time.sleep(100)", "overran its memory limit of 100.0 MiB", ""),
        ("subprocess.run([sys.executable, '-c', 'b = b\"1\" * 300_000_000; input()'], stdin=os.pipe()[0])",
         "overran its memory limit", ""),
    ],
)  # fmt: skip
def test_a_failure_is_reported_once_and_leaves_no_result(fault, cause, detail):
    worker = f"""
        for task in tasks:
            note(task["n"])
            results.insert(task, v=1)
            if task["n"] == 13:
                print("last", "words")
                {fault}
    """
    keys = 'row_time_limit = "3 s"' if "time limit" in cause else 'memory_limit = "100 MiB"'
    main = "shared = np.ones(20_000_000); job.run()"
    ended = run(*farm(30, worker=worker, keys=keys, main=main), status=3)
    report = ended.stderr.partition("error: done")[0]
    assert report.count(f"row 13 {cause}") == report.count("last words") == 1
    assert not detail or report.count(detail) == 1
    assert column("n") == [n for n in range(30) if n != 13]
    assert sorted(map(int, notes())) == sorted([*range(30), 13])


def test_a_task_that_fails_once_gets_its_result_unless_it_has_one_attempt():
    body = "if n == 3 and not os.path.exists('tried'): open('tried', 'w'); os.abort()"
    run(*farm(8, body, keys="attempts = 1"), status=3)
    Path("tried").unlink()
    run("env", "SPIDERCUBE_RETRY=1", *farm(8, body))
    assert column("n") == list(range(8))


def test_a_worker_that_takes_several_tasks_before_it_answers_loses_only_the_bad_one():
    worker = """
        import itertools
        while some := [task["n"] for task in itertools.islice(tasks, 7)]:
            results.insert_batch(n=some, v=[1 / (n - 10) for n in some])
    """
    run(*farm(30, worker=worker), status=3)
    assert column("n") == [n for n in range(30) if n != 10]


def test_a_later_stage_is_guarded_and_gets_back_what_it_had_collected():
    worker = """
        for task in tasks:
            spidercube.Table("pieces").insert_batch(n=[task["n"]] * 3, piece=[1, 2, 4])
            assert task["n"] != 2
    """
    main = """
        @job.role
        def adder():
            sums = {}
            for row in spidercube.Table("pieces"):
                n, piece = row["n"], row["piece"]
                if (n, piece) == (4, 4) and not os.path.exists("tried"):
                    open("tried", "w"), os.abort()
                assert n != 6
                sums[n] = sums.get(n, 0) + piece
                if piece == 4:
                    results.insert(n=n, v=sums.pop(n))
        job.run()
    """
    layout = """
        roles.adder.ranks = "last"
        tables.pieces = { producers = "worker", consumers = "adder", columns = ["n: u64", "piece: u8"] }
    """
    command = farm(8, worker=worker, main=main, layout=layout)
    layout = Path("farm.toml").read_text()
    Path("farm.toml").write_text(
        layout.replace('results = { producers = "worker"', 'results = { producers = "adder"')
    )
    assert "2 rows are set aside" in the_error(run(*command, status=3))
    assert (column("n"), column("v")) == ([0, 1, 3, 4, 5, 7], [7] * 6)


def test_a_new_worker_is_spared_the_calls_before_its_first_task():
    worker = """
        group = spidercube.Group("loader", "worker")
        group.barrier()
        scale = spidercube.Table("constants").select_one()["scale"] * int(group.sum(1))
        for task in tasks:
            results.insert(task, v=scale // (task["n"] % 5))
        spidercube.Group().barrier()
    """
    main = """
        @job.role
        def loader():
            spidercube.Table("constants").insert(scale=4)
            group = spidercube.Group("loader", "worker")
            group.barrier(), group.sum(1)
        job.run()
    """
    layout = """
        roles.loader.ranks = "first"
        [tables.constants]
        producers = "loader"
        consumers = "worker"
        placement = "replicated"
        columns = ["scale: u8"]
    """
    run(*farm(10, worker=worker, main=main, layout=layout, keys="tasks_per_process = 2", ranks=2), status=3)
    assert column("v") == [12, 6, 4, 3] * 2


def test_workers_are_replaced_after_so_many_tasks():
    run(*farm(50, "v = os.getpid()", keys="tasks_per_process = 8"))
    assert list(Counter(column("v")).values()) == [8] * 6 + [2]


def test_long_tasks_behind_short_ones_are_shared_out():
    body = """
        if n >= 5000:
            note(n)
            while len(open("notes").readlines()) < 4:
                time.sleep(0.01)
    """
    run(*farm(5004, body, keys="processes = 2", ranks=2))
    assert column("n") == list(range(5004))


def test_a_worker_that_leaves_early_hands_on_what_was_sent_ahead():
    body = "if n >= 2000 and spidercube.place().thread == 0: results.insert(n=n, v=v); return"
    run(*farm(6000, body, keys="processes = 2"))
    assert column("n") == list(range(6000))


def test_only_the_first_worker_carries_on_with_the_programs_random_numbers():
    draws = "[random.random(), own.random(), np.random.rand(), old.randn(), rng.random(), "
    draws += "rng.spawn(1)[0].random(), libc.rand(), libc.lrand48()]"
    seeded = """
        import ctypes, random
        libc, own = ctypes.CDLL(None), random.Random(1)
        old, rng = np.random.RandomState(2), np.random.default_rng(3)
        random.seed(4), np.random.seed(5), libc.srand(6), libc.srand48(7), old.randn()
    """
    command = farm(
        4, f"note(' '.join(map(str, {draws})))", keys="tasks_per_process = 1", main=seeded + "    job.run()"
    )
    run(*command)
    alone = run(sys.executable, "-c", f"import numpy as np\nif 1:{seeded}    print(*{draws})").stdout.split()
    assert notes()[:8] == alone and len(set(notes())) == 4 * 8


def test_fortran_keeps_its_seed_its_stack_and_its_last_words(program):
    Path("durable.toml").write_text(Path("durable.toml").read_text().replace('"1 s"', '"100 s"'))
    ended = run("bash", "-c", 'ulimit -s unlimited && exec "$0"', *program("as_alone.f90"), status=3)
    first, *others = column("primes", "primes.h5")
    assert first == int(ended.stdout.split()[0]) and len({first, *others}) == 3
    assert "NO CONVERGENCE" in ended.stdout and "NO CONVERGENCE" in Path("fort.20").read_text()


def test_each_worker_gets_its_share_of_the_cores_and_gpus():
    Path("team.c").write_text(
        "#include <omp.h>\nint team(void) {\n#pragma omp parallel\n;\nreturn omp_get_max_threads(); }"
    )
    run("cc", "-fopenmp", "-shared", "-fPIC", "team.c", "-o", "team.so")
    worker = """
        note(os.environ["CUDA_VISIBLE_DEVICES"])
        for task in tasks:
            results.insert(task, v=team())
    """
    main = "import ctypes; team = ctypes.CDLL('./team.so').team; team(); job.run()"
    workers = len(os.sched_getaffinity(0))
    command = farm(4, worker=worker, main=main, keys=f"processes = {workers}, gpus = 2", ranks=2)
    gpus = [f"GPU-{number}" for number in range(4 * workers)]
    assert "GPUs, and there are 3" in the_error(run("env", "CUDA_VISIBLE_DEVICES=0,1,2", *command, status=2))
    run("env", "-u", "OMP_NUM_THREADS", f"CUDA_VISIBLE_DEVICES={','.join(gpus)}", *command)
    assert column("v") == [1] * 4 and sorted(",".join(notes()).split(",")) == sorted(gpus)


def test_workers_share_the_memory_of_their_rank():
    worker = "note(os.getpid()); data.sum(); note('ready', 'ready'); time.sleep(100)"
    command = farm(1, worker=worker, keys="processes = 8", main="data = np.ones(1 << 25); job.run()")
    with started(command) as job:
        until(lambda: len(notes("ready")) == 8)
        texts = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in family(job.pid)]
    assert sum(int(re.search(r"Pss_Anon: +(\d+)", text)[1]) for text in texts) < (256 + 150) << 10


def test_a_worker_that_calls_mpi_is_told_to_stay_a_thread():
    main = "from mpi4py import MPI; world = MPI.COMM_WORLD; job.run()"
    body = "v = world.rank + MPI.COMM_SELF.allreduce(n) - world.rank"
    assert "`processes = 0`" in the_error(run(*farm(4, body, main=main, ranks=2), status=2))
    run(*farm(4, body, main=main, keys="processes = 0", ranks=2))
    assert column("v") == [0, 1, 2, 3]


def test_a_forked_child_cannot_use_the_tables():
    body = """
        if (child := os.fork()) == 0:
            results.insert(n=n, v=-1)
        v = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    """
    assert "a process that a task has forked" in run(*farm(2, body)).stderr
    assert column("v") == [1, 1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
@pytest.mark.parametrize("order", [list, reversed])
def test_a_task_that_a_stop_signal_touched_is_not_saved(number, order):
    body = """
        for stop in signal.SIGTERM, signal.SIGUSR1, signal.SIGINT:
            signal.signal(stop, lambda *_: None)
        child = subprocess.Popen(["sleep", os.environ["NAP"]])
        note(n)
        v = child.wait()
    """
    command = farm(3, body)
    with started(command, NAP="100") as job:
        until(notes)
        pids = family(job.pid)
        # Stopped, they all get it at one moment however loaded the machine is.
        for sent, receivers in (signal.SIGSTOP, pids), (number, pids), (signal.SIGCONT, order(pids)):
            signal_each(receivers, sent)
        assert job.wait(100) == 75
    run("env", "NAP=0", *command)
    assert column("v") == [0] * 3


def test_a_job_drains_while_there_is_time_and_then_gives_its_tasks_up():
    body = """
        note(n)
        while n == 1 or not os.path.exists("out.h5.work/status.json") or "null" in stopping():
            time.sleep(0.01)
    """
    main = """
        stopping = lambda: open("out.h5.work/status.json").read().partition('"stopping":')[2][:4]
        try:
            job.run()
        except spidercube.JobFailed as failure:
            note(failure.status, "after")
            time.sleep(100)
    """
    with started(farm(9, body, keys="processes = 2", main=main)) as job:
        until(lambda: len(notes()) == 2)
        job.terminate()
        until(lambda: notes("after"))
        job.terminate()
        assert (notes("after"), job.wait(100)) == (["75"], -signal.SIGTERM)
    assert "1 results are saved" in run("spidercube", "status", "out.h5").stdout


def test_a_stalled_disk_does_not_delay_a_stop():
    code = """#include <dlfcn.h>
        #include <string.h>
        #include <unistd.h>
        int rename(const char *from, const char *to) {
            while (strstr(to, "status.json")) pause();
            return ((int (*)(const char *, const char *))dlsym(RTLD_NEXT, "rename"))(from, to);
        }
        int renameat(int a, const char *from, int b, const char *to) { return rename(from, to); }"""
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-x", "c", "-", "-o", "stall.so", input=code)
    run(
        "env",
        "LD_PRELOAD=./stall.so",
        *farm(10_000, "time.sleep(0.1)", options="time_limit='2 s'"),
        status=75,
    )


@pytest.mark.parametrize("victim", ["launcher", "rank", "template"])
def test_no_process_outlives_its_rank(victim):
    body = """
        subprocess.Popen(["sleep", "1000"]), subprocess.Popen(["timeout", "1000", "sleep", "1000"])
        note(os.getppid()), time.sleep(1000)
    """
    with started(farm(2, body, ranks=2)) as job:
        until(lambda: len(notes()) == 2)
        template = int(notes()[0])
        until(lambda: len(family(template)) == 5)
        pids, rank = family(job.pid), int(Path(f"/proc/{template}/stat").read_text().split()[3])
        os.kill({"launcher": job.pid, "rank": rank, "template": template}[victim], signal.SIGKILL)
        try:
            until(lambda: not any(map(is_alive, pids)))
        finally:
            signal_each(filter(is_alive, pids), signal.SIGKILL)
    assert "set aside" not in run("spidercube", "status", "out.h5").stdout


def test_a_job_gives_up_only_if_everything_fails():
    ended = run(*farm(1_000_000, "strat", keys="attempts = 1"), status=2)
    assert re.search("none has been done.*\n  row 0 failed: NameError", the_error(ended))
    assert ended.stderr.count("Traceback") == 10
    run(*farm(302, "assert n >= 300; time.sleep(6)", keys="attempts = 1", options="start='force'"), status=3)
    assert column("n") == [300, 301]


def test_the_status_and_the_report_name_the_failed_and_the_slowest_tasks():
    body = """
        assert n != 3, "<b>bad</b>"
        while n == 9 and not os.path.exists("seen"):
            time.sleep(0.01)
    """

    def status():
        return run("sh", "-c", "spidercube status out.h5 || true").stdout

    with started(farm(10, body)) as job:
        until(lambda: "SLOW" in status())
        assert re.search(
            r"8 of 10 rows done, 1 failed, .* left.*row 3 failed.*SLOW.* on row 9", status(), re.S
        )
        Path("seen").touch()
        assert job.wait(100) == 3
    with h5py.File("out.h5") as file:
        assert file.attrs["set_aside"].startswith("3 failed: AssertionError")
        assert json.loads(file.attrs["run_record"])["last"]["slowest"][0]["key"] == 9
    run("spidercube", "report", "out.h5", "-o", "report.html")
    page = Path("report.html").read_text()
    assert "row 9 took" in page and "row 3 failed: AssertionError: &lt;b&gt;bad" in page


def test_one_task_can_be_run_under_a_debugger():
    command = farm(20, "note(n); v = 1 / (n - 13)")
    run(*command, status=3)
    before, debug = (
        Path("out.h5").read_bytes(),
        ["env", "SPIDERCUBE_TASK=13", sys.executable, "-m", "pdb", "farm.py"],
    )
    assert "n is 13" in run(*debug, input="continue\np 'n is %d' % n\nquit\nquit\n").stdout
    Path("notes").unlink()
    assert "n = 14, v = 1.0" in run("env", "SPIDERCUBE_TASK=14", *command, status=75).stderr
    assert "no task has that key" in the_error(run("env", "SPIDERCUBE_TASK=20", *command, status=2))
    assert (notes(), Path("out.h5").read_bytes()) == (["14"], before)


@pytest.mark.parametrize(
    ("is_durable", "trouble", "raised"),
    [
        (True, "os.abort()", "JobFailed"),
        (True, "os.kill(session, signal.SIGINT); time.sleep(1000)", "JobFailed"),
        (False, "1 / 0", "ZeroDivisionError"),
        (False, "os.kill(session, signal.SIGINT); time.sleep(1000)", "KeyboardInterrupt"),
    ],
)
def test_an_interactive_session_outlives_its_job(is_durable, trouble, raised):
    main = """
        session = os.getpid()
        try:
            job.run()
        except BaseException as error:
            note(type(error).__name__)
    """
    farm(3, trouble, main=main)
    if not is_durable:
        writer = "job.role(lambda: list(results), 'writer')"
        Path("farm.py").write_text(re.sub("job.durable.*", writer, Path("farm.py").read_text()))
    run(sys.executable, "-i", "farm.py", input="note('alive')\n")
    assert notes() == [raised, "alive"]

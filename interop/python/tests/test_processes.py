"""How a rank starts, forks and ends."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from ranks import TIME_LIMIT, assert_all_succeeded, launch, run_script

START = """
    import os, sys, threading, time, numpy as np, fabcoll
    world = fabcoll.init()
"""


@pytest.mark.parametrize("layout", ["2", "1+1"])
@pytest.mark.parametrize(
    ("ending", "status", "report"),
    [
        ("raise KeyError('lost')", 1, "PeerFailedError: rank 1 .*it raised KeyError('lost')"),
        ("world.nonblocking.allreduce(np.ones(9)); 1 / 0", 1, "fabcoll."),
        ("raise KeyboardInterrupt", -signal.SIGINT, "it raised KeyboardInterrupt"),
        ("sys.exit(3)", 3, "PeerFailedError: rank 1 "),
        ("os.kill(os.getpid(), 9)", -9, "PeerFailedError: rank 1 "),
        ("sys.exit(0)", 0, "MismatchError: .*rank 1 "),
        ("exec('with world: 1 / 0')", 1, "it raised ZeroDivisionError"),
    ],
)
def test_a_rank_that_ends_early_leaves_nobody_waiting(layout, ending, status, report):
    waiter, leaver = run_script(layout, START, f"if world.rank == 1: {ending}", "world.recv(bytearray(1), 1)")
    assert (waiter.status, leaver.status) == (1, status), waiter.output + leaver.output
    assert all(part in waiter.output for part in report.split(".*")), waiter.output


@pytest.mark.parametrize("layout", ["2", "1+1"])
def test_a_rank_may_exit_while_its_peer_still_needs_its_data(layout):
    script = """
        if world.rank == 0:
            world.nonblocking.bcast(np.arange(1 << 21))
        else:
            time.sleep(0.5)
            world.bcast(buffer := np.zeros(1 << 21, int))
            assert (buffer == np.arange(1 << 21)).all()
    """
    assert run_script(layout, START, script) == [(0, "")] * 2


def test_calls_that_nobody_joins_do_not_hold_up_the_exit():
    script = """
        if world.rank == 0:
            request = world.nonblocking.recv(np.zeros(1 << 20), 1)
        else:
            threading.Thread(target=world.recv, args=[np.zeros(1 << 20), 0], daemon=True).start()
            time.sleep(0.2)
    """
    assert_all_succeeded(run_script("1+1", START, script))


def test_an_exception_that_a_debugger_has_recorded_is_no_failure():
    script = """
        def fail():
            try:
                1 / 0
            except ZeroDivisionError:
                sys.last_type, sys.last_value, sys.last_traceback = sys.exc_info()
        if world.rank == 0:
            fail()
            world.send(b"1", 1)
        else:
            time.sleep(0.5)
            world.recv(bytearray(1), 0)
    """
    assert_all_succeeded(run_script("2", START, script))


@pytest.mark.parametrize("layout", ["2", "1+1"])
def test_a_forked_child_gets_errors_and_harms_nothing(layout):
    script = """
        import pytest
        shared, buffer = world.alloc(10), np.ones(1 << 20)
        for ending in (lambda: sys.exit(0), lambda: 1 / 0, world.close):
            request = world.nonblocking.allreduce(buffer)
            if os.fork() == 0:
                for call in (world.barrier, request.wait, world.dup, world.counters, fabcoll.init):
                    with pytest.raises((RuntimeError, ValueError), match="forked child"):
                        call()
                del request, shared
                print("the child is done")
                ending()
                sys.exit(0)
            os.wait()
            request.wait()
        assert (buffer == 8).all() and not shared.any()
        world.close()
    """
    ranks = run_script(layout, START, script)
    assert_all_succeeded(ranks)
    assert [rank.output.count("the child is done") for rank in ranks] == [3, 3], ranks


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_ranks_that_multiprocessing_starts(method, tmp_path):
    (tmp_path / "workers.py").write_text(f"""
import multiprocessing, os, time, fabcoll

def work(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2")
    world, buffer = fabcoll.init(), bytearray([7 - rank])
    time.sleep(0.5 * rank)
    world.bcast(buffer)
    assert buffer[0] == 7

if __name__ == "__main__":
    workers = [multiprocessing.get_context({method!r}).Process(target=work, args=[rank]) for rank in range(2)]
    for step in ("start", "join"):
        for worker in workers:
            getattr(worker, step)()
    assert [worker.exitcode for worker in workers] == [0, 0]
""")
    assert launch("1", tmp_path / "workers.py") == [(0, "")]


def test_a_job_can_follow_another():
    script = """
        for _ in range(3):
            with fabcoll.init() as world:
                world.allreduce(buffer := np.ones(1))
                assert buffer[0] == 2
    """
    assert_all_succeeded(run_script("2", START, script))


def test_a_wrong_setting():
    (rank,) = run_script("1", START, FABCOLL_WINDOW="wide")
    assert "fabcoll.ConfigError: FABCOLL_WINDOW" in rank.output


def under_mpiexec(script):
    """Debian's Open MPI, which ci/checks/python installs. It picks an outside interface unless there is none."""
    if not (shutil.which("mpirun.openmpi") and os.environ.get("TESTBED_RSH")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("it needs Open MPI, inside ci/hosts/testbed")
    command = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "4", sys.executable, "-c", script]
    variables = dict(os.environ, MPI4PY_LIBMPI="libmpi.so.40")
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=TIME_LIMIT, check=False)


@pytest.mark.parametrize(
    ("start", "total"),
    [
        ("world = fabcoll.init()", 4),
        ("from mpi4py import MPI; world = fabcoll.init(); MPI.COMM_WORLD.Barrier()", 4),
        ("from mpi4py import MPI; c = MPI.COMM_WORLD; world = fabcoll.init(c.Split(c.rank % 2))", 2),
    ],
)
def test_beside_mpi(start, total):
    ended = under_mpiexec(f"import fabcoll; {start}; world.allreduce(b := bytearray([1])); assert b[0] == {total}")
    assert ended.returncode == 0, ended.stderr


def test_an_exit_beside_mpi_leaves_nobody_waiting():
    start = "import sys, fabcoll; from mpi4py import MPI; world = fabcoll.init(MPI.COMM_WORLD)"
    ended = under_mpiexec(f"{start}\nif world.rank == 1: sys.exit(3)\nworld.barrier()")
    assert ended.returncode != 0
    assert "fabcoll.MismatchError" in ended.stderr

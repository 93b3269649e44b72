"""Starts the ranks of a test as processes that meet on loopback. Unlike a launcher, it lets survivors run on."""

import contextlib
import importlib
import os
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

import pytest

TIME_LIMIT = float(os.environ.get("TEST_TIME_LIMIT", "60"))


class Ended(NamedTuple):
    status: int
    output: str


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launch(layout, *arguments, **variables):
    """Runs Python on the nodes of `layout`, such as "2+2", and returns how each rank ended."""
    nodes = [node for node, count in enumerate(layout.split("+")) for _ in range(int(count))]
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        shared = dict(os.environ, MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()), WORLD_SIZE=str(len(nodes)))
        shared.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", **variables)
        logs = [Path(folder, f"{rank}.log") for rank in range(len(nodes))]
        processes = []
        for rank, (node, log) in enumerate(zip(nodes, logs)):
            own = dict(shared, RANK=str(rank), FABCOLL_NODE=f"node{node}")
            output = stack.enter_context(log.open("w"))
            command = [sys.executable, "-u", *arguments]
            processes.append(subprocess.Popen(command, env=own, cwd=folder, stdout=output, stderr=output))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        deadline = time.monotonic() + TIME_LIMIT
        try:
            statuses = [process.wait(deadline - time.monotonic()) for process in processes]
        except subprocess.TimeoutExpired:
            pytest.fail("the job hangs:\n" + "\n---\n".join(log.read_text() for log in logs), pytrace=False)
        return [Ended(status, log.read_text()) for status, log in zip(statuses, logs)]


def run_script(layout, *parts, **variables):
    return launch(layout, "-c", "\n".join(map(textwrap.dedent, parts)), **variables)


def assert_all_succeeded(ranks):
    failed = [f"rank {rank}, status {status}:\n{output}" for rank, (status, output) in enumerate(ranks) if status]
    if failed:
        pytest.fail("\n".join(failed), pytrace=False)


def on_ranks(*layouts, **variables):
    """Makes a test that calls a function on every rank, once for each layout."""

    def make_test(function):
        @pytest.mark.parametrize("layout", layouts)
        def test(layout):
            file = function.__code__.co_filename
            assert_all_succeeded(launch(layout, __file__, file, function.__name__, **variables))

        test.on_each_rank = function
        return test

    return make_test


def wait_for_file(name):
    """Ranks that must not make a call tell each other through their common folder."""
    while not Path(name).exists():
        time.sleep(0.005)


if __name__ == "__main__":
    file, name = Path(sys.argv[1]), sys.argv[2]
    sys.path.append(str(file.parent))
    getattr(importlib.import_module(file.stem), name).on_each_rank()

"""The GIL, Ctrl-C, timeouts, and the lives of buffers in flight."""

import gc
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ranks import on_ranks, wait_for_file

import fabcoll


def press_ctrl_c_soon():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()


def assert_exported(buffer):
    with pytest.raises(BufferError):
        buffer.append(0)


@on_ranks("2")
def test_other_threads_run_during_a_wait():
    world = fabcoll.init()
    if world.rank == 0:
        threading.Timer(0.2, Path("ran").touch).start()
    else:
        wait_for_file("ran")
    world.barrier()
    assert Path("ran").exists()


@on_ranks("2", "1+1")
def test_threads_use_communicators_at_once_and_share_a_request():
    world = fabcoll.init()

    def add_up(number, communicator):
        for _ in range(100):
            buffer = np.full(2000, number)
            communicator.allreduce(buffer)
            assert (buffer == 2 * number).all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_up, range(3), [world.dup() for _ in range(3)]))
        for _ in range(50):
            buffer = np.ones(50_000)
            list(pool.map(fabcoll.Request.wait, [world.nonblocking.allreduce(buffer)] * 3))
            assert (buffer == 2).all()


@on_ranks("2", "1+1")
def test_a_request_can_be_waited_for_again_after_a_timeout_or_ctrl_c():
    world, buffer = fabcoll.init(), bytearray([1])
    if world.rank == 1:
        wait_for_file("interrupted")
    request = world.nonblocking.allreduce(buffer)
    if world.rank == 0:
        for timeout in (0, 0.05):
            with pytest.raises(TimeoutError):
                request.wait(timeout)
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            request.wait()
        assert not request.test()
        assert_exported(buffer)
        Path("interrupted").touch()
    request.wait()
    buffer.append(3)
    assert list(buffer) == [2, 3]


@on_ranks("2", "1+1")
def test_an_interrupted_blocking_call_goes_on():
    world, buffer = fabcoll.init(), bytearray([1])
    if world.rank == 0:
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            world.allreduce(buffer)
        assert_exported(buffer)
        Path("interrupted").touch()
    else:
        wait_for_file("interrupted")
        world.allreduce(buffer)
    world.close()
    buffer.append(3)
    assert list(buffer) == [2, 3]


def interrupt_on_rank_0(call):
    world = fabcoll.init()
    if world.rank == 0:
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            call(world)
        Path("interrupted").touch()
    else:
        wait_for_file("interrupted")
        with pytest.raises(fabcoll.PeerFailedError, match="rank 0.* interrupted"):
            call(world)
            world.barrier()


@on_ranks("2")
def test_ctrl_c_in_split_fails_the_job():
    interrupt_on_rank_0(lambda world: world.split(0))


@on_ranks("2")
def test_ctrl_c_in_an_exact_sum_fails_the_job():
    interrupt_on_rank_0(lambda world: world.exact_sum(np.ones(3)))


@on_ranks("2")
def test_ctrl_c_in_close():
    world = fabcoll.init()
    if world.rank == 0:
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            world.close()
        Path("interrupted").touch()
    wait_for_file("interrupted")


@on_ranks("2")
def test_ctrl_c_in_init():
    if os.environ["RANK"] == "0":
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            fabcoll.init()


@on_ranks("2", "1+1")
def test_a_dropped_request_keeps_its_buffer_until_the_call_is_over():
    world, buffer = fabcoll.init(), np.ones(1 << 20)
    if world.rank == 0:
        alive = weakref.ref(buffer)
        world.nonblocking.allreduce(buffer)
        del buffer
        gc.collect()
        assert alive() is not None
        Path("dropped").touch()
        while alive() is not None:
            world.send(b"", None)
    else:
        wait_for_file("dropped")
        world.allreduce(buffer)
        assert (buffer == 2).all()


@on_ranks("2")
def test_a_persistent_call_holds_its_buffer_and_runs_once_at_a_time():
    world, buffer = fabcoll.init(), bytearray([1])
    call = world.persistent.allreduce(buffer)
    if world.rank == 1:
        wait_for_file("refused")
    call.start()
    if world.rank == 0:
        with pytest.raises(ValueError, match="still running"):
            call.start()
        Path("refused").touch()
    call.wait()
    assert_exported(buffer)
    call.close()
    buffer.append(3)
    assert list(buffer) == [2, 3]


@on_ranks("2", FABCOLL_TIMEOUT="1s")
def test_the_timeout_setting_names_the_late_rank():
    world = fabcoll.init()
    if world.rank == 0:
        with pytest.raises(fabcoll.StallError, match="rank 1 .* has not arrived") as raised:
            world.barrier()
        assert raised.value.rank == 1
        Path("failed").touch()
    wait_for_file("failed")

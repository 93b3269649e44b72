"""Work and futures, timeouts, failures, the lives of groups, and what the backend refuses."""

import os
import re
import signal
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from groups import place, start
from ranks import assert_all_succeeded, on_ranks, run_script, wait_for_file

import fabcoll

START = """
    import os, sys, time, torch, torch.distributed as dist, fabcoll.torch
    dist.init_process_group("fabcoll")
    rank = dist.get_rank()
"""


def assert_adds_up(group=None):
    dist.all_reduce(ones := torch.ones(3), group=group)
    assert ones.tolist() == [dist.get_world_size(group)] * 3


@on_ranks("2", "1+1")
def test_work_and_futures_are_asynchronous():
    rank, _ = start()
    other, tensor, called = dist.new_group(), torch.ones(1 << 20), threading.Event()
    if rank == 1:
        wait_for_file("started")
    work = dist.all_reduce(tensor, async_op=True)
    doubled = work.get_future().then(lambda future: (2 * future.value()[0], called.set())[0])
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out"):
            work.wait(timedelta(milliseconds=50))
        assert not work.is_completed() and not doubled.done()
        Path("started").touch()
    # Nothing but the backend's own threads advances the call.
    assert called.wait(30)
    assert work.is_completed() and work.is_success() and work.result()[0] is tensor
    assert doubled.wait().eq(4).all()

    # A future does not queue behind an earlier one.
    groups = [None, other] if rank == 0 else [other]
    futures = [dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future() for group in groups]
    assert futures[-1].wait()[0] == 2
    if rank == 1:
        dist.all_reduce(torch.ones(1))
    assert futures[0].wait()[0] == 2


@on_ranks("2")
def test_a_barrier_ends_the_calls_before_it():
    rank, size = start()
    lists = [[torch.zeros(100_000) for _ in range(size)] for _ in range(100)]
    for index, outputs in enumerate(lists):
        dist.all_gather(outputs, torch.full([100_000], float(index + rank)), async_op=True)
    dist.barrier()
    assert [outputs[1][-1] for outputs in lists] == list(range(1, 101))


@on_ranks("2")
def test_many_open_barriers():
    rank, _ = start()
    if rank == 1:
        wait_for_file("started")
    works = [dist.barrier(async_op=True) for _ in range(100)]
    Path("started").touch()
    assert all(work.wait() for work in works)


@on_ranks("2")
def test_the_result_of_a_functional_collective_can_be_passed_on():
    rank, _ = start()
    result = functional.all_reduce(torch.ones(3), "sum", dist.group.WORLD)
    dist.all_reduce(result[1:])
    dist.all_gather_into_tensor(whole := torch.zeros(6), functional.all_reduce(torch.ones(3), "sum", dist.group.WORLD))
    assert (result.tolist(), whole.tolist()) == ([2, 4, 4], [2] * 6), rank


@on_ranks("2")
def test_unusual_tensors():
    rank, _ = start()
    weight = torch.ones(4, requires_grad=True)
    dist.all_reduce(weight[::2])
    dist.all_reduce(weight)
    assert weight.tolist() == [4, 2, 4, 2]
    with torch.inference_mode():
        work = dist.all_reduce(column := torch.ones(2, 2)[:, 0], async_op=True)
    assert work.get_future().wait()[0].tolist() == column.tolist() == [2, 2]

    dist.all_reduce(scalar := torch.tensor(1))
    dist.all_reduce(torch.zeros(0, 3))
    dist.all_reduce(negated := torch.tensor([1j]).conj().imag)
    dist.broadcast(tiny := torch.full([2], 1.0 + rank).to(torch.float8_e4m3fn), 1)
    assert (scalar, negated, tiny.float().tolist()) == (2, -2, [2, 2])

    dist.all_gather(uneven := [torch.zeros(1), torch.zeros(2)], torch.full([1 + rank], 7.0))
    assert torch.cat(uneven).tolist() == [7, 7, 7]

    # Inputs and outputs that share memory.
    whole = torch.arange(4.0) + 10 * rank
    dist.all_gather_into_tensor(whole, whole.chunk(2)[rank])
    assert whole.tolist() == [0, 1, 12, 13]
    dist.reduce_scatter_tensor(whole.chunk(2)[rank], whole)
    assert whole.chunk(2)[rank].tolist() == [[0, 2], [24, 26]][rank]
    whole = torch.arange(2.0) + 10 * rank
    dist.all_to_all_single(whole, whole)
    assert whole.tolist() == [rank, 10 + rank]

    # A group's own methods, and the package without torch.distributed.
    dist.group.WORLD.allreduce(greatest := torch.tensor([rank]), dist.ReduceOp.MAX).wait()
    dist.group.WORLD.broadcast(last := torch.tensor([rank]), 1).wait()
    dist.group.WORLD._communicator.allreduce(direct := torch.ones(1, dtype=torch.bfloat16), op="wide_sum")
    assert (greatest, last, direct) == (1, 1, 2)


@on_ranks("3")
def test_what_it_refuses_leaves_the_group_usable():
    rank, _ = start()
    ones, sparse = torch.ones(3), torch.ones(3).to_sparse()
    for error, message, call in [
        (NotImplementedError, "any source", lambda: dist.recv(ones)),
        (ValueError, "itself", lambda: dist.isend(ones, rank)),
        (ValueError, "CPU tensors", lambda: dist.all_reduce(torch.ones(3, device="meta"))),
        (NotImplementedError, "PREMUL_SUM", lambda: dist.all_reduce(ones, dist._make_nccl_premul_sum(2.0))),
        (TypeError, "bit_and.* float32", lambda: dist.all_reduce(ones, dist.ReduceOp.BAND)),
        (TypeError, "average.* int64", lambda: dist.all_reduce(ones.long(), dist.ReduceOp.AVG)),
        (TypeError, "cannot reduce", lambda: dist.all_reduce(ones.to(torch.float8_e5m2))),
        (NotImplementedError, "only with ReduceOp.SUM", lambda: dist.all_reduce(sparse, dist.ReduceOp.MAX)),
        (NotImplementedError, "dense tensors", lambda: dist.broadcast(sparse, 0)),
        (ValueError, "output has 3 elements", lambda: dist.all_gather_into_tensor(torch.ones(3), ones)),
        (TypeError, "one dtype", lambda: dist.all_gather_into_tensor(torch.ones(9).double(), ones)),
        (ValueError, "each of 3 ranks", lambda: dist.all_gather([ones], ones)),
        (ValueError, "cannot be split", lambda: dist.all_to_all_single(torch.ones(4), torch.ones(4))),
        (ValueError, "root 5", lambda: dist.group.WORLD.broadcast(ones, 5)),
        (ValueError, "GPU|host", lambda: dist.group.WORLD._communicator.allreduce(OnGPU())),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_adds_up()


class OnGPU:
    def __dlpack_device__(self):
        return torch.utils.dlpack.DLDeviceType.kDLCUDA, 0


@on_ranks("2")
def test_any_source_among_two_ranks_and_a_tag_out_of_turn():
    rank, _ = start()
    if rank == 0:
        dist.send(torch.ones(1), 1)
        dist.send(torch.ones(1), 1, tag=100)
        with pytest.raises(dist.DistBackendError, match="rank 1 .* asked for tag 101"):
            dist.barrier()
    else:
        tensor = torch.zeros(1)
        assert dist.recv(tensor) == 0 and tensor == 1
        with pytest.raises(dist.DistBackendError, match="asked for tag 101, but the next message has tag 100"):
            dist.recv(tensor, 0, tag=101)


@on_ranks("2")
def test_a_groups_timeout_fails_every_rank_and_the_job_can_start_again():
    for name, wait in [("work", lambda work: work.wait()), ("future", lambda work: work.get_future().wait())]:
        rank, _ = start(init_method=f"file:///proc/self/cwd/{name}.store", **place())
        hasty = dist.new_group(timeout=timedelta(seconds=30))
        hasty.set_timeout(timedelta(seconds=0.3))
        if rank == 0:
            with pytest.raises(RuntimeError, match="all_reduce: timed out after 0.3 s"):
                wait(dist.all_reduce(torch.ones(1), group=hasty, async_op=True))
            Path(name).touch()
        else:
            wait_for_file(name)
            with pytest.raises(dist.DistBackendError, match="rank 0 .* timed out"):
                dist.barrier()
        dist.destroy_process_group()


@on_ranks("3")
def test_monitored_barrier_names_the_late_rank():
    rank, _ = start()
    dist.barrier()
    if rank == 1:
        wait_for_file("failed")
    with pytest.raises(dist.DistBackendError, match="rank 1 did not reach the barrier"):
        dist.monitored_barrier(timeout=timedelta(seconds=2))
    Path("failed").touch()


@on_ranks("2")
def test_a_rank_that_never_joins_is_named():
    store = dist.FileStore("store", 2)
    if os.environ["RANK"] == "0":
        with pytest.raises(dist.DistBackendError, match="did not form in 0.5 s: it lacks rank 1"):
            start(store=store, timeout=timedelta(seconds=0.5), **place())


@on_ranks("2")
def test_ctrl_c_interrupts_a_wait():
    rank, _ = start()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if rank == 0:
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            dist.barrier()
        Path("interrupted").touch()
    else:
        wait_for_file("interrupted")
        dist.barrier()
    assert_adds_up()


@on_ranks("2", "2+2")
def test_groups_can_be_destroyed_and_made_again():
    # One store serves throughout and keeps its old keys, as torchrun's does.
    store, descriptors = dist.FileStore("store", -1), []
    for round in range(4):
        time.sleep(0.2 * (place()["rank"] == round % 2))
        rank, size = start(store=store, **place())
        for ranks in ([0], [round % size, (round + 1) % size], range(size)):
            group = dist.new_group(list(ranks))
            if rank in ranks:
                assert_adds_up(group)
                dist.destroy_process_group(group)
        assert_adds_up(dist.new_subgroups(2)[0])
        dist.all_reduce(unawaited := torch.ones(1 << 20), async_op=True)
        dist.destroy_process_group()
        assert unawaited[-1] == size
        descriptors.append(len(os.listdir("/proc/self/fd")))
    assert descriptors[-1] <= descriptors[1]


@on_ranks("3")
def test_a_group_beside_a_default_one_of_gloo():
    dist.init_process_group()
    assert "fabcoll" not in dist.get_backend_config()
    for ranks in ([1, 2], [0, 1, 2]):
        group = dist.new_group(ranks, backend="fabcoll")
        if dist.get_rank() in ranks:
            assert isinstance(group, fabcoll.torch.ProcessGroupFabcoll)
            assert_adds_up(group)
    dist.destroy_process_group()


WAITS = {
    "all_reduce": "dist.all_reduce(torch.ones(1 << 20))",
    "recv": "dist.recv(torch.ones(1), victim)",
    "new_group": "dist.new_group()",
    "ddp": "loss.backward()",
}


@pytest.mark.parametrize("layout", ["2", "2+2"])
@pytest.mark.parametrize("wait", WAITS)
def test_a_killed_rank_is_named_within_two_seconds(layout, wait):
    script = f"""
        victim = dist.get_world_size() - 1
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        loss = model(torch.ones(4)).sum()
        if rank == victim:
            # A child, as a DataLoader has them, must not keep the rank looking alive.
            if os.fork() == 0:
                time.sleep(4)
                os._exit(0)
            time.sleep(0.5)
            print("at", time.monotonic())
            os.kill(os.getpid(), 9)
        try:
            {WAITS[wait]}
        except RuntimeError as error:
            print("at", time.monotonic(), error)
    """
    *survivors, victim = run_script(layout, START, script)
    assert_all_succeeded(survivors)
    killed, *noticed = (float(re.search(r"at (\d+\.\d+)", rank.output)[1]) for rank in [victim, *survivors])
    print(f"named after {max(noticed) - killed:.3f} s")
    assert max(noticed) - killed < 2
    assert all(f"rank {len(survivors)} on " in rank.output for rank in survivors), survivors


@pytest.mark.parametrize(
    ("ending", "report"),
    [
        ("1 / 0", "rank 1 .* it raised ZeroDivisionError"),
        ("dist.all_reduce(torch.ones(1), group=other, async_op=True).get_future(); 1 / 0", "ZeroDivisionError"),
        ("sys.exit(1)", "rank 1 .* died"),
        ("dist.destroy_process_group(); sys.exit(1)", "rank 1\\b.*closed"),
        ("dist.irecv(torch.ones(1), 0); dist.destroy_process_group(); sys.exit(1)", "rank 1 .* left the job"),
    ],
)
def test_a_rank_that_ends_early_leaves_nobody_waiting(ending, report):
    waiter, leaver = run_script("2", START, "other = dist.new_group()", f"if rank == 1: {ending}", "dist.barrier()")
    assert (waiter.status, leaver.status) == (1, 1), waiter.output + leaver.output
    assert re.search(f"DistBackendError: .*{report}", waiter.output), waiter.output


def test_an_exception_is_not_hidden_by_destroying_the_groups():
    script = """
        try:
            dist.new_group() if rank == 0 else 1 / 0
        finally:
            dist.destroy_process_group()
    """
    waiter, raiser = run_script("2", START, script)
    assert "it raised ZeroDivisionError" in waiter.output and "division by zero" in raiser.output, (waiter, raiser)


def test_an_exception_is_not_hidden_beside_a_default_group_of_gloo():
    script = """
        import torch.distributed as dist, fabcoll.torch
        dist.init_process_group("gloo")
        dist.new_group(backend="fabcoll")
        try:
            dist.barrier() if dist.get_rank() == 0 else 1 / 0
        finally:
            dist.destroy_process_group()
    """
    _, raiser = run_script("2", script)
    assert "division by zero" in raiser.output, raiser


@on_ranks("2", FABCOLL_TIMEOUT="1s")
def test_a_receive_may_stand_open_while_other_calls_are_made():
    rank, _ = start()
    stop = dist.irecv(torch.zeros(1), 1) if rank == 0 else None
    for _ in range(400):
        time.sleep(0.005 * rank)
        dist.barrier()
    assert stop.wait() if stop else dist.send(torch.ones(1), 0) is None


def test_ranks_that_all_handle_an_exception_destroy_their_groups_cleanly():
    ranks = run_script("2", START, "try: 1 / 0\nexcept ZeroDivisionError: dist.destroy_process_group()")
    assert_all_succeeded(ranks)
    assert not any("fabcoll" in rank.output for rank in ranks), ranks


def test_an_exit_without_destroying_the_groups_is_clean():
    script = """
        time.sleep(0.5 * rank)
        dist.broadcast(tensor := torch.full([9], rank), 0, dist.new_group(), async_op=True).get_future().wait()
        assert not tensor.any()
    """
    ranks = run_script("2", START, script)
    assert_all_succeeded(ranks)
    assert not any("fabcoll" in rank.output for rank in ranks), ranks

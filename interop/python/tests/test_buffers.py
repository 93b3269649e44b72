"""What can be a buffer, and the errors for what cannot."""

import array
import ctypes
import mmap
import pickle
import sys

import numpy as np
import pytest
from ranks import on_ranks

import fabcoll


class OnlyDLPack:
    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class OnlyCuda:
    __cuda_array_interface__ = None


def read_only(array):
    array.flags.writeable = False
    return array


@on_ranks("2")
def test_objects_with_the_buffer_protocol():
    world = fabcoll.init()
    mapped = mmap.mmap(-1, 2)
    mapped.write(b"\1\2")
    unaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
    unaligned[:] = [1, 2]
    for buffer in (
        array.array("d", [1, 2]),
        array.array("l", [1, 2]),
        (ctypes.c_float * 2)(1, 2),
        bytearray([1, 2]),
        memoryview(bytearray(array.array("h", [1, 2]))).cast("h"),
        mapped,
        unaligned,
    ):
        world.allreduce(buffer)
        assert [buffer[0], buffer[1]] == [2, 4], buffer
    total = np.array(0.0)
    world.allreduce(np.float64(1.5), total)
    assert total == 3


@on_ranks("2")
def test_objects_with_dlpack():
    world = fabcoll.init()
    for wrap in (OnlyDLPack, OldDLPack):
        for dtype in ("i1", "u2", "i8", "f2", "f4", "c16"):
            whole = np.ones((3, 1, 4), dtype)
            part = whole[1:]
            references = sys.getrefcount(part)
            world.allreduce(wrap(part))
            assert whole[:, 0, 0].tolist() == [1, 2, 2]
            assert sys.getrefcount(part) == references


@on_ranks("2")
def test_any_plain_data_can_be_moved():
    world = fabcoll.init()
    for dtype in ([("Ox", "f8"), ("id", "u1")], "U3", "S5", ">i4", np.longdouble):
        rows = np.arange(2).astype(dtype)
        gathered = np.zeros_like(rows)
        world.allgather(rows[world.rank : world.rank + 1], gathered)
        assert gathered.tolist() == rows.tolist()


@pytest.mark.parametrize(
    ("buffer", "error", "message"),
    [
        ([1.0], TypeError, "is of type list"),
        (None, TypeError, "is None"),
        (np.zeros(2, object), TypeError, "Python objects"),
        (np.zeros(2, [("name", object)]), TypeError, "Python objects"),
        (np.zeros(2, "datetime64[s]"), TypeError, "cannot be used"),
        (np.zeros(2, bool), TypeError, "'sum' does not work on bool; that dtype has bit_and"),
        (np.zeros(2, ">f8"), TypeError, "byte order"),
        (np.zeros(2, "U3"), TypeError, "does not work on format '3w'"),
        (b"12", ValueError, "read-only"),
        (read_only(np.zeros(2)), ValueError, "read-only"),
        (OnlyDLPack(read_only(np.zeros(2))), (ValueError, TypeError), "read-?only"),
        (np.zeros(4)[::2], ValueError, "strided"),
        (np.zeros(4)[::-1], ValueError, "strided"),
        (np.zeros((2, 3)).T, ValueError, "Fortran order"),
        (OnlyDLPack(np.zeros((2, 3))[:, :2]), ValueError, "strided"),
        (OnlyDLPack(np.zeros(2), device=(2, 0)), ValueError, "GPU"),
        (OnlyCuda(), ValueError, "GPU"),
    ],
)
def test_a_wrong_buffer(buffer, error, message):
    with pytest.raises(error, match=message):
        fabcoll.init().allreduce(buffer)


@on_ranks("2")
def test_pythons_own_exceptions_leave_the_job_usable():
    world, two = fabcoll.init(), np.ones(2)
    for error, message, call in [
        (TypeError, "float64 and the output float32", lambda: world.allreduce(two, np.ones(2, "f4"))),
        (TypeError, "'bit_or' does not work on float64", lambda: world.allreduce(two, op="bit_or")),
        (ValueError, "root 2 is out of range", lambda: world.bcast(two, root=2)),
        (ValueError, "root must not be negative", lambda: world.bcast(two, root=-1)),
        (ValueError, "dest 7 is out of range", lambda: world.send(two, 7)),
        (ValueError, "counts must not be negative", lambda: world.allgatherv(two, counts=[3, -1])),
        (ValueError, "3 elements do not make 2 equal blocks", lambda: world.alltoall(np.ones(3))),
        (TypeError, "counts", lambda: world.gatherv(two, np.ones(4), root=world.rank)),
        (TypeError, "the input is None", lambda: world.scatter(None, two, root=world.rank)),
        (TypeError, "one set of blocks", lambda: world.alltoallv(two, send_counts=[1, 1], recv_counts=[1, 1])),
        (ValueError, "overlap", lambda: world.alltoallv(two, two, send_counts=[1, 1], recv_counts=[1, 1])),
        (ValueError, "overlap", lambda: world.allgatherv(two[:1], two, counts=[1, 1])),
        (ValueError, "overlap", lambda: world.reduce_scatterv(two, two[1:], counts=[1, 1])),
        (ValueError, "overlap", lambda: world.sendrecv(two, 1 - world.rank, two, 1 - world.rank)),
        (ValueError, "no neighbours", lambda: world.neighbor_alltoall(two, np.ones(2))),
        (TypeError, "float32 or float64, not int64", lambda: world.exact_sum(np.ones(2, "i8"))),
        (ValueError, "2 and 3 elements", lambda: world.exact_dot(two, np.ones(3))),
        (TypeError, "Python objects", lambda: world.alloc(2, object)),
        (ValueError, "shape must not be negative", lambda: world.alloc(-1)),
        (ValueError, "beyond any memory", lambda: world.alloc((1 << 40, 1 << 40))),
        (ValueError, "not a number", lambda: world.nonblocking.barrier().wait(float("nan"))),
        (TypeError, "mpi4py communicator", lambda: fabcoll.init(0)),
    ]:
        with pytest.raises(error, match=message):
            call()
    world.allreduce(two)
    assert two.tolist() == [2, 2]


@on_ranks("2")
def test_blocks_may_interleave_in_one_array():
    world = fabcoll.init()
    row = np.array([0, 1, 2, 0]) + 10 * world.rank
    blocks = {"send_counts": [1, 1], "send_displacements": [1, 2], "recv_counts": [1, 1], "recv_displacements": [0, 3]}
    world.with_grid([2], periodic=[True]).neighbor_alltoallv(row, row, **blocks)
    assert row.tolist() == [[12, 1, 2, 11], [2, 11, 12, 1]][world.rank]


@on_ranks("2")
def test_lengths_that_do_not_fit_fail_the_job():
    world = fabcoll.init()
    with pytest.raises([fabcoll.PeerFailedError, fabcoll.ArgumentError][world.rank], match="has length 3") as raised:
        world.allreduce(np.ones(2), np.ones(2 + world.rank))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.rank) == (raised.type, str(raised.value), [1, None][world.rank])


@on_ranks("2")
def test_ranks_that_disagree():
    world = fabcoll.init()
    with pytest.raises(fabcoll.MismatchError, match="ranks differ"):
        world.allreduce(np.ones(2, ["f8", "i8"][world.rank]))

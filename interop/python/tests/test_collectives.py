"""Results, in every calling mode, against NumPy's."""

import functools
import typing

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ranks import on_ranks

import fabcoll

LAYOUTS = ("1", "3", "2+2")
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS, COMPLEX = ["float16", "float32", "float64"], ["complex64", "complex128"]
OPERATORS = {
    "sum": (np.add, INTEGERS + FLOATS + COMPLEX),
    "wide_sum": (np.add, FLOATS),
    "exact_sum": (np.add, FLOATS[1:]),
    "product": (np.multiply, INTEGERS + FLOATS + COMPLEX),
    "min": (np.minimum, INTEGERS + FLOATS),
    "max": (np.maximum, INTEGERS + FLOATS),
    "bit_and": (np.bitwise_and, [*INTEGERS, "bool"]),
    "bit_or": (np.bitwise_or, [*INTEGERS, "bool"]),
    "bit_xor": (np.bitwise_xor, [*INTEGERS, "bool"]),
    "logical_and": (np.logical_and, [*INTEGERS, "bool"]),
    "logical_or": (np.logical_or, [*INTEGERS, "bool"]),
    "logical_xor": (np.logical_xor, [*INTEGERS, "bool"]),
}


def values(rank, length, dtype="int64"):
    """Small enough that no order of operations rounds."""
    real, imaginary = np.random.default_rng([rank, length]).integers(-3, 4, (2, length))
    return (real + 1j * imaginary if dtype in COMPLEX else real).astype(dtype)


def modes(communicator):
    """Functions that make a call by its name, one for each calling mode."""
    yield lambda name, *given, **named: getattr(communicator, name)(*given, **named)
    yield lambda name, *given, **named: getattr(communicator.nonblocking, name)(*given, **named).wait()
    yield lambda name, *given, **named: getattr(communicator.persistent, name)(*given, **named).run()


@on_ranks(*LAYOUTS)
def test_operators_on_every_dtype():
    world = fabcoll.init()
    for op, (function, dtypes) in OPERATORS.items():
        for dtype in dtypes:
            terms = [values(rank, 67, dtype) for rank in range(world.size)]
            result = terms[world.rank].copy()
            world.allreduce(result, op=op)
            if world.size > 1:
                assert_array_equal(result, functools.reduce(function, terms).astype(dtype), f"{op} of {dtype}")
    for dtype in FLOATS + COMPLEX:
        mean = np.full(5, 2 * world.rank, dtype)
        world.allreduce(mean, op="average")
        assert_array_equal(mean, world.size - 1)
    for value in ("f4", "f8", "i2", "i4", "i8"):
        pairs = np.array([(-abs(world.rank - 1), world.rank)], np.dtype([("value", value), ("at", "i4")], align=True))
        world.allreduce(pairs, op="max_loc")
        assert pairs.tolist() == [(0, 1) if world.size > 1 else (-1, 0)]


def test_the_type_of_operators_lists_them_all():
    with pytest.raises(ValueError, match="choose from") as raised:
        fabcoll.init().allreduce(np.zeros(1), op="mean")
    assert set(str(raised.value).split("choose from ")[1].split(", ")) == set(typing.get_args(fabcoll.Op))
    fabcoll.init().allreduce(np.zeros(1, int), op=" Bit-And ")


@on_ranks(*LAYOUTS)
def test_reductions():
    world = fabcoll.init()
    rank, size, root = world.rank, world.size, world.size - 1
    for call in modes(world):
        for block in (0, 3, 40_000):
            terms = np.array([values(other, size * block) for other in range(size)])
            mine, total = terms[rank], terms.sum(axis=0)
            expected = {"allreduce": total, "scan": terms[: rank + 1].sum(axis=0), "exscan": terms[:rank].sum(axis=0)}
            for name, wanted in expected.items():
                output, both, twice = np.zeros_like(mine), mine.copy(), mine.copy()
                call(name, mine, output)
                call(name, both)
                call(name, twice, twice)
                assert_array_equal(output, wanted)
                assert_array_equal([both, twice], [mine if (name, rank) == ("exscan", 0) else wanted] * 2)

            output, both = np.zeros_like(mine), mine.copy()
            call("reduce", mine, output if rank == root else None, root=root)
            call("reduce", both, root=root)
            assert_array_equal([output, both], [total, total] if rank == root else [0 * mine, mine])

            output, both = np.zeros(block, int), mine.copy()
            call("reduce_scatter", mine, output)
            call("reduce_scatter", both)
            assert_array_equal([output, both[:block]], [np.split(total, size)[rank]] * 2)

        counts = np.arange(size)
        terms = np.array([values(other, counts.sum()) for other in range(size)])
        output, both = np.zeros(rank, int), terms[rank].copy()
        call("reduce_scatterv", terms[rank], output, counts=counts, op="max")
        call("reduce_scatterv", both, counts=counts, op="max")
        assert_array_equal([output, both[:rank]], [np.split(terms.max(axis=0), counts.cumsum())[rank]] * 2)


@on_ranks(*LAYOUTS)
def test_equal_blocks():
    world = fabcoll.init()
    rank, size, root = world.rank, world.size, world.size // 2
    for call in modes(world):
        call("barrier")
        for block in (0, 3, 40_000):
            rows = np.array([values(other, block) for other in range(size)])
            own_row_only = rows * (np.arange(size) == rank)[:, None]

            buffer = rows[rank].copy()
            buffer.flags.writeable = rank != root
            call("bcast", buffer, root=root)
            assert_array_equal(buffer, rows[root])

            output, both, aliased = np.zeros_like(rows), own_row_only.copy(), own_row_only.copy()
            call("allgather", rows[rank], output)
            call("allgather", both)
            call("allgather", aliased[rank], aliased)
            assert_array_equal([output, both, aliased], [rows] * 3)

            output, both = np.zeros_like(rows), own_row_only.copy()
            call("gather", rows[rank], output, root=root)
            call("gather", both if rank == root else rows[rank], root=root)
            assert_array_equal([output, both], [rows, rows] if rank == root else [0 * rows, own_row_only])

            output, alone = np.zeros(block, int), np.zeros(block, int)
            call("scatter", rows if rank == root else None, output, root=root)
            call("scatter", rows if rank == root else alone, root=root)
            assert_array_equal([output, alone], [rows[rank], rows[rank] * (rank != root)])

            output, both = np.zeros_like(rows), rows + 10 * rank
            call("alltoall", rows + 10 * rank, output)
            call("alltoall", both)
            assert_array_equal([output, both], [rows[rank] + 10 * np.arange(size)[:, None]] * 2)


@on_ranks(*LAYOUTS)
def test_uneven_blocks():
    world = fabcoll.init()
    rank, size, root = world.rank, world.size, world.size - 1
    counts = list(range(1, size + 1))
    packed, mine = np.repeat(counts, counts), np.full(rank + 1, rank + 1)
    for call in modes(world):
        output, both, padded = np.zeros_like(packed), packed * (packed == rank + 1), np.zeros((size, size), int)
        call("allgatherv", mine, output, counts=counts)
        call("allgatherv", both, counts=counts)
        call("allgatherv", mine, padded, counts=counts, displacements=range(0, size * size, size))
        assert_array_equal([output, both], [packed] * 2)
        assert_array_equal(padded, np.tril(np.repeat(counts, size).reshape(size, size)))

        output, own = np.zeros_like(packed), np.zeros_like(mine)
        if rank == root:
            call("gatherv", mine, output, counts=counts, root=root)
            call("scatterv", output, own, counts=counts, root=root)
            assert_array_equal(output, packed)
        else:
            call("gatherv", mine, root=root)
            call("scatterv", None, own, root=root)
        assert_array_equal(own, mine)

        output = np.zeros((size, rank + 1), int)
        call("alltoallv", packed + 10 * rank, output, send_counts=counts, recv_counts=[rank + 1] * size)
        assert_array_equal(output, mine + 10 * np.arange(size)[:, None])
        symmetric = np.arange(size) + rank
        both = np.full(symmetric.sum(), rank)
        call("alltoallv", both, send_counts=symmetric)
        assert_array_equal(both, np.repeat(range(size), symmetric))


@on_ranks(*LAYOUTS)
def test_neighbours():
    world = fabcoll.init()
    rank, size = world.rank, world.size
    chain = world.with_grid([0])
    below, above = rank - 1 if rank else None, rank + 1 if rank + 1 < size else None
    assert chain.neighbors == fabcoll.Neighbors((below, above), (below, above))
    assert chain.grid == fabcoll.Grid(dims=(size,), periodic=(False,), coordinates=(rank,))
    assert (world.neighbors, world.grid) == (None, None)
    for call in modes(chain):
        halo = np.full(2, -1)
        call("neighbor_alltoall", np.array([10 * rank, 10 * rank + 9]), halo)
        assert halo.tolist() == [-1 if below is None else 10 * below + 9, -1 if above is None else 10 * above]
        call("neighbor_allgather", np.array([rank]), halo)
        assert halo.tolist() == [-1 if peer is None else peer for peer in (below, above)]

    # Within one array, where the block of an absent neighbour may lie anywhere.
    row, ghosts = np.array([-1, rank, -1]), [1 if below is None else 0, 1 if above is None else 2]
    chain.neighbor_alltoallv(
        row, row, send_counts=[1, 1], recv_counts=[1, 1], send_displacements=[1, 1], recv_displacements=ghosts
    )
    assert row.tolist() == [-1 if peer is None else peer for peer in (below, rank, above)]

    previous = (rank - 1) % size
    ring = world.with_graph(sources=[previous], destinations=[(rank + 1) % size])
    for call in modes(ring):
        first, second = np.zeros(previous + 1, int), np.zeros(previous + 1, int)
        call("neighbor_allgatherv", np.full(rank + 1, rank + 1), first, counts=[previous + 1])
        call(
            "neighbor_alltoallv", np.full(rank + 1, rank + 1), second, send_counts=[rank + 1], recv_counts=[first.size]
        )
        assert_array_equal([first, second], previous + 1)


@on_ranks("3", "2+2")
def test_messages():
    world = fabcoll.init()
    rank, size = world.rank, world.size
    for call in modes(world):
        for length in (0, 5, 300_000):
            received = np.zeros(length, int)
            call("sendrecv", values(rank, length), (rank + 1) % size, received, (rank - 1) % size)
            assert_array_equal(received, values((rank - 1) % size, length))
        text = bytearray(b"first")
        call("recv", text, rank - 1 if rank else None)
        call("send", bytes(text), dest=rank + 1 if rank + 1 < size else None)
        assert text == b"first"


@on_ranks(*LAYOUTS)
def test_a_persistent_call_reads_its_buffer_at_each_start():
    world = fabcoll.init()
    buffer = np.zeros(4)
    call = world.persistent.allreduce(buffer)
    for step in range(5):
        buffer[:] = step
        call.start()
        call.wait()
        assert call.test()
        assert_array_equal(buffer, step * world.size)
    call.close()
    with pytest.raises(ValueError, match="closed"):
        call.start()


@on_ranks(*LAYOUTS)
def test_exact_sums():
    world = fabcoll.init()
    share = np.array([1e100, 1.0, -1e100, 2.0**-30, 3.0])[world.rank :: world.size].copy()
    assert world.exact_sum(share) == 4 + 2.0**-30
    assert world.exact_dot(share, np.full_like(share, 3)) == 12 + 3 * 2.0**-30
    assert world.exact_sum(np.float32([1e30, 1, -1e30])) == world.size


@on_ranks("2+2")
def test_communicators():
    world = fabcoll.init()
    assert fabcoll.init() is world

    def members(communicator):
        ranks = np.zeros(communicator.size, int)
        communicator.allgather(np.array([world.rank]), ranks)
        return ranks.tolist()

    assert members(world.split(world.rank % 2, key=-world.rank)) == [[2, 0], [3, 1]][world.rank % 2]
    assert members(world.split_by_node()) == [[0, 1], [2, 3]][world.rank // 2]
    assert world.split(None) is None
    some = world.from_ranks([3, 0])
    assert members(some) == [3, 0] if world.rank in (0, 3) else some is None
    with world.dup() as copy:
        assert members(copy) == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="closed"):
        copy.barrier()


# By default, a result for a distant core may go through a slot, if that is quicker.
@on_ranks("2", FABCOLL_NODE_COPY="cached")
def test_alloc_gives_arrays_that_need_no_staging_and_outlive_the_job():
    world = fabcoll.init()
    array = world.alloc((256, 1024), np.float32)
    assert (array.shape, array.dtype, array.any()) == ((256, 1024), np.float32, False)
    assert (world.alloc(0).size, world.alloc(3).dtype, world.alloc(()).shape) == (0, np.float64, ())
    array += world.rank + 1
    staged = world.counters()["staged_bytes"]
    world.allreduce(array)
    assert world.counters()["staged_bytes"] == staged
    row = array[5]
    world.close()
    del array, world
    assert_array_equal(row, 3)

"""Buffer and object collectives from mpi4py, which loads MPI late and prefers large-count calls."""

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size

for dtype in (np.int8, np.uint16, np.int64, np.float32, np.float64, np.longdouble, np.complex128):
    values = np.ones(1000, dtype)
    world.Allreduce(MPI.IN_PLACE, values)
    assert (values == size).all(), dtype

received = np.empty(size, np.int64)
world.Alltoall(np.arange(size) + 10 * rank, received)
assert received.tolist() == [10 * sender + rank for sender in range(size)]

assert world.allgather("x" * rank) == ["x" * sender for sender in range(size)]
assert world.bcast({"from": rank}, root=1) == {"from": 1}

chain = world.Create_cart([size])
sent, beside = np.full(2, rank), np.full(2, -1)
expected = [rank - 1, rank + 1 if rank + 1 < size else -1]
chain.Neighbor_alltoallv([sent, [1, 1]], [beside, [1, 1]])
assert beside.tolist() == expected
beside[:] = -1
blocks = ([1, 1], [0, 8], [MPI.INT64_T] * 2)
chain.Neighbor_alltoallw([sent, *blocks], [beside, *blocks])
assert beside.tolist() == expected
world.Barrier()

if rank == 0:
    once = ("alltoall", "allgatherv", "barrier", "neighbor_alltoallv", "neighbor_alltoallw")
    for name, calls in {"allreduce": 7, "bcast": 2, **dict.fromkeys(once, 1)}.items():
        print(f"expect: {name} handled={calls} passed=0")
    print("finished")

"""Times allreduce from Python beside mpi4py's, in the same processes. ci/figures/python-timings starts it."""

import statistics
import sys
import timeit

import numpy as np
from mpi4py import MPI

import fabcoll

ROUNDS = 21
# mpi4py is timed with the type inferred and with the type given, and the faster counts.
STATEMENTS = [
    "world.allreduce(given, result)",
    "comm.Allreduce(given, result)",
    "comm.Allreduce([given, DOUBLE], [result, DOUBLE])",
]


def main() -> None:
    comm = MPI.COMM_WORLD
    world = fabcoll.init(comm)
    for label, size, calls in [("8 B", 8, 5000), ("16 KiB", 16 << 10, 1000), ("4 MiB", 4 << 20, 10)]:
        given, result = np.ones(size // 8), np.zeros(size // 8)
        names = {"world": world, "comm": comm, "given": given, "result": result, "DOUBLE": MPI.DOUBLE}
        times: dict[str, list[float]] = {statement: [] for statement in STATEMENTS}
        for _ in range(ROUNDS):
            for statement in STATEMENTS:
                result.fill(0)
                comm.Barrier()
                seconds = timeit.timeit(statement, globals=names, number=calls)
                assert (result == comm.size).all()
                times[statement].append(comm.allreduce(seconds, MPI.MAX) / calls * 1e6)
        ours, *theirs = map(statistics.median, times.values())
        if comm.rank == 0:
            print(
                f"| {sys.argv[1]}, {label} | mpi4py {min(theirs):.2f} us | {ours:.2f} us | {min(theirs) / ours:.2f}x |"
            )
    world.close()


if __name__ == "__main__":
    main()

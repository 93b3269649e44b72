"""Takes a complex cube through mpi4py-fft's transform and back. The arguments are its side and the repeats."""

import sys

import numpy as np
from mpi4py import MPI
from mpi4py_fft import PFFT, newDistArray

side, repeats = map(int, sys.argv[1:])
world = MPI.COMM_WORLD
fft = PFFT(world, (side, side, side), dtype=np.complex128, planner_effort="FFTW_ESTIMATE")
cube = newDistArray(fft, False)
cube[:] = np.random.default_rng(world.rank).random(cube.shape)

for _ in range(repeats):
    spectrum = fft.forward(cube)
    figure = np.array([np.abs(spectrum).sum()])
    returned = fft.backward(spectrum)
assert np.allclose(returned, cube)

world.Allreduce(MPI.IN_PLACE, figure)
if world.rank == 0:
    print(f"result: {figure[0]:.15e}")

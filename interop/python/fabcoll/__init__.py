"""Collective operations over shared memory and libfabric, on NumPy arrays and whatever has a buffer or DLPack.

>>> import fabcoll, numpy
>>> world = fabcoll.init()
>>> field = numpy.full(1000, float(world.rank))
>>> world.allreduce(field)

`import fabcoll.torch` adds the backend "fabcoll" to torch.distributed.
"""

from ._errors import (
    ArgumentError,
    ConfigError,
    Error,
    FabricError,
    MismatchError,
    PeerFailedError,
    ResourceError,
    StallError,
    StartupError,
)
from ._job import init
from ._native import Calls, Communicator, PersistentRequest, Request, __version__
from ._types import Array, Grid, Neighbors, Op

__all__ = [
    "ArgumentError",
    "Array",
    "Calls",
    "Communicator",
    "ConfigError",
    "Error",
    "FabricError",
    "Grid",
    "MismatchError",
    "Neighbors",
    "Op",
    "PeerFailedError",
    "PersistentRequest",
    "Request",
    "ResourceError",
    "StallError",
    "StartupError",
    "__version__",
    "init",
]

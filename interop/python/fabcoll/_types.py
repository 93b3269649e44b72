"""The types of arguments and results."""

from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

Op: TypeAlias = Literal[
    "sum",
    "product",
    "min",
    "max",
    "average",
    "wide_sum",
    "exact_sum",
    "bit_and",
    "bit_or",
    "bit_xor",
    "logical_and",
    "logical_or",
    "logical_xor",
    "min_loc",
    "max_loc",
]


class _HasBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class _HasDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Array: TypeAlias = _HasBuffer | _HasDLPack


class Neighbors(NamedTuple):
    """Whom a rank's blocks come from and go to. Beyond a grid's edge there is None."""

    sources: tuple[int | None, ...]
    destinations: tuple[int | None, ...]


class Grid(NamedTuple):
    """A communicator's grid, and this rank's place in it."""

    dims: tuple[int, ...]
    periodic: tuple[bool, ...]
    coordinates: tuple[int, ...]

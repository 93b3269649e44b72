from collections.abc import Callable, Sequence
from types import GenericAlias, TracebackType
from typing import Any, Generic, Self, SupportsIndex, TypeAlias, TypeVar, final

from numpy.typing import DTypeLike, NDArray
from typing_extensions import disjoint_base

from ._types import Array, Grid, Neighbors, Op

__all__ = [
    "Calls",
    "Communicator",
    "PersistentRequest",
    "Request",
    "__version__",
    "join_launched",
    "join_through_root",
    "leave_all",
]
__version__: str

_Made = TypeVar("_Made")
_Counts: TypeAlias = Sequence[SupportsIndex] | NDArray[Any]
_Exchange: TypeAlias = Callable[[bytes], bytes]

@disjoint_base
class Request:
    """A call that has been started. If the request is dropped, the call goes on and keeps its buffers alive."""

    def test(self) -> bool:
        """Advances every open call, and says whether this one is over."""
    def wait(self, timeout: float | None = None) -> None:
        """Returns when the call is over. After `timeout` seconds it raises TimeoutError, and the call goes on."""
    def _is_running(self) -> bool: ...
    def _wait(self, timeout: float | None, is_in_background: bool) -> bool: ...

@final
class PersistentRequest(Request):
    """A call that is planned once and started many times. It holds its buffers until it is closed or dropped."""

    def start(self) -> None:
        """Starts the call on what its buffers hold now."""
    def run(self) -> None:
        """Starts the call and waits for it."""
    def close(self) -> None:
        """Waits for the call if it is running, and gives its buffers back."""

@disjoint_base
class Calls(Generic[_Made]):
    """A communicator's calls. They mean what they mean in MPI, and one without an output works in place."""

    @classmethod
    def __class_getitem__(cls, key: Any) -> GenericAlias: ...
    def barrier(self) -> _Made:
        """No rank leaves before all have entered."""
    def bcast(self, buffer: Array, *, root: int = 0) -> _Made:
        """Copies the root's buffer to every rank's."""
    def reduce(self, input: Array, output: Array | None = None, *, op: Op = "sum", root: int = 0) -> _Made:
        """Combines the ranks' inputs at the root."""
    def allreduce(self, input: Array, output: Array | None = None, *, op: Op = "sum") -> _Made:
        """Combines the ranks' inputs at every rank."""
    def scan(self, input: Array, output: Array | None = None, *, op: Op = "sum") -> _Made:
        """Combines the inputs of this rank and of those before it."""
    def exscan(self, input: Array, output: Array | None = None, *, op: Op = "sum") -> _Made:
        """Combines the inputs of the ranks before this one. Rank 0's output is left alone."""
    def allgather(self, input: Array, output: Array | None = None) -> _Made:
        """Gives every rank every rank's input. In place, a rank fills in its own block first."""
    def allgatherv(
        self, input: Array, output: Array | None = None, *, counts: _Counts, displacements: _Counts | None = None
    ) -> _Made:
        """`allgather` into blocks of any lengths, which lie back to back unless `displacements` places them."""
    def gather(self, input: Array, output: Array | None = None, *, root: int = 0) -> _Made:
        """Gives the root every rank's input. In place, the root fills in its own block first."""
    def gatherv(
        self,
        input: Array,
        output: Array | None = None,
        *,
        counts: _Counts | None = None,
        displacements: _Counts | None = None,
        root: int = 0,
    ) -> _Made:
        """`gather` into blocks of any lengths, which only the root need give."""
    def scatter(self, input: Array | None, output: Array | None = None, *, root: int = 0) -> _Made:
        """Gives each rank its block of the root's input. In place, the other ranks' one buffer is their output."""
    def scatterv(
        self,
        input: Array | None,
        output: Array | None = None,
        *,
        counts: _Counts | None = None,
        displacements: _Counts | None = None,
        root: int = 0,
    ) -> _Made:
        """`scatter` from blocks of any lengths, which only the root need give."""
    def alltoall(self, input: Array, output: Array | None = None) -> _Made:
        """Sends each rank its block of the input, and receives a block from each."""
    def alltoallv(
        self,
        input: Array,
        output: Array | None = None,
        *,
        send_counts: _Counts,
        recv_counts: _Counts | None = None,
        send_displacements: _Counts | None = None,
        recv_displacements: _Counts | None = None,
    ) -> _Made:
        """`alltoall` with blocks of any lengths. In place, the blocks that are sent are also those received."""
    def reduce_scatter(self, input: Array, output: Array | None = None, *, op: Op = "sum") -> _Made:
        """Combines the ranks' inputs, and gives each rank one block. In place, that comes at the buffer's start."""
    def reduce_scatterv(self, input: Array, output: Array | None = None, *, counts: _Counts, op: Op = "sum") -> _Made:
        """`reduce_scatter` into blocks of any lengths."""
    def neighbor_allgather(self, input: Array, output: Array) -> _Made:
        """Sends the input to each destination, and receives an equal block from each source."""
    def neighbor_allgatherv(
        self, input: Array, output: Array, *, counts: _Counts, displacements: _Counts | None = None
    ) -> _Made:
        """`neighbor_allgather` into blocks of any lengths."""
    def neighbor_alltoall(self, input: Array, output: Array) -> _Made:
        """Sends each destination its block of the input, and receives a block from each source."""
    def neighbor_alltoallv(
        self,
        input: Array,
        output: Array,
        *,
        send_counts: _Counts,
        recv_counts: _Counts,
        send_displacements: _Counts | None = None,
        recv_displacements: _Counts | None = None,
    ) -> _Made:
        """`neighbor_alltoall` with blocks of any lengths."""
    def send(self, input: Array, dest: int | None) -> _Made:
        """Sends a message, which may wait for its `recv`. If `dest` is None, nothing is sent."""
    def recv(self, output: Array, source: int | None) -> _Made:
        """Receives the next message of `source`, which must be as long. If that is None, the output is left alone."""
    def sendrecv(self, input: Array, dest: int | None, output: Array, source: int | None) -> _Made:
        """A `send` and a `recv` at once."""

@final
class Communicator(Calls[None]):
    """A group of ranks, which all make its collective calls in the same order."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def closed(self) -> bool: ...
    @property
    def nonblocking(self) -> Calls[Request]:
        """The same calls, which return once they have started."""
    @property
    def persistent(self) -> Calls[PersistentRequest]:
        """The same calls, planned once and not yet started."""
    @property
    def neighbors(self) -> Neighbors | None: ...
    @property
    def grid(self) -> Grid | None: ...
    def alloc(self, shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike | None = None) -> NDArray[Any]:
        """An array of zeros that the node's other ranks and the fabric reach directly. The call is local."""
    def exact_sum(self, terms: Array) -> float:
        """The sum of all ranks' terms, computed exactly and rounded once."""
    def exact_dot(self, left: Array, right: Array) -> float:
        """The `exact_sum` of all ranks' exact products."""
    def split(self, color: int | None, key: int = 0) -> Communicator | None:
        """A communicator of the ranks that give this `color`, ordered by `key`. None joins no communicator."""
    def split_by_node(self) -> Communicator:
        """A communicator of this node's ranks."""
    def from_ranks(self, ranks: _Counts) -> Communicator | None:
        """A communicator of `ranks`, in that order. A rank that is not listed gets None."""
    def dup(self) -> Communicator:
        """A communicator of the same ranks and neighbours, whose calls are independent of this one's."""
    def with_grid(self, dims: _Counts, periodic: Sequence[bool] | None = None) -> Communicator:
        """A communicator whose ranks lie on a grid. Lengths of 0 are chosen, and by default no edge is periodic."""
    def with_graph(self, sources: _Counts, destinations: _Counts) -> Communicator:
        """A communicator in which this rank receives from `sources` and sends to `destinations`."""
    def counters(self) -> dict[str, int]:
        """What this rank has sent so far, and by which paths."""
    def abort(self, reason: str) -> None:
        """Fails the whole job. The other ranks' calls raise PeerFailedError with the reason."""
    def close(self) -> None:
        """Frees the communicator. For the one from `init`, it ends the job and waits until all ranks do."""
    def __enter__(self) -> Self: ...
    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None, /
    ) -> None: ...
    def _of_members(self, members: int, allgather: _Exchange) -> Communicator: ...
    def _check_peers(self) -> None: ...
    def _leave(self) -> None: ...

def join_launched() -> Communicator: ...
def join_through_root(
    rank: int, size: int, gather: _Exchange, scatter: _Exchange, closes_early: bool
) -> Communicator: ...
def leave_all(failure: str | None, closes_all: bool) -> None: ...

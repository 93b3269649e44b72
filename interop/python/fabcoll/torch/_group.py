"""The process group: PyTorch's calls in terms of a communicator's."""

import contextlib
import functools
import math
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor

from .._errors import Error
from .._job import is_failure
from .._native import Communicator, Request
from . import _sparse
from ._messages import Messages
from ._rendezvous import Rendezvous
from ._tensors import (
    Finish,
    check_dtype,
    check_length,
    deal,
    is_plain,
    joined,
    lend,
    lengths,
    only,
    operator,
    readable,
    room_for,
    writable,
)
from ._work import Backlog, Work, backend_error

_Method = TypeVar("_Method", bound=Callable[..., Any])
# A started call, and what is left to do when it is over.
_Started = tuple[Request, Finish | None]

# In seconds.
_PATIENCE_AFTER_RAISING = 5.0

# The default group's communicator, if that group is ours. Other groups then share its job.
_world: Communicator | None = None


def create(options: Any, _backend_options: object) -> "ProcessGroupFabcoll":
    """What PyTorch calls to make a group."""
    global _world
    is_default = not options.global_ranks_in_group
    world = None if is_default or _world is None or _world.closed else _world
    timeout = options.timeout.total_seconds()
    try:
        communicator = Rendezvous(options.store, options.group_rank, options.group_size, timeout, world).communicator()
        group = ProcessGroupFabcoll(communicator, options.store, timeout, owns_job=world is None)
    except Error as cause:
        raise backend_error("start-up", cause) from cause
    if is_default:
        _world = communicator
    return group


def _raising_backend_errors(method: _Method) -> _Method:
    @functools.wraps(method)
    def translating(*arguments: Any, **keywords: Any) -> Any:
        try:
            return method(*arguments, **keywords)
        except Error as cause:
            raise backend_error(method.__name__, cause) from cause

    return cast(_Method, translating)


def _op_of(options: Any) -> Any:
    """A group's own methods also take a ReduceOp in place of the options."""
    return dist.ReduceOp.SUM if options is None else getattr(options, "reduceOp", options)


def _root_of(options: Any) -> int:
    return int(getattr(options, "rootRank", options) or 0)


class ProcessGroupFabcoll(dist.ProcessGroup):
    """What `init_process_group("fabcoll")` and `new_group` return. PyTorch's C++ finds the methods by their names."""

    def __init__(self, communicator: Communicator, store: Any, timeout: float, owns_job: bool) -> None:
        super().__init__(communicator.rank, communicator.size)
        self._communicator, self._store, self._owns_job = communicator, store, owns_job
        self._rank, self._size = communicator.rank, communicator.size
        self._calls = communicator.nonblocking
        self._backlog = Backlog(communicator, timeout)
        self._messages = Messages(communicator)
        self._monitor = communicator.dup()
        self._name = self._description = ""

    def _work(self, name: str, options: Any, result: list[Tensor], *started: _Started) -> Work:
        requests, finishes = zip(*started) if started else ((), ())
        timeout = getattr(options, "timeout", None)
        # PyTorch's "not set" is negative.
        seconds = timeout.total_seconds() if timeout and timeout.days >= 0 else None
        return Work(self._backlog, name, requests, result, finishes, seconds)

    def _check_list(self, name: str, tensors: Sequence[Tensor]) -> None:
        if len(tensors) != self._size:
            raise ValueError(f"{name} has {len(tensors)} tensors; give one for each of {self._size} ranks")

    @_raising_backend_errors
    def broadcast(self, tensors: Any, opts: Any = None, *, root: int = 0) -> Work:
        tensor, root = only(tensors), _root_of(opts) or root
        buffer, finish = (readable(tensor), None) if root == self._rank else writable(tensor)
        return self._work("broadcast", opts, [tensor], (self._calls.bcast(lend(buffer), root=root), finish))

    @_raising_backend_errors
    def allreduce(self, tensors: Any, opts: Any = None, *, op: Any = None) -> Work:
        tensor = only(tensors)
        name = operator(_op_of(op if opts is None else opts), tensor.dtype)
        if tensor.is_sparse and tensor.is_cpu:
            return self._allreduce_sparse(tensor, name)
        buffer, finish = writable(tensor, is_read=True)
        return self._work("all_reduce", opts, [tensor], (self._calls.allreduce(lend(buffer), op=name), finish))

    def _allreduce_sparse(self, tensor: Tensor, op: str) -> Work:
        if op != "sum":
            raise NotImplementedError("the fabcoll backend reduces sparse tensors only with ReduceOp.SUM")
        own = tensor.detach().coalesce()
        described = torch.empty((self._size, 2), dtype=torch.int64, device="cpu")
        self.all_gather_single(described, _sparse.describe(own)).wait()
        requests, finish = _sparse.add_up(self._communicator, own, described, tensor)
        return Work(self._backlog, "all_reduce", requests, [tensor], [finish])

    @_raising_backend_errors
    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        started = []
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
            alike = [tensor for tensor in tensors if tensor.dtype == dtype]
            op, whole = operator(_op_of(opts), dtype), joined(alike)
            started.append((self._calls.allreduce(lend(whole), op=op), functools.partial(deal, whole, alike)))
        return self._work("all_reduce_coalesced", opts, tensors, *started)

    @_raising_backend_errors
    def reduce(self, tensors: Any, opts: Any = None, op: Any = None, *, root: int = 0) -> Work:
        tensor, root = only(tensors), _root_of(opts) or root
        name = operator(getattr(opts, "reduceOp", _op_of(op)), tensor.dtype)
        buffer, finish = writable(tensor, is_read=True) if root == self._rank else (readable(tensor), None)
        return self._work("reduce", opts, [tensor], (self._calls.reduce(lend(buffer), op=name, root=root), finish))

    @_raising_backend_errors
    def allgather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        outputs = output_tensors if isinstance(input_tensors, Tensor) else only(output_tensors)
        return self._work("all_gather", opts, outputs, self._gather_list(outputs, only(input_tensors)))

    @_raising_backend_errors
    def allgather_coalesced(self, output_lists: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        if len(output_lists) != self._size or any(len(outputs) != len(inputs) for outputs in output_lists):
            raise ValueError(f"give a list of {len(inputs)} output tensors for each of {self._size} ranks")
        started = [self._gather_list(outputs, input) for *outputs, input in zip(*output_lists, inputs)]
        result = [output for outputs in output_lists for output in outputs]
        return self._work("all_gather_coalesced", opts, result, *started)

    def _gather_list(self, outputs: list[Tensor], input: Tensor) -> _Started:
        self._check_list("the output list", outputs)
        check_length("the input", input, outputs[self._rank].numel())
        check_dtype(input, outputs[0])
        whole, finish = room_for(outputs)
        return self._calls.allgatherv(lend(readable(input)), lend(whole), counts=lengths(outputs)), finish

    @_raising_backend_errors
    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self._work("all_gather_single", opts, [output], self._gather_single(output, input, None))

    @_raising_backend_errors
    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        started = [self._gather_single(output, input, None) for output, input in zip(outputs, inputs, strict=True)]
        return self._work("all_gather_single", opts, outputs, *started)

    @_raising_backend_errors
    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        root = _root_of(opts)
        if root != self._rank:
            return self._work("gather_single", opts, [], (self._calls.gather(lend(readable(input)), root=root), None))
        return self._work("gather_single", opts, [output], self._gather_single(output, input, root))

    def _gather_single(self, output: Tensor, input: Tensor, root: int | None) -> _Started:
        check_length("the output", output, self._size * input.numel())
        check_dtype(input, output)
        room, finish = writable(output)
        # FSDP's input is its own block of the output, which needs no copy.
        is_own_block = is_plain(input) and input.data_ptr() == room.data_ptr() + self._rank * input.nbytes
        source = lend(readable(input, beside=None if is_own_block else room))
        if root is None:
            return self._calls.allgather(source, lend(room)), finish
        return self._calls.gather(source, lend(room), root=root), finish

    @_raising_backend_errors
    def gather(self, output_tensors: list[list[Tensor]], input_tensors: list[Tensor], opts: Any = None) -> Work:
        input, root = only(input_tensors), _root_of(opts)
        if root != self._rank:
            return self._work("gather", opts, [], (self._calls.gather(lend(readable(input)), root=root), None))
        outputs = only(output_tensors)
        self._check_blocks("gather_list", outputs, input)
        whole, finish = room_for(outputs)
        request = self._calls.gather(lend(readable(input)), lend(whole), root=root)
        return self._work("gather", opts, outputs, (request, finish))

    @_raising_backend_errors
    def scatter(self, output_tensors: list[Tensor], input_tensors: list[list[Tensor]], opts: Any = None) -> Work:
        output, root, source = only(output_tensors), _root_of(opts), None
        if root == self._rank:
            self._check_blocks("scatter_list", only(input_tensors), output)
            source = lend(joined(only(input_tensors)))
        room, finish = writable(output)
        return self._work("scatter", opts, [output], (self._calls.scatter(source, lend(room), root=root), finish))

    def _check_blocks(self, name: str, blocks: Sequence[Tensor], own: Tensor) -> None:
        self._check_list(name, blocks)
        for block in blocks:
            check_length(f"a tensor of {name}", block, own.numel())
            check_dtype(block, own)

    @_raising_backend_errors
    def reduce_scatter(self, output_tensors: list[Tensor], input_tensors: list[list[Tensor]], opts: Any = None) -> Work:
        output, inputs = only(output_tensors), only(input_tensors)
        self._check_list("the input list", inputs)
        check_length("the output", output, inputs[self._rank].numel())
        check_dtype(output, inputs[0])
        op, (room, finish) = operator(_op_of(opts), output.dtype), writable(output)
        request = self._calls.reduce_scatterv(lend(joined(inputs)), lend(room), counts=lengths(inputs), op=op)
        return self._work("reduce_scatter", opts, [output], (request, finish))

    @_raising_backend_errors
    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self._work("reduce_scatter_single", opts, [output], self._reduce_scatter(output, input, opts))

    @_raising_backend_errors
    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        started = [self._reduce_scatter(output, input, opts) for output, input in zip(outputs, inputs, strict=True)]
        return self._work("reduce_scatter_single", opts, outputs, *started)

    def _reduce_scatter(self, output: Tensor, input: Tensor, options: Any) -> _Started:
        check_length("the input", input, self._size * output.numel())
        check_dtype(input, output)
        op, (room, finish) = operator(_op_of(options), output.dtype), writable(output)
        return self._calls.reduce_scatter(lend(readable(input, beside=room)), lend(room), op=op), finish

    @_raising_backend_errors
    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        self._check_list("the input list", inputs)
        self._check_list("the output list", outputs)
        check_length("this rank's output", outputs[self._rank], inputs[self._rank].numel())
        check_dtype(inputs[0], outputs[0])
        whole, finish = room_for(outputs)
        sent, received = lengths(inputs), lengths(outputs)
        request = self._calls.alltoallv(lend(joined(inputs)), lend(whole), send_counts=sent, recv_counts=received)
        return self._work("all_to_all", opts, outputs, (request, finish))

    @_raising_backend_errors
    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_splits: list[int], input_splits: list[int], opts: Any = None
    ) -> Work:
        sent, received = self._split("input", input, input_splits), self._split("output", output, output_splits)
        if sent[self._rank] != received[self._rank]:
            raise ValueError(f"this rank sends itself {sent[self._rank]} elements and receives {received[self._rank]}")
        check_dtype(input, output)
        room, finish = writable(output)
        # One rank may leave out splits that are equal for it alone, so no rank can know that all blocks are equal.
        source = lend(readable(input, beside=room))
        request = self._calls.alltoallv(source, lend(room), send_counts=sent, recv_counts=received)
        return self._work("all_to_all_single", opts, [output], (request, finish))

    def _split(self, name: str, tensor: Tensor, rows: list[int]) -> list[int]:
        """The elements for each rank, given its rows."""
        height = tensor.shape[0] if tensor.dim() else 1
        rows = rows or [height // self._size] * self._size
        if len(rows) != self._size or sum(rows) != height:
            raise ValueError(f"the {name}'s {height} rows cannot be split as {list(rows)} among {self._size} ranks")
        return [count * math.prod(tensor.shape[1:]) for count in rows]

    # Their names before PyTorch 2.13.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    gather_into_tensor = gather_single
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    @_raising_backend_errors
    def barrier(self, opts: Any = None) -> Work:
        """Like Gloo's, it is over only when the group's earlier collectives are."""
        earlier = self._backlog.collectives()
        # An earlier barrier holds the same requests again.
        started = dict.fromkeys((request, None) for work in earlier for request in work._requests)
        return self._work(
            "barrier", opts, [], *started, (self._calls.barrier(), lambda: [w._advance(0) for w in earlier])
        )

    @_raising_backend_errors
    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        """Rank 0 names all the ranks that are late, whatever `wait_all_ranks` is."""
        seconds = self._backlog.timeout if timeout is None else timeout.total_seconds()
        calls = self._monitor.nonblocking
        if self._rank != 0:
            Work(self._backlog, "monitored_barrier", [calls.send(b"\0", 0)], []).wait()
        else:
            deadline = time.monotonic() + seconds
            arrivals = {rank: calls.recv(bytearray(1), rank) for rank in range(1, self._size)}
            late = [
                str(dist.get_global_rank(self, rank))
                for rank, arrival in arrivals.items()
                if not (arrival._wait(deadline - time.monotonic(), False) or arrival.test())
            ]
            if late:
                cause = f"rank{'s' * (len(late) > 1)} {', '.join(late)} did not reach the barrier in {seconds:g} s"
                self._communicator.abort(cause)
                raise backend_error("monitored_barrier", cause)
        Work(self._backlog, "monitored_barrier", [calls.bcast(bytearray(1))], []).wait()

    @_raising_backend_errors
    def send(self, tensors: list[Tensor], dstRank: int, tag: int = 0) -> Work:
        requests = self._messages.send(only(tensors), self._other(dstRank), tag)
        return Work(self._backlog, "send", requests, tensors, peer=dstRank)

    @_raising_backend_errors
    def recv(self, tensors: list[Tensor], srcRank: int, tag: int = 0) -> Work:
        requests, finishes = self._messages.recv(only(tensors), self._other(srcRank), tag)
        return Work(self._backlog, "recv", requests, tensors, finishes, peer=srcRank)

    def recv_anysource(self, tensors: list[Tensor], tag: int = 0) -> Work:
        if self._size != 2:
            raise NotImplementedError("the fabcoll backend cannot receive from any source; give recv its src")
        return self.recv(tensors, 1 - self._rank, tag)

    def _other(self, peer: int) -> int:
        if peer == self._rank:
            raise ValueError("a rank cannot send to itself or receive from itself; copy the tensor")
        return peer

    def set_timeout(self, timeout: timedelta) -> None:
        self._backlog.timeout = timeout.total_seconds()

    def abort(self) -> None:
        """Fails the job, and so every group of it on every rank."""
        self._communicator.abort("it aborted a process group")
        self._close()

    def shutdown(self) -> None:
        """A group with a job of its own, such as the default one, waits until all ranks have come to destroy theirs."""
        error = sys.exception()
        if is_failure(error) and self._owns_job:
            self._fail_unless_all_raise(error)
        for work in self._backlog.collectives():
            if not work._advance(_PATIENCE_AFTER_RAISING if is_failure(error) else work._timeout):
                work._time_out()
        self._close()

    def _fail_unless_all_raise(self, error: BaseException | None) -> None:
        """In a `finally`, waiting for ranks that wait for this one would hide the exception."""
        with contextlib.suppress(Error, ValueError):
            if not self._monitor.nonblocking.barrier()._wait(_PATIENCE_AFTER_RAISING, False):
                self._communicator.abort(f"it raised {error!r}")

    def _close(self) -> None:
        for close in (self._messages.close, self._monitor.close, self._communicator._leave):
            try:
                close()
            except Error as error:
                # An exception would leave PyTorch with half of its groups, and unable to start again.
                warnings.warn(f"fabcoll: {error}", RuntimeWarning, stacklevel=4)
        self._store = None

    # PyTorch would ask the group's C++ backend for these, and there is none.
    def getBackendName(self) -> str:
        return "fabcoll"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    name = _get_backend_name = getBackendName
    group_name, _set_group_name = property(getGroupName), setGroupName
    group_desc, _set_group_desc = property(getGroupDesc), setGroupDesc
    supports_coalescing = supports_splitting = False

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> Any:
        if torch.device(device).type != "cpu":
            raise RuntimeError(f"the fabcoll backend serves only CPU tensors, not {device}")
        return self

    get_backend = _get_backend

    def get_group_store(self) -> Any:
        return self._store

    def _start_coalescing(self, device: torch.device) -> None:
        raise NotImplementedError("the fabcoll backend cannot coalesce calls of different kinds; give no device")

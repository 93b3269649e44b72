"""Every call gives what it gives on Gloo."""

import itertools
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from groups import DTYPES, FLOATS, INTEGERS, start, values
from ranks import on_ranks
from torch.distributed import ReduceOp

LAYOUTS = ("2", "2+2")


class Case:
    """The calls, on one group. Each returns the tensors that it has defined."""

    def __init__(self, group, dtype, shape, is_strided=False, is_async=False, op=ReduceOp.SUM):
        self.group, self.dtype, self.shape, self.is_strided, self.op = group, dtype, shape, is_strided, op
        self.rank, self.size = group.rank(), group.size()
        self.ranks = dist.get_process_group_ranks(group)
        self.root, self.is_root = self.ranks[-1], self.rank == self.size - 1
        self.is_async, self.seeds = is_async, itertools.count()

    def tensor(self, blocks=1):
        made = values(next(self.seeds), (blocks * self.shape[0], *self.shape[1:]), self.dtype)
        return torch.stack([made, made], -1)[..., 0] if self.is_strided else made

    def tensors(self):
        return [self.tensor() for _ in range(self.size)]

    def call(self, function, *arguments, **keywords):
        work = function(*arguments, **keywords, group=self.group, async_op=self.is_async)
        if self.is_async:
            work.wait()

    def all_reduce(self):
        self.call(dist.all_reduce, tensor := self.tensor(), self.op)
        return tensor

    def all_reduce_coalesced(self):
        self.call(dist.all_reduce_coalesced, tensors := [self.tensor(), self.tensor(2)], self.op)
        return tensors

    def reduce(self):
        self.call(dist.reduce, tensor := self.tensor(), self.root, self.op)
        return tensor if self.is_root else None

    def reduce_scatter(self):
        self.call(dist.reduce_scatter, output := self.tensor(), self.tensors(), self.op)
        return output

    def reduce_scatter_tensor(self):
        self.call(dist.reduce_scatter_tensor, output := self.tensor(), input := self.tensor(self.size), self.op)
        return output, input

    def broadcast(self):
        self.call(dist.broadcast, tensor := self.tensor(), self.root)
        return tensor

    def all_gather(self):
        self.call(dist.all_gather, outputs := self.tensors(), self.tensor())
        return outputs

    def all_gather_into_tensor(self):
        self.call(dist.all_gather_into_tensor, output := self.tensor(self.size), self.tensor())
        return output

    def all_gather_coalesced(self):
        outputs = [[self.tensor(), self.tensor(2)] for _ in range(self.size)]
        self.call(dist.all_gather_coalesced, outputs, [self.tensor(), self.tensor(2)])
        return outputs

    def gather(self):
        if self.dtype.is_complex and dist.get_backend(self.group) == "gloo":
            # Gloo cannot gather these to one rank.
            self.call(
                dist.all_gather,
                outputs := [torch.zeros(self.shape, dtype=self.dtype) for _ in self.ranks],
                self.tensor(),
            )
            return outputs if self.is_root else None
        self.call(dist.gather, self.tensor(), outputs := self.tensors() if self.is_root else None, self.root)
        return outputs

    def scatter(self):
        self.call(dist.scatter, output := self.tensor(), self.tensors() if self.is_root else None, self.root)
        return output

    def all_to_all_single(self):
        self.call(dist.all_to_all_single, output := self.tensor(self.size), self.tensor(self.size))
        return output

    def all_to_all_single_uneven(self):
        sent = [other * self.shape[0] for other in range(self.size)]
        output, input = self.tensor(self.rank * self.size), self.tensor(sum(range(self.size)))
        self.call(dist.all_to_all_single, output, input, [sent[self.rank]] * self.size, sent)
        return output

    def batch_isend_irecv(self):
        ahead, behind = self.ranks[(self.rank + 1) % self.size], self.ranks[self.rank - 1]
        input, output = self.tensor(), self.tensor()
        ends = [dist.P2POp(dist.isend, input, ahead, self.group), dist.P2POp(dist.irecv, output, behind, self.group)]
        for work in dist.batch_isend_irecv(ends):
            work.wait()
        return output

    def send_and_recv(self):
        tensor = self.tensor()
        if self.rank > 0:
            assert dist.recv(tensor, self.ranks[self.rank - 1], self.group) == self.ranks[self.rank - 1]
        if self.rank + 1 < self.size:
            dist.send(tensor, self.ranks[self.rank + 1], self.group)
        return tensor


REDUCING = [Case.all_reduce, Case.all_reduce_coalesced, Case.reduce, Case.reduce_scatter, Case.reduce_scatter_tensor]
MOVING = [Case.broadcast, Case.all_gather, Case.all_gather_into_tensor, Case.all_gather_coalesced, Case.gather]
MOVING += [Case.scatter, Case.all_to_all_single, Case.all_to_all_single_uneven]
MOVING += [Case.batch_isend_irecv, Case.send_and_recv]


def compare(ours, gloo, call, dtype, shape=(3, 2), op=ReduceOp.SUM, **manner):
    """Gloo gets plain tensors, since it mishandles or refuses strided ones."""
    found, wanted = call(Case(ours, dtype, shape, op=op, **manner)), call(Case(gloo, dtype, shape, op=op))
    title = f"{call.__name__} of {dtype} {shape} with {op} {manner}"
    torch.testing.assert_close(found, wanted, rtol=0, atol=0, msg=lambda cause: f"{title}: {cause}")


def both_worlds():
    start()
    return dist.group.WORLD, dist.new_group(backend="gloo")


def operators(dtype):
    ordering = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
    if dtype in FLOATS:
        return [*ordering, ReduceOp.AVG]
    if dtype in INTEGERS or dtype is torch.bool:
        return [*ordering, ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]
    return [ReduceOp.SUM, ReduceOp.AVG]


@on_ranks(*LAYOUTS)
def test_reductions():
    worlds = both_worlds()
    for call, dtype in itertools.product(REDUCING, DTYPES):
        for op in operators(dtype):
            compare(*worlds, call, dtype, op=op)


@on_ranks(*LAYOUTS)
def test_data_movement():
    worlds = both_worlds()
    for call, dtype in itertools.product(MOVING, DTYPES):
        compare(*worlds, call, dtype)


@on_ranks(*LAYOUTS)
def test_long_strided_and_asynchronous_calls():
    worlds = both_worlds()
    for call, shape in itertools.product(REDUCING + MOVING, [(1,), (301, 501)]):
        for is_strided, is_async in itertools.product([False, True], repeat=2):
            compare(*worlds, call, torch.float32, shape, is_strided=is_strided, is_async=is_async)


@on_ranks("2+2")
def test_subgroups():
    rank, _ = start()
    for ranks in ([0, 1], [1, 3], [0, 2, 3]):
        ours, gloo = dist.new_group(ranks), dist.new_group(ranks, backend="gloo")
        if rank in ranks:
            assert dist.get_backend(ours) == "fabcoll"
            for call in REDUCING + MOVING:
                compare(ours, gloo, call, torch.int64)


@on_ranks(*LAYOUTS)
def test_objects_barriers_and_newer_calls():
    def calls(group):
        rank, size = group.rank(), group.size()
        mine, is_root = {"rank": "x" * rank}, rank == 0
        everyones, gathered, broadcast, scattered = [None] * size, [None] * size, [mine, rank], [None]
        dist.all_gather_object(everyones, mine, group)
        dist.gather_object(mine, gathered if is_root else None, 0, group)
        dist.broadcast_object_list(broadcast, size - 1, group)
        dist.scatter_object_list(scattered, list(range(size)) if is_root else None, 0, group)
        message = [mine]
        (dist.recv_object_list if rank % 2 else dist.send_object_list)(message, rank ^ 1, group)
        dist.barrier(group)
        dist.monitored_barrier(group, timedelta(seconds=60))

        case = Case(group, torch.float32, (3,))
        outputs, whole = case.tensors(), case.tensor(size)
        dist.all_to_all(outputs, case.tensors(), group)
        if group is ours:
            dist.gather_single(case.tensor(), whole if is_root else None, 0, group)
        else:
            dist.gather(case.tensor(), list(whole.chunk(size)) if is_root else None, 0, group)
        with dist._coalescing_manager(group):
            for output in (gathers := [case.tensor(size), case.tensor(size)]):
                dist.all_gather_into_tensor(output, case.tensor(), group)
        with dist._coalescing_manager(group):
            for output in (sums := case.tensors()):
                dist.reduce_scatter_tensor(output, case.tensor(size), group=group)
        tensors = [tensor.tolist() for tensor in [*outputs, whole, *gathers, *sums]]
        return everyones, gathered, broadcast, scattered, message, tensors

    ours, gloo = both_worlds()
    assert calls(ours) == calls(gloo)


@on_ranks(*LAYOUTS)
def test_functional_collectives():
    def calls(group):
        tensor = values(0, (2 * group.size(), 3))
        results = [
            functional.all_reduce(tensor, "max", group),
            functional.broadcast(tensor, 1, group),
            functional.all_gather_tensor(tensor, 1, group),
            functional.reduce_scatter_tensor(tensor, "sum", 0, group),
            functional.all_to_all_single(tensor, None, None, group),
            *functional.all_reduce_coalesced([tensor, 2 * tensor], "sum", group),
            *functional.all_gather_into_tensor_coalesced([tensor, 2 * tensor], group),
        ]
        return [(result + 0).tolist() for result in results]

    ours, gloo = both_worlds()
    assert calls(ours) == calls(gloo)


@on_ranks(*LAYOUTS)
def test_sparse_all_reduce():
    ours, gloo = both_worlds()
    for dimensions, kept in itertools.product([1, 2], [0, dist.get_rank(), 5]):
        dense = values(kept, (6, 4))
        dense[kept:] = 0
        found, wanted = dense.to_sparse(dimensions), dense.to_sparse(dimensions)
        dist.all_reduce(found, group=ours)
        dist.all_reduce(wanted, group=gloo)
        assert found.is_sparse and found.to_dense().equal(wanted.to_dense())


@on_ranks(*LAYOUTS)
def test_tags():
    def calls(group):
        peer, tags = group.rank() ^ 1, [0, 1, 15, 1, 1000, 16]
        sends = [dist.isend(values(index, (1 + tag,)), peer, group, tag) for index, tag in enumerate(tags)]
        received = {tag: [] for tag in tags}
        for tag in [1000, 15, 1, 16, 1, 0]:
            dist.recv(tensor := torch.zeros(1 + tag), peer, group, tag)
            received[tag].append(tensor.tolist())
        for work in sends:
            work.wait()
        return received

    ours, gloo = both_worlds()
    assert calls(ours) == calls(gloo)

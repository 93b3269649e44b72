"""Small models train to the weights that they reach on Gloo."""

import torch
import torch.distributed as dist
from groups import place, start
from ranks import on_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

LAYOUTS = ("2", "2+2")


def perceptron():
    return nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 4))


def batches(is_shared=False, workers=0):
    generator = torch.Generator().manual_seed(1)
    inputs = torch.randn(256, 16, generator=generator)
    data = TensorDataset(inputs, inputs[:, :4].sin())
    return DataLoader(data, 16, sampler=None if is_shared else DistributedSampler(data), num_workers=workers)


def train(model, data):
    """Returns the weights, having checked that they are better than the first."""
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.2, foreach=False), []
    for _ in range(3):
        losses.append(0)
        for inputs, targets in data:
            optimizer.zero_grad()
            loss = (model(inputs) - targets).square().mean()
            loss.backward()
            optimizer.step()
            losses[-1] += loss.item()
    assert losses[-1] < losses[0]
    return [getattr(weight, "full_tensor", weight.detach)() for weight in model.parameters()]


def compare(run, tolerance=1e-5):
    """Two ranks add in the same order on any backend, so their weights are equal to the last bit."""
    weights = []
    for group in (dist.group.WORLD, dist.new_group(backend="gloo")):
        torch.manual_seed(0)
        weights.append(run(group))
    torch.testing.assert_close(*weights, rtol=0, atol=0 if dist.get_world_size() == 2 else tolerance)


@on_ranks(*LAYOUTS)
def test_ddp():
    def run(group, workers=0, hook=None, **options):
        # The ranks start from different weights, which DDP must replace with those of rank 0.
        torch.manual_seed(dist.get_rank())
        model = DistributedDataParallel(nn.Sequential(nn.BatchNorm1d(16), perceptron()), process_group=group, **options)
        if hook:
            model.register_comm_hook(*hook)
        return train(model, batches(workers=workers))

    def power_sgd(group):
        state = powerSGD_hook.PowerSGDState(group, matrix_approximation_rank=2, start_powerSGD_iter=2)
        return run(group, hook=(state, powerSGD_hook.powerSGD_hook))

    start()
    compare(lambda group: run(group, workers=2))
    compare(lambda group: run(group, bucket_cap_mb=0.0001, gradient_as_bucket_view=True, find_unused_parameters=True))
    compare(lambda group: run(group, static_graph=True))
    compare(lambda group: run(group, hook=(group, default_hooks.fp16_compress_hook)), tolerance=1e-2)
    compare(power_sgd, tolerance=1e-3)


@on_ranks(*LAYOUTS)
def test_ddp_with_sparse_gradients_and_uneven_inputs():
    def sparse(group):
        model = DistributedDataParallel(nn.EmbeddingBag(8, 4, sparse=True), process_group=group)
        return train(model, [(inputs[:, :2].abs().long(), targets) for inputs, targets in batches()])

    def uneven(group):
        model = DistributedDataParallel(perceptron(), process_group=group)
        with model.join():
            weights = train(model, list(batches())[dist.get_rank() % 2 :])
        return weights

    start()
    compare(sparse)
    compare(uneven)


@on_ranks(*LAYOUTS)
def test_fsdp():
    def run(group):
        model, mesh = perceptron(), DeviceMesh.from_group(group, "cpu")
        for module in (model[0], model[2], model):
            fully_shard(module, mesh=mesh)
        return train(model, batches())

    start()
    compare(run)


@on_ranks(*LAYOUTS)
def test_tensor_parallelism():
    def run(group):
        plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
        return train(parallelize_module(perceptron(), DeviceMesh.from_group(group, "cpu"), plan), batches(True))

    start()
    compare(run)


@on_ranks("2+2")
def test_fsdp_with_tensor_parallelism_on_a_mesh():
    weights = []
    for backend in ("fabcoll", "gloo"):
        dist.init_process_group(backend, f"file:///proc/self/cwd/{backend}", **place())
        torch.manual_seed(0)
        mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
        assert dist.get_backend(mesh.get_group("data")) == backend
        model = parallelize_module(perceptron(), mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
        data = list(batches(is_shared=True))[mesh.get_local_rank("data") :: 2]
        weights.append(train(fully_shard(model, mesh=mesh["data"]), data))
        dist.destroy_process_group()
    torch.testing.assert_close(*weights, rtol=0, atol=0)

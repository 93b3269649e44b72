"""Times the PyTorch backend beside Gloo, in the same processes. ci/figures/python-timings starts it."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook

import fabcoll.torch  # noqa: F401

ROUNDS = 9
Step = Callable[[], object]


def all_reduce(size: int, group: Any) -> Step:
    return functools.partial(dist.all_reduce, torch.zeros(size // 4), group=group)


def linear_layers() -> tuple[nn.Module, torch.Tensor]:
    return nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(4))), torch.randn(32, 2048)


def transformer() -> tuple[nn.Module, torch.Tensor]:
    layer = nn.TransformerEncoderLayer(512, 8, batch_first=True)
    return nn.TransformerEncoder(layer, 4), torch.randn(4, 64, 512)


def training_step(make: Callable[[], tuple[nn.Module, torch.Tensor]], group: Any) -> Step:
    """Without a group it exchanges no gradients, which bounds what any backend can gain."""
    torch.manual_seed(0)
    model, batch = make()
    parallel = nn.parallel.DistributedDataParallel(model, process_group=group)
    if group is None:
        parallel.register_comm_hook(None, noop_hook)
    optimizer = torch.optim.SGD(parallel.parameters(), lr=1e-3)

    def step() -> None:
        optimizer.zero_grad()
        parallel(batch).square().mean().backward()
        optimizer.step()

    return step


def seconds_each(step: Step, repeats: int) -> float:
    """On the slowest rank."""
    dist.barrier()
    started = time.perf_counter()
    for _ in range(repeats):
        step()
    seconds = torch.tensor(time.perf_counter() - started)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return float(seconds) / repeats


def compare(label: str, make_step: Callable[[Any], Step], repeats: int, groups: list[Any]) -> None:
    """The backends take turns, after a round in which DDP settles its buckets."""
    steps = [make_step(group) for group in groups]
    rounds = [[seconds_each(step, repeats) for step in steps] for _ in range(1 + ROUNDS)][1:]
    gloo, ours, *floors = (statistics.median(times) for times in zip(*rounds))
    ratios = sorted(times[0] / times[1] for times in rounds)
    unit, scale = ("us", 1e6) if ours < 1e-3 else ("ms", 1e3)
    if dist.get_rank() == 0:
        times = f"Gloo {gloo * scale:.1f} {unit} | {ours * scale:.1f} {unit}"
        bound = "".join(f", and {gloo / floor:.2f}x with no exchange" for floor in floors)
        print(f"| {label} | {times} | {gloo / ours:.2f}x ({ratios[0]:.2f}-{ratios[-1]:.2f}){bound} |", flush=True)


def main() -> None:
    dist.init_process_group("fabcoll")
    groups = [dist.new_group(backend="gloo"), dist.group.WORLD]
    for label, size, repeats in [
        ("8 B", 8, 200),
        ("16 KiB", 16 << 10, 200),
        ("4 MiB", 4 << 20, 20),
        ("64 MiB", 64 << 20, 3),
    ]:
        compare(f"all_reduce, {label}", functools.partial(all_reduce, size), repeats, groups)
    compare("DDP step, linear layers", functools.partial(training_step, linear_layers), 4, [*groups, None])
    compare("DDP step, transformer", functools.partial(training_step, transformer), 2, [*groups, None])
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

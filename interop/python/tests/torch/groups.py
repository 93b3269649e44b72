"""What the tests of the PyTorch backend share."""

import os
import warnings

import torch
import torch.distributed as dist

import fabcoll.torch  # noqa: F401

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
DTYPES = [*FLOATS, *INTEGERS, torch.bool, torch.complex64, torch.complex128]


def start(**options):
    """Joins the job with the fabcoll backend, and returns the rank and the size."""
    warnings.simplefilter("ignore", FutureWarning)
    dist.init_process_group("fabcoll", **options)
    return dist.get_rank(), dist.get_world_size()


def values(seed, shape, dtype=torch.float32):
    """This rank's own, and small enough that no order of operations rounds."""
    generator = torch.Generator().manual_seed(100 * seed + dist.get_rank())
    real, imaginary = torch.randint(-3, 4, (2, *shape), generator=generator)
    return (real + 1j * imaginary if dtype.is_complex else real).to(dtype, copy=True)


def place():
    return {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}

"""all_reduce of sparse tensors, such as the gradients of embeddings."""

import math

import torch
from torch import Tensor

from .._native import Communicator, Request
from ._tensors import Finish, lend


def describe(tensor: Tensor) -> Tensor:
    """What the ranks must know of a coalesced tensor: its number of entries, and then what all must share."""
    digest = hash((tensor.sparse_dim(), *tensor.shape))
    return torch.tensor([tensor.values().shape[0], digest], device="cpu")


def add_up(communicator: Communicator, own: Tensor, described: Tensor, result: Tensor) -> tuple[list[Request], Finish]:
    """Gathers all ranks' entries. `described` has a row from `describe` for each rank."""
    counts, digests = described.T.tolist()
    if len(set(digests)) > 1:
        raise ValueError("the ranks' sparse tensors differ in shape; give all the same")
    dimensions, entry = own.sparse_dim(), own.shape[own.sparse_dim() :]
    indices = torch.empty((sum(counts), dimensions), dtype=torch.int64, device="cpu")
    values = torch.empty((sum(counts), *entry), dtype=own.dtype, device="cpu")
    requests = [
        communicator.nonblocking.allgatherv(lend(part.contiguous()), lend(whole), counts=[n * width for n in counts])
        for part, whole, width in [(own.indices().T, indices, dimensions), (own.values(), values, math.prod(entry))]
    ]

    def finish() -> None:
        # Made in inference mode, its parts would be of no use to autograd.
        with torch.inference_mode(result.is_inference()), torch.no_grad():
            result.copy_(torch.sparse_coo_tensor(indices.T, values, own.shape, check_invariants=False).coalesce())

    return requests, finish

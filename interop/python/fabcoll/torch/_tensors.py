"""Tensors and operators, in the forms that the collectives take."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.distributed import ReduceOp
from torch.utils.dlpack import to_dlpack

from .._types import Op

# What is left to do once a call is over.
Finish: TypeAlias = Callable[[], object]

_OPERATORS: dict[Any, Op] = {
    ReduceOp.SUM: "sum",
    ReduceOp.AVG: "average",
    ReduceOp.PRODUCT: "product",
    ReduceOp.MIN: "min",
    ReduceOp.MAX: "max",
    ReduceOp.BAND: "bit_and",
    ReduceOp.BOR: "bit_or",
    ReduceOp.BXOR: "bit_xor",
}
_ON_BOOL: dict[Op, Op] = {"sum": "logical_or", "max": "logical_or", "product": "logical_and", "min": "logical_and"}
# The dtypes that all versions of PyTorch hand over through DLPack. Others, such as 8-bit floats, travel as bytes.
_NUMBERS = frozenset(
    [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    + [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128]
    + [torch.uint16, torch.uint32, torch.uint64]
)
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def operator(op: Any, dtype: torch.dtype) -> Op:
    """The operator for a ReduceOp, or for one of its constants."""
    kind = op.op if type(op) is ReduceOp else op
    name = _OPERATORS.get(kind)
    if name is None:
        raise NotImplementedError(f"the fabcoll backend has no ReduceOp.{getattr(kind, 'name', kind)}")
    if dtype not in _NUMBERS:
        raise TypeError(f"the fabcoll backend cannot reduce {dtype}; convert the tensor first")
    return _ON_BOOL.get(name, name) if dtype is torch.bool else name


def only(tensors: Sequence[Any] | Tensor) -> Any:
    """The one tensor, or list of tensors, that a rank gives."""
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise NotImplementedError(f"the fabcoll backend takes one tensor for each rank, not {len(tensors)}")
    return tensors[0]


def is_plain(tensor: Tensor) -> bool:
    """Whether its memory holds its values, in order. It raises for a tensor that cannot be made so."""
    if not tensor.is_cpu:
        raise ValueError(
            f"the fabcoll backend takes CPU tensors, but this one is on {tensor.device}; "
            "copy it, or give its device a process group of another backend"
        )
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
        raise NotImplementedError("the fabcoll backend takes dense tensors, and sparse COO ones only in all_reduce")
    # A wrapper, such as the result of a functional collective, has no memory of its own.
    if type(tensor) is not Tensor and type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return False
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def lend(tensor: Tensor) -> Any:
    """A plain tensor as a DLPack capsule, which keeps its memory alive."""
    if tensor.dtype not in _NUMBERS:
        tensor = tensor.detach().view(_BITS[tensor.element_size()])
    return to_dlpack(tensor)


def plain_copy(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach())


def readable(tensor: Tensor, beside: Tensor | None = None) -> Tensor:
    """The tensor's values in plain memory, which a call that writes to the plain tensor `beside` leaves alone."""
    if is_plain(tensor) and (beside is None or not _overlap(tensor, beside)):
        return tensor
    return plain_copy(tensor)


def writable(tensor: Tensor, is_read: bool = False) -> tuple[Tensor, Finish | None]:
    """Plain memory for a call to write, and what then brings the result to the tensor."""
    if is_plain(tensor):
        return tensor, None
    stand_in = plain_copy(tensor) if is_read else torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
    return stand_in, lambda: tensor.data.copy_(stand_in)


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """The tensors' values, one after the other."""
    whole = room_for(tensors)[0]
    for part, tensor in zip(whole.split(lengths(tensors)), tensors):
        part.view(tensor.shape).copy_(tensor.detach())
    return whole


def room_for(tensors: Sequence[Tensor]) -> tuple[Tensor, Finish]:
    """Memory for the tensors one after the other, and what then deals it out to them."""
    for tensor in tensors:
        is_plain(tensor)
        check_dtype(tensor, tensors[0])
    whole = torch.empty(sum(lengths(tensors)), dtype=tensors[0].dtype, device="cpu")
    return whole, lambda: deal(whole, tensors)


def deal(whole: Tensor, tensors: Sequence[Tensor]) -> None:
    for part, tensor in zip(whole.split(lengths(tensors)), tensors):
        tensor.data.copy_(part.view(tensor.shape))


def lengths(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def check_dtype(one: Tensor, other: Tensor) -> None:
    if one.dtype != other.dtype:
        raise TypeError(f"the call's tensors have {one.dtype} and {other.dtype}; give all one dtype")


def check_length(name: str, tensor: Tensor, wanted: int) -> None:
    if tensor.numel() != wanted:
        raise ValueError(f"{name} has {tensor.numel()} elements, but the call needs {wanted}")


def _overlap(one: Tensor, other: Tensor) -> bool:
    return bool(one.data_ptr() < other.data_ptr() + other.nbytes and other.data_ptr() < one.data_ptr() + one.nbytes)

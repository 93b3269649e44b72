"""The backend "fabcoll" of torch.distributed, for CPU tensors. Importing this module registers it.

It is written against PyTorch's Python interface, so nothing is linked to libtorch.
"""

import torch
import torch.distributed as dist

from ._group import ProcessGroupFabcoll, create

__all__ = ["ProcessGroupFabcoll", "register"]


def register() -> None:
    """Makes the backend known to PyTorch, if it is not."""
    # Earlier versions forget a Python Work that only their C++ holds, and then wait for it for ever.
    if torch.__version__ < "2.7.0.dev0":
        raise ImportError(f"the fabcoll backend needs PyTorch 2.7 or later, not {torch.__version__}")
    if "fabcoll" not in dist.Backend.backend_list:
        defaults = dict(dist.Backend.default_device_backend_map)
        dist.Backend.register_backend("fabcoll", create, extended_api=True, devices=["cpu"])
        # Some versions would make it the backend of programs that name none.
        dist.Backend.default_device_backend_map.update(defaults)


register()

"""Memory for results."""

import math

import numpy as np
import torch
from torch import Tensor

from shardroute import _core
from shardroute.torch._task import Output

_LARGE_BYTES = 1 << 20
_ALIGNMENT = 64


def empty(output: Output, device: torch.device, shapes_vary: bool) -> Tensor:
    count = math.prod(output.shape)
    size = count * output.dtype.itemsize
    if size < _LARGE_BYTES or device.type != "cpu":
        return torch.empty(output.shape, dtype=output.dtype, device=device)
    if shapes_vary:
        # The heap can reuse numpy's blocks of few sizes. PyTorch's are aligned, and leave slivers
        # for the next plan's objects, between which no later block fits.
        step = 1 << size.bit_length() - 4
        memory = np.empty(-(-size // step) * step + _ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % _ALIGNMENT
        tensor = torch.frombuffer(memory, dtype=output.dtype, count=count, offset=start)
        return tensor.resize_(output.shape)
    tensor = torch.empty(output.shape, dtype=output.dtype, device=device)
    _core.advise_huge_pages(tensor.data_ptr(), size)
    return tensor

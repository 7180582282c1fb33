"""A causal convolution along a sequence that is cut over ranks."""

import torch
import torch.distributed as dist
from torch import Tensor

from shardroute._options import Options
from shardroute.torch._apply import apply
from shardroute.torch._collective import collective


@collective
def causal_conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    zigzag: bool | None = None,
    dilation: int = 1,
    groups: int = 1,
    group: dist.ProcessGroup | None = None,
    length: int | None = None,
    options: Options | None = None,
) -> Tensor:
    """`torch.nn.functional.conv1d` on the whole sequence, padded in front with zeros.

    `input` is [batch, channel, position] or has no batch, as the result. It is a DTensor, or this
    rank's part: then `zigzag` must say whether that is in zigzag layout, or one block of any size.
    `length` may state the whole of even parts; otherwise the ranks tell each other. A local
    `weight` and `bias` are the same on all ranks, and each rank gets their whole gradients:
    the sum over ranks, or under DDP and FSDP the mean, as all other parameters get.
    """
    tensors: tuple[Tensor, ...] = (input, weight) if bias is None else (input, weight, bias)
    if isinstance(input, Tensor) and torch.is_autocast_enabled(input.device.type):
        narrow = torch.get_autocast_dtype(input.device.type)
        tensors = tuple(
            [each if each.dtype == torch.float64 else each.to(narrow) for each in tensors]
        )
    is_single = getattr(input, "ndim", 3) == 2
    if is_single:
        tensors = (tensors[0].unsqueeze(0), *tensors[1:])
    result = apply("causal_conv1d", (zigzag, dilation, groups, length), tensors, group, options)[0]
    return result.squeeze(0) if is_single else result

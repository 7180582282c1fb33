"""A causal convolution along a sequence that is cut over ranks."""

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

    `input` is [batch, channel, position], and the result lies likewise. It is a DTensor, or this
    rank's part: then `zigzag` must say whether that is in zigzag layout, or one block of any size.
    `length` may state the whole of even parts; otherwise the ranks tell each other. A local
    `weight` and `bias` are the same on all ranks, and each rank gets their whole gradients:
    the sum over ranks, or under DDP and FSDP the mean, as all other parameters get.
    """
    tensors = (input, weight) if bias is None else (input, weight, bias)
    return apply("causal_conv1d", (zigzag, dilation, groups, length), tensors, group, options)[0]

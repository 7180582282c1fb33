"""Makes clipping, `GradScaler`, FSDP and checkpoints get a block right, or refuse it."""

import importlib.util
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, TypeAlias

import torch
from torch import Tensor

from shardroute.torch._block import CORRECTIONS, Block, like
from shardroute.torch._lookups import getitem
from shardroute.torch._transport import group_named

Function: TypeAlias = Callable[..., Any]


def caller_in(module: str) -> FrameType | None:
    """These tools ask a tensor nothing, and their ops must keep their meaning for everyone else."""
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith(module):
        frame = frame.f_back
    return frame


def _from_all_ranks(block: Block, own: Tensor) -> Tensor:
    """The group's own all-gather could cross one of an asynchronous save."""
    ranks, group = len(block.members), group_named(block._address.groups[0])
    everyone = torch.arange(ranks, device=own.device)
    return getitem(own[None], everyone, group=group, sizes=[1] * ranks, index_sizes=[ranks] * ranks)


def _norm(function: Function, tensor: Tensor, order: float = 2, *rest: Any, **named: Any) -> Any:
    if not caller_in("torch.nn.utils.clip_grad"):
        return function(tensor, named.pop("ord", order), *rest, **named)
    return _whole_norm(tensor, order)


def _norms(function: Function, tensors: list[Tensor], *order: Any, **named: Any) -> Any:
    if not caller_in("torch.nn.utils.clip_grad"):
        return function(tensors, *order, **named)
    return [_whole_norm(tensor, *order) for tensor in tensors]


def _whole_norm(tensor: Tensor, order: float = 2) -> Any:
    own = torch.linalg.vector_norm(tensor, order) if tensor.numel() else tensor.new_zeros(())
    if type(tensor) is not Block:
        return own
    return torch.linalg.vector_norm(_from_all_ranks(tensor, own), order)


def _unscale(function: Function, gradients: list[Tensor], found: Tensor, *rest: Any) -> None:
    """All ranks must skip the step that one has an infinite gradient in."""
    function(gradients, found, *rest)
    for block in {each._address: each for each in gradients if type(each) is Block}.values():
        found.copy_(_from_all_ranks(block, found).amax(0))


def _refuse(message: str) -> NoReturn:
    raise ValueError(f"a tensor is one rank's block from `distribute`, but {message}")


def _refusal(module: str, message: str) -> Function:
    def refuse(function: Function, *args: Any, **named: Any) -> Any:
        return _refuse(message) if caller_in(module) else function(*args, **named)

    return refuse


def _detach(function: Function, block: Tensor) -> Any:
    frame = caller_in("torch.distributed.checkpoint.state_dict")
    if frame and getattr(frame.f_locals.get("info"), "full_state_dict", False):
        _refuse("full_state_dict would hold only that; give `distribute` a mesh")
    return like(block, function(block))


_CHECKPOINTS_KNOW_BLOCKS = bool(importlib.util.find_spec("torch.distributed.checkpoint.protocol"))


def _size(function: Function, block: Block, *rest: Any, **named: Any) -> Any:
    is_hashed = block._cut is not None and block._cut[1] == "hashed"
    if (is_hashed or not _CHECKPOINTS_KNOW_BLOCKS) and caller_in("torch.distributed.checkpoint"):
        _refuse(
            "a distributed checkpoint cannot describe a hashed one; save each with torch.save"
            if is_hashed
            else "this PyTorch's distributed checkpoint would keep only one of them; upgrade "
            "PyTorch, or give `distribute` a mesh"
        )
    return function(block, *rest, **named)


CORRECTIONS |= {
    "size": _size,
    "linalg_vector_norm": _norm,
    "_foreach_norm": _norms,
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
    "detach": _detach,
    "chunk": _refusal(
        "torch.distributed.fsdp", "fully_shard would cut it again; name it in ignored_params"
    ),
    "flatten": _refusal(
        "torch.distributed.fsdp", "FSDP would cut it again; name it in ignored_states"
    ),
    "numel": _refusal(
        "torch.distributed.optim.zero", "ZeroRedundancyOptimizer would overwrite it with another's"
    ),
}

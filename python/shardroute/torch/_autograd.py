"""Calls as nodes of autograd's graph. Every op with gradients has one result."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from shardroute.torch import _internals
from shardroute.torch._block import Block, like
from shardroute.torch._call import Call
from shardroute.torch._planned import plans_of
from shardroute.torch._runner import Saved


def run(
    call: Call, tensors: Sequence[Tensor], token: Tensor | None, is_traced: bool
) -> Sequence[Tensor]:
    if _internals.is_in_forward_mode():
        raise NotImplementedError(f"{call.task.op} has no forward-mode derivative")
    if _internals.is_under_functorch():
        raise NotImplementedError(f"{call.task.op} has no rule for vmap or for torch.func")
    if call.task.gradients:
        return (_record(call, token, is_traced, *tensors),)
    return call.forward(tensors, token, is_traced)[0]


class ShardRoute(Function):
    """Named for what `grad_fn` and the profiler show."""

    @staticmethod
    def forward(
        ctx: Any, call: Call, token: Tensor | None, is_traced: bool, *tensors: Tensor
    ) -> Tensor:
        (result,), saved = call.forward(tensors, token, is_traced)
        # Not among the saved tensors, where a hook could replace it, or a checkpoint an index.
        ctx.call, ctx.saved = call, saved
        ctx.is_hooked = not is_traced and _internals.has_saved_tensor_hooks()
        if not is_traced:
            ctx.block = weakref.ref(tensors[0]) if type(tensors[0]) is Block else lambda: None
            # Only a second derivative reads the index, so only that minds if it has changed.
            ctx.save_for_backward(*map(tensors.__getitem__, call.indices))
        if isinstance(saved, Saved):
            ctx.token, ctx.plans = token, None if token is None else plans_of(token)
        return result

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        call, saved = ctx.call, ctx.saved
        is_direct = isinstance(saved, Saved)
        if saved is None:
            raise RuntimeError(
                f"the backward of {call.task.op} has run and freed its routes; to run it again, "
                "give the first one retain_graph=True"
            )
        if ctx.is_hooked:
            # This starts a checkpoint's second forward, which a peer's later ops may have started.
            _ = ctx.saved_tensors
        if result := call.lies_otherwise(cotangent):
            move = Call("recut", call.grid, (result.placements,), None, [cotangent], False)
            (cotangent,) = run(move, [cotangent], None, is_traced=False)
        if not torch.is_grad_enabled():
            gradients = call.backward(saved, cotangent)
        elif call.is_linear and is_direct:
            gradients = ShardRouteAdjoint.apply(ctx, cotangent, *ctx.saved_tensors)
        else:
            raise NotImplementedError(
                f"this {call.task.op} has no second derivative, but got create_graph=True"
            )
        if not _internals.retains_graph():
            ctx.saved = ctx.plans = None
        if is_direct and call.gradients[0]:
            like(ctx.block(), gradients[0])
        rest = iter(gradients)
        return None, None, None, *[next(rest) if wanted else None for wanted in call.gradients]


# `Function.apply` less its preamble for functorch, which `run` has ruled out.
_record: Callable[..., Tensor] = super(Function, ShardRoute).apply


class ShardRouteAdjoint(Function):
    """The backward of a linear op. Its own backward is that op again."""

    @staticmethod
    def forward(ctx: Any, first: Any, cotangent: Tensor, *indices: Tensor) -> tuple[Tensor, ...]:
        ctx.call, ctx.token, ctx.plans = first.call, first.token, first.plans
        ctx.save_for_backward(*indices)
        return tuple(first.call.backward(first.saved, cotangent))

    @staticmethod
    def backward(ctx: Any, *tangents: Tensor) -> tuple[Tensor | None, ...]:
        call, rest = ctx.call, iter(tangents)
        indices = dict(zip(call.indices, ctx.saved_tensors, strict=True))
        tensors = [
            next(rest) if wanted else indices[n] if n in indices else call.zeros_like(n)
            for n, wanted in enumerate(call.gradients)
        ]
        (result,) = run(call.for_other(tensors), tensors, ctx.token, is_traced=False)
        return None, result, *[None] * len(indices)

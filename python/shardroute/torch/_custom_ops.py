"""Calls as PyTorch's operators, for whatever traces or intercepts those.

One pair serves every op. Its strings describe the call fully, so a graph that PyTorch has cached on
disk means the same in the next job.
"""

import itertools
import json
import secrets
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import torch
from torch import Tensor
from torch.utils.checkpoint import CheckpointPolicy

from shardroute.torch import _internals
from shardroute.torch._internals import EffectType
from shardroute.torch._planned import plans_of
from shardroute.torch._runner import Saved
from shardroute.torch._task import Output, Request, Task
from shardroute.torch._values import Shape
from shardroute.torch._worlds import current_job

# So that no index, and no ticket that a hook has rounded, passes for one.
_numbers = itertools.count(1 << 62 | secrets.randbits(60))
_saved: dict[int, Saved] = {}
_pinned: dict[int, Tensor] = {}
"""Tickets that a hook may have copied. Each stays until its backward, or until it is the oldest."""
_MOST_PINNED = 1024


def forward(
    task: Task,
    inputs: list[Tensor],
    wholes: Sequence[Shape | None],
    outputs: Sequence[Output],
    token: Tensor | None,
) -> tuple[list[Tensor], Tensor]:
    """The results, and a ticket for `backward`."""
    known = [whole is not None for whole in wholes]
    extents = [extent for whole in wholes for extent in whole or ()]
    with _never_recomputed():
        *results, ticket = torch.ops.shardroute.forward(
            inputs, token, task.text, known, extents, *_pack(outputs)
        )
    return results, ticket


def backward(ticket: Tensor, cotangent: Tensor, outputs: Sequence[Output]) -> list[Tensor]:
    return list(torch.ops.shardroute.backward(ticket, cotangent, *_pack(outputs)))


@contextmanager
def _never_recomputed() -> Iterator[None]:
    """An op with effects cannot move into the backward graph, even to save memory."""
    meta = torch.fx.traceback.get_current_meta()
    policy = meta.get("recompute")
    meta["recompute"] = CheckpointPolicy.MUST_SAVE
    try:
        yield
    finally:
        del meta["recompute"]
        if policy is not None:
            meta["recompute"] = policy


def _pack(outputs: Sequence[Output]) -> tuple[str, list[int]]:
    """A schema has no lists of lists, and extents may be symbolic."""
    types = [(str(dtype).removeprefix("torch."), len(shape)) for shape, dtype in outputs]
    return json.dumps(types), [extent for shape, _ in outputs for extent in shape]


@lru_cache(maxsize=256)
def _parse_types(types: str) -> list[tuple[torch.dtype, int]]:
    return [(getattr(torch, dtype), ndim) for dtype, ndim in json.loads(types)]


def _unpack(types: str, extents: Sequence[int]) -> list[Output]:
    rest = iter(extents)
    return [Output(_take(rest, ndim), dtype) for dtype, ndim in _parse_types(types)]


def _take(extents: Iterator[int], count: int) -> Shape:
    return tuple(itertools.islice(extents, count))


def _ticket_for(saved: Saved | None) -> Tensor:
    """A residual's size is not known while tracing, so a graph holds its number instead."""
    number = next(_numbers)
    ticket = torch.tensor([number], device="cpu")
    if saved is not None:
        _saved[number] = saved
        weakref.finalize(ticket.untyped_storage(), _saved.pop, number)
        if _internals.has_saved_tensor_hooks():
            _pinned[number] = ticket
            if len(_pinned) > _MOST_PINNED:
                del _pinned[next(iter(_pinned))]
    return ticket


def _run_forward(
    inputs: list[Tensor],
    token: Tensor | None,
    task_text: str,
    known: list[bool],
    whole_extents: list[int],
    types: str,
    extents: list[int],
) -> list[Tensor]:
    task, rest = Task.parse(task_text), iter(whole_extents)
    wholes = [_take(rest, t.ndim) if k else None for t, k in zip(inputs, known, strict=True)]
    request = Request.of(task, [tuple(tensor.shape) for tensor in inputs], wholes)
    runner = current_job().runner(task.address, inputs[0].device)
    outputs = _unpack(types, extents)
    try:
        results, saved = runner.forward(task, request, [*inputs], outputs, plans_of(token))
    except Exception:
        if task.bystanders:
            current_job().skip(task.bystanders, inputs[0].device)
        raise
    return [*results, _ticket_for(saved)]


def _run_backward(
    ticket: Tensor, cotangent: Tensor, types: str, extents: list[int]
) -> list[Tensor]:
    if torch.is_grad_enabled():
        raise NotImplementedError(
            "a compiled lookup has no second derivative, but got create_graph=True"
        )
    saved = _saved.get(int(ticket))
    if saved is None:
        raise RuntimeError(
            "the routes of this backward are lost: a hook may copy the tensor of one int64 that "
            f"its forward saved, but must keep its value, and use it within {_MOST_PINNED} calls"
        )
    if not _internals.retains_graph():
        _pinned.pop(int(ticket), None)
    return saved.runner.backward(saved, cotangent, _unpack(types, extents))


def _fake_outputs(like: Tensor, types: str, extents: list[int]) -> list[Tensor]:
    return [like.new_empty(shape, dtype=dtype) for shape, dtype in _unpack(types, extents)]


def _fake_forward(
    inputs: list[Tensor],
    token: Tensor | None,
    task_text: str,
    known: list[bool],
    whole_extents: list[int],
    types: str,
    extents: list[int],
) -> list[Tensor]:
    ticket = torch.empty(1, dtype=torch.int64, device="cpu")
    return [*_fake_outputs(inputs[0], types, extents), ticket]


def _fake_backward(
    ticket: Tensor, cotangent: Tensor, types: str, extents: list[int]
) -> list[Tensor]:
    return _fake_outputs(cotangent, types, extents)


for _name, _run, _fake in (
    ("forward", _run_forward, _fake_forward),
    ("backward", _run_backward, _fake_backward),
):
    # A graph that is replayed would skip the hosts' part of a call.
    _op = torch.library.custom_op(
        f"shardroute::{_name}", _run, mutates_args=(), tags=[torch.Tag.cudagraph_unsafe]
    )
    _op.register_fake(_fake)
    # Ranks have different shapes, and so different graphs. None may drop or reorder a collective.
    _op.register_effect(EffectType.ORDERED)

_internals.keep_out_of_cuda_graphs("shardroute")

"""What DDP and FSDP do to a rank's local tensors, which they take to be the same on all ranks."""

import weakref
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.weak import WeakIdKeyDictionary

from shardroute.torch import _internals
from shardroute.torch._block import Block

_ELEMENTWISE = {"Clone", "Neg", "ToCopy", "Tanh", "Sigmoid", "Exp", "Abs", "Relu", "NativeDropout"}
_SCALINGS = {"Mul", "Div"}
_RESHAPES = {"Alias", "Permute", "T", "Transpose", "Unsqueeze", "Squeeze", "UnsafeView", "View"}


class _Owner(NamedTuple):
    tool: str
    wrapper: weakref.ref[Any]
    ranks: frozenset[int]
    elements: int
    """Of the parameter. A slice that each rank takes for itself has fewer, and is a true block."""


_ranks_of_wrapper: weakref.WeakKeyDictionary[nn.Module, frozenset[int]] = (
    weakref.WeakKeyDictionary()
)
_noted_fsdp_states: weakref.WeakSet[Any] = weakref.WeakSet()
_owner_of_storage: Any = WeakIdKeyDictionary()


def _note_owner(tensor: Tensor, tool: str, wrapper: object, ranks: frozenset[int]) -> None:
    if type(tensor) in (Tensor, nn.Parameter) and tensor.layout == torch.strided:
        owner = _Owner(tool, weakref.ref(wrapper), ranks, tensor.numel())
        _owner_of_storage[tensor.untyped_storage()] = owner


def _note_ddp(ddp: nn.Module, name: str, wrapped: nn.Module) -> None:
    """DDP takes in its module before it overwrites that with rank 0's."""
    if name == "_fsdp_wrapped_module":
        _ranks_of_wrapper[ddp] = frozenset(dist.get_process_group_ranks(ddp.process_group))  # type: ignore[arg-type]
    if not isinstance(ddp, DistributedDataParallel) or name != "module":
        return
    ranks = frozenset(dist.get_process_group_ranks(ddp.process_group))
    _exempt_tables(ddp, wrapped, ranks)
    for key, tensor in (*wrapped.named_parameters(), *wrapped.named_buffers()):
        if key in ddp.parameters_to_ignore:
            continue
        if isinstance(tensor, Block) and len(ranks & set(tensor.members)) > 1:
            raise _refusal("DDP", f"'{key}'")
        _note_owner(tensor, "DDP", ddp, ranks)
    _ranks_of_wrapper[ddp] = ranks


def _exempt_tables(ddp: Any, wrapped: nn.Module, ranks: frozenset[int]) -> None:
    """Those of `shardroute.torch.nn`, whose gradients are means over the ranks already."""
    for name, module in wrapped.named_modules(remove_duplicate=False):
        if table := vars(module).get("_shardroute_table"):
            if ranks - set(table.grid.address.members):
                raise ValueError(
                    f"the table '{name}' lies on the ranks {list(table.grid.address.members)}, but "
                    f"must lie on all of DDP's {sorted(ranks)}, or its copies would drift apart"
                )
            ddp.parameters_to_ignore.add(f"{name}.weight")
            ddp._module_parameters = [
                each for each in ddp._module_parameters if each is not module.weight
            ]


nn.modules.module.register_module_module_registration_hook(_note_ddp)


def require_own_block(block: Tensor, members: Collection[int]) -> None:
    owner = _owner_of(block)
    if owner and len(owner.ranks.intersection(members)) > 1:
        raise _refusal(owner.tool, "the local table")


def ranks_that_average(weight: Tensor, members: Collection[int]) -> int:
    """How many of the members will have their gradients averaged, with all other parameters'."""
    if not _any_wrapper():
        return 1
    _note_fsdp()
    leaves = _leaves_of(weight)
    owners = [_owner_of_storage.get(leaf.untyped_storage()) for leaf in leaves]
    everywhere = [owner.ranks for owner in owners if owner and owner.wrapper() is not None]
    # A checkpoint that runs again has cut the way to the parameters.
    is_detached = not any(isinstance(leaf, nn.Parameter) for leaf in leaves)
    everywhere = everywhere or _at_work(is_detached)
    return max([1, *(len(ranks.intersection(members)) for ranks in everywhere)])


def _leaves_of(tensor: Tensor) -> list[Tensor]:
    """The local tensors that its gradient flows to."""
    nodes: list[Any] = [tensor.grad_fn]
    seen = {None, tensor.grad_fn}
    for node in nodes:
        earlier = {each for each, _ in getattr(node, "next_functions", ())} - seen
        seen |= earlier
        nodes += earlier
    leaves = [node.variable for node in nodes if hasattr(node, "variable")] or [tensor]
    return [leaf for leaf in leaves if type(leaf) in (Tensor, nn.Parameter)]


def _refusal(tool: str, role: str) -> ValueError:
    exempt = "_ddp_params_and_buffers_to_ignore" if tool == "DDP" else "ignored_params"
    return ValueError(
        f"{role} is this rank's own block, but {tool} takes it to be the same on all ranks, and "
        f"overwrites it with another's; name it in {exempt}"
    )


def _any_wrapper() -> bool:
    ddp = DistributedDataParallel._active_ddp_module
    # It is new if it was made before this package was imported.
    if ddp is not None and ddp not in _ranks_of_wrapper:
        _note_ddp(ddp, "module", ddp.module)
    return bool(_ranks_of_wrapper or _internals.states_of_fully_shard)


def _owner_of(tensor: Tensor) -> _Owner | None:
    if not _any_wrapper():
        return None
    _note_fsdp()
    owner = _owner_of_storage.get(_source_of(tensor).untyped_storage())
    is_whole = owner and owner.wrapper() is not None and owner.elements == tensor.numel()
    return owner if is_whole else None


def _source_of(tensor: Tensor) -> Tensor:
    """The parameter that it is computed from, if no data of this rank can have gone into it."""
    node: Any = tensor.grad_fn
    while node is not None:
        if hasattr(node, "variable"):
            return node.variable  # type: ignore[no-any-return]
        kind = node.name().rpartition("Backward")[0]
        # The raw one, since reading the other would run a checkpoint again.
        is_scaling = kind in _SCALINGS and _is_scalar(getattr(node, "_raw_saved_other", None))
        if kind not in _ELEMENTWISE | _RESHAPES and not is_scaling:
            break
        node = node.next_functions[0][0]
    return tensor


def _is_scalar(saved: Any) -> bool:
    data = getattr(saved, "data", None)
    return isinstance(data, int | float) or (isinstance(data, Tensor) and data.ndim == 0)


def _fsdp_parameters(state: Any) -> Iterator[Any]:
    several = getattr(state, "_fsdp_param_groups", None)
    for group in several if several is not None else [getattr(state, "_fsdp_param_group", None)]:
        yield from group.fsdp_params if group else ()


def _ranks_of_fsdp(parameter: Any) -> frozenset[int]:
    return frozenset(parameter.mesh_info.mesh.mesh.flatten().tolist())


def _fsdp_states() -> set[Any]:
    states = (state() for state in list(_internals.states_of_fully_shard.values()))
    return {state for state in states if hasattr(state, "_training_state")}


def _note_fsdp() -> None:
    """A module gets the tensors that it computes with at its first forward."""
    for state in _fsdp_states():
        if state in _noted_fsdp_states or state._training_state.name == "IDLE":
            continue
        _noted_fsdp_states.add(state)
        for parameter in _fsdp_parameters(state):
            if hasattr(parameter, "_unsharded_param"):
                _note_owner(
                    parameter._unsharded_param, "fully_shard", state, _ranks_of_fsdp(parameter)
                )


def _at_work(is_detached: bool) -> list[frozenset[int]]:
    """The ranks of each wrapper whose forward is running, perhaps again within its backward."""
    active = DistributedDataParallel._active_ddp_module
    found = [] if active is None else [_ranks_of_wrapper[active]]
    if not is_detached:
        return found
    in_backward = _internals.is_in_backward()
    for wrapper, ranks in list(_ranks_of_wrapper.items()):
        state = vars(wrapper).get("training_state")
        if state.name != "IDLE" if state else in_backward:
            found.append(ranks)
    for state in _fsdp_states():
        if (first := next(_fsdp_parameters(state), None)) and state._training_state.name != "IDLE":
            found.append(_ranks_of_fsdp(first))
    return found

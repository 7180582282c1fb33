"""What we use of PyTorch that is not public. `test_internals.py` tells which of it has changed."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._inductor import utils as inductor_utils
from torch._library.effects import EffectType as EffectType
from torch.autograd import forward_ad
from torch.distributed._composable_state import _module_state_mapping
from torch.distributed._functional_collectives import AsyncCollectiveTensor as AsyncCollectiveTensor
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._dtensor_spec import DTensorSpec as DTensorSpec
from torch.distributed.tensor._dtensor_spec import TensorMeta as TensorMeta
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves as tree_leaves
from torch.utils._pytree import tree_map_only as tree_map_only
from torch.utils.checkpoint import _StopRecomputationError

StridedShard = _StridedShard
StopRecomputationError = _StopRecomputationError
states_of_fully_shard = _module_state_mapping

without_modes = _disable_current_modes
without_subclass_hooks = torch._C.DisableTorchFunctionSubclass
with_subclass_hooks = torch._C._EnableTorchFunction

is_under_functorch = torch._C._are_functorch_transforms_active
retains_graph = torch._C._autograd._get_current_graph_task_keep_graph
contiguous_strides = torch._prims_common.make_contiguous_strides_for
make_wrapper_subclass = Tensor._make_wrapper_subclass
is_zero_without_memory = Tensor._is_zerotensor
values_of = Tensor._values
add_to_each = torch._foreach_add_
unscale = torch._amp_foreach_non_finite_check_and_unscale_


def stored_part(distributed: Any) -> Tensor:
    return distributed._local_tensor  # type: ignore[no-any-return]


def spec_of(distributed: Any) -> Any:
    return distributed._spec


def writes_to(tensor: Tensor) -> int:
    return int(tensor._version)


def has_gradient_hook(parameter: Tensor, hook: Callable[[Tensor], None]) -> bool:
    return hook in (parameter._post_accumulate_grad_hooks or {}).values()


def writes_in_place(op: Any) -> bool:
    return bool(op._schema.is_mutable)


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def is_in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def has_mode_or_tracer() -> bool:
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state())


def has_saved_tensor_hooks() -> bool:
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def replicates_implicitly() -> bool:
    return bool(DTensor._op_dispatcher._allow_implicit_replication)


def forget_compiled_graphs() -> None:
    torch._dynamo.reset_code_caches()


def keep_out_of_cuda_graphs(namespace: str) -> None:
    """Inductor looks for that tag on a node's target, which for an op with effects is a wrapper."""
    theirs = inductor_utils.is_cudagraph_unsafe_fx_node

    def is_unsafe(node: torch.fx.Node) -> bool:
        wrapped = node.args[1] if node.target is torch.ops.higher_order.with_effects else None
        return getattr(wrapped, "namespace", None) == namespace or theirs(node)

    vars(inductor_utils)["is_cudagraph_unsafe_fx_node"] = is_unsafe

"""The weight of a hashed module, which must not pass for its table."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from shardroute.torch import _internals
from shardroute.torch._block_tools import caller_in
from shardroute.torch._spellings import NAMES

_NEED_THE_ROWS = {name for name in NAMES if not name.startswith("new_")} | {
    "T",
    "mT",
    "t",
    "transpose",
    "linear",
    "matmul",
    "__matmul__",
}
_KEEP_THE_LAYOUT = ("data", "detach", "clone")


def _refusal(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"the weight of a hashed module does not serve {what}, since its rows are not in order; "
        "use the module's state_dict and load_state_dict"
    )


class HashedWeight(DTensor):
    __slots__ = ()

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        name = (
            getattr(getattr(function, "__self__", None), "__name__", "")
            if name == "__get__"
            else name
        )
        if name in _NEED_THE_ROWS:
            raise _refusal(name)
        if name == "dim" and caller_in("torch.nn.init"):
            raise _refusal("an initializer that reads its shape")
        if any(kind is not Tensor and not issubclass(kind, DTensor) for kind in types):
            return NotImplemented
        with _internals.without_subclass_hooks():
            result = function(*args, **(kwargs or {}))
        if name in _KEEP_THE_LAYOUT and type(result) is DTensor:
            result.__class__ = cls
        return result

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """PyTorch's own would clone it unseen by the hook, and miss its class."""
        memo[id(self)] = made = nn.Parameter(self.detach().clone(), self.requires_grad)
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made

    def to_local(self, *args: Any, **kwargs: Any) -> Tensor:
        if caller_in("torch.distributed._state_dict_utils"):
            raise _refusal("full_state_dict or broadcast_from_rank0")
        return super().to_local(*args, **kwargs)

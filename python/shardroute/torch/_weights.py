"""The weights of modules. That of a hashed one must not pass for its table."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from shardroute.torch import _internals
from shardroute.torch._block_tools import caller_in
from shardroute.torch._call import local_of
from shardroute.torch._spellings import NAMES
from shardroute.torch._table import MARK

_NEED_THE_ROWS = {name for name in NAMES if not name.startswith("new_")} | {
    "T",
    "mT",
    "t",
    "transpose",
    "linear",
    "matmul",
    "__matmul__",
}
_REDUCTIONS = {
    *("sum", "nansum", "mean", "nanmean", "prod", "logsumexp", "count_nonzero", "all", "any"),
    *("max", "min", "amax", "amin", "aminmax", "argmax", "argmin", "median", "quantile"),
    *("var", "std", "var_mean", "std_mean", "norm", "linalg_norm", "linalg_vector_norm"),
}
"""These get the table in order, and without the rows that only fill up a rank's block."""


def _refusal(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"the weight of a hashed module does not serve {what}, since its rows are not in order; "
        "use the module's state_dict and load_state_dict"
    )


class Weight(DTensor):
    __slots__ = ()

    @property
    def data(self) -> Any:
        return self.detach()

    @data.setter
    def data(self, values: Tensor) -> None:
        """Collective. A DTensor would keep its old block, and say nothing."""
        table = vars(self)[MARK]
        wanted = table.rows, self.shape[-1]
        if values.dtype != self.dtype or values.shape not in (wanted, self.shape):
            raise ValueError(
                f"weight.data gets {values.dtype} {list(values.shape)}, "
                f"but must get {self.dtype} {list(wanted)}"
            )
        placed = table.placed(values) if values.shape == wanted else values
        local_of(self).detach().copy_(local_of(placed))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """PyTorch's own would clone it, and miss its class."""
        made: Any = nn.Parameter(self.detach().clone(), self.requires_grad)
        memo[id(self)], made.__class__ = made, type(self)
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made


class HashedWeight(Weight):
    """Or what has been computed from one, element by element."""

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
            if (
                name in _REDUCTIONS
                and type(args[0]) is cls
                and not any(isinstance(each, Tensor) for each in args[1:])
            ):
                return function(vars(args[0])[MARK].as_table(args[0]), *args[1:], **(kwargs or {}))
            result = function(*args, **(kwargs or {}))
            if type(result) is DTensor and name != "grad" and not name.endswith("_like"):
                model = next((each for each in args if type(each) is cls), None)
                if model is not None and result.shape == model.shape:
                    result.__class__, vars(result)[MARK] = cls, vars(model)[MARK]
        return result

    def to_local(self, *args: Any, **kwargs: Any) -> Tensor:
        if caller_in("torch.distributed._state_dict_utils"):
            raise _refusal("full_state_dict or broadcast_from_rank0")
        return super().to_local(*args, **kwargs)

"""`nn.Embedding` and `nn.EmbeddingBag`, with their tables cut by rows over a mesh.

With local ids, a table's gradient is the mean over the ranks, as under DDP.
"""

import math
from collections.abc import Callable
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd import Function
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, distribute_tensor

from shardroute.torch import _internals
from shardroute.torch._access import Where, records_gradient
from shardroute.torch._bags import bags_of, pool, pool_sparsely
from shardroute.torch._collective import collective
from shardroute.torch._copies import Copies
from shardroute.torch._dense_gradient import mark_gradient
from shardroute.torch._embedding import embedding, look_up_sparsely, refuse_options
from shardroute.torch._operands import cut_dims, finished, from_block
from shardroute.torch._row_gradient import RowGradient
from shardroute.torch._shard_tensor import is_distributed
from shardroute.torch._table import MARK, Table, update
from shardroute.torch._void_steps import require_no_void_steps
from shardroute.torch._weights import HashedWeight, Weight

__all__ = ["Embedding", "EmbeddingBag", "shard_embeddings", "tables"]

M = TypeVar("M", bound=nn.Module)


class _Sharded(nn.Module):
    """What both modules add to PyTorch's."""

    weight: Any
    num_embeddings: int
    embedding_dim: int
    padding_idx: int | None
    sparse: bool
    _shardroute_table: Table

    def __init__(
        self, *args: Any, mesh: DeviceMesh, hashed: bool = False, device: Any = None, **kwargs: Any
    ) -> None:
        is_given = kwargs.get("_weight") is not None
        is_meta = torch.device(device or torch.get_default_device()).type == "meta"
        super().__init__(*args, device="meta", **kwargs)
        self._shard(mesh, hashed)
        if not is_given and not is_meta:
            self.to_empty(device=mesh.device_type).reset_parameters()

    @classmethod
    def from_pretrained(
        cls, *args: Any, mesh: DeviceMesh, hashed: bool = False, **kwargs: Any
    ) -> Any:
        """Collective. With the first rank's values."""
        plain = nn.Embedding if issubclass(cls, nn.Embedding) else nn.EmbeddingBag
        return shard_embeddings(plain.from_pretrained(*args, **kwargs), mesh, hashed=hashed)

    def _shard(self, mesh: DeviceMesh, hashed: bool, tied: nn.Parameter | None = None) -> None:
        refuse_options(type(self).__name__, self.max_norm, self.scale_grad_by_freq)  # type: ignore[arg-type]
        table = vars(tied)[MARK] if tied is not None else Table(mesh, self.num_embeddings, hashed)
        if tied is None:
            whole = self.weight.detach()
            is_cut = whole.is_meta or is_distributed(whole)
            # As under DDP, the first rank's values count.
            blocks = whole if is_cut else distribute_tensor(whole, mesh, table.placements)
            tied = nn.Parameter(table.placed(blocks), self.weight.requires_grad)
        self.weight = tied
        self._shardroute_table, self._copies = table, Copies()
        self._marked()

    def register_parameter(self, name: str, param: Any) -> None:
        """Cutting a plain weight here would untie it from any other module that has it."""
        if name == "weight" and hasattr(self, "_shardroute_table"):
            found, wanted = _layout_of(param), _layout_of(self.weight)
            if found != wanted:
                raise ValueError(
                    f"the new weight is {found}, but must be {wanted}; "
                    "assign a whole table to weight.data, or use load_state_dict"
                )
        super().register_parameter(name, param)

    def _marked(self) -> Any:
        """The weight. Moving or copying a module makes a new one, which needs its marks again."""
        weight = self.weight
        vars(weight)[MARK] = self._shardroute_table
        weight.__class__ = HashedWeight if self._shardroute_table.hashed else Weight
        if (
            not self.sparse
            and weight.requires_grad
            and not _internals.has_gradient_hook(weight, mark_gradient)
        ):
            weight.register_post_accumulate_grad_hook(mark_gradient)
        return weight

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._copies.take_over()
        # PyTorch makes a new parameter, which it cannot do from a subclass of DTensor.
        self.weight.__class__ = DTensor
        if is_sparse := isinstance(gradient := self.weight.grad, RowGradient):
            self.weight.grad = None
        try:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            self._marked()
            if is_sparse:
                self.weight.grad = gradient.moved_to(self.weight)
        return self

    def reset_parameters(self) -> None:
        """Collective. Each rank draws other numbers, also if all have the same seed."""
        if self.weight.is_meta:
            return
        table = self._shardroute_table
        self._copies.forget()
        block = table.rows_in(self.weight.detach().to_local().zero_())
        seed = int(torch.randint(2**62, (), device="cpu"))
        block.normal_(generator=torch.Generator(block.device).manual_seed(seed + table.grid.rank))
        if self.padding_idx is not None:
            padding = torch.full((1,), self.padding_idx, device=block.device)
            update(table.at(padding), block, "set", block.new_zeros(1, self.embedding_dim))

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        require_no_void_steps()
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self._shardroute_table.hashed:
            self._copies.take_over()
            destination[prefix + "weight"] = self._copies.give(self._shardroute_table, self.weight)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        key, table = prefix + "weight", self._shardroute_table
        given = state_dict.get(key)
        if isinstance(given, Tensor) and given.shape == (table.rows, self.embedding_dim):
            self._copies.forget()
            if table.hashed or not is_distributed(given):
                state_dict = {**state_dict, key: table.placed(given)}
        super()._load_from_state_dict(state_dict, prefix, *rest)
        self._marked()

    def _before_lookup(self, ids: Any) -> None:
        self._copies.take_over()
        # With ids in a DTensor, the hosts of GPUs do not meet.
        if self.weight.is_cpu or not is_distributed(ids):
            self._shardroute_table.meet()

    def _on_own_ids(self, ids: Any, look_up: Callable[[Tensor, int], Tensor]) -> Tensor:
        """Calls `look_up` with local ids, and the ranks over which its gradient is a mean."""
        if not is_distributed(ids):
            return look_up(ids, self._shardroute_table.grid.size)
        ids, mesh = finished(ids), ids.device_mesh
        replicas = math.prod(
            mesh.size(axis) for axis, each in enumerate(ids.placements) if each.is_replicate()
        )
        rows = look_up(ids.to_local(), replicas)
        return from_block(
            rows, mesh, ids.placements, (*ids.shape[: rows.ndim - 1], self.embedding_dim)
        )

    def _needs_own_ids(self) -> bool:
        """A sparse gradient lists them, and a hashed table is no DTensor of rows."""
        return self._shardroute_table.hashed or self._is_sparse()

    def _is_sparse(self) -> bool:
        return self.sparse and records_gradient(self.weight)

    def _dense_table(self, divisor: int) -> tuple[Tensor, Where]:
        table, weight = self._shardroute_table, self.weight
        if divisor > 1 and records_gradient(weight):
            weight = _Mean.apply(weight, divisor)
        return (table.rows_in(weight.to_local()), table.where()) if table.hashed else (weight, {})


def _layout_of(weight: Any) -> str:
    if not is_distributed(weight):
        return f"a {type(weight).__name__}"
    return f"a DTensor {list(weight.shape)} that lies as {list(weight.placements)}"


class _Mean(Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, ranks: int) -> Tensor:
        ctx.ranks = ranks
        return weight.view_as(weight)

    @staticmethod
    def backward(ctx: Any, total: Tensor) -> tuple[Tensor, None]:
        return total / ctx.ranks, None


class Embedding(_Sharded, nn.Embedding):  # type: ignore[misc]
    """`nn.Embedding(..., mesh=mesh, hashed=False)`. No rank ever holds the whole table.

    `weight` is a DTensor parameter. With `sparse=True`, its gradient has only the rows that were
    asked for; see `shardroute.torch.optim`.
    """

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Tensor) -> Tensor:
        return _embed(self._marked(), input, self)


class EmbeddingBag(_Sharded, nn.EmbeddingBag):  # type: ignore[misc]
    """`nn.EmbeddingBag(..., mesh=mesh, hashed=False)`, likewise."""

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return _pool(self._marked(), input, offsets, per_sample_weights, self)


@collective
def _embed(weight: Tensor, input: Tensor, module: Embedding) -> Tensor:
    def look_up(ids: Tensor, divisor: int) -> Tensor:
        if module._is_sparse():
            return look_up_sparsely(
                module._shardroute_table, weight, ids, module.padding_idx, divisor
            )
        table, where = module._dense_table(divisor)
        return embedding(ids, table, module.padding_idx, **where)

    module._before_lookup(input)
    if is_distributed(input) and not module._needs_own_ids():
        return look_up(input, 1)
    return module._on_own_ids(input, look_up)


@collective
def _pool(
    weight: Tensor, input: Tensor, offsets: Tensor | None, weights: Any, module: EmbeddingBag
) -> Tensor:
    def look_up(ids: Tensor, divisor: int) -> Tensor:
        factors = weights
        if ids is not input and weights is not None:
            factors = weights.redistribute(placements=input.placements).to_local()  # type: ignore[attr-defined]
        bags = bags_of(module.mode, ids, offsets, module.include_last_offset, None, factors)
        if module._is_sparse():
            return pool_sparsely(
                module._shardroute_table, weight, bags, module.padding_idx, divisor
            )
        table, where = module._dense_table(divisor)
        return pool(table, bags, None, where | {"ignore": module.padding_idx})

    module._before_lookup(input)
    if is_distributed(input) and not module._needs_own_ids():
        return look_up(input, 1)
    if is_distributed(input) and (offsets is not None or cut_dims(input) - {0}):
        raise NotImplementedError(
            "a sparse or hashed EmbeddingBag takes local ids, "
            "or a DTensor with a whole bag in each row"
        )
    return module._on_own_ids(input, look_up)


_COUNTERPARTS: dict[type, type[_Sharded]] = {nn.Embedding: Embedding, nn.EmbeddingBag: EmbeddingBag}


def shard_embeddings(model: M, mesh: DeviceMesh, *, hashed: bool = False) -> M:
    """Collective. Turns each `nn.Embedding` and `nn.EmbeddingBag` of the model into ours, in place.

    The tables get the values that they have on the mesh's first rank. One on the `meta` device
    stays there, until `to_empty` and `reset_parameters`, or a checkpoint, fill it.
    """
    if not isinstance(mesh, DeviceMesh):
        raise TypeError(f"mesh must be a DeviceMesh, but got {type(mesh).__name__}")
    modules: dict[str, Any] = dict(model.named_modules())
    found: dict[str, Any] = {
        name: each
        for name, each in modules.items()
        if isinstance(each, nn.Embedding | nn.EmbeddingBag) and not isinstance(each, _Sharded)
    }
    others = {
        id(parameter): f"{name}.{key}"
        for name, module in modules.items()
        if name not in found
        for key, parameter in module.named_parameters(recurse=False)
    }
    for name, module in found.items():
        refuse_options(f"'{name}'", module.max_norm, module.scale_grad_by_freq)
        if type(module) not in _COUNTERPARTS:
            raise NotImplementedError(
                f"'{name}' is a {type(module).__name__}, but must be of PyTorch's own class"
            )
        if id(module.weight) in others:
            raise NotImplementedError(
                f"the table of '{name}' is also '{others[id(module.weight)]}', "
                "which needs all of it"
            )
    sharded: dict[int, nn.Parameter] = {}
    for module, whole in [(each, each.weight) for each in found.values()]:
        module.__class__ = _COUNTERPARTS[type(module)]
        module._shard(mesh, hashed, sharded.get(id(whole)))
        sharded[id(whole)] = module.weight
    return model


def tables(model: nn.Module) -> list[nn.Parameter]:
    """The weights of its sharded modules, each once."""
    weights = [each._marked() for each in model.modules() if isinstance(each, _Sharded)]
    return list({id(each): each for each in weights}.values())

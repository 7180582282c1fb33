"""JAX's mesh, and the shardings on it."""

import math
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import sdy

from shardroute.jax._ir import Op, Value, attribute, create, ops_of, refusal

NAME = "@mesh"


class Mesh:
    def __init__(self, module: Any) -> None:
        self._declarations = [op for op in ops_of(module.body) if op.name == "sdy.mesh"]
        self.sizes: dict[str, int] = {}
        for op in self._declarations:
            mesh = sdy.MeshAttr(op.attributes["mesh"])
            sizes = {axis.name: axis.size for axis in map(sdy.MeshAxisAttr, mesh.axes)}
            if sizes and (
                mesh.device_ids or (self.sizes and [*sizes.items()] != [*self.sizes.items()])
            ):
                raise refusal(op, f"a program has one mesh, but this has {mesh} beside another")
            self.sizes = sizes or self.sizes

    @property
    def ranks(self) -> int:
        return math.prod(self.sizes.values())

    def declare(self, module: Any) -> None:
        """In place of JAX's, once nothing refers to those."""
        for op in self._declarations:
            op.erase()
        if self.sizes:
            with ir.InsertionPoint.at_block_begin(module.body):
                names = ir.ArrayAttr.get([*map(ir.StringAttr.get, self.sizes)])
                create(
                    "shard.mesh",
                    [],
                    sym_name=ir.StringAttr.get(NAME[1:]),
                    names=names,
                    sizes=[*self.sizes.values()],
                )

    def axis(self, names: list[str]) -> Any:
        listed = ", ".join(str(ir.StringAttr.get(each)) for each in names)
        return attribute(f"#shard.axis<{NAME}[{listed}]>")

    def sharding(self, given: Any, user: Op) -> Any:
        """None if it leaves a dimension to the compiler."""
        stated = sdy.TensorShardingAttr(given)
        dims = [*map(sdy.DimensionShardingAttr, stated.dimension_shardings)]
        if not self.sizes or not all(each.is_closed for each in dims):
            return None
        placements = dict.fromkeys(self.sizes, "replicate")
        cuts = []
        for dim, each in enumerate(dims):
            for name in (_name_of(axis, user) for axis in each.axes):
                placements[name] = f"shard({dim})"
                cuts.append(name)
        placements |= {_name_of(axis, user): "partial(sum)" for axis in stated.unreduced_axes}
        nesting = [*cuts, *(each for each in self.sizes if each not in cuts)]
        order = [*map([*self.sizes].index, nesting)]
        nests = any(len(each.axes) > 1 for each in dims) and order != sorted(order)
        ordered = f", order = {order}" if nests else ""
        return attribute(f"#shard.sharding<{NAME}, [{', '.join(placements.values())}]{ordered}>")

    def convert_constraint(self, op: Op) -> list[Value]:
        (tensor,) = op.operands
        sharding = self.sharding(op.attributes["sharding"], op)
        if sharding is None or _is_per_rank(op):
            return [tensor]
        return create("shard.redistribute", [tensor.type], tensor, sharding=sharding)


def _is_per_rank(op: Op) -> bool:
    return op is not None and (op.name == "sdy.manual_computation" or _is_per_rank(op.parent))


def _name_of(axis: Any, user: Op) -> str:
    reference = sdy.AxisRefAttr(axis)
    if reference.sub_axis_info is not None:
        raise refusal(
            user, f"it names a part of the axis {reference.name}, but must name whole axes"
        )
    return str(reference.name)

"""`shard_map`, and the collectives within it."""

import itertools
from typing import Any

import numpy as np
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import arith, func, sdy, stablehlo

from shardroute.jax._indexing import COMBINERS
from shardroute.jax._ir import (
    Op,
    Value,
    attribute,
    body_of,
    create,
    elements_of,
    integer,
    move_body,
    number_of,
    numbers_of,
    parsed,
    refusal,
    shape_of,
    tensor_type,
    yielded_by,
)
from shardroute.jax._mesh import NAME, Mesh
from shardroute.jax._scalars import as_tensor
from shardroute.jax._tensors import (
    combiner_of,
    converted,
    from_signed_order,
    in_signed_order,
    reshaped,
)


class PerRank:
    def __init__(self, module: Any, mesh: Mesh) -> None:
        self._module, self._mesh, self._numbers = module, mesh, itertools.count()

    def convert_shard_map(self, op: Op) -> list[Value]:
        manual = set(sdy.ManualAxesAttr(op.attributes["manual_axes"]))
        if left := [
            name for name, size in self._mesh.sizes.items() if size > 1 and name not in manual
        ]:
            raise refusal(op, f"it leaves the axes {left} to the compiler, but must map over all")
        body, name = body_of(op), f"shard_map_{next(self._numbers)}"
        types = [each.type for each in body.arguments], [each.type for each in yielded_by(body)]
        function = func.FuncOp(
            name, types, visibility="private", ip=ir.InsertionPoint(self._module.body)
        )
        function.attributes["shard.per_rank"] = attribute(NAME)
        with ir.InsertionPoint(function.add_entry_block()):
            end = func.ReturnOp(yielded_by(body)).operation
        move_body(body, function.arguments, end)

        def placed(key: str) -> Any:
            stated = sdy.TensorShardingPerValueAttr(op.attributes[key]).shardings
            return ir.ArrayAttr.get([self._mesh.sharding(each, op) for each in stated])

        return create(
            "shard.call_per_rank",
            [each.type for each in op.results],
            *op.operands,
            callee=f"@{name}",
            input_shardings=placed("in_shardings"),
            result_shardings=placed("out_shardings"),
        )

    def _axis_of(self, op: Op) -> Any:
        """The axes along which its groups of ranks lie, outermost first."""
        groups, names = op.attributes["replica_groups"], [*self._mesh.sizes]
        if not isinstance(groups, ir.DenseElementsAttr):
            axes = stablehlo.ReplicaGroupMeshAxesAttr(groups).axes
            return self._mesh.axis([stablehlo.AxisRefAttr(each).name for each in axes])
        wanted = sorted(np.reshape([*groups], groups.type.shape).tolist())
        ranks = np.arange(self._mesh.ranks).reshape([*self._mesh.sizes.values()])
        for count in range(1, len(names) + 1):
            for axes in itertools.permutations(range(len(names)), count):
                size = np.prod([ranks.shape[each] for each in axes])
                if (
                    sorted(np.moveaxis(ranks, axes, range(-count, 0)).reshape(-1, size).tolist())
                    == wanted
                ):
                    return self._mesh.axis([names[each] for each in axes])
        raise refusal(op, f"it has the groups {wanted}, but those must lie along axes of the mesh")

    def _each(self, op: Op, name: str, **attributes: Any) -> list[Value]:
        pairs = zip(op.operands, op.results, strict=True)
        return [
            create(name, [to.type], of, axis=self._axis_of(op), **attributes)[0] for of, to in pairs
        ]

    def _reduce(self, op: Op, name: str, **attributes: Any) -> list[Value]:
        combiner = combiner_of(body_of(op))
        if combiner not in COMBINERS or combiner == "set":
            raise refusal(
                op, f"it combines by {combiner}, but must add, or take the maximum or minimum"
            )
        attributes |= {"axis": self._axis_of(op), "reduction": COMBINERS[combiner]}
        results = []
        for terms, result in zip(op.operands, op.results, strict=True):
            terms = terms if combiner == "add" else in_signed_order(terms)
            (total,) = create(
                name, [tensor_type(shape_of(result), elements_of(terms))], terms, **attributes
            )
            results.append(
                total if combiner == "add" else from_signed_order(total, elements_of(result))
            )
        return results

    def convert_all_reduce(self, op: Op) -> list[Value]:
        return self._reduce(op, "shard.all_reduce")

    def convert_reduce_scatter(self, op: Op) -> list[Value]:
        return self._reduce(op, "shard.reduce_scatter", dim=number_of(op, "scatter_dimension"))

    def convert_all_gather(self, op: Op) -> list[Value]:
        return self._each(op, "shard.all_gather", dim=number_of(op, "all_gather_dim"))

    def convert_all_to_all(self, op: Op) -> list[Value]:
        split, joined = number_of(op, "split_dimension"), number_of(op, "concat_dimension")
        if split != joined:
            return self._each(op, "shard.all_to_all", from_dim=joined, to_dim=split)
        # Along one dimension, ours would only move the borders between the blocks.
        ranks, results = number_of(op, "split_count"), []
        for tensor in op.operands:
            *outer, extent = shape_of(tensor)[: split + 1]
            inner = shape_of(tensor)[split + 1 :]
            (blocks,) = create(
                "shard.all_to_all",
                [tensor_type([*outer, ranks, extent // ranks, *inner], elements_of(tensor))],
                reshaped(tensor, [*outer, 1, extent, *inner]),
                axis=self._axis_of(op),
                from_dim=split,
                to_dim=split + 1,
            )
            results.append(reshaped(blocks, shape_of(tensor)))
        return results

    def _own_rank(self) -> Value:
        axis, ranks = self._mesh.axis([*self._mesh.sizes]), [*range(self._mesh.ranks)]
        return create("shard.by_rank", [ir.IndexType.get()], axis=axis, values=ranks)[0]

    def convert_partition_id(self, op: Op) -> list[Value]:
        rank = as_tensor(arith.index_cast(integer(32), self._own_rank()))
        return [converted(rank, elements_of(op.result))]

    def convert_permute(self, op: Op) -> list[Value]:
        """A lookup in a table with a row on each rank. Its constant index is planned."""
        (tensor,), pairs, ranks = (
            op.operands,
            numbers_of(op, "source_target_pairs"),
            self._mesh.ranks,
        )
        sources = dict(zip(pairs[1::2], pairs[::2], strict=True))
        listed, kind = [sources.get(rank, -1) for rank in range(ranks)], f"tensor<{ranks}xi32>"
        text = (
            f"%all = arith.constant dense<{listed}> : {kind} "
            f"%r = tensor.extract_slice %all[%0] [1] [1] : {kind} to tensor<1xi32>"
        )
        row = reshaped(tensor, [1, *shape_of(tensor)])
        (row,) = create(
            "shard.routed_gather",
            [row.type],
            row,
            parsed(text, tensor_type([1], integer(32)), self._own_rank()),
            axis=self._mesh.axis([*self._mesh.sizes]),
            dim=0,
            rows=[1] * ranks,
            requests=[1] * ranks,
            ignore=-1,
        )
        return [reshaped(row, shape_of(tensor))]

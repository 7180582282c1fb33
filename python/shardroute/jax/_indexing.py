"""Gathers and scatters."""

import math

from jaxlib.mlir.dialects import stablehlo

from shardroute.jax._ir import (
    Op,
    Value,
    attribute,
    body_of,
    create,
    elements_of,
    integer,
    maker_of,
    number_of,
    numbers_of,
    refusal,
    shape_of,
    tensor_type,
)
from shardroute.jax._slices import updated
from shardroute.jax._tensors import (
    combiner_of,
    from_signed_order,
    full,
    full_like,
    in_signed_order,
    is_zero,
    on_tensors,
    sliced,
    small_constant,
)
from shardroute.jax._windows import DROPPED, Labelled, Windows

COMBINERS = {"add": 0, "maximum": 1, "minimum": 2, "set": 4}
"""As the dialect numbers them."""


def convert_gather(op: Op) -> list[Value]:
    table, vectors = op.operands
    dims = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    windows = Windows(
        shape_of(table),
        numbers_of(op, "slice_sizes"),
        vectors,
        dims.index_vector_dim,
        dims.start_index_map,
        dict(zip(dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True)),
        drops=False,
    )
    (rows,) = create(
        "shard.take_along" if windows.is_per_element else "shard.getitem",
        [tensor_type(windows.shape_of_rows(), elements_of(table))],
        windows.to_table(table),
        *windows.indices(),
        dim=windows.dim,
        **{} if windows.is_per_element else {"shard.no_wrap": "unit"},
    )
    labels = windows.labels_of_rows(dims.offset_dims, dims.collapsed_slice_dims)
    return [windows.from_rows(rows).arranged(labels)]


def convert_masked_gather(op: Op) -> list[Value] | None:
    """JAX fills by a select after the gather. Where it fills with zeros, the lookup itself can."""
    mask, rows, filler = op.operands
    lookup, spread = maker_of(rows, "shard.getitem"), maker_of(mask, "stablehlo.broadcast_in_dim")
    if not lookup or not spread or "ignore" in lookup.attributes or not is_zero(filler):
        return None
    first, dim = lookup.operands[1], number_of(lookup, "dim")
    fits, entries = spread.operands[0], [*range(dim, dim + len(shape_of(first)))]
    if numbers_of(spread, "broadcast_dimensions") != entries or shape_of(fits) != shape_of(first):
        return None
    if len([*rows.uses]) > 1:
        return None
    first = stablehlo.select(fits, first, full_like(first, DROPPED))
    lookup.move_before(op)
    lookup.operands[1], lookup.attributes["ignore"] = first, attribute(DROPPED)
    return [rows]


def convert_scatter(op: Op) -> list[Value]:
    if len(op.results) != 1:
        raise refusal(op, f"it updates {len(op.results)} tensors, but may update one")
    table, vectors, updates = op.operands
    if math.prod(shape_of(updates)) == 0:
        return [table]
    dims = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    extents, lacking = shape_of(table), [*dims.inserted_window_dims, *dims.input_batching_dims]
    kept: list[int] = [dim for dim in range(len(extents)) if dim not in lacking]
    sizes = [1] * len(extents)
    for dim, place in zip(kept, dims.update_window_dims, strict=True):
        sizes[dim] = shape_of(updates)[place]
    if len(kept) == len(shape_of(updates)) and (vector := small_constant(vectors)) is not None:
        starts = dict(zip(dims.scattered_dims_to_operand_dims, vector.ravel(), strict=True))
        box = Labelled(updates, [*kept]).arranged(range(len(extents)))
        return [_update_box(op, [starts.get(dim, 0) for dim in range(len(extents))], box)]

    windows = Windows(
        extents,
        sizes,
        vectors,
        dims.index_vector_dim,
        dims.scattered_dims_to_operand_dims,
        dict(zip(dims.input_batching_dims, dims.scatter_indices_batching_dims, strict=True)),
        drops=True,
    )
    labels = windows.labels_of_rows(dims.update_window_dims, dims.inserted_window_dims)
    rows = windows.to_rows(Labelled(updates, labels))
    return [windows.from_table(_update_rows(op, windows, windows.to_table(table), rows))]


def _update_box(op: Op, starts: list[int], box: Value) -> Value:
    """As in `x.at[1:-1].set(y)`, which needs no index."""
    table, sizes = op.operands[0], shape_of(box)
    if any(
        not 0 <= at <= n - size for at, n, size in zip(starts, shape_of(table), sizes, strict=True)
    ):
        return table
    (box,) = on_tensors(body_of(op), sliced(table, starts, sizes), box)
    return updated(table, box, [full([], integer(64), at) for at in starts])


def _update_rows(op: Op, windows: Windows, table: Value, rows: Value) -> Value:
    name, element, indices = combiner_of(body_of(op)), elements_of(table), windows.indices()
    place = {"dim": windows.dim, "ignore": DROPPED}
    if name == "subtract":
        name, rows = "add", stablehlo.negate(rows)
    if name not in COMBINERS:
        if "true" not in str(op.attributes["unique_indices"]):
            raise refusal(
                op,
                f"it combines by {name or 'a function'}, but must set, add, subtract, or take the "
                "maximum or minimum, unless it has unique_indices=True",
            )
        read = "shard.take_along" if windows.is_per_element else "shard.getitem"
        (old,) = create(read, [rows.type], table, *indices, **place)
        name, (rows,) = "set", on_tensors(body_of(op), old, rows)
    if orders := name in ("maximum", "minimum"):
        table, rows = in_signed_order(table), in_signed_order(rows)
    write = "shard.put_along" if windows.is_per_element else "shard.index_put"
    (table,) = create(write, [table.type], table, *indices, rows, combiner=COMBINERS[name], **place)
    return from_signed_order(table, element) if orders else table

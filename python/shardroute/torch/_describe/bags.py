"""The programs of pooled lookups."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from shardroute.torch import _builder, _values
from shardroute.torch._builder import Builder, Ref
from shardroute.torch._describe.lookups import gathered, ignoring, index_in_blocks, table_in_blocks
from shardroute.torch._grid import Grid
from shardroute.torch._programs import Description
from shardroute.torch._values import REPLICATE, Cut, Shape, Value

_WEIGHTS = "per_sample_weights"
_MOST_IDS = 2**52
_FIRST_OFFSET = "offsets must start at 0"
OFFSETS_BY_ROW = "offsets for each row"
"""The bounds of local ids that have been made one row, of one length on all ranks."""


def embedding_bag(
    adds: bool,
    grid: Grid,
    mode: str,
    bounds: str,
    ignore: int | None,
    sizes: Shape | None,
    index_sizes: Shape | None,
    hashed: bool,
    weight: Tensor,
    input: Tensor,
    *rest: Tensor,
) -> Description:
    """`rest` are any bounds, any weights, and if it `adds` in place, a row for each bag."""
    _, table = table_in_blocks(grid, 0, sizes, hashed, weight)
    ids = index_in_blocks(grid, table, index_sizes, input)
    weights = rest[bool(bounds) : len(rest) - adds]
    require_fit(mode, bounds, ids.ndim, weights)
    require_table(weight, weights)

    arguments, is_flat = [table, ids], bounds in ("offsets", "starts")
    if bounds == OFFSETS_BY_ROW:
        arguments.append(offsets := index_in_blocks(grid, table, index_sizes, rest[0], 2))
        count = (grid.size * (offsets.local[1] - 1),)
        bags = Value(ids.dtype, (offsets.local[1] - 1,), count, (Cut(0),) * len(grid.shape))
    elif not is_flat:
        bags = _one_for_each_row(ids)
        if bounds:
            arguments.append(_beside(ids, _values.of_index(rest[0], "lengths"), "lengths", bags))
    else:
        offsets = offsets_of(rest[0], bounds)
        _values.require_same_kind(ids, "the index", offsets, "offsets")
        arguments.append(offsets := _values.replicated(grid, offsets))
        assert offsets.whole is not None
        count = (offsets.whole[0] - int(bounds == "offsets"),)
        placements = [Cut(0) if isinstance(p, Cut) else p for p in offsets.reduced().placements]
        bags = _values.evenly_cut(grid, ids.dtype, count, placements, ids.is_dtensor)
    for each in weights:
        given, like = _values.of_tensor(each, _WEIGHTS), replace(ids, dtype=table.dtype)
        arguments.append(_beside(ids, given, _WEIGHTS, like))

    pooled = gathered(grid, table, 0, bags)
    build = Builder(arguments := [*arguments, *[pooled] * adds])
    rows, index, *others = build.arguments
    pieces: list[str | Ref] = [f"shard.embedding_bag{'_add' * adds} {mode}", rows, "[", index, "]"]
    if adds:
        pieces += [",", others.pop()]
    if is_flat:
        pieces += ["offsets", _all_offsets(build, bounds, others[0], index)]
    elif bounds == OFFSETS_BY_ROW:
        build.require_first_zeros(others[0], _FIRST_OFFSET)
        pieces += ["offsets", others[0]]
    elif bounds:
        pieces += ["lengths", others[0]]
    if weights:
        pieces += ["weights", others[-1]]
    return Description(
        arguments,
        [table if adds else pooled],
        build.finish(*build.op(*pieces, ignoring(ignore), gives=[_builder.like(pooled)])),
        f"{mode} {bounds} {ignoring(ignore)}",
        is_linear=mode != "max" and not weights,
        reads_no_peer=set(table.placements) == {REPLICATE}
        and not is_flat
        and not adds
        and (
            not ids.is_dtensor or all(each.placements == bags.placements for each in arguments[1:])
        ),
        donates=adds,
    )


def slots_in_bags(
    grid: Grid,
    mode: str,
    bounds: str,
    numbers: Tensor,
    given: Tensor,
    input: Tensor,
    *weights: Tensor,
) -> Description:
    """Checks a rank's own bags, and gives each id its number, or -1 if it is in none."""
    ids, offsets = _values.of_index(input, "the index"), offsets_of(given, bounds)
    _values.require_same_kind(ids, "the index", offsets, "offsets")
    require_fit(mode, bounds, ids.ndim, weights)
    factors = [_values.of_tensor(each, _WEIGHTS) for each in weights]
    for each in factors:
        _beside(ids, each, _WEIGHTS, replace(ids, dtype=each.dtype))
    arguments = [_values.of_index(numbers, "the slots"), offsets, ids, *factors]
    build = Builder(arguments)
    slots, starts, *_ = build.arguments
    bags = slots, "offsets", _all_offsets(build, bounds, starts, slots), f"extent {_MOST_IDS}"
    build.op("shard.check_bags", *bags, gives=[])
    kept, _ = build.op("shard.bag_entries", *bags, gives=[slots, slots])
    words = f"{mode} {bounds}"
    return Description(arguments, arguments[:1], build.finish(kept), words, name="embedding_bag")


def require_table(table: Tensor, weights: Sequence[Tensor]) -> None:
    if table.ndim != 2 or not table.is_floating_point() or table.itemsize == 1:
        raise ValueError(
            f"the table has {table.ndim} dimensions of {table.dtype}, but must have 2 of floats"
        )
    for each in weights:
        if each.dtype != table.dtype:
            raise TypeError(f"{_WEIGHTS} have {each.dtype}, but must have {table.dtype}")


def require_fit(mode: str, bounds: str, ndim: int, weights: Sequence[Tensor]) -> None:
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"the mode is {mode!r}, but must be 'sum', 'mean' or 'max'")
    if weights and mode != "sum":
        raise ValueError(f"{_WEIGHTS} need the mode 'sum', but got {mode!r}")
    wanted, how = (1, "with") if bounds in ("offsets", "starts") else (2, "without")
    if ndim != wanted:
        raise ValueError(f"the index has {ndim} dimensions, but {how} offsets must have {wanted}")


def offsets_of(tensor: Tensor, bounds: str) -> Value:
    offsets = _values.of_index(tensor, "offsets")
    if offsets.ndim != 1 or (bounds == "offsets" and tensor.shape[0] == 0):
        raise ValueError(
            f"offsets have the shape {list(tensor.shape)}, but must have one dimension"
            + (", with the last offset" if bounds == "offsets" else "")
        )
    return offsets


def _all_offsets(build: Builder, bounds: str, offsets: Ref, ids: Ref) -> Ref:
    """With the last, which PyTorch may leave out."""
    if bounds == "starts":
        offsets = build.pad(offsets, [0], [1], build.extent(ids, 0, offsets))
    return build.require_first_zero(offsets, _FIRST_OFFSET)


def _one_for_each_row(ids: Value) -> Value:
    placements = (p if isinstance(p, Cut) and p.dim == 0 else REPLICATE for p in ids.placements)
    whole = ids.whole and ids.whole[:1]
    return Value(ids.dtype, ids.local[:1], whole, tuple(placements), ids.is_dtensor)


def _beside(ids: Value, given: Value, role: str, like: Value) -> Value:
    """A DTensor as it is, or a local tensor that is cut as the ids are."""
    _values.require_same_kind(ids, "the index", given, role)
    like = like if like.dtype.is_floating_point else replace(like, dtype=given.dtype)
    _values.require_like(given, role, like)
    return given if given.is_dtensor else like

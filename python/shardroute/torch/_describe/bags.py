"""The programs of pooled lookups."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from shardroute.torch import _builder, _values
from shardroute.torch._builder import Builder, Ref
from shardroute.torch._describe.lookups import gathered, ignoring, table_and_index
from shardroute.torch._grid import Grid
from shardroute.torch._programs import Description
from shardroute.torch._values import REPLICATE, Cut, Shape, Value

_WEIGHTS = "per_sample_weights"
_MOST_IDS = 2**52


def embedding_bag(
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
    _, table, ids = table_and_index(grid, 0, sizes, index_sizes, hashed, weight, input)
    weights = rest[bool(bounds) :]
    _require_fit(mode, bounds, ids, weights)
    require_table(weight, weights)

    arguments, has_offsets = [table, ids], bounds not in ("", "lengths")
    if not has_offsets:
        bags = _one_for_each_row(ids)
        if bounds:
            arguments.append(_beside(ids, _values.of_index(rest[0], "lengths"), "lengths", bags))
    else:
        offsets = _offsets_of(rest[0], bounds)
        _values.require_same_kind(ids, "the index", offsets, "offsets")
        arguments.append(offsets := _values.replicated(grid, offsets))
        assert offsets.whole is not None
        count = (offsets.whole[0] - int(bounds == "offsets"),)
        bags = _values.evenly_cut(grid, ids.dtype, count, offsets.placements, ids.is_dtensor)
    for each in weights:
        given, like = _values.of_tensor(each, _WEIGHTS), replace(ids, dtype=table.dtype)
        arguments.append(_beside(ids, given, _WEIGHTS, like))

    pooled = gathered(grid, table, 0, bags)
    build = Builder(arguments)
    rows, index, *others = build.arguments
    pieces: list[str | Ref] = [f"shard.embedding_bag {mode}", rows, "[", index, "]"]
    if bounds:
        pieces += (
            ["offsets", _all_offsets(build, bounds, others[0], index)]
            if has_offsets
            else ["lengths", others[0]]
        )
    if weights:
        pieces += ["weights", others[-1]]
    words = f"{mode} {bounds} {ignoring(ignore)}"
    return Description(
        arguments,
        [pooled],
        build.finish(*build.op(*pieces, ignoring(ignore), gives=[_builder.like(pooled)])),
        words,
        is_linear=mode != "max" and not weights,
        reads_no_peer=set(table.placements) == {REPLICATE}
        and not has_offsets
        and all(each.placements == bags.placements for each in arguments[1:]),
    )


def slots_in_bags(
    grid: Grid,
    mode: str,
    includes_last: bool,
    has_lengths: bool,
    numbers: Tensor,
    given: Tensor,
    input: Tensor,
    *weights: Tensor,
) -> Description:
    """Checks a rank's own bags, and gives each id its number, or -1 if it is in none."""
    bounds = "offsets" if includes_last else "starts"
    ids, offsets = _values.of_index(input, "the index"), _offsets_of(given, bounds)
    _values.require_same_kind(ids, "the index", offsets, "offsets")
    _require_fit(mode, "lengths" * has_lengths + bounds, ids, weights)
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
    if table.ndim != 2 or not table.is_floating_point():
        raise ValueError(
            f"the table has {table.ndim} dimensions of {table.dtype}, but must have 2 of floats"
        )
    for each in weights:
        if each.dtype != table.dtype:
            raise TypeError(f"{_WEIGHTS} have {each.dtype}, but must have {table.dtype}")


def _require_fit(mode: str, bounds: str, ids: Value, weights: Sequence[Tensor]) -> None:
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"the mode is {mode!r}, but must be 'sum', 'mean' or 'max'")
    if weights and mode != "sum":
        raise ValueError(f"{_WEIGHTS} need the mode 'sum', but got {mode!r}")
    if bounds not in ("", "lengths", "offsets", "starts"):
        raise ValueError("bags have lengths or offsets, but got both")
    wanted, how = (2, "without") if bounds in ("", "lengths") else (1, "with")
    if ids.ndim != wanted:
        raise ValueError(
            f"the index has {ids.ndim} dimensions, but {how} offsets must have {wanted}"
        )


def _offsets_of(tensor: Tensor, bounds: str) -> Value:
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
    return build.require_first_zero(offsets, "offsets must start at 0")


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

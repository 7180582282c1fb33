"""How a program is compiled."""

import operator
from dataclasses import dataclass
from typing import Literal

from shardroute import _core


@dataclass(frozen=True, kw_only=True)
class Options:
    """The choices that `shard-run` has flags for. They are the same on all ranks."""

    strategy: str = "auto"
    """How rows travel: "auto", "direct", "planned", "bucketed", "padded" or "all_gather"."""
    accumulator: Literal["f64", "f32"] = "f64"
    """The type in which rows of float32 are summed."""
    capacity_factor: float | None = None
    """Shrinks each bucket to this many even shares. A call that needs more raises."""
    workspace_limit: int | None = None
    """The most bytes that a plan may hold on any rank."""
    no_implicit_gather: bool = False
    """Makes it an error, not a warning, to assemble a tensor for an op that cannot be cut."""
    ranks_per_node: int | None = None
    """Takes every so many ranks for a node, in place of the nodes that the world has found."""


def to_native(options: Options, gradients: bool) -> _core.Options:
    if not isinstance(options, Options):
        raise TypeError(f"options must be shardroute.Options, but got {type(options).__name__}")
    if options.accumulator not in ("f64", "f32"):
        raise ValueError(f"the accumulator is {options.accumulator!r}, but must be 'f64' or 'f32'")
    factor, limit = options.capacity_factor, options.workspace_limit
    return _core.Options(
        str(options.strategy),
        options.accumulator == "f32",
        None if factor is None else float(factor),
        None if limit is None else operator.index(limit),
        bool(options.no_implicit_gather),
        None if options.ranks_per_node is None else operator.index(options.ranks_per_node),
        bool(gradients),
    )

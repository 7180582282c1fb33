"""What an op says about a call, and the program that is written from that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardroute._options import Options
from shardroute.torch._grid import Grid
from shardroute.torch._task import Guard, Lookup
from shardroute.torch._values import REPLICATE, Value

_SIZES_MARK = re.compile(r"\$(\d+)\.(\d+)")


@dataclass(frozen=True)
class Description:
    arguments: Sequence[Value]
    results: Sequence[Value]
    body: str
    """From a `Builder` on the arguments."""
    words: str = ""
    """The attributes, for messages."""
    is_linear: bool = False
    """In all of its floats together, which gives it derivatives of every order."""
    name: str = ""
    """What users know the op as, if it is only a step of theirs."""
    reads_no_peer: bool = False
    """Whether each rank has all that its results need, even though some tensors are cut."""
    donates: bool = False
    """Whether its result takes the place of its first argument."""
    lookup: Lookup | None = None
    """If it reads or combines whole rows at one index."""
    guard: Guard | None = None
    is_in_blocks: bool = False
    """Whether the ranks hold that table in blocks, and either their own positions or the same."""

    @property
    def is_replicated(self) -> bool:
        return all(set(each.placements) == {REPLICATE} for each in (*self.arguments, *self.results))

    def needs_peers(self, gradients: Sequence[bool]) -> bool:
        if self.is_replicated:
            return False
        # The gradient of what is replicated is a sum over the ranks that cut the result.
        return not self.reads_no_peer or any(
            wanted and of_argument == REPLICATE and of_result != REPLICATE
            for argument, wanted in zip(self.arguments, gradients, strict=True)
            for of_argument, of_result in zip(
                argument.placements, self.results[0].placements, strict=True
            )
        )

    def on_one_rank(self) -> "Description":
        """The same op, as if this rank's parts were the whole tensors."""

        def alone(values: Sequence[Value]) -> list[Value]:
            return [Value(each.dtype, each.local, each.local, (REPLICATE,)) for each in values]

        lookup = self.lookup and self.lookup._replace(sizes=(None, None))
        arguments, results = alone(self.arguments), alone(self.results)
        return replace(self, arguments=arguments, results=results, lookup=lookup, is_in_blocks=True)


def write(
    grid: Grid, description: Description, gradients: Sequence[bool], invariant: int | None
) -> str:
    """The text leaves all extents open, so that it serves symbolic shapes too."""

    def declare(value: Value, *marks: str) -> str:
        if value.placements:
            placements = ", ".join(map(str, value.placements))
            order = f", order = {list(value.order)}" if value.order else ""
            marks = (f"shard.sharding = #shard.sharding<@m, [{placements}]{order}>", *marks)
        return value.type + (f" {{{', '.join(marks)}}}" if marks else "")

    arguments = []
    for number, value in enumerate(description.arguments):
        marks = ["shard.invariant"] if number == invariant else []
        if number == 0 and description.donates:
            marks.append("shard.donate")
        if any(gradients) and value.dtype.is_floating_point and not gradients[number]:
            marks.append("shard.no_gradient")
        arguments.append(f"  %a{number}: {declare(value, *marks)}")

    results = description.results
    axes = ", ".join(f"axis{axis} = {extent}" for axis, extent in enumerate(grid.shape))
    per_rank = "" if description.arguments[0].placements else " attributes {shard.per_rank = @m}"
    return "\n".join(
        [
            f"shard.mesh @m [{axes}]",
            "func.func @main(",
            ",\n".join(arguments),
            f") -> ({', '.join(map(declare, results))}){per_rank} {{",
            description.body,
            "}",
        ]
    )


def summarize(
    name: str,
    description: Description,
    gradients: Sequence[bool],
    invariant: int | None,
    options: Options,
) -> str:
    parts = []
    for number, value in enumerate(description.arguments):
        marks = ["with a gradient"] * gradients[number] + ["planned"] * (number == invariant)
        parts.append(" ".join([value.type, *map(str, value.placements), *marks]))
    parts += ["in place"] * description.donates
    parts += [" ".join(description.words.split()), "" if options == Options() else repr(options)]
    return _SIZES_MARK.sub("?", f"{name}({', '.join(filter(None, parts))})")


def bind_sizes(text: str, shapes_by_rank: Sequence[Sequence[Sequence[int]]]) -> str:
    """Fills in each `$A.D`."""
    return _SIZES_MARK.sub(
        lambda mark: str([shapes[int(mark[1])][int(mark[2])] for shapes in shapes_by_rank]),
        text,
    )

"""What a rank asks of its world."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import NamedTuple

import torch

from shardroute._options import Options
from shardroute.torch._transport import Address
from shardroute.torch._values import Shape


class Lookup(NamedTuple):
    """An op that the library can put together for any shapes, without its compiler."""

    combiner: str
    """Empty for a gather."""
    dim: int
    wraps: bool
    ignore: int | None
    shares_index: bool
    sizes: Sequence[Sequence[int] | None]
    """Of the table's blocks and of the indices, where they have been stated."""


class Guard(NamedTuple):
    """For a write that must do nothing if any rank has a bad position. Its indices are of int64."""

    dim: int
    indices: int
    """So many arguments after the table."""
    wraps: bool
    ignore: int | None
    """The caller's."""

    @property
    def filler(self) -> int:
        """What the program ignores."""
        return -(2**63) if self.ignore is None else self.ignore


class Step(NamedTuple):
    """What an optimizer does with each row's sum, in place of adding it to the table."""

    state: Sequence[torch.Tensor]
    """This rank's rows of the squares, and for Adam of the mean."""
    maximizes: bool
    rate: float | torch.Tensor
    epsilon: float
    decays: tuple[float, float] | None = None
    """Adam's betas. Without them it is Adagrad's step."""


_plain = lru_cache(maxsize=64)(asdict)


@dataclass(frozen=True)
class Task:
    """All of a call but its tensors and their extents."""

    op: str
    summary: str
    """The call in words, which are the same on all ranks that make the same call."""
    address: Address
    program: str
    options: Options
    gradients: Sequence[int]
    """The arguments that get one."""
    invariant: int | None
    """The argument that is a planned index."""
    has_local_table: bool
    """Whether the first argument is this rank's block, in a local tensor."""
    common_weights: Sequence[Sequence[int]]
    """Each local argument that all ranks have alike, and the place of its gradient."""
    bystanders: Address | None
    """For a call that this rank makes alone: the ranks that would not share its failure."""
    donates: bool
    """Whether it updates its first argument in place."""
    lookup: Lookup | None
    guard: Guard | None
    text: str = field(init=False)
    """This task as a string, which a compiled graph can hold and a dictionary finds quickly."""

    def __post_init__(self) -> None:
        fields: list[object] = [
            self.op,
            self.summary,
            self.address,
            self.program,
            _plain(self.options),
        ]
        fields += [self.gradients, self.invariant, self.has_local_table, self.common_weights]
        fields += [self.bystanders, self.donates, self.lookup, self.guard]
        object.__setattr__(self, "text", json.dumps(fields))

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> "Task":
        *fields, others, donates, lookup, guard = json.loads(text)
        op, summary, address, program, options, *rest = fields
        rest += [others and Address(*map(tuple, others)), donates]
        rest += [lookup and Lookup(*lookup), guard and Guard(*guard)]
        return Task(op, summary, Address(*map(tuple, address)), program, Options(**options), *rest)


class Request(NamedTuple):
    """A task with its shapes: whole where all ranks know them, and otherwise local."""

    task: str
    shapes: tuple[Shape, ...]
    are_whole: tuple[bool, ...]
    is_common: bool
    """Each rank can tell without asking that the others make this very request."""

    @staticmethod
    def of(task: Task, local: list[Shape], whole: list[Shape | None]) -> "Request":
        shapes = tuple(own if all is None else all for own, all in zip(local, whole, strict=True))
        are_whole = tuple(shape is not None for shape in whole)
        # A planned index has the shapes that it had the first time.
        common = all(known or number == task.invariant for number, known in enumerate(are_whole))
        return Request(task.text, shapes, are_whole, common)


class Output(NamedTuple):
    shape: Shape
    dtype: torch.dtype

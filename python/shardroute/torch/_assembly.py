"""Lookups that the library puts together for the shapes at hand, in place of compiling them."""

import math
from collections.abc import Sequence

from torch import Tensor

from shardroute import _core
from shardroute._world import World
from shardroute.torch._meeting import Report
from shardroute.torch._task import Lookup, Request, Task
from shardroute.torch._values import ELEMENT_TYPES


def assemble(
    world: World, task: Task, request: Request, inputs: list[Tensor], reports: Sequence[Report]
) -> _core.Executable | None:
    """Each report's news are its rank's local shapes.

    Gives None on all ranks if it is no such lookup, or if they do not fit together. The compiler
    says best why not.
    """
    lookup = task.lookup
    if lookup is None or not _fit_together(lookup, request, reports):
        return None
    table, index = ((ELEMENT_TYPES[each.dtype], tuple(each.shape)) for each in inputs[:2])
    return _core.assemble_lookup(
        world._native,
        task.op,
        lookup.combiner,
        table,
        index,
        lookup.dim,
        [report.news[0][lookup.dim] for report in reports],
        [math.prod(report.news[1]) for report in reports],
        lookup.shares_index,
        lookup.wraps,
        lookup.ignore,
        task.donates,
        (0 in task.gradients, 2 in task.gradients),
    )


def _fit_together(lookup: Lookup, request: Request, reports: Sequence[Report]) -> bool:
    dim, (stated_rows, stated_entries) = lookup.dim, lookup.sizes
    tables, indices = ([report.news[n] for report in reports] for n in (0, 1))
    rows = [shape[dim] for shape in tables]
    requests = [math.prod(shape) for shape in indices]
    wholes = [n for n, is_whole in enumerate(request.are_whole) if is_whole]
    asked = requests if lookup.shares_index else [sum(requests)]
    return (
        len({(*shape[:dim], *shape[dim + 1 :]) for shape in tables}) == 1
        and all(report.shapes[n] == reports[0].shapes[n] for report in reports for n in wholes)
        and (0 not in wholes or sum(rows) == request.shapes[0][dim])
        and (1 not in wholes or set(asked) == {math.prod(request.shapes[1])})
        and (stated_rows is None or list(stated_rows) == rows)
        and (stated_entries is None or list(stated_entries) == [shape[0] for shape in indices])
    )

"""Random per-rank functions: chains of collectives along random axes, and jagged exchanges."""

import functools
import math
from contextlib import suppress

import numpy as np
from harness import PerRank, open_type
from jagged import Exchange
from layouts import sizes_of

from random_programs.case import Case
from random_programs.placements import random_mesh
from random_programs.pool import FLOATS, INTEGERS, Unfit, require

REDUCTIONS = {"sum": np.add, "max": np.maximum, "min": np.minimum}


class Collectives:
    """A value is a tensor for each rank."""

    def __init__(self, choices):
        self.choices, self.mesh = choices, random_mesh(choices)
        self.values, self.arguments, self.lines = {}, [], []

    def name(self, parts):
        name = f"%v{len(self.values)}"
        self.values[name] = PerRank(parts)
        return name

    def argument(self, parts):
        self.arguments.append(self.name(parts))
        return self.arguments[-1]

    def types(self, names):
        return ", ".join(open_type(self.values[name][0]) for name in names)

    def emit(self, text, operands, results):
        names = list(map(self.name, results))
        types = f"{self.types(operands)} -> {self.types(names)}"
        self.lines.append(f"{', '.join(names)} = {text} : {types}")
        return names

    def groups(self):
        """Some axes as an op names them, and the ranks of each group along them."""
        axes = self.choices.shuffled(range(len(self.mesh)))
        count = self.choices.between(1, len(axes))
        ranks = np.arange(math.prod(self.mesh)).reshape(self.mesh)
        ranks = ranks.transpose(*axes[count:], *axes[:count])
        size = math.prod(self.mesh[axis] for axis in axes[:count])
        return ", ".join("xyzw"[axis] for axis in axes[:count]), ranks.reshape(-1, size).tolist()

    def joining(self, members, dim):
        """The clause, and a function that joins a group's parts."""
        sizes = [[part.shape[dim] for part in parts] for parts in members]
        others = [{(*p.shape[:dim], *p.shape[dim + 1 :]) for p in parts} for parts in members]
        require(all(len(shapes) == 1 for shapes in others))
        equal = all(len(set(each)) == 1 for each in sizes)
        require(equal or all(each == sizes[0] for each in sizes))
        return f"{dim}" + ("" if equal else f" sizes {sizes[0]}"), lambda p: np.concatenate(p, dim)

    def cutting(self, wholes, dim, count):
        """The clause, and a function that cuts a group's tensor."""
        extents = {whole.shape[dim] for whole in wholes}
        given = len(extents) == 1 and self.choices.chance(0.5)
        clause = f" sizes {self.choices.sizes(*extents, count)}" if given else ""

        def cut(whole):
            sizes = sizes_of(f"{clause})" if given else "", whole.shape[dim], count)
            return np.split(whole, np.cumsum(sizes)[:-1], dim)

        return f"{dim}{clause}", cut

    def collective(self, x):
        choices, (axes, groups) = self.choices, self.groups()
        members, count = [[self.values[x][rank] for rank in g] for g in groups], len(groups[0])
        op = choices.among(
            "all_gather",
            "all_to_all",
            "gather",
            "all_reduce",
            "reduce_scatter",
            "broadcast",
            "scatter",
            "slice",
        )
        dim, other, root = (choices.below(n) for n in (*[members[0][0].ndim] * 2, count))
        how = choices.among(*REDUCTIONS) if "reduce" in op else ""
        text = f"shard.{op} {how} {x} on @m[{axes}]"
        text += f" root {root}" * (op in ("gather", "broadcast", "scatter"))
        if op in ("all_gather", "all_to_all", "gather"):
            clause, join = self.joining(members, dim)
            text += f" {'from' if op == 'all_to_all' else 'dim'} {clause}"
            wholes = list(map(join, members))
        else:
            require(all(len({part.shape for part in parts}) == 1 for parts in members))
            wholes = [functools.reduce(REDUCTIONS[how], p) if how else p[root] for p in members]
        if op in ("all_to_all", "reduce_scatter", "scatter", "slice"):
            clause, cut = self.cutting(wholes, other, count)
            text += f" {'to' if op == 'all_to_all' else 'dim'} {clause}"
            made = list(map(cut, wholes))
            if op == "slice":
                made = [[cut(part)[n] for n, part in enumerate(parts)] for parts in members]
        else:
            made = [[whole] * count for whole in wholes]
            if op == "gather":
                made = [[w if n == root else w.take([], dim) for n in range(count)] for w in wholes]
        by_rank = dict(
            zip(np.ravel(groups), [part for parts in made for part in parts], strict=True)
        )
        parts = [by_rank[rank] for rank in sorted(by_rank)]
        require(all(part.size <= 2000 and np.all(abs(part.astype(float)) < 40) for part in parts))
        return self.emit(text, [x], [parts])[0]

    def jagged(self):
        choices, (axes, groups) = self.choices, self.groups()
        features = choices.sizes(choices.between(1, 6), len(groups[0]))
        samples = choices.among(2, 1, 5, 0)
        most = 3 * samples * sum(features)
        options = {"axes": axes, "groups": groups, "offset_type": choices.among(np.int64, np.int32)}
        if choices.chance(0.5):
            options["rows"] = [choices.between(1, 50) for _ in range(sum(features))]
        if choices.chance(0.5):
            options["capacity"] = 3 * samples * max(features)
        types = [choices.among(np.int64, np.int32) for _ in range(2)]
        weights = choices.among(None, None, *FLOATS)
        exchange = Exchange.random(
            features, samples, most + choices.below(50), types, weights, **options
        )
        operands = list(map(self.argument, exchange.inputs()))
        return self.emit(exchange.text(operands), operands, exchange.wanted())


def per_rank_case(choices):
    function = Collectives(choices)
    shape = [choices.among(3, 1, 2, 5, 8, 0) for _ in range(choices.among(2, 1, 3))]
    dtype, ranks = choices.among(*FLOATS, *INTEGERS, np.bool_), math.prod(function.mesh)
    chain, results = [function.argument(choices.integers(-3, 4, [ranks, *shape], dtype))], []
    for _ in choices.steps(8):
        if choices.chance(0.1):
            results += function.jagged()
        with suppress(Unfit):
            chain.append(function.collective(choices.among(*chain[:-3:-1])))
    results += chain
    arguments = ", ".join(f"{name}: {function.types([name])}" for name in function.arguments)
    axes = ", ".join(f"{name} = {size}" for name, size in zip("xyzw", function.mesh, strict=False))
    types = function.types(results)
    lines = [
        f"shard.mesh @m [{axes}]",
        f"func.func @main({arguments}) -> ({types}) attributes {{shard.per_rank = @m}} {{",
        *function.lines,
        f"return {', '.join(results)} : {types}\n}}\n",
    ]
    inputs, wanted = (
        [function.values[name] for name in names] for names in (function.arguments, results)
    )
    case = Case("\n".join(lines), function.mesh, inputs, wanted, [0] * len(wanted))
    case.halves_are_bf16 = choices.chance(0.3)
    return case

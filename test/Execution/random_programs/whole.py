"""Random functions on whole tensors."""

import math
from contextlib import suppress

import numpy as np
from harness import INVARIANT, STRATEGIES
from layouts import split
from tape import gradients_of, is_float

from random_programs.case import Case, Split
from random_programs.pool import Unfit, largest_finite
from random_programs.steps import Steps


def _options(choices, mesh):
    options = {}
    if choices.chance(0.7):
        options["strategy"] = choices.among(*STRATEGIES)
    if options.get("strategy") == "bucketed" and choices.chance(0.3):
        # As many as there are ranks, so that no bucket overflows.
        options["capacity_factor"] = 8
    # A forced `direct` needs mates in every group, which only one axis is sure to have.
    ranks = math.prod(mesh)
    if choices.chance(0.5) and options.get("strategy") != "direct":
        options["ranks_per_node"] = 1 + choices.below(ranks)
    elif len(mesh) == 1 and ranks in (4, 6):
        options["ranks_per_node"] = choices.among(2, ranks // 2)
    if choices.chance(0.2):
        options["accumulator"] = "f32"
    return options


def _source(steps):
    shape = [steps.extent() for _ in range(steps.choices.among(2, 2, 1, 3))]
    while math.prod(shape) > steps.most_elements:
        shape.pop()
    steps.tensors.append(steps.argument(steps.numbers(shape, steps.dtype())))


def _build(steps):
    """The results: what no step has used, and a few others. Each has its stated placement."""
    choices, results, used = steps.choices, [], set()

    def give(name):
        stated = steps.sharding(steps[name].shape) if choices.chance(0.6) else None
        results.append((name, stated, choices.chance(0.5)))

    _source(steps)
    for _ in choices.steps(13):
        if choices.chance(0.04):
            _source(steps)
        x = choices.among(*steps.tensors[:-4:-1], steps.tensors[-1])
        with suppress(Unfit):
            made = steps.step(x)
            steps.tensors += [made] * (made not in steps.inexact)
            give(made)
            # So a value may be a result twice, and an argument may be one too.
            give(x) if choices.chance(0.08) else used.add(x)
    if not results:
        give(steps.tensors[-1])
    return [result for result in results if result[0] not in used] or results


def _tolerance(steps, arrays, dtypes):
    """A few roundings of the largest number, in the narrowest type."""
    halves = 2**-7 if steps.halves_are_bf16 else 2**-10
    unit = max(halves if dtype == np.float16 else np.finfo(dtype).eps for dtype in dtypes)
    largest = max(1, *map(largest_finite, arrays))
    return largest * (4 * unit + 2**-14 * (unit > 2**-30) + 2**-40)


def _add_gradients(steps, case):
    p, cotangents = steps.program, []
    for name, _ in p.results:
        if is_float(steps[name]):
            cotangents.append((name, steps.numbers(steps[name].shape, steps[name].dtype)))
    found = gradients_of(p, cotangents)
    case.inputs += [cotangent for _, cotangent in cotangents]
    arguments = list(map(p.values.get, p.arguments))
    case.split = Split(arguments, case.inputs[len(arguments) :], p.wanted[:])
    if not found:
        return
    dtypes = [steps[name].dtype for name, gradient in found.items() if gradient.any()]
    # The derivative of a rounded value cancels, and is multiplied by the others.
    rounded = [steps[name] * found[name] for name in steps.inexact]
    tolerance = _tolerance(steps, [*found.values(), *rounded], [*dtypes, np.float64])
    for name, (_, marks) in p.arguments.items():
        if is_float(steps[name]) and "shard.no_gradient" not in marks:
            case.wanted.append(found[name].astype(steps[name].dtype))
            case.split.outputs.append(case.wanted[-1])
            case.tolerances.append(tolerance)


def whole_case(choices):
    steps = Steps(choices)
    options = _options(choices, steps.mesh)
    p, wanted, tolerances = steps.program, [], []
    for name, stated, by_rank in _build(steps):
        p.result(name, stated)
        value = steps[name]
        by_rank = by_rank and stated and "partial" not in stated
        wanted.append(split(value, stated, steps.mesh) if by_rank else value)
        terms = [x for x in map(p.values.get, (name, *p.operands.get(name, ()))) if is_float(x)]
        tolerances.append(_tolerance(steps, terms, [value.dtype]) if name in steps.inexact else 0)
    # The positions of the gradient of `top_k` follow from data, and so have no plan.
    if options.get("strategy") == "planned" and steps.gradients and "top_k" in str(p):
        del options["strategy"]
    if options.get("strategy") == "planned":
        p.fix_indices()
        for name, (stated, marks) in p.arguments.items():
            if INVARIANT in marks:
                p.arguments[name] = stated, [mark for mark in marks if mark != "shard.donate"]
    case = Case(str(p), steps.mesh, p.inputs[:], wanted, tolerances, options)
    case.halves_are_bf16 = steps.halves_are_bf16 and "f16" in case.text
    case.has_specials = any(is_float(x) and not np.isfinite(x).all() for x in p.values.values())
    if steps.gradients:
        _add_gradients(steps, case)
    return case

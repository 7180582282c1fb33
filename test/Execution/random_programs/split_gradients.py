"""Runs a case through `forward` and `backward`, which shard-run does not reach."""

import math
import warnings
from contextlib import suppress


def applies_to(case):
    # The package reads and writes numpy's own types.
    return case.split and not case.halves_are_bf16


def check_split(case):
    import shardroute

    program, options = shardroute.Program(case.text), shardroute.Options(**case.options)
    shapes = [shardroute.Whole(array.shape) for array in case.split.arguments]
    wholes = case.split.arguments + case.split.cotangents

    def run_rank(world):
        executable = shardroute.compile(world, program, shapes, gradients=True, options=options)
        invariants, inputs, cotangents = [], [], []
        for number, info in enumerate(executable.arguments):
            role = cotangents if number >= len(shapes) else invariants if info.invariant else inputs
            role.append(executable.distribute(number, wholes[number]))
        plan = executable.prepare(*invariants)
        results, residual = plan.forward(*inputs)
        outputs = [executable.assemble(number, part) for number, part in enumerate(results)]
        # The residual must depend on neither these nor the plan's workspace.
        for array in (*inputs, *results):
            if array is not None:
                array[...] = 0
        with suppress(IndexError):
            plan.forward(*inputs)
        for part in plan.backward(residual, *cotangents):
            outputs.append(executable.assemble(len(outputs), part))
        return outputs

    with warnings.catch_warnings(action="ignore"):
        outputs = shardroute.run_on_threads(math.prod(case.mesh), run_rank, timeout=60)[0]
    for number, (got, wanted) in enumerate(zip(outputs, case.split.outputs, strict=True)):
        case.compare(number, got, wanted)

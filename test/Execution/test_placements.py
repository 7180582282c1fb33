"""Redistribution, and pending reductions."""

import numpy as np
import pytest
from harness import ROWS, PerRank, Program, placements_of, split, whole_numbers


def test_between_any_two_placements(runner, ranks):
    program, array = Program(), whole_numbers(7, 2, 4)
    for source in placements_of(array.shape, ranks):
        value = program.argument(array, source, given=split(array, source, ranks))
        for target in placements_of(array.shape, ranks):
            program.result(program.redistribute(value, target), wanted=split(array, target, ranks))
    runner.check(program, ranks)


def test_from_terms_to_any_placement(runner, ranks):
    program, terms = Program(), whole_numbers(ranks, 7, 4)
    for name, array in [("sum", terms.sum(0)), ("max", terms.max(0)), ("min", terms.min(0))]:
        for target in placements_of(array.shape, ranks):
            value = program.argument(array, f"partial({name})", given=PerRank(terms))
            program.result(value, target, split(array, target, ranks))
    runner.check(program, ranks)


@pytest.mark.parametrize("reduction", ["sum", "max"])
def test_whole_files_hold_the_reduced_value(runner, ranks, reduction):
    program, pending = Program(), f"partial({reduction})"
    array = np.float32([-0.0, -3, 5, 0, 7])
    for source in (pending, "partial(min)", ROWS, "replicate"):
        value = program.argument(array, source)
        program.result(value, pending)
        program.result(value)
    runner.check(program, ranks)


def test_terms_of_halves_are_added_in_f32(runner):
    program, terms = Program(), np.float16([[2048], [1], [1]])
    value = program.argument(np.float16([2050]), "partial(sum)", given=PerRank(terms))
    program.result(value)
    runner.check(program, 3)


@pytest.mark.each_cheap_strategy
def test_index_ops_on_terms(runner, ranks):
    program, terms = Program(), whole_numbers(ranks, 6, 2)
    table = program.argument(terms.sum(0), "partial(sum)", given=PerRank(terms))
    index = program.argument([5, 0, 0, 3, 1, 1], ROWS)
    program.result(program.gather(table, index))
    program.result(program.add(table, index, table))
    runner.check(program, ranks)

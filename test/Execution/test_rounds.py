"""Collectives of so many ranks that they exchange in rounds."""

import numpy as np
import pytest
from harness import ROWS, PerRank, Program, split, whole_numbers


@pytest.fixture(autouse=True)
def _cheap_ranks(runner):
    if runner.backend == "mpi":
        pytest.skip("so many processes are slow to launch, and run the code of threads")


@pytest.mark.parametrize("count", [18, 22])
def test_reductions_and_gathers_of_uneven_blocks(runner, count):
    program, values = Program(), whole_numbers(3, 25)
    for terms in ("partial(sum)", "partial(max)"):
        given = program.argument(values, terms, given=split(values, terms, count))
        for placement in ("replicate", "shard(1)", ROWS):
            program.result(program.redistribute(given, placement), placement)
    for placement in (ROWS, "shard(1)", "root(5)"):
        whole = program.redistribute(program.argument(values, placement), "replicate")
        program.result(whole, "replicate", split(values, "replicate", count))
    runner.expect(program, program.inputs, program.wanted, count)


def test_halves_stay_wide_between_rounds(runner):
    """The sum of two terms of one sign is beyond f16."""
    terms = PerRank(np.full(40, term, np.float16) for term in [60000] * 8 + [-60000] * 8 + [1, 2])
    program = Program()
    total = program.argument(np.full(40, 3, np.float16), "partial(sum)", given=terms)
    program.result(total, "replicate")
    runner.expect(program, program.inputs, program.wanted, 18)

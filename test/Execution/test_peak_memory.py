"""Under MPI, a rank holds its own parts and its workspace, also to read and write files."""

import json
import sys
from dataclasses import replace

import numpy as np
import peak_memory
import pytest
from harness import ROWS, Program, positions

MIB = 1 << 20
SHARD, WIDTH, ASKED = 8 * MIB, 128, 256
# Huge pages, and what the compiler and MPI take in one run but not in another.
SLACK = 6 * MIB

_idle = {}


@pytest.fixture
def ranks_used(request, runner):
    if runner.backend != "mpi":
        pytest.skip("needs a process for each rank")
    return 16 if request.config.option.large else 4


def peaks(runner, program, ranks):
    """The most of any rank."""
    watched = replace(runner, tool=runner.folder / "watched")
    watched.tool.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -BS "{peak_memory.__file__}" "{runner.tool}" "$@"\n'
    )
    watched.tool.chmod(0o755)
    watched.expect(program, program.inputs, program.wanted, ranks, "--stats", "stats.json")
    found = [json.loads((runner.folder / f"peak{n}.json").read_text()) for n in range(ranks)]
    stats = json.loads((runner.folder / "stats.json").read_text())["ranks"]
    most = {key: max(rank[key] for rank in found) for key in ("resident", "own")}
    return most | {"workspace": max(rank["workspace_bytes"] for rank in stats)}


def growth(runner, program, ranks):
    """Beyond a run on a few rows."""
    if not _idle:
        _idle.update(peaks(runner, update(ranks, ranks), ranks))
    found = peaks(runner, program, ranks)
    grown = {key: found[key] - _idle[key] * (key != "workspace") for key in found}
    print(runner.strategy, {key: f"{size / MIB:.1f} MiB" for key, size in grown.items()})
    return grown


def update(rows, asked):
    """Adds gathered rows to a copy of the table."""
    program, values = Program(), np.arange(rows * WIDTH, dtype=np.int32).reshape(rows, WIDTH)
    table, index = program.argument(values, ROWS), program.argument(positions(rows, asked), ROWS)
    program.result(program.add(table, index, program.gather(table, index)), ROWS)
    return program


@pytest.mark.each_strategy
def test_only_all_gather_holds_the_table(runner, ranks_used, strategy):
    program = update(ranks_used * SHARD // (4 * WIDTH), ranks_used * ASKED)
    grown = growth(runner, program, ranks_used)
    held = grown["own" if strategy == "direct" else "resident"]
    assert held == pytest.approx(2 * SHARD + grown["workspace"], abs=SLACK)
    assert (grown["workspace"] >= ranks_used * SHARD) == (strategy == "all_gather")


def test_no_rank_collects_the_terms_of_a_partial_result(runner, ranks_used):
    program = Program()
    terms = program.argument(np.arange(SHARD // 4, dtype=np.int32), "partial(sum)")
    program.result(terms, "partial(sum)")
    # The argument, the result, its total, and the blocks that are added.
    assert growth(runner, program, ranks_used)["resident"] <= 4.25 * SHARD + SLACK

"""Routed ops in per-rank functions, where they may be under loops and branches."""

import numpy as np
import pytest
from harness import ROWS, added, split, whole_numbers

ROUTE = "on @m[x] dim 0 rows [3, 3] requests [3, 3]"
TABLE, INDEX = whole_numbers(6), np.array([3, 5, 0, 0, 1, 3])


def per_rank(arguments, body):
    text = f"""shard.mesh @m [x = 2]
        !t = tensor<3xf32>
        !i = tensor<3xi64>
        func.func @main(%t: !t, {arguments}) -> !t attributes {{shard.per_rank = @m}} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c3 = arith.constant 3 : index
          {body}
          return %r : !t
        }}"""
    return text.replace("ROUTE", ROUTE)


def expect(runner, program, inputs, wanted):
    inputs = [split(array, ROWS, 2) for array in inputs]
    flags = ["--repeat", "2", "--capture-graphs"]
    runner.expect(program, inputs, [split(wanted, ROWS, 2)], 2, *flags)


@pytest.mark.each_strategy
def test_a_branch_in_a_loop(runner):
    # The bad index is used only in a loop that never runs.
    program = per_rank(
        "%i: !i {shard.invariant}, %bad: !i {shard.invariant}",
        """%s = scf.for %k = %c0 to %c3 step %c1 iter_args(%state = %t) -> !t {
          %runs = arith.cmpi ne, %k, %c1 : index
          %next = scf.if %runs -> !t {
            %rows = shard.routed_gather %state[%i] ROUTE : !t, !i -> !t
            %sums = shard.routed_add %state[%i], %rows ROUTE : !t, !i, !t -> !t
            scf.yield %sums : !t
          } else {
            scf.yield %state : !t
          }
          scf.yield %next : !t
        }
        %r = scf.for %k = %c0 to %c0 step %c1 iter_args(%state = %s) -> !t {
          %rows = shard.routed_gather %state[%bad] ROUTE : !t, !i -> !t
          scf.yield %rows : !t
        }""",
    )
    once = added(TABLE, INDEX, TABLE[INDEX])
    expect(runner, program, [TABLE, INDEX, INDEX + 4], added(once, INDEX, once[INDEX]))


@pytest.mark.each_strategy("planned", "direct")
def test_a_fill_in_a_loop_with_an_invariant_table(runner):
    program = per_rank(
        "%i: !i {shard.invariant}, %fixed: !t {shard.invariant}",
        """%r = scf.for %k = %c0 to %c3 step %c1 iter_args(%state = %t) -> !t {
          %fill = arith.constant dense<2.0> : !t
          %rows = shard.routed_gather %fixed[%i] ROUTE : !t, !i -> !t
          %once = shard.routed_add %fill[%i], %state ROUTE : !t, !i, !t -> !t
          %twice = shard.routed_add %once[%i], %rows ROUTE : !t, !i, !t -> !t
          scf.yield %twice : !t
        }""",
    )
    state, fixed = TABLE, whole_numbers(6, seed=1)
    for _ in range(3):
        state = added(np.full_like(TABLE, 2), INDEX, state + fixed[INDEX])
    expect(runner, program, [TABLE, INDEX, fixed], state)


@pytest.mark.each_strategy("planned")
def test_an_index_that_is_gathered_from_invariants_in_a_loop(runner):
    program = per_rank(
        "%i: !i {shard.invariant}",
        """%r = scf.for %k = %c0 to %c3 step %c1 iter_args(%state = %t) -> !t {
          %j = shard.routed_gather %i[%i] ROUTE : !i, !i -> !i
          %rows = shard.routed_gather %state[%j] ROUTE : !t, !i -> !t
          scf.yield %rows : !t
        }""",
    )
    twice = INDEX[INDEX]
    expect(runner, program, [TABLE, INDEX], TABLE[twice][twice][twice])


@pytest.mark.each_strategy("planned")
def test_an_index_that_is_renumbered_in_a_loop_stays_invariant(runner):
    program = """shard.mesh @m [x = 2, y = 2]
        #nested = #shard.sharding<@m, [shard(0), zigzag(0)]>
        !t = tensor<6xf32>
        !i = tensor<6xi64>
        func.func @main(%t: !t {shard.sharding = #nested}, %i: !i {shard.invariant}) -> !t {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c3 = arith.constant 3 : index
          %r = scf.for %k = %c0 to %c3 step %c1 iter_args(%state = %t) -> !t {
            %table = shard.redistribute %state to #nested : !t
            %rows = shard.getitem %table[%i] : !t, !i -> !t
            scf.yield %rows : !t
          }
          return %r : !t
        }"""
    runner.expect(program, [TABLE, INDEX], [TABLE[INDEX][INDEX][INDEX]], 4)


def test_constant_rows_are_readable_by_peers(runner):
    program = per_rank(
        "%i: !i",
        """%constant = arith.constant dense<[1.0, 2.0, 4.0]> : !t
        %rows = shard.routed_gather %constant[%i] ROUTE : !t, !i -> !t
        %r = shard.routed_add %rows[%i], %constant ROUTE : !t, !i, !t -> !t""",
    )
    constant = np.float32([1, 2, 4] * 2)
    expect(runner, program, [TABLE, INDEX], added(constant[INDEX], INDEX, constant))

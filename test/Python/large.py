"""Checks on two ranks whose sizes do not fit 32 bits. As a script, runs them under a launcher."""

import sys
from datetime import timedelta

import numpy as np
import shardroute
from shardroute import Options

SIZE = 2**31 + 4096

LOOKUP = """
    shard.mesh @m [x = 2]
    #own = #shard.sharding<@m, [shard(0, sizes = ?)]>
    func.func @main(%table: tensor<?xi8> {shard.sharding = #own, shard.donate},
                    %index: tensor<?xi64> {shard.sharding = #own INVARIANT})
        -> (tensor<?xi8>, tensor<?xi8>) {
      %rows = shard.getitem %table[%index] : tensor<?xi8>, tensor<?xi64> -> tensor<?xi8>
      %new = shard.index_add %table[%index], %rows dim 0 : tensor<?xi8>, tensor<?xi64>, tensor<?xi8>
      return %new, %rows : tensor<?xi8>, tensor<?xi8>
    }"""

HAND_OVER = f"""
    shard.mesh @m [x = 2]
    !all = tensor<{SIZE}xi8>
    #first = #shard.sharding<@m, [shard(0, sizes = [{SIZE}, 0])]>
    func.func @main(%x: !all {{shard.sharding = #first}}) -> !all {{
      %y = shard.redistribute %x to #shard.sharding<@m, [shard(0, sizes = [0, {SIZE}])]> : !all
      %z = arith.addi %y, %y : !all
      return %z : !all
    }}"""


def check_far_rows(world, strategy):
    """Both ranks read rows on both sides of 2^31, and add them back."""
    index = np.array([5, 2**31 - 1, 2**31, SIZE - 1, SIZE + 3])
    values = np.int8([1, 2, 3, 4, 5])
    own = (index >= SIZE) == (world.rank == 1)
    local = index[own] - world.rank * SIZE
    table = np.zeros([SIZE, 16][world.rank], np.int8)
    table[local] = values[own]

    planned = strategy == "planned"
    program = shardroute.Program(LOOKUP.replace("INVARIANT", ", shard.invariant" * planned))
    executable = shardroute.compile(
        world, program, [table.shape, index.shape], options=Options(strategy=strategy)
    )
    invariants, inputs = ([index], [table]) if planned else ([], [table, index])
    table, rows = executable.prepare(*invariants).run(*inputs)
    np.testing.assert_array_equal(rows, values)
    np.testing.assert_array_equal(table[local], 3 * values[own])
    assert np.count_nonzero(table) == len(local)


def check_long_message(world):
    """Rank 0 sends all that it has to rank 1, which doubles it."""
    # Its length is prime, so a block in the wrong place shows.
    pattern = np.random.default_rng(0).integers(-64, 64, 1_000_003, np.int8)
    mine = np.resize(pattern, [SIZE, 0][world.rank])
    plan = shardroute.compile(world, shardroute.Program(HAND_OVER), [mine.shape]).prepare()
    (doubled,) = plan.run(mine)
    assert (plan.traffic().bytes_sent, len(doubled)) == [(SIZE, 0), (0, SIZE)][world.rank]
    for start in range(0, len(doubled), len(pattern)):
        block = doubled[start : start + len(pattern)]
        assert np.array_equal(block, 2 * pattern[: len(block)]), start


def check(world, shares_memory=True):
    for strategy in ["planned", "bucketed", "padded"] + ["direct"] * shares_memory:
        check_far_rows(world, strategy)
    check_long_message(world)


if __name__ == "__main__":
    backend, shares = sys.argv[1], sys.argv[2] == "shared"
    if backend == "mpi":
        from mpi4py import MPI

        check(shardroute.mpi_world(MPI.COMM_WORLD, share_memory=shares), shares)
    else:
        import shardroute.torch as sr
        import torch.distributed as dist

        dist.init_process_group("gloo", timeout=timedelta(minutes=5))
        sr.configure(share_memory=shares)
        check(sr.world(), shares)
        dist.destroy_process_group()
    print("passed")

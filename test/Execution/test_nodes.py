"""Ranks on several nodes, and the default exchanges of GPUs."""

import subprocess

import numpy as np
import pytest
from harness import ROWS, Program, positions, whole_numbers
from jagged import Exchange
from test_jagged import expect

OWNED, ASKED, ROW_BYTES = 2048, 256, 256


@pytest.fixture
def gpus(runner):
    if runner.backend != "cuda":
        pytest.skip("only GPUs have windows and buckets of a fixed size")
    return runner


def lookup(ranks, index=None):
    program = Program()
    table = program.argument(whole_numbers(OWNED * ranks, ROW_BYTES // 4), ROWS)
    index = positions(OWNED * ranks, ASKED * ranks) if index is None else index
    program.result(program.gather(table, program.argument(index, ROWS)))
    return program


def sent(runner, program, ranks, *flags, key="bytes_sent"):
    return sum(rank[key] for rank in runner.stats(program, ranks, *flags)["ranks"])


def test_the_bytes_that_leave_a_node_are_counted_apart(runner):
    flags = ["--strategy=padded", "--ranks-per-node=2"]
    for rank in runner.stats(lookup(4), 4, *flags)["ranks"]:
        assert 3 * rank["network_bytes_sent"] == 2 * rank["bytes_sent"] > 0


def test_only_distinct_remote_rows_travel_by_default(gpus):
    index = positions(OWNED * 4, 4, ASKED // 4).repeat(4, 1)
    needed = sum(np.unique(own[own // OWNED != rank]).size for rank, own in enumerate(index))
    assert sent(gpus, lookup(4, index.ravel()), 4) == needed * (ROW_BYTES + 8)


def test_no_index_overflows_a_rail(gpus):
    everyone_asks_rank_0 = lookup(6, np.arange(6 * ASKED))
    flags = ["--strategy=direct", "--ranks-per-node=2"]
    found = sent(gpus, everyone_asks_rank_0, 6, *flags, key="network_bytes_sent")
    assert found == 6 * 2 * ASKED * (ROW_BYTES + 4)


@pytest.mark.parametrize("per_node", [2, 4])
def test_halves_of_a_hot_row_are_rounded_once(runner, per_node):
    program = Program()
    table = program.argument(np.zeros((8, 3), np.float16), ROWS)
    index = program.argument(np.full(4 * 2049, 7), ROWS)
    addends = program.argument(np.repeat(np.float16([1, 1, 1, -1]), 3 * 2049).reshape(-1, 3), ROWS)
    program.result(program.add(table, index, addends))
    runner.check(program, 4, "--strategy=direct", f"--ranks-per-node={per_node}")


@pytest.mark.parametrize(("nodes", "per_node"), [(2, 2), (2, 3), (3, 2)])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_gather_and_an_add_in_two_levels(runner, nodes, per_node, dim):
    program = Program()
    table = program.argument(whole_numbers(23, 23, 3), f"shard({dim})")
    index = program.argument(positions(46, 101) - 23, ROWS)
    rows = program.gather(table, index, dim=dim)
    program.result(rows)
    program.result(program.add(table, index, rows, dim=dim, wrap=True))
    runner.check(program, nodes * per_node, "--strategy=direct", f"--ranks-per-node={per_node}")


def test_cpus_send_other_nodes_only_the_distinct_rows(runner):
    if runner.backend == "cuda":
        pytest.skip("NCCL sends whole buckets")
    index = positions(OWNED * 6, 6, ASKED // 4).repeat(4, 1)
    needed = sum(
        np.unique(own[own // (2 * OWNED) != rank // 2]).size for rank, own in enumerate(index)
    )
    flags = ["--strategy=direct", "--ranks-per-node=2"]
    found = sent(runner, lookup(6, index.ravel()), 6, *flags, key="network_bytes_sent")
    assert found == needed * (ROW_BYTES + 4)


def test_the_workspace_grows_with_the_nodes_and_not_with_their_ranks(runner):
    def workspace(per_node):
        flags = ["--strategy=direct", f"--ranks-per-node={per_node}"]
        stats = runner.stats(lookup(2 * per_node), 2 * per_node, *flags)
        return stats["ranks"][0]["workspace_bytes"]

    assert workspace(4) < 1.1 * workspace(2)


def test_a_jagged_exchange_across_nodes(gpus):
    expect(gpus, 4, Exchange.random([2, 0, 1, 3], 3, 60), flags=["--ranks-per-node=2"])


def test_a_lookup_in_a_loop_whose_result_is_unused_is_still_checked(runner):
    text = """
    shard.mesh @m [x = ?]
    #rows = #shard.sharding<@m, [shard(0)]>
    !t = tensor<6xf32>
    func.func @main(%t: !t {shard.sharding = #rows},
                    %i: tensor<6xi64> {shard.sharding = #rows}) -> !t {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %unused = scf.for %k = %c0 to %c3 step %c1 iter_args(%s = %t) -> !t {
        %rows = shard.getitem %s[%i] : !t, tensor<6xi64> -> !t
        scf.yield %rows : !t
      }
      return %t : !t
    }"""
    inputs = [whole_numbers(6), np.array([0, 1, 2, 3, 99, 5])]
    assert "position 99 is out of range" in runner.refuse(
        text, inputs, 4, "--strategy=direct", "--ranks-per-node=2"
    )


@pytest.mark.parametrize(("width", "gap"), [(20000, 0), (20001, 3)])
def test_planned_buckets_have_gaps_only_if_their_rows_need_them(gpus, width, gap):
    program = Program()
    table = program.argument(whole_numbers(8, width), ROWS)
    index = program.argument(np.tile([0, 2, 4, 6], 4), ROWS, "shard.invariant")
    program.result(program.gather(table, index))
    for rank in gpus.stats(program, 4, "--strategy=planned")["ranks"]:
        assert rank["workspace_bytes"] // (4 * width) == 6 * (1 + gap)


def test_a_capacity_factor_that_suits_ranks_suits_their_nodes(runner):
    program, own = Program(), [0, 1, 2, 100, 101, 102, 200, 201, 300, 301]
    table = program.argument(whole_numbers(400, 2), ROWS)
    program.result(program.gather(table, program.argument(np.tile(own, 4), ROWS)))
    runner.check(program, 4, "--strategy=direct", "--capacity-factor=1", "--ranks-per-node=2")


def test_a_program_that_was_lowered_for_one_node_is_refused_on_two(runner):
    if runner.backend == "cuda":
        pytest.skip("GPUs never read in place")
    program = lookup(4)
    command = [runner.tool.with_name("shard-opt"), "--shard-spmd-pipeline=ranks=4 strategy=direct"]
    lowered = subprocess.check_output(command, input=str(program), text=True)
    message = runner.refuse(lowered, program.inputs, 4, "--ranks-per-node=2")
    assert "a node has 2 of the 4" in message

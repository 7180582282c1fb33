"""Functions that are written for one rank."""

import subprocess

import numpy as np
import pytest
from harness import ROWS, PerRank, Program, added, sizes_of, split, whole_numbers

MATRIX = "tensor<?x?xf32>"


def per_rank(*ops):
    """A function of one matrix, with a result for each op."""
    body = "\n".join(f"%r{n} = shard.{op} : {MATRIX} -> {MATRIX}" for n, op in enumerate(ops))
    types = ", ".join([MATRIX] * len(ops))
    return f"""shard.mesh @m [x = ?]
        func.func @main(%a: {MATRIX}) -> ({types}) attributes {{shard.per_rank = @m}} {{
          {body}
          return {", ".join(f"%r{n}" for n in range(len(ops)))} : {types}
        }}"""


def only_on(root, array, dim, ranks):
    return PerRank(array if rank == root else array.take([], dim) for rank in range(ranks))


@pytest.mark.parametrize("dim", [0, 1])
def test_collectives_on_equal_shapes(runner, ranks, dim):
    parts, root, cut = whole_numbers(ranks, 7, 4), ranks - 1, f"shard({dim})"
    joined = np.concatenate(parts, dim)
    cases = {
        f"all_gather %a on @m[x] dim {dim}": joined,
        f"all_to_all %a on @m[x] from {1 - dim} to {dim}": split(
            np.concatenate(parts, 1 - dim), cut, ranks
        ),
        "all_reduce sum %a on @m[x]": parts.sum(0),
        f"reduce_scatter min %a on @m[x] dim {dim}": split(parts.min(0), cut, ranks),
        f"broadcast %a on @m[x] root {root}": parts[root],
        f"scatter %a on @m[x] root {root} dim {dim}": split(parts[root], cut, ranks),
        f"gather %a on @m[x] root {root} dim {dim}": only_on(root, joined, dim, ranks),
    }
    runner.expect(per_rank(*cases), [PerRank(parts)], list(cases.values()), ranks)


@pytest.mark.parametrize("dim", [0, 1])
def test_collectives_on_uneven_shapes(runner, ranks, dim):
    array = whole_numbers(7, 7)
    sizes, others = sizes_of("", 7, ranks), sizes_of("", 7, ranks)[::-1]
    before, after = (f"shard({dim}, sizes = {list_})" for list_ in (sizes, others))
    cases = {
        f"all_gather %a on @m[x] dim {dim} sizes {sizes}": array,
        f"all_to_all %a on @m[x] from {dim} sizes {sizes} to {dim} sizes {others}": split(
            array, after, ranks
        ),
        f"gather %a on @m[x] root 0 dim {dim} sizes {sizes}": only_on(0, array, dim, ranks),
    }
    runner.expect(per_rank(*cases), [split(array, before, ranks)], list(cases.values()), ranks)
    scatter = per_rank(f"scatter %a on @m[x] root 0 dim {dim} sizes {others}")
    runner.expect(scatter, [only_on(0, array, dim, ranks)], [split(array, after, ranks)], ranks)


def test_a_guard_keeps_an_op_from_the_ranks_that_it_does_not_fit(runner):
    program = """shard.mesh @m [x = ?]
        !one = tensor<1xf32>
        func.func @main(%a: tensor<?xf32> {shard.invariant}) -> (!one, !one)
            attributes {shard.per_rank = @m} {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %zero = arith.constant dense<0.0> : !one
          %n = tensor.dim %a, %c0 : tensor<?xf32>
          %some = arith.cmpi ugt, %n, %c0 : index
          %r = scf.if %some -> !one {
            %first = tensor.extract_slice %a[0] [1] [1] : tensor<?xf32> to !one
            scf.yield %first : !one
          } else {
            scf.yield %zero : !one
          }
          %s = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %zero) -> !one {
            %first = tensor.extract_slice %a[0] [1] [1] : tensor<?xf32> to !one
            %next = arith.addf %sum, %first : !one
            scf.yield %next : !one
          }
          return %r, %s : !one, !one
        }"""
    parts = PerRank(map(np.float32, ([5, 6, 7], [])))
    wanted = [PerRank(np.float32([[first], [0]])) for first in (5, 15)]
    runner.expect(program, [parts], wanted, 2)


def test_index_ops_are_local(runner):
    program = """shard.mesh @m [x = ?]
        func.func @main(%t: tensor<?xf32>, %i: tensor<?xi64> {shard.invariant}) -> tensor<?xf32>
            attributes {shard.per_rank = @m} {
          %rows = shard.getitem %t[%i] : tensor<?xf32>, tensor<?xi64> -> tensor<?xf32>
          %r = shard.index_add %t[%i], %rows dim 0 wrap
              : tensor<?xf32>, tensor<?xi64>, tensor<?xf32>
          return %r : tensor<?xf32>
        }"""
    tables = PerRank(whole_numbers(rows) for rows in (5, 2, 5))
    indices = PerRank(map(np.int64, ([4, -1, 0], [-1], [])))
    wanted = PerRank(added(t, i, t[i]) for t, i in zip(tables, indices, strict=True))
    runner.expect(program, [tables, indices], [wanted], 3)
    indices[1] = np.int64([4])
    message = runner.refuse(program, [tables, indices], 3, outputs=["out{rank}.npy"])
    assert "rank 1: p.mlir:4:19: position 4 is out of range for extent 2" in message


@pytest.mark.parametrize(
    ("op", "wanted"),
    [
        ("all_reduce sum %a on @m[x]", "but rank 2 has shard.all_reduce of tensor<3x4xf32>"),
        ("all_gather %a on @m[x] dim 0", "ranks 0 and 2 would not issue the same collectives"),
        ("all_gather %a on @m[x] dim 0 sizes [2, 2, 2]", "dimension 0 is 3, but must be 2"),
        ("broadcast %a on @m[x] root 3", "has root 3, but the axis has coordinates from 0 to 2"),
        ("slice %a on @m[x] dim 1", "out.npy: ranks 0 and 1 hold different tensors"),
    ],
)
def test_ranks_that_do_not_fit_together_fail_instead_of_hanging(runner, op, wanted):
    parts = PerRank(whole_numbers(rows, 4) for rows in (2, 2, 3))
    assert wanted in runner.refuse(per_rank(op), [parts], 3)


def test_the_output_of_the_spmd_pipeline_runs(runner, ranks):
    program = Program()
    table, index = program.argument(whole_numbers(7, 2), ROWS), program.argument([6, 0, 3], ROWS)
    program.result(program.add(table, index, program.gather(table, index)))
    options = f"ranks={ranks} backend={runner.backend}"
    command = [runner.tool.with_name("shard-opt"), f"--shard-spmd-pipeline={options}"]
    lowered = subprocess.run(
        [*command, "--emit-bytecode"], input=str(program).encode(), capture_output=True, check=True
    )
    runner.expect(lowered.stdout, program.inputs, program.wanted, ranks)

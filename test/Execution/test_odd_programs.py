"""Valid programs that MLIR's own passes get wrong, or that few people write."""

import numpy as np
import pytest
from harness import PerRank, whole_numbers

ROWS = "{shard.sharding = #shard.sharding<@m, [shard(0)]>}"
HEAD = """shard.mesh @m [x = ?]
    !list = tensor<?xf32>
    !matrix = tensor<?x?xf32>
"""


def test_an_output_keeps_what_is_not_written(runner):
    def scatter(position):
        return f"""linalg.generic {{iterator_types = ["parallel"],
              indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ({position})>]}}
              ins(%x : !list) outs(%m : !matrix) {{
            ^bb0(%in: f32, %out: f32):
              linalg.yield %in : f32
            }} -> !matrix"""

    program = f"""{HEAD}
        func.func @main(%x: !list {ROWS}, %m: !matrix {ROWS}) -> (!matrix, !matrix) {{
          %a = {scatter("i, i")}
          %b = {scatter("2 - i, 1")}
          return %a, %b : !matrix, !matrix
        }}"""
    x, matrix = np.float32([11, 12, 13]), whole_numbers(3, 3)
    diagonal, column = matrix.copy(), matrix.copy()
    np.fill_diagonal(diagonal, x)
    column[::-1, 1] = x
    runner.expect(program, [x, matrix], [diagonal, column], 2, "--check")

    # Its gradient would be needed even if only the output had one.
    program = program.replace(f"%x: !list {ROWS}", "%x: !list {shard.no_gradient}")
    inputs, outputs = [x, *[matrix] * 3], ["out.npy", "b.npy", "gradient.npy"]
    assert "gradient rule" in runner.refuse(program, inputs, 2, "--vjp", outputs=outputs)


def test_narrow_counters_neither_wrap_nor_lose_trips(runner):
    loops = [("", 0, 127, 2), ("", -100, 100, 1), ("unsigned", 100, 250, 130)]
    lines = ["%sum0 = arith.constant 0 : i64"]
    for n, (sign, start, end, step) in enumerate(loops):
        lines.append(f"""%start{n} = arith.constant {start} : i8
          %end{n} = arith.constant {end} : i8
          %step{n} = arith.constant {step} : i8
          %sum{n + 1} = scf.for {sign} %i = %start{n} to %end{n} step %step{n}
              iter_args(%sum = %sum{n}) -> i64 : i8 {{
            %term = arith.ext{"u" if sign else "s"}i %i : i8 to i64
            %next = arith.addi %sum, %term : i64
            scf.yield %next : i64
          }}""")
    program = f"""func.func @main() -> tensor<i64> {{
          {" ".join(lines)}
          %r = tensor.from_elements %sum3 : tensor<i64>
          return %r : tensor<i64>
        }}"""
    runner.expect(program, [], [np.array(sum(sum(range(*loop[1:])) for loop in loops))], 2)


def test_a_column_of_an_empty_shard_and_scalars_in_a_generated_tensor(runner):
    program = f"""{HEAD}
        func.func @main(%m: !matrix) -> !list attributes {{shard.per_rank = @m}} {{
          %c0 = arith.constant 0 : index
          %zero = arith.constant 0.0 : f32
          %n = tensor.dim %m, %c0 : !matrix
          %column = tensor.extract_slice %m[0, 1] [%n, 1] [1, 1] : !matrix to !list
          %r = tensor.generate %n {{
          ^bb0(%i: index):
            %element = tensor.extract %column[%i] : !list
            %positive = arith.cmpf ogt, %element, %zero : f32
            %chosen = scf.if %positive -> f32 {{
              scf.yield %element : f32
            }} else {{
              %own = shard.by_rank @m[x] [7, 8]
              %whole = arith.index_cast %own : index to i32
              %real = arith.sitofp %whole : i32 to f32
              scf.yield %real : f32
            }}
            tensor.yield %chosen : f32
          }} : !list
          return %r : !list
        }}"""
    parts = PerRank([np.float32([[1, 2], [3, -4]]), np.zeros((0, 2), np.float32)])
    runner.expect(program, [parts], [PerRank(map(np.float32, ([2, 7], [])))], 2)


@pytest.mark.parametrize("shape", [(3, 4), (0, 2)])
def test_a_shape_that_is_put_together(runner, shape):
    program = f"""{HEAD}
        func.func @main(%m: !matrix {ROWS}) -> !matrix {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %rows = tensor.dim %m, %c0 : !matrix
          %columns = tensor.dim %m, %c1 : !matrix
          %room = tensor.empty() : tensor<1xindex>
          %first = tensor.insert %columns into %room[%c0] : tensor<1xindex>
          %second = tensor.from_elements %rows : tensor<1xindex>
          %shape = tensor.concat dim(0) %first, %second
              : (tensor<1xindex>, tensor<1xindex>) -> tensor<2xindex>
          %r = tensor.reshape %m(%shape) : (!matrix, tensor<2xindex>) -> !matrix
          return %r : !matrix
        }}"""
    matrix = whole_numbers(*shape)
    runner.expect(program, [matrix], [matrix.reshape(shape[::-1])], 2)

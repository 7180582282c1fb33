"""Uses each name and each keyword of `shardroute`, but for `mpi_world`. It is for pytest."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import shardroute

HERE = Path(__file__).parent
GATHER = HERE / "programs/gather.mlir"
TABLE, IDS = np.arange(8, dtype=np.float32).reshape(4, 2), np.array([3, 2, -1, 1])
GRADIENT = [[0, 0], [1, 1], [1, 1], [2, 2]]
UPDATE = """
shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>
func.func @update(%table: tensor<4xf32> {shard.sharding = #rows, shard.donate},
                  %ids: tensor<4xi64> {shard.sharding = #rows},
                  %steps: tensor<4xf32> {shard.sharding = #rows}) -> tensor<4xf32> {
  %new = shard.index_add %table[%ids], %steps dim 0 : tensor<4xf32>, tensor<4xi64>, tensor<4xf32>
  return %new : tensor<4xf32>
}"""


def test_whole_arrays(tmp_path):
    assert shardroute.__version__.split(".")[0].isdigit()
    program = shardroute.Program.load(path=GATHER.with_suffix(".mlirbc"), entry="main")
    options = shardroute.Options(strategy="padded")
    (rows,) = shardroute.run(program, TABLE, IDS, ranks=2, options=options)
    np.testing.assert_array_equal(rows, TABLE[IDS], strict=True)

    picture = shardroute.draw(program, TABLE, IDS, ranks=2, options=options)
    assert isinstance(picture, shardroute.Picture)
    picture.save(path=tmp_path / "picture.svg")
    assert (tmp_path / "picture.svg").read_text() == picture.svg
    assert "<svg" in picture.svg


def test_a_program_that_was_lowered_with_its_gradient():
    program = shardroute.Program((HERE / "programs/layer.vjp.mlirbc").read_bytes())
    table, ids, taps = np.arange(9, dtype=np.float32), np.arange(12) % 9, np.float32([0, 0, 1])
    result, gradient = shardroute.run(program, table, ids, taps, np.ones(12, np.float32), ranks=2)
    assert (result.tolist(), gradient.tolist()) == (ids.tolist(), np.bincount(ids).tolist())


def test_training():
    program = shardroute.Program.load(GATHER)
    options = shardroute.Options(
        strategy="bucketed",
        accumulator="f32",
        capacity_factor=2.0,
        workspace_limit=1 << 24,
        no_implicit_gather=True,
    )

    def step(world):
        assert isinstance(world, shardroute.World)
        assert world.size == 2
        mine = range(2 * world.rank, 2 * world.rank + 2)
        shapes = [shardroute.Whole(shape=(4, 2)), (2,)]
        executable = shardroute.compile(
            world=world, program=program, shapes=shapes, gradients=True, options=options
        )
        assert isinstance(executable, shardroute.Executable)
        assert executable.explain()
        assert executable.workspace_bytes >= 0
        assert "<svg" in executable.draw().svg

        info, ids, cotangent = executable.arguments
        assert isinstance(info, shardroute.TensorInfo)
        assert (info.dtype, info.shape, info.whole_shape) == ("float32", (2, 2), (4, 2))
        assert info.spans == ((mine,), (range(2),))
        assert (info.present, info.invariant, ids.invariant) == (True, False, True)
        assert (info.adjoint_of, cotangent.adjoint_of) == (None, 0)

        table, rows, part = np.zeros((3, 2, 2), np.float32)
        executable.distribute(argument=0, whole=TABLE, root=1, out=table)
        plan = executable.prepare(IDS[mine])
        assert isinstance(plan, shardroute.Plan)
        _, residual = plan.forward(table, out=[rows], wait=False)
        assert isinstance(residual, shardroute.Residual)
        with world.draw_traffic() as picture:
            plan.backward(residual, np.ones_like(rows), out=[part], wait=False)
        world.wait()
        assert "<svg" in picture.svg
        assert rows.tolist() == TABLE[IDS[mine]].tolist()

        traffic = plan.traffic()
        assert isinstance(traffic, shardroute.Traffic)
        assert min(traffic.collectives, traffic.bytes_sent) > 0
        assert 0 <= plan.needed_capacity_factor() <= 2
        return executable.assemble(result=1, part=part, root=1, out=np.empty_like(TABLE))

    absent, gradient = shardroute.run_on_threads(ranks=2, body=step, timeout=60.0)
    assert (absent, gradient.tolist()) == (None, GRADIENT)


def test_updates_and_errors():
    program = shardroute.Program(text=UPDATE, name="update.mlir", entry="update")
    options = shardroute.Options(strategy="bucketed", capacity_factor=0.5)

    def update(world):
        shapes = [shardroute.Whole((4,))] * 3
        executable = shardroute.compile(world, program, shapes, options=options)
        assert executable.arguments[0].donated
        assert executable.results[0].donor == 0
        plan, steps = executable.prepare(), np.ones(2, np.float32)
        with pytest.raises(IndexError):
            plan.run(steps.copy(), np.array([4, 4]), steps)
        with pytest.raises(shardroute.CapacityError):
            plan.run(steps.copy(), np.array([0, 1]), steps)
        table = executable.distribute(0, np.zeros(4, np.float32))
        plan.run(table, np.array([3, 3]), steps, out=[table], wait=True)
        return executable.assemble(0, table)

    assert shardroute.run_on_threads(2, update)[0].tolist() == [0, 0, 0, 4]
    with pytest.raises(ValueError):
        shardroute.Program("not a program")
    with pytest.raises(TypeError):
        shardroute.Program(7)
    assert issubclass(shardroute.AbortedError, RuntimeError)
    assert issubclass(shardroute.UnavailableError, RuntimeError)


def test_stored_options():
    stored = (
        b"\x80\x02cshardroute\nOptions\n)\x81}(Vstrategy\nVpadded\nVaccumulator\nVf32\n"
        b"Vcapacity_factor\nF1.5\nVworkspace_limit\nNVno_implicit_gather\n\x89ub."
    )
    options = shardroute.Options(strategy="padded", accumulator="f32", capacity_factor=1.5)
    assert pickle.loads(stored) == options
    assert b"shardroute._" not in pickle.dumps(options)


@pytest.mark.skipif(not os.environ.get("MPIRUN"), reason="this build has no MPI")
def test_mpi():
    script = [sys.executable, "-B", "-m", "mpi4py", HERE / "mpi4py_client.py"]
    subprocess.run([*os.environ["MPIRUN"].split(), "1", *script], check=True)

"""The package with numpy alone, on thread ranks."""

import ast
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import shardroute
from programs import UPDATE, lookup
from shardroute import Options, Whole

TABLE = np.arange(30, dtype=np.float32).reshape(10, 3)
INDEX = np.array([9, 0, -1, 4, 4, 7, 2])


def prepared(world, program=None, **arguments):
    """A plan, and this rank's parts of TABLE and INDEX."""
    shapes = [Whole(TABLE.shape), Whole(INDEX.shape)]
    executable = shardroute.compile(world, program or lookup(), shapes, **arguments)
    return executable.prepare(), executable.distribute(0, TABLE), executable.distribute(1, INDEX)


def failures_of(ranks, body):
    """What `body` raises on each rank, in a world that must go on working."""

    def run_rank(world):
        with pytest.raises(Exception) as raised:
            body(world)
        plan, table, index = prepared(world)
        np.testing.assert_array_equal(plan.run(table, index)[0], TABLE[index])
        return raised.value

    return shardroute.run_on_threads(ranks, run_rank, timeout=30)


@pytest.mark.parametrize("ranks", [1, 3, 12])
@pytest.mark.parametrize("attribute", ["", ", shard.invariant"])
def test_runs_on_whole_arrays(ranks, attribute):
    (rows,) = shardroute.run(lookup(index=attribute), TABLE, INDEX, ranks=ranks)
    np.testing.assert_array_equal(rows, TABLE[INDEX])


def test_needs_neither_pytorch_nor_mpi():
    code = (
        "import shardroute, sys; maps = open('/proc/self/maps').read();"
        "print([name for name in ('libtorch', 'libmpi', 'libcudart', 'libnccl') if name in maps])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_generated_code_finds_the_helpers_of_the_c_runtime():
    # In a process of its own, since importing PyTorch would make them visible.
    program = """
        func.func @main(%x: tensor<3xf64>) -> tensor<3xf16> {
          %y = arith.truncf %x : tensor<3xf64> to tensor<3xf16>
          return %y : tensor<3xf16>
        }"""
    values = [0.1, -3.0, 1 + 2**-11 + 2**-40]
    code = (
        f"import numpy, shardroute; program = shardroute.Program({program!r});"
        f"print(shardroute.run(program, numpy.array({values}), ranks=2)[0].tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert ast.literal_eval(printed) == np.float16(values).tolist()


def test_binds_local_shapes_and_describes_the_parts():
    sizes = [3, 0, 7]

    def run_rank(world):
        program = lookup(placement="shard(0, sizes = ?)")
        executable = shardroute.compile(world, program, [(sizes[world.rank], 3), (2,)])
        return executable.arguments[0]

    infos = shardroute.run_on_threads(3, run_rank)
    assert [info.spans[0] for info in infos] == [(range(3),), (), (range(3, 10),)]
    assert {(info.dtype, info.whole_shape) for info in infos} == {("float32", (10, 3))}


def test_explains_and_counts_traffic():
    def run_rank(world):
        options = Options(strategy="padded")
        executable = shardroute.compile(world, lookup(), [(5, 3), (4,)], options=options)
        plan = executable.prepare()
        plan.run(TABLE[:5], INDEX[:4])
        return executable.explain(), plan.traffic(), executable.workspace_bytes

    explanation, traffic, workspace = shardroute.run_on_threads(2, run_rank)[0]
    assert "padded" in explanation
    assert traffic.collectives == 2
    assert workspace >= traffic.bytes_sent >= 4 * 3 * 4


def test_writes_into_given_and_donated_memory():
    def run_rank(world):
        plan, table, index = prepared(world)
        out = np.zeros((len(index), 3), np.float32)
        assert plan.run(table, index, out=[out])[0] is out
        np.testing.assert_array_equal(out, TABLE[index])

        update = shardroute.compile(world, UPDATE, [(2,), (1,), (1,)]).prepare()
        counts = np.zeros(2, np.float32)
        assert update.run(counts, np.array([3]), np.ones(1, np.float32))[0] is counts
        frozen = np.frombuffer(bytes(8), np.float32)
        (copy,) = update.run(frozen, np.array([3]), np.ones(1, np.float32))
        return counts.tolist(), copy.tolist(), frozen.tolist()

    assert shardroute.run_on_threads(2, run_rank)[1] == ([0, 2], [0, 2], [0, 0])


@pytest.mark.parametrize(
    "table",
    [
        np.asfortranarray(TABLE),
        TABLE[::-1],
        TABLE.astype(">f4"),
        np.broadcast_to(TABLE[0], (10, 3)),
    ],
    ids=["fortran", "reversed", "big-endian", "broadcast"],
)
def test_reads_any_numpy_layout(table):
    def run_rank(world):
        return prepared(world)[0].run(table, INDEX)[0]

    np.testing.assert_array_equal(shardroute.run_on_threads(1, run_rank)[0], table[INDEX])


def test_gradients():
    def run_rank(world):
        plan, table, index = prepared(world, gradients=True)
        (rows,), residual = plan.forward(table, index)
        plan.forward(table, np.zeros_like(index))
        return plan.backward(residual, np.ones_like(rows))[0]

    expected = np.zeros_like(TABLE)
    np.add.at(expected, INDEX, 1)
    np.testing.assert_array_equal(np.concatenate(shardroute.run_on_threads(3, run_rank)), expected)


def test_a_bad_position_is_an_index_error_on_every_rank():
    def body(world):
        plan, table, index = prepared(world)
        plan.run(table, index + 100 * (world.rank == 1))

    for failure in failures_of(3, body):
        assert isinstance(failure, IndexError)
        assert "lookup.mlir:7" in str(failure)
        assert "is out of range for extent 10" in str(failure)


def test_a_call_that_does_not_wait_leaves_its_fault_to_wait():
    issued = []

    def body(world):
        plan, table, index = prepared(world)
        issued.append(plan.run(table, index + 100, wait=False))
        world.wait()

    assert [type(failure) for failure in failures_of(2, body)] == [IndexError] * 2
    assert len(issued) == 2


def test_an_overflow_names_the_factor_that_was_needed():
    factors = []

    def body(world):
        options = Options(strategy="bucketed", capacity_factor=1)
        plan = shardroute.compile(world, lookup(), [(5, 3), (4,)], options=options).prepare()
        try:
            plan.run(TABLE[:5], np.arange(4) + 5 * (1 - world.rank))
        finally:
            factors.append(plan.needed_capacity_factor())

    assert [type(failure) for failure in failures_of(2, body)] == [shardroute.CapacityError] * 2
    assert all(1.5 < factor <= 2 for factor in factors)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table, index: ((table.astype(np.float64), index), {}), "has type f64"),
        (lambda table, index: ((table[1:], index), {}), "has shape [4, 3]"),
        (lambda table, index: ((table,), {}), "got 1 inputs"),
        (lambda table, index: ((table.tolist(), index), {}), "but got list"),
        (lambda table, index: ((table, index), {"out": table}), "but got ndarray"),
        (lambda table, index: ((table, index), {"out": [np.broadcast_to(0, 3)]}), "read-only"),
    ],
)
def test_one_ranks_wrong_tensor_fails_all(spoil, message):
    def body(world):
        plan, *parts = prepared(world)
        inputs, keywords = spoil(*parts) if world.rank == 1 else (parts, {})
        plan.run(*inputs, **keywords)

    peer, culprit = failures_of(2, body)
    assert message in str(culprit)
    assert isinstance(peer, ValueError)
    assert "rank 1" in str(peer)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shapes": [TABLE, INDEX]}, "a shape is a sequence of integers, but got ndarray"),
        ({"shapes": [(5, 3), (-1,)]}, "each extent must be from 0"),
        ({"program": "text"}, "needs a Program, but got str"),
        ({"options": Options(accumulator="f16")}, "the accumulator is 'f16'"),
        ({"options": Options(strategy="padded")}, "strategy padded"),
    ],
)
def test_one_ranks_bad_request_fails_all(arguments, message):
    def body(world):
        request = {"program": lookup(), "shapes": [(5, 3), (4,)]}
        shardroute.compile(world, **request | (arguments if world.rank == 1 else {}))

    assert all(message in str(failure) for failure in failures_of(2, body))


def test_bfloat16_needs_given_outputs():
    def body(world):
        shardroute.compile(world, lookup(element="bf16"), [(5, 3), (4,)]).distribute(0, None)

    assert "numpy has no bfloat16" in str(failures_of(1, body)[0])


def test_a_malformed_program_names_its_line(tmp_path):
    path = tmp_path / "broken.mlir"
    path.write_bytes(b"\n\nfunc.func @main(\xff")
    with pytest.raises(ValueError, match=r"broken\.mlir:3"):
        shardroute.Program.load(path)
    with pytest.raises(TypeError, match=r"Program\.load reads a file"):
        shardroute.Program(path)


def test_a_rank_that_raises_releases_its_peers():
    def run_rank(world):
        if world.rank == 2:
            raise KeyError("mine")
        world.wait()

    with pytest.raises(KeyError, match="mine"):
        shardroute.run_on_threads(3, run_rank)


def test_a_rank_that_returns_early_releases_its_peers():
    with pytest.raises(shardroute.AbortedError):
        shardroute.run_on_threads(2, lambda world: world.rank and prepared(world))


def test_a_waiting_rank_leaves_the_gil_and_times_out():
    gave_up = threading.Event()

    def run_rank(world):
        if world.rank == 1:
            return gave_up.wait()
        try:
            world.wait()
        finally:
            gave_up.set()

    with pytest.raises(shardroute.AbortedError, match="timed out after 100 ms"):
        shardroute.run_on_threads(2, run_rank, timeout=0.1)


@pytest.mark.parametrize("arguments", [{"ranks": 0}, {"ranks": 1, "timeout": float("nan")}])
def test_refuses_bad_worlds(arguments):
    with pytest.raises(ValueError, match="but got"):
        shardroute.run_on_threads(body=print, **arguments)


def test_the_stub_names_what_the_compiled_module_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    stub = ast.parse((Path(shardroute.__file__).parent / "_core.pyi").read_text())
    for node in stub.body:
        if isinstance(node, ast.FunctionDef):
            assert hasattr(shardroute._core, node.name)
        elif isinstance(node, ast.ClassDef) and not node.bases:
            declared = (each.name for each in node.body if isinstance(each, ast.FunctionDef))
            assert public(declared) == public(vars(getattr(shardroute._core, node.name)))

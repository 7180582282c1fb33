"""Command lines with each flag, pass and option, and the keys of the JSON that they write.

Needs the tools on the PATH. MPIRUN may hold a launcher, up to the number of ranks.
"""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

PROGRAMS = Path(__file__).parent / "programs"
GATHER = PROGRAMS / "gather.mlir"
TABLE, IDS = np.arange(8, dtype=np.float32).reshape(4, 2), np.array([3, 0, -1, 1])
FILES = ["--input", "table.npy", "--input", "ids.npy", "--output", "rows.npy"]
GRADIENT_FILES = ["--input", "ones.npy", "--output", "gradient.npy"]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("table.npy", TABLE)
    np.save("ids.npy", IDS)
    np.save("ones.npy", np.ones_like(TABLE))


def run(*command, stdin=""):
    return subprocess.check_output(command, input=stdin, text=True)


def read_json(path):
    return json.loads(Path(path).read_text())


def check_rows():
    np.testing.assert_array_equal(np.load("rows.npy"), TABLE[IDS], strict=True)


def check_gradient():
    assert np.load("gradient.npy").tolist() == [[1, 1], [1, 1], [0, 0], [2, 2]]


@pytest.mark.parametrize("tool", ["shard-run", "shard-opt", "shard-lsp-server"])
def test_a_tool_tells_about_itself(tool):
    assert run(tool, "--help")
    assert run(tool, "--version")


@pytest.mark.parametrize(
    "strategy", ["auto", "direct", "planned", "bucketed", "padded", "all_gather"]
)
def test_a_strategy(strategy):
    run("shard-run", GATHER, *FILES, "--ranks=2", "--strategy", strategy)
    check_rows()


def test_the_flags_of_a_run_and_its_reports():
    flags = ["--backend", "threads", "--ranks", "2", "--entry", "main", "--timeout", "60.5"]
    flags += ["--strategy", "bucketed", "--capacity-factor", "2", "--workspace-limit", "64M"]
    flags += ["--accumulator", "f32", "--no-implicit-gather", "--vjp", "--check", "--explain"]
    flags += ["--repeat", "2", "--stats", "stats.json", "--trace", "trace.json"]
    flags += ["--comms-trace", "comms", "--picture", "picture.svg"]
    assert run("shard-run", GATHER, *FILES, *GRADIENT_FILES, *flags)
    check_rows()
    check_gradient()
    assert ElementTree.parse("picture.svg").getroot().tag.endswith("svg")

    stats = read_json("stats.json")
    assert min(stats["compile_ms"], stats["median_us"]) > 0
    assert 0 <= stats["capacity_factor_needed"] <= 2
    assert len(stats["ranks"]) == 2
    for rank in stats["ranks"]:
        exchanges = rank["exchanges"]
        assert rank["collectives"] == len(exchanges) > 0
        assert rank["bytes_sent"] == sum(each["bytes_sent"] for each in exchanges) > 0
        assert all(each["name"] and each["median_us"] >= 0 for each in exchanges)
        assert rank["workspace_bytes"] > 0
        assert 0 <= rank["fullest_bucket"] <= rank["bucket_capacity"]

    events = read_json("trace.json")["traceEvents"]
    tracks = [event for event in events if event["ph"] == "M"]
    assert {track["tid"] for track in tracks if track["args"]["name"]} == {0, 1}
    spans = [event for event in events if event["ph"] == "X"]
    assert all(span["name"] and span["pid"] >= 0 and span["dur"] >= 0 for span in spans)
    assert max(span["ts"] for span in spans) > 0
    assert sum(span["args"]["bytes_sent"] for span in spans if span["cat"] == "collective") > 0

    first, second = read_json("comms/rank0.json"), read_json("comms/rank1.json")
    assert [entry["markers"] for entry in second] == [[each["name"]] for each in exchanges]
    for entry, peers in zip(first, second, strict=True):
        assert (entry["comms"], entry["world_size"]) == ("all_to_allv", 2)
        assert entry["in_split"][1] == peers["out_split"][0]
        assert entry["in_msg_size"] == sum(entry["in_split"]) <= entry["msg_size"]
        assert entry["out_msg_size"] == sum(entry["out_split"])
        assert isinstance(entry["dtype"], str)


def test_files_of_another_version_order_and_type():
    with open("table.npy", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(TABLE, ">f4"), version=(3, 0))
    np.save("ids.npy", IDS.astype(np.int8))
    run("shard-run", GATHER, *FILES, "--accumulator", "f64", "--capture-graphs")
    check_rows()


def test_bad_input_ends_with_status_1_and_a_message():
    np.save("ids.npy", [4])
    for command in (["shard-run", GATHER, *FILES], ["shard-opt", "table.npy"]):
        done = subprocess.run(command, capture_output=True)
        assert done.returncode == 1
        assert done.stderr
    assert not Path("rows.npy").exists()


@pytest.mark.skipif(not os.environ.get("MPIRUN"), reason="this build has no MPI")
def test_a_stored_program_under_mpi():
    launcher = [*os.environ["MPIRUN"].split(), "2"]
    run(*launcher, "shard-run", GATHER.with_suffix(".mlirbc"), *FILES, "--backend", "mpi")
    check_rows()


def test_an_object_for_gpus():
    shapes = ["--shape", "4x2", "--shape", "4"]
    run("shard-run", GATHER, "--backend", "cuda", *shapes, "--emit-object", "lookup.o")
    assert b"lookup_program" in Path("lookup.o").read_bytes()
    assert "LOOKUP_RANKS" in Path("lookup.h").read_text()


@pytest.mark.parametrize("backend", ["threads", "cuda", "mpi", "mpi-node", "mpi-shared"])
def test_the_spmd_pipeline_for_a_backend(backend):
    pipeline = f"--shard-spmd-pipeline=ranks=2 shapes=4x2,4 backend={backend}"
    assert "shard.per_rank" in run("shard-opt", GATHER, pipeline)


def test_the_pipelines():
    pipeline = (
        "--shard-spmd-pipeline=ranks=2 shapes=4x2,4 strategy=bucketed backend=threads vjp explain "
        "capacity-factor=2 workspace-limit=1000000 accumulator=f32 no-implicit-gather"
    )
    run("shard-opt", GATHER, pipeline, "--emit-bytecode", "-o", "spmd.mlirbc")
    run("shard-run", "spmd.mlirbc", *FILES, *GRADIENT_FILES)
    check_rows()
    check_gradient()
    for last in (
        "--shard-cpu-pipeline=rank=1 shapes=2x2,2,2x2 accumulator=f32",
        "--shard-cuda-pipeline=rank=1 shapes=2x2,2,2x2 accumulator=f32",
    ):
        assert "llvm.func" in run("shard-opt", "spmd.mlirbc", last)


def test_each_pass():
    for_all_ranks = [
        "--shard-keep-callee-placements",
        "--shard-verify-supported",
        "--shard-bind=ranks=2 shapes=4x2,4",
        "--shard-place-results",
        "--shard-vjp=accumulator=f64",
        "--shard-partition=explain no-implicit-gather",
        "--shard-lower-index-ops=strategy=auto accumulator=f64 explain backend=threads "
        "capacity-factor=2 workspace-limit=1000000 fallback=padded",
        "--shard-share-routes",
        "--shard-verify-static",
    ]
    run("shard-opt", GATHER, *for_all_ranks, "-o", "spmd.mlir")
    run("shard-run", "spmd.mlir", *FILES, *GRADIENT_FILES)
    check_rows()
    check_gradient()

    for_one_rank = [
        "--shard-hoist-invariants",
        "--shard-split-backward",
        "--shard-relay-rows",
        "--shard-specialize=rank=1 shapes=2x2,2",
        "--shard-verify-bounds",
    ]
    to_buffers = [
        "--shard-widen-sums=accumulator=f32",
        "--shard-call-products",
        "--shard-fuse",
        "--shard-reuse-tensors",
        "--shard-overlap-halos",
        "--shard-bufferize",
        "--shard-define-division",
    ]
    for_the_cpu = [
        "--shard-lower-to-calls=device=cpu",
        *to_buffers,
        "--shard-tile-gathers",
        "--shard-plan-workspace",
        "--shard-outline-loops",
        "--shard-vectorize",
        "--shard-call-vector-math=isa=sse",
    ]
    for_a_gpu = [
        "--shard-lower-to-calls=device=cuda",
        *to_buffers,
        "--shard-map-to-threads",
        "--shard-plan-workspace",
        "--shard-outline-kernels",
        "--shard-place-on-device=libdevice=not-needed.bc",
    ]
    for passes in (for_the_cpu, for_a_gpu):
        lowered = run("shard-opt", "spmd.mlir", *for_one_rank, *passes, "--shard-lower-to-llvm")
        assert "llvm.func" in lowered

    plain = run("shard-opt", GATHER, for_all_ranks[2], "--shard-unshard=accumulator=f64")
    assert "func.func" in plain
    assert "shard." not in plain


def test_the_flags_that_show_what_passes_do():
    flags = ["--mlir-print-ir-after-all", "--mlir-print-debuginfo", "--mlir-timing"]
    assert "loc(" in run("shard-opt", GATHER, "--shard-verify-supported", *flags)
    assert "shard-partition" in run("shard-opt", "--list-passes")


def test_the_language_server_answers():
    requests = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"id": 1, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0", **request}) for request in requests]
    stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    assert "capabilities" in run("shard-lsp-server", "--log=error", "--pretty", stdin=stream)

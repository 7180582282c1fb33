"""What `pip install` gives, from each wheel of dist/ and from a git URL."""

import os
import re

import pytest
from commands import CHECKOUT, TOOLS, refusal, run
from environments import GATHER, binaries_of, gather_on, packages_of

pytestmark = pytest.mark.usefixtures("outside_the_checkout")


@pytest.fixture(params=["on_python311", "on_python312", "from_git"])
def scripts(request):
    return request.getfixturevalue(request.param)


def test_the_module_gathers(scripts):
    run(scripts / "python", "-c", GATHER)


def test_the_mesh_example_runs(scripts):
    example = CHECKOUT / "examples/mesh_gather/corners.py"
    assert "numpy agrees" in run(scripts / "python", example, scripts / "shard-run", PATH="")


def test_all_have_one_version(scripts):
    ask = "import importlib.metadata as m; print(m.version('shardroute'))"
    version = run(scripts / "python", "-c", ask)
    assert run(scripts / "python", "-c", "import shardroute as s; print(s.__version__)") == version
    assert run(scripts / "shard-run", "--version").startswith(f"shard-run {version}")


def test_the_tools_start(scripts):
    for tool in TOOLS:
        assert tool in run(scripts / tool, "--help")


def test_shard_opt_lowers_a_program(scripts):
    pipeline = "--shard-spmd-pipeline=ranks=2 shapes=8x4,6"
    lowered = run(scripts / "shard-opt", CHECKOUT / "examples/gather.mlir", pipeline)
    assert "shard.per_rank" in lowered


def test_the_package_is_typed(scripts):
    assert {"py.typed", "_core.pyi"} <= set(os.listdir(packages_of(scripts) / "shardroute"))


def test_no_file_needs_mlir_or_a_folder_of_this_machine(scripts):
    binaries = binaries_of(scripts)
    assert len(binaries) >= 5
    for binary in binaries:
        dynamic = run("readelf", "--dynamic", binary)
        assert not re.search(r"lib(MLIR|LLVM|openblas)", dynamic), binary
        for run_path in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic):
            assert all(folder.startswith("$ORIGIN") for folder in run_path.split(":")), binary


def test_there_is_one_copy_of_the_runtime(scripts):
    holders = [path.name for path in binaries_of(scripts) if b"OpenBLAS" in path.read_bytes()]
    assert holders == ["libShardRouteShared.so"]


def test_mlir_is_hidden(scripts):
    for binary in binaries_of(scripts):
        exported = run("nm", "--dynamic", "--defined-only", binary)
        assert not re.findall(r" (_Z[A-Z]*(?:4llvm|4mlir)\w+|LLVM\w+|mlir\w+)", exported), binary


def test_a_backend_that_was_not_built_is_explained(from_git):
    said = refusal(from_git / "python", "-c", "import shardroute as s; s._libraries.load('_mpi')")
    assert "has no MPI backend. On Debian, install libopenmpi-dev" in said
    assert "this build has only threads" in refusal(*gather_on("mpi", from_git))

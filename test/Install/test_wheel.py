"""The wheels of dist/: what they hold, what they load and when, and whom they live beside."""

import re
import zipfile
from contextlib import contextmanager

import pytest
from commands import CHECKOUT, attempt, refusal, run
from environments import GATHER, KIT_PYTHON, binaries_of, gather_on, packages_of, wheel_for

pytestmark = pytest.mark.usefixtures("outside_the_checkout")

LOAD = "import shardroute as s; s._libraries.load('_{}')"
PRINT_MAPS = "print(open('/proc/self/maps').read())"
EXPONENTIAL = """
shard.mesh @m [x = ?]
func.func @main(%x: tensor<8xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>})
    -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
"""


@pytest.fixture
def cuda(backends):
    if "CUDA" not in backends:
        pytest.skip("this build has no CUDA")


@contextmanager
def renaming(scripts, pattern):
    """Makes the package ask for a library or function that no machine has. Gives its name."""
    originals = {path: path.read_bytes() for path in binaries_of(scripts)}
    pattern = rb"(?<=\0)%s(?=\0)" % pattern.encode()
    name = next(found[0] for data in originals.values() if (found := re.search(pattern, data)))
    absent = name[:-1] + b"9"
    changed = [path for path, data in originals.items() if name in data]
    for path in changed:
        path.write_bytes(originals[path].replace(name, absent))
    try:
        yield absent.decode()
    finally:
        for path in changed:
            path.write_bytes(originals[path])


@pytest.mark.parametrize("tag", ["cp311-cp311", "cp312-abi3"])
def test_a_wheel_is_small_portable_and_has_its_notices(tag, backends):
    wheel = wheel_for(tag)
    assert wheel.stat().st_size <= 50 << 20
    assert "manylinux_2_35" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        sizes = {each.filename: each.file_size for each in archive.infolist()}
    bundled = ["LLVM-and-MLIR", "OpenBLAS", "Zstandard", "DLPack", "nanobind"]
    for name in bundled + ["CUB", "NVTX"] * ("CUDA" in backends):
        (notice,) = [path for path in sizes if path.endswith(f".dist-info/licenses/{name}.txt")]
        assert sizes[notice] > 300
    modules = [path for path in sizes if re.fullmatch(r"shardroute/_\w+\..*so", path)]
    assert all(path.endswith(".abi3.so") == ("abi3" in tag) for path in modules)
    assert len(modules) == 1 + len(backends & {"MPI", "CUDA"})


def test_mpi_ranks_gather(on_python311, backends, mpirun):
    if "MPI" not in backends:
        pytest.skip("this build has no MPI")
    run(on_python311 / "python", "-c", LOAD.format("mpi"))
    run(*mpirun, "2", *gather_on("mpi", on_python311))


def test_a_gather_on_threads_loads_no_backends_libraries(on_python312):
    maps = run(on_python312 / "python", "-c", GATHER + PRINT_MAPS)
    assert "libShardRouteShared" in maps
    assert not re.findall(r"lib(?:mpi|cud|cublas|nccl|MLIR|LLVM)\S*", maps)


@pytest.mark.parametrize(
    ("backend", "library", "package"),
    [
        ("mpi", "mpi", "libopenmpi3"),
        ("cuda", "cudart", "nvidia-cuda-runtime"),
        ("cuda", "nccl", "nvidia-nccl-cu13"),
    ],
)
def test_a_missing_library_is_named_with_its_package(
    on_python312, backends, backend, library, package
):
    if backend.upper() not in backends:
        pytest.skip(f"this build has no {backend}")
    with renaming(on_python312, rf"lib{library}\.so[.\d]+") as file:
        run(*gather_on("threads", on_python312))
        module = refusal(on_python312 / "python", "-c", LOAD.format(backend))
        for said in (module, refusal(*gather_on(backend, on_python312))):
            assert f"needs the library {file}, which was not found" in said
            assert package in said


def test_a_library_that_is_too_old_is_named_with_its_package(on_python312, cuda):
    with renaming(on_python312, "ncclCommInitRankConfig") as function:
        module = refusal(on_python312 / "python", "-c", LOAD.format("cuda"))
        for said in (module, refusal(*gather_on("cuda", on_python312))):
            assert f"libnccl.so.2, which is too old to have {function}" in said
            assert "nvidia-nccl-cu13" in said


def test_cuda_needs_no_mpi(on_python312, backends, cuda):
    if "MPI" not in backends:
        pytest.skip("this build has no MPI")
    with renaming(on_python312, r"libmpi\.so[.\d]+"):
        run(on_python312 / "python", "-c", LOAD.format("cuda"))
        done = attempt(*gather_on("cuda", on_python312), "--ranks=1")
    assert done.returncode == 0 or "needs 1 GPU, but found 0" in done.stdout, done.stdout


def test_nvidias_packages_come_before_the_system(with_torch, cuda):
    maps = run(with_torch / "python", "-c", f"{LOAD.format('cuda')}; {PRINT_MAPS}")
    started = attempt(*gather_on("cuda", with_torch), LD_DEBUG="libs").stdout
    started = "\n".join(re.findall(r"calling init: (.*)", started))
    for loaded in (maps, started):
        paths = set(re.findall(r"/\S*lib(?:cudart|nccl)\.so\S*", loaded))
        assert len(paths) == 2
        assert all(path.startswith(f"{packages_of(KIT_PYTHON.parent)}/nvidia/") for path in paths)


def test_libdevice_comes_from_triton_or_is_asked_for(with_torch, on_python312, tmp_path):
    (tmp_path / "exp.mlir").write_text(EXPONENTIAL)
    flags = [tmp_path / "exp.mlir", "--backend=cuda", "--ranks=2", "--emit-object=exp.o"]
    run(with_torch / "shard-run", *flags, CUDA_HOME=str(tmp_path))
    said = refusal(on_python312 / "shard-run", *flags, CUDA_HOME=str(tmp_path))
    assert "libdevice cannot be read" in said
    assert "nvidia-nvvm" in said


# Each of the others has an MLIR and an LLVM of its own, and here they are visible to all.
NEIGHBOURS = """
import jax, torch, triton
from triton._C.libtriton import ir, llvm
llvm.init_targets()
ir.load_dialects(ir.context())
assert jax.jit(lambda x: x[::-1] * 2)(jax.numpy.arange(3)).tolist() == [4, 2, 0]
assert torch.eye(2).mm(torch.ones(2, 2)).sum() == 4
"""


@pytest.mark.parametrize(
    "parts", [(GATHER, NEIGHBOURS, GATHER), (NEIGHBOURS, GATHER, NEIGHBOURS)], ids=["first", "last"]
)
def test_it_shares_a_process_with_pytorch_triton_and_jax(with_torch, parts):
    visibly = "import os, sys; sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)"
    run(with_torch / "python", "-c", "\n".join([visibly, *parts]), JAX_PLATFORMS="cpu")


def test_the_readmes_lookup_runs_under_torchrun(with_torch, tmp_path):
    example = re.search(r"```python\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "lookup.py").write_text(
        example + (CHECKOUT / "test/Python/readme_check.py").read_text()
    )
    torchrun = [with_torch / "python", "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    said = run(*torchrun, tmp_path / "lookup.py", GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="")
    assert said.count("checked") == 2

"""`cmake --install`, and users' projects that are built against it after it has been moved."""

import re
import sys
from pathlib import Path

import pytest
from commands import CHECKOUT, TOOLS, refusal, run


@pytest.fixture(scope="module")
def prefix(build: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", build, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved here")


def configure(project: str, prefix: Path, folder: Path, *settings: str) -> list[str | Path]:
    source = Path(__file__).parent / project
    paths = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCHECKOUT={CHECKOUT}"]
    return ["cmake", "-GNinja", "-S", source, "-B", folder, *paths, *settings]


def test_only_public_headers_are_installed(prefix: Path, backends: set[str]) -> None:
    public = {"Compile.h", "Executable.h", "Span.h", "Status.h", "World.h", "C/ShardRoute.h"}
    public |= {f"{folder}{backend}.h" for backend in backends for folder in ("", "C/")}
    folder = prefix / "include/shardroute"
    assert {str(path.relative_to(folder)) for path in folder.rglob("*.*")} == public


def test_nothing_refers_to_the_checkout(prefix: Path, build: Path) -> None:
    texts = [path.read_text() for path in prefix.rglob("*.cmake")]
    texts += [run("readelf", "--dynamic", prefix / "bin" / tool) for tool in TOOLS]
    assert not [text for text in texts if str(CHECKOUT) in text or str(build) in text]


def test_the_tools_run(prefix: Path) -> None:
    for tool in TOOLS:
        run(prefix / "bin" / tool, "--version")
    example = CHECKOUT / "examples/mesh_gather/corners.py"
    assert "numpy agrees" in run(sys.executable, example, prefix / "bin/shard-run")


def test_the_runtime_needs_no_mlir_mpi_or_cuda(prefix: Path, tmp_path: Path) -> None:
    run(*configure("InC", prefix, tmp_path), CC="gcc")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "ahead-of-time") == "12 10\n"
    assert not re.search("MLIR|MPI_|CUDAToolkit", (tmp_path / "CMakeCache.txt").read_text())
    assert not re.search("MLIR|LLVM|libmpi|libcuda", run("ldd", tmp_path / "ahead-of-time"))


def test_c_has_every_component(prefix: Path, tmp_path: Path, backends: set[str]) -> None:
    components = ";".join(["JIT", *backends])
    run(*configure("InC", prefix, tmp_path, f"-DCOMPONENTS={components}"), CC="clang-22")
    run("cmake", "--build", tmp_path, "--target", "just-in-time")
    run(tmp_path / "just-in-time")


def test_the_examples_build_with_gcc(
    prefix: Path, tmp_path: Path, backends: set[str], mpirun: list[str]
) -> None:
    run(*configure("InCxx", prefix, tmp_path), CXX="g++")
    run("cmake", "--build", tmp_path)
    run(tmp_path / "train", CHECKOUT / "examples/graph_network/network.mlir")
    if "MPI" in backends:
        assert run(*mpirun, "2", tmp_path / "neighbours").count(" 0 wrong") == 2
    if "CUDAOverMPI" in backends:
        run(*mpirun, "1", tmp_path / "no-gpus", CUDA_VISIBLE_DEVICES="-1")


@pytest.mark.parametrize(
    ("component", "hiding", "advice"),
    [
        ("Runtime", "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY", "install libdlpack-dev"),
        ("JIT", "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY", "install libmlir-22"),
        ("MPI", "CMAKE_DISABLE_FIND_PACKAGE_MPI=ON", "install libopenmpi-dev"),
        ("CUDA", "CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON", "install cuda-toolkit-"),
        ("Metal", "CMAKE_BUILD_TYPE=Debug", "has only Runtime, JIT"),
    ],
)
def test_what_is_missing_is_named(
    prefix: Path, tmp_path: Path, backends: set[str], component: str, hiding: str, advice: str
) -> None:
    if component in {"MPI", "CUDA"} - backends:
        advice = "has only"
    settings = [f"-DCOMPONENTS={component}", f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", f"-D{hiding}"]
    said = refusal(*configure("InC", prefix, tmp_path, *settings))
    assert f"ShardRoute::{component}: " in said
    assert advice in said


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ("CMAKE_CXX_COMPILER=g++", "install clang-22"),
        ("CMAKE_DISABLE_FIND_PACKAGE_MLIR=ON", "libmlir-22-dev"),
    ],
)
def test_a_build_that_cannot_go_on_names_the_packages(
    tmp_path: Path, setting: str, advice: str
) -> None:
    settings = ["-DSHARDROUTE_CUDA=OFF", "-DSHARDROUTE_MPI=OFF", f"-D{setting}"]
    assert advice in refusal("cmake", "-GNinja", "-S", CHECKOUT, "-B", tmp_path, *settings)

"""`pip install` of a wheel and of a git URL, each into a fresh environment."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
import reuse
from commands import CHECKOUT, TOOLS, refusal, run

GATHER = f"""
import numpy as np, shardroute
program = shardroute.Program.load({str(CHECKOUT / "examples/gather.mlir")!r})
table, index = np.arange(20, dtype=np.float32).reshape(5, 4), np.array([4, 0, 4])
(rows,) = shardroute.run(program, table, index, ranks=2)
assert (rows == table[index]).all()
"""


@pytest.fixture(scope="module", autouse=True)
def outside_the_checkout(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("home"))
        for name in ("CC", "CXX", "LD_LIBRARY_PATH", "PYTHONPATH"):
            patch.delenv(name, raising=False)
        yield


def make_environment(folder: Path) -> Path:
    run(sys.executable, "-m", "venv", folder / "venv")
    return folder / "venv/bin"


def build_with_pip(build: Path, scripts: Path, *arguments: str | Path, settings: str = "") -> None:
    index = scripts.parent / "objects.json"
    reuse.write_index(build, index)
    run(
        scripts / "pip",
        *arguments,
        CMAKE_ARGS=f"-DCCACHE={reuse.__file__} -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON {settings}",
        PIP_CONSTRAINT=str(CHECKOUT / "scripts/build-requirements.txt"),
        REUSE_INDEX=str(index),
    )
    if (log := index.with_suffix(".compiled")).exists():
        print(f"Not in {build}, and so compiled:\n{log.read_text()}")


@pytest.fixture(scope="module")
def from_wheel(build: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The scripts of an environment that has a wheel with every backend of this machine."""
    folder = tmp_path_factory.mktemp("wheel")
    scripts = make_environment(folder)
    build_with_pip(build, scripts, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    run(scripts / "pip", "install", "--no-compile", *folder.glob("*.whl"))
    return scripts


@pytest.fixture(scope="module")
def from_git(build: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The same for a commit of the working tree, built where neither MPI nor CUDA is found."""
    folder = tmp_path_factory.mktemp("git")
    repository = folder / "repository"
    run("git", "init", repository)
    git = ["git", f"--git-dir={repository}/.git", f"--work-tree={CHECKOUT}"]
    run(*git, "add", "--all")
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, *author, "commit", "--no-gpg-sign", "--message=Copy the working tree")
    scripts = make_environment(folder)
    settings = "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"
    build_with_pip(build, scripts, "install", f"git+{repository.as_uri()}", settings=settings)
    return scripts


@pytest.fixture(params=["from_wheel", "from_git"])
def scripts(request: pytest.FixtureRequest) -> Path:
    return Path(request.getfixturevalue(request.param))


def package_of(scripts: Path) -> Path:
    return next(scripts.parent.glob("lib/python*/site-packages/shardroute"))


def binaries_of(scripts: Path) -> list[Path]:
    return [*package_of(scripts).glob("*.so"), *package_of(scripts).glob("bin/*")]


@contextmanager
def lacking(scripts: Path, library: str) -> Iterator[str]:
    """Makes the package ask for a file that no machine has in place of lib<library>.so.*."""
    pattern = rb"(?<=\0)lib%s\.so[.\d]+(?=\0)" % library.encode()
    originals = {path: path.read_bytes() for path in binaries_of(scripts)}
    name = next(found[0] for data in originals.values() if (found := re.search(pattern, data)))
    absent = name[:-1] + b"9"
    for path, data in originals.items():
        path.write_bytes(data.replace(name, absent))
    try:
        yield absent.decode()
    finally:
        for path, data in originals.items():
            path.write_bytes(data)


def run_example(scripts: Path) -> None:
    tool = shutil.which("shard-run", path=scripts)
    assert tool
    example = CHECKOUT / "examples/mesh_gather/corners.py"
    assert "numpy agrees" in run(scripts / "python", example, tool)


def gather_on(backend: str, scripts: Path) -> list[str | Path]:
    run(
        scripts / "python",
        "-c",
        "import numpy as np; np.save('t', np.eye(4, dtype='f')); np.save('i', [3, 0])",
    )
    flags = ["--backend", backend, "--input=t.npy", "--input=i.npy", "--output=o.npy", "--check"]
    return [scripts / "shard-run", CHECKOUT / "examples/gather.mlir", *flags]


def test_the_module_gathers(scripts: Path) -> None:
    run(scripts / "python", "-c", GATHER)


def test_the_mesh_example_runs(scripts: Path) -> None:
    run_example(scripts)


def test_all_have_one_version(scripts: Path) -> None:
    ask = "import importlib.metadata as m; print(m.version('shardroute'))"
    version = run(scripts / "python", "-c", ask)
    assert run(scripts / "python", "-c", "import shardroute as s; print(s.__version__)") == version
    assert run(scripts / "shard-run", "--version").startswith(f"shard-run {version}")


def test_the_tools_start(scripts: Path) -> None:
    for tool in TOOLS:
        assert tool in run(scripts / tool, "--help")


def test_the_package_is_typed_and_stands_alone(scripts: Path) -> None:
    assert {"py.typed", "_core.pyi"} <= set(os.listdir(package_of(scripts)))
    assert (package_of(scripts) / "torch/__init__.py").exists()
    for binary in binaries_of(scripts):
        assert str(CHECKOUT) not in run("readelf", "--dynamic", binary)


def test_the_wheel_has_the_backends(
    from_wheel: Path, backends: set[str], mpirun: list[str]
) -> None:
    for backend in backends & {"MPI", "CUDA"}:
        run(from_wheel / "python", "-c", f"import shardroute._{backend.lower()}")
    if "MPI" in backends:
        run(*mpirun, "2", *gather_on("mpi", from_wheel))


def test_a_backend_that_was_not_built_is_explained(from_git: Path) -> None:
    said = refusal(from_git / "python", "-c", "import shardroute as s; s._libraries.load('_mpi')")
    assert "has no MPI backend. On Debian, install libopenmpi-dev" in said
    assert "this build has only threads" in refusal(*gather_on("mpi", from_git))


@pytest.mark.parametrize(("library", "package"), [("MLIR", "libmlir-22"), ("LLVM", "libllvm22")])
def test_a_missing_library_is_named(from_wheel: Path, library: str, package: str) -> None:
    with lacking(from_wheel, library) as file:
        advice = (
            f"needs the system library {file}, which was not found. On Debian, install {package}"
        )
        assert f"shardroute {advice}" in refusal(from_wheel / "python", "-c", "import shardroute")
        for tool in TOOLS:
            assert refusal(from_wheel / tool, "--version").startswith(f"{tool}: {advice}")


@pytest.mark.parametrize(
    ("backend", "library", "package"),
    [
        ("MPI", "mpi", "libopenmpi3"),
        ("CUDA", "cudart", "cuda-cudart-"),
        ("CUDA", "nccl", "libnccl"),
    ],
)
def test_only_a_backend_needs_its_libraries(
    from_wheel: Path, backends: set[str], backend: str, library: str, package: str
) -> None:
    if backend not in backends:
        pytest.skip(f"this build has no {backend}")
    load = f"import shardroute as s; s._libraries.load('_{backend.lower()}')"
    with lacking(from_wheel, library) as file:
        run(from_wheel / "python", "-c", GATHER)
        run(*gather_on("threads", from_wheel))
        advice = f"{file}, which was not found. On Debian, install {package}"
        assert advice in refusal(from_wheel / "python", "-c", load)
        assert advice in refusal(*gather_on(backend.lower(), from_wheel))

"""Fresh virtual environments outside the checkout. A fixture gives the folder of their scripts."""

import sys
from pathlib import Path

import pytest
from commands import CHECKOUT, run

PYTHON_312 = CHECKOUT / ".venv-python312/bin/python3.12"
KIT_PYTHON = CHECKOUT / ".venv-kit/bin/python"
"""Python 3.12 with PyTorch for CUDA 13, its Triton and NVIDIA packages, and JAX."""

GATHER = f"""
import numpy as np, shardroute
program = shardroute.Program.load({str(CHECKOUT / "examples/gather.mlir")!r})
table, index = np.arange(20, dtype=np.float32).reshape(5, 4), np.array([4, 0, 4])
(rows,) = shardroute.run(program, table, index, ranks=2)
assert (rows == table[index]).all()
"""


def wheel_for(tag):
    (wheel,) = CHECKOUT.glob(f"dist/shardroute-*-{tag}-*.whl")
    return wheel


def packages_of(scripts):
    return next(scripts.parent.glob("lib/python*/site-packages"))


def binaries_of(scripts):
    package = packages_of(scripts) / "shardroute"
    return [*package.glob("*.so"), *package.glob("bin/*")]


def gather_on(backend, scripts):
    """The command, whose inputs are then in the working folder."""
    save = "import numpy as np; np.save('t', np.eye(4, dtype='f')); np.save('i', [3, 0])"
    run(scripts / "python", "-c", save)
    flags = ["--backend", backend, "--input=t.npy", "--input=i.npy", "--output=o.npy", "--check"]
    return [scripts / "shard-run", CHECKOUT / "examples/gather.mlir", *flags]


def _make(folder, python=sys.executable):
    run(python, "-m", "venv", folder / "venv")
    return folder / "venv/bin"


def _install(scripts, *arguments):
    # Without a path, nothing could be compiled.
    run(scripts / "pip", "install", "--no-compile", *arguments, PATH="")
    return scripts


@pytest.fixture(scope="session")
def on_python311(tmp_path_factory):
    return _install(_make(tmp_path_factory.mktemp("cp311")), wheel_for("cp311-cp311"))


@pytest.fixture(scope="session")
def on_python312(tmp_path_factory):
    return _install(_make(tmp_path_factory.mktemp("abi3"), PYTHON_312), wheel_for("cp312-abi3"))


@pytest.fixture(scope="session")
def with_torch(tmp_path_factory):
    """Its other packages lie elsewhere, so the wheel's run paths do not lead to them."""
    scripts = _make(tmp_path_factory.mktemp("torch"), KIT_PYTHON)
    (packages_of(scripts) / "others.pth").write_text(str(packages_of(KIT_PYTHON.parent)))
    return _install(scripts, "--no-deps", wheel_for("cp312-abi3"))


@pytest.fixture(scope="session")
def from_git(build: Path, tmp_path_factory):
    """With a commit of the working tree, built where neither MPI nor CUDA is found."""
    folder = tmp_path_factory.mktemp("git")
    repository = folder / "repository"
    run("git", "init", repository)
    git = ["git", f"--git-dir={repository}/.git", f"--work-tree={CHECKOUT}"]
    run(*git, "add", "--all")
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, *author, "commit", "--no-gpg-sign", "--message=Copy the working tree")
    scripts = _make(folder)
    pip = [CHECKOUT / "scripts/reuse_objects.py", "--build", build, scripts / "pip"]
    settings = "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"
    print(run(*pip, "install", "--quiet", f"git+{repository.as_uri()}", CMAKE_ARGS=settings))
    return scripts

"""Imports the compiled modules, and says what to install if a system library is missing."""

import importlib
import re
from types import ModuleType

# From a pattern for a library's file name to the Debian package that has it.
_PACKAGES = {
    r"libMLIR\w*\.so\.(\d+)": r"libmlir-\1",
    r"libLLVM\.so\.(\d+)": r"libllvm\1",
    r"lib(mpi|mpi_cxx|open-pal|open-rte)\.so": "libopenmpi3",
    r"libmpich(cxx)?\.so\.(\d+)": r"libmpich\2",
    r"libcudart\.so\.(\d+)": r"cuda-cudart-\1-* from NVIDIA's repository",
    r"libnccl\.so\.(\d+)": r"libnccl\1 from NVIDIA's repository",
}

_BACKENDS = {
    "_mpi": ("MPI", "libopenmpi-dev"),
    "_cuda": ("CUDA", "cuda-toolkit and libnccl-dev from NVIDIA's repository"),
}


def explain(library: str) -> str:
    """What to tell a user whose loader cannot find the file `library`."""
    advice = f"`apt-file search {library}` names its package"
    for pattern, package in _PACKAGES.items():
        if match := re.match(pattern, library):
            advice = f"install {match.expand(package)}"
    return (
        f"needs the system library {library}, which was not found. On Debian, {advice}; "
        "or add its folder to LD_LIBRARY_PATH."
    )


def load(name: str) -> ModuleType:
    """The compiled module `shardroute.<name>`, or an ImportError that says what to install."""
    module = f"shardroute.{name}"
    backend, packages = _BACKENDS.get(name, ("", ""))
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if missing := re.match(r"(lib[^/:]+): cannot open shared object file", str(error)):
            user = f"shardroute's {backend} backend" if backend else "shardroute"
            message = f"{user} {explain(missing[1])}"
        elif not isinstance(error, ModuleNotFoundError) or error.name != module:
            raise
        elif backend:
            message = (
                f"this build of shardroute has no {backend} backend. On Debian, install "
                f"{packages}; then reinstall shardroute with pip's --no-cache-dir."
            )
        else:
            message = (
                "shardroute has no compiled module for this Python. If these are its sources, "
                "install them with pip, and import the package from there."
            )
        raise ImportError(message, name=module) from None

"""Finds the libraries that the backends need, and says what to install if one is missing.

The commands use this file without the package, so it imports nothing from there.
"""

import ctypes
import importlib
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType

# From a pattern for a library's file name to how it is installed.
_ADVICE = {
    r"lib(mpi|open-pal|open-rte)\.so": "On Debian, install libopenmpi3",
    r"libmpich\.so\.(\d+)": r"On Debian, install libmpich\1",
    r"libcudart\.so\.(\d+)": (
        r"Run `pip install 'nvidia-cuda-runtime==\1.*'`, or install the system's cuda-cudart-\1-*"
    ),
    r"libcudart\.so\.12": (
        "Run `pip install nvidia-cuda-runtime-cu12`, or install the system's cuda-cudart-12-*"
    ),
    r"libnccl\.so": (
        "PyTorch for CUDA brings it. Without PyTorch, run "
        "`pip install --upgrade nvidia-nccl-cu13`, or install the system's libnccl2"
    ),
}

# From the start of a function's name to its library.
_OWNERS = {"nccl": "libnccl.so.2", "cuda": "libcudart.so.13", "MPI_": "libmpi.so.40"}

_BACKENDS = {
    "_mpi": ("MPI", "libopenmpi-dev"),
    "_cuda": ("CUDA", "cuda-toolkit and libnccl-dev from NVIDIA's repository"),
}


def package_folders() -> list[Path]:
    """Where packages may be installed. The working folder is no such place."""
    return [Path(entry) for entry in sys.path if os.path.isabs(entry)]


def nvidia_folders() -> list[Path]:
    """Those of the user's `nvidia-*` packages with CUDA's runtime or NCCL, which come first."""
    patterns = ("nvidia/cu[0-9][0-9]/lib", "nvidia/cuda_runtime/lib", "nvidia/nccl/lib")
    return [found for root in package_folders() for each in patterns for found in root.glob(each)]


def find_off_path(library: str) -> Path | None:
    """For a library that the loader has not found: this environment's, or a CUDA toolkit's."""
    toolkits = [os.environ.get("CUDA_HOME") or "/usr/local/cuda", "/usr/local/cuda"]
    folders = [Path(root, lib) for root in (sys.prefix, *toolkits) for lib in ("lib", "lib64")]
    return _first(library, folders)


def explain(library: str, trouble: str = "was not found") -> str:
    """What to tell a user who lacks the file `library`."""
    advice = f"`apt-file search {library}` names its package"
    for pattern, template in _ADVICE.items():
        if match := re.match(pattern, library):
            advice = match.expand(template)
    return (
        f"needs the library {library}, which {trouble}. {advice}; "
        "or add its folder to LD_LIBRARY_PATH."
    )


def explain_undefined(complaint: str) -> str | None:
    """The same, if the loader's complaint is of a function that a backend's library should have."""
    lacked = re.search(rf"undefined symbol: (({'|'.join(_OWNERS)})\w+)", complaint)
    return explain(_OWNERS[lacked[2]], f"is too old to have {lacked[1]}") if lacked else None


def load(name: str) -> ModuleType:
    """The compiled module `shardroute.<name>`, or an ImportError that says what to install."""
    module = f"shardroute.{name}"
    if name == "_cuda" and module not in sys.modules:
        _prefer_nvidia_packages()
    try:
        return _import(module)
    except ImportError as error:
        if message := _explain_failure(name, error):
            raise ImportError(message, name=module) from None
        raise


def _first(library: str, folders: Iterable[Path]) -> Path | None:
    return next((path for folder in folders if (path := folder / library).exists()), None)


def _prefer_nvidia_packages() -> None:
    """The loader takes a library that is loaded already for any other of its name."""
    for folder in nvidia_folders():
        for path in (*folder.glob("libcudart.so.*"), *folder.glob("libnccl.so.*")):
            try:
                ctypes.CDLL(path.name, os.RTLD_NOLOAD)
            except OSError:
                # If it is needed, the import says what is wrong.
                with suppress(OSError):
                    ctypes.CDLL(str(path))


def _missing_library(error: ImportError) -> str | None:
    missing = re.match(r"(lib[^/:]+): cannot open shared object file", str(error))
    return missing and missing[1]


def _import(module: str, tried: tuple[str, ...] = ()) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        library = _missing_library(error)
        if not library or library in tried or not (path := find_off_path(library)):
            raise
    with suppress(OSError):
        ctypes.CDLL(str(path))
    return _import(module, (*tried, library))


def _explain_failure(name: str, error: ImportError) -> str | None:
    backend, packages = _BACKENDS.get(name, ("", ""))
    user = f"shardroute's {backend} backend" if backend else "shardroute"
    if library := _missing_library(error):
        return f"{user} {explain(library)}"
    if too_old := explain_undefined(str(error)):
        return f"{user} {too_old}"
    if not isinstance(error, ModuleNotFoundError) or error.name != f"shardroute.{name}":
        return None
    if backend:
        return (
            f"this build of shardroute has no {backend} backend. On Debian, install "
            f"{packages}; then reinstall shardroute with pip's --no-cache-dir."
        )
    return (
        "shardroute has no compiled module for this Python. If these are its sources, "
        "install them with pip, and import the package from there."
    )

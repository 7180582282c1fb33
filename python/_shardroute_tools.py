"""The commands that pip installs. Each finds the libraries of its tool, and then becomes it.

This stands outside the package, since importing that would load MLIR and numpy for nothing.
"""

import importlib.util
import os
import re
import runpy
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

# As in tools/shard-run/Backends/Backend.cpp.
_LAUNCHER_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")


def _find(*names: str) -> Path | None:
    """The first of the named files that the package has. An editable one has several folders."""
    package = importlib.util.find_spec("shardroute")
    folders = (package and package.submodule_search_locations) or []
    paths = (Path(folder, name) for name in names for folder in folders)
    return next(filter(Path.exists, paths), None)


def _loaders_report(tool: Path, variables: dict[str, str]) -> str:
    """That of `ldd -r`, on the tool's libraries and the functions that they lack. Nothing runs."""
    variables = variables | {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"}
    done = subprocess.run([tool], env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    return os.fsdecode(done.stdout + done.stderr)


def environment_for(tool: Path) -> dict[str, str]:
    """The variables with which a program finds its libraries, or an OSError that says why not."""
    libraries = runpy.run_path(str(_find("_libraries.py")))
    variables = dict(os.environ)
    variables["_SHARDROUTE_PACKAGE_PATH"] = ":".join(map(str, libraries["package_folders"]()))

    def search(*folders: object) -> None:
        variables["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in folders if folder)

    search(*libraries["nvidia_folders"](), variables.get("LD_LIBRARY_PATH"))
    report = _loaders_report(tool, variables)
    for library in re.findall(r"(\S+) => not found", report):
        if not (path := libraries["find_off_path"](library)):
            raise OSError(libraries["explain"](library))
        search(variables["LD_LIBRARY_PATH"], path.parent)
    if "=> not found" in report:
        report = _loaders_report(tool, variables)
    if too_old := libraries["explain_undefined"](report):
        raise OSError(too_old)
    return variables


def _become(command: str, *tools: str) -> NoReturn:
    """Replaces this process with the first of the tools that was built."""
    if not (tool := _find(*(f"bin/{name}" for name in tools))):
        sys.exit(f"{command}: the package lacks this tool; reinstall shardroute")
    try:
        variables = environment_for(tool)
    except OSError as error:
        sys.exit(f"{command}: {error}")
    # Python ignores these, and the tool would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execve(tool, [command, *sys.argv[1:]], variables)


def _wanted_backend(arguments: list[str]) -> str:
    words = [word for argument in arguments for word in argument.split("=", 1)]
    if {"--emit-object", "--help", "--version"} & set(words):
        return "threads"  # These serve any backend, and run nothing.
    return dict(pairwise(words)).get("--backend", "threads")


def shard_run() -> NoReturn:
    backend = _wanted_backend(sys.argv[1:])
    variants = [backend] if backend in ("cuda", "mpi") else []
    if backend == "cuda" and any(name in os.environ for name in _LAUNCHER_VARIABLES):
        variants.insert(0, "cuda-mpi")
    # If the backend was not built, the last one says so.
    _become("shard-run", *(f"shard-run-{variant}" for variant in (*variants, "threads")))


def shard_opt() -> NoReturn:
    _become("shard-opt", "shard-opt")


def shard_lsp_server() -> NoReturn:
    _become("shard-lsp-server", "shard-lsp-server")

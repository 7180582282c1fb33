"""The commands that pip installs. Each checks that its tool can be loaded, and then becomes it.

This stands outside the package, since importing that would load MLIR and numpy for nothing, and
would end in a traceback if a library is missing.
"""

import importlib.util
import os
import runpy
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

# The wheel has a shard-run for each of these that was built, which has the later ones too.
_BACKENDS = ["cuda", "mpi", "threads"]


def _find(*names: str) -> list[Path]:
    """Those of the named files that the package has. An editable one has several folders."""
    package = importlib.util.find_spec("shardroute")
    folders = (package and package.submodule_search_locations) or []
    return [path for name in names for folder in folders if (path := Path(folder, name)).exists()]


def _missing_library(tool: Path) -> str | None:
    # With this variable, the loader lists the tool's libraries as for ldd, and runs nothing.
    variables = os.environ | {"LD_TRACE_LOADED_OBJECTS": "1"}
    listing = subprocess.run([tool], env=variables, stdin=subprocess.DEVNULL, capture_output=True)
    lines = os.fsdecode(listing.stdout).splitlines()
    return next((line.split()[0] for line in lines if line.endswith("=> not found")), None)


def _become(command: str, tools: list[Path]) -> NoReturn:
    """Replaces this process with the first of the tools that can be loaded."""
    for tool in tools:
        if not (library := _missing_library(tool)):
            # Python ignores these, and the tool would inherit that.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            os.execv(tool, [command, *sys.argv[1:]])
    if not tools:
        sys.exit(f"{command}: the package lacks this tool; reinstall shardroute")
    explain = runpy.run_path(str(_find("_libraries.py")[0]))["explain"]
    sys.exit(f"{command}: {explain(library)}")


def _wanted_backend(arguments: list[str]) -> str:
    words = [word for argument in arguments for word in argument.split("=", 1)]
    if "--emit-object" in words:
        return "threads"  # It compiles for any backend, and runs nothing.
    return dict(pairwise(words)).get("--backend", "threads")


def shard_run() -> NoReturn:
    tools = _find(*(f"bin/shard-run-{backend}" for backend in _BACKENDS))
    names = [tool.name for tool in tools]
    wanted = f"shard-run-{_wanted_backend(sys.argv[1:])}"
    # If the backend was not built, any of them will say so.
    _become("shard-run", tools[: names.index(wanted) + 1] if wanted in names else tools)


def shard_opt() -> NoReturn:
    _become("shard-opt", _find("bin/shard-opt"))


def shard_lsp_server() -> NoReturn:
    _become("shard-lsp-server", _find("bin/shard-lsp-server"))

#!/usr/bin/python3 -IS
"""A compiler launcher that takes objects from a finished build, which spares pip a long compile.

An object is taken if its command is the same, apart from warnings as errors, precompiled headers
and where the two trees lie, and if every file that it was made from has the same bytes in both.
Anything else is compiled. ccache cannot do this, since a precompiled header holds its tree's paths.

usage: reuse_objects.py --build BUILD_DIR PIP ARGUMENT...     runs pip with this launcher
       REUSE_INDEX=FILE reuse_objects.py COMPILER ARGUMENT...
"""

import filecmp
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


class Tree:
    """The folders of a build, so that its paths can be compared with another's."""

    def __init__(self, roots: dict[str, str]) -> None:
        self.roots = roots

    @classmethod
    def of(cls, build: Path) -> "Tree":
        cache = dict(re.findall(r"^(\w+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M))
        # The first two may lie within the last.
        return cls(
            {
                "<build>": cache["CMAKE_CACHEFILE_DIR"],
                "<nanobind>": os.path.dirname(cache["nanobind_DIR"]),
                "<source>": cache["CMAKE_HOME_DIRECTORY"],
            }
        )

    def generalize(self, text: str) -> str:
        for name, root in self.roots.items():
            text = text.replace(root, name)
        return text

    def locate(self, path: str) -> str:
        name, rest = path.split("/", 1)
        return f"{self.roots[name]}/{rest}"

    def key(self, command: list[str]) -> str:
        words = [
            word
            for previous, word in zip(["", *command], command, strict=False)
            if previous not in ("-o", "-MT", "-MF")
            and not re.fullmatch("-M[DTF]|-Werror|--Werror=.*", word)
        ]
        precompiled = r" -Winvalid-pch| -Xclang -include(-pch)? -Xclang \S+"
        return self.generalize(re.sub(precompiled, "", shlex.join(words)))


def output_of(command: list[str]) -> str:
    return command[command.index("-o") + 1]


def write_index(build: Path, index: Path) -> None:
    """Records each object of the build, with its command and its inputs other than the system's."""
    tree = Tree.of(build)
    inputs = {}
    log = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    for record in log.strip().split("\n\n"):
        head, *paths = record.splitlines()
        general = (tree.generalize(os.path.normpath(build / path.strip())) for path in paths)
        inputs[head.split(": ")[0]] = [p for p in general if p[0] == "<" and "cmake_pch" not in p]
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        command = shlex.split(entry["command"])
        if inputs.get(name := output_of(command)) and (build / name).exists():
            objects[tree.key(command)] = str(build / name), inputs[name]
    index.write_text(json.dumps({"roots": tree.roots, "objects": objects}))


def find_object(index: Path, command: list[str]) -> str | None:
    recorded = json.loads(index.read_text())
    old, new = Tree(recorded["roots"]), Tree.of(Path.cwd())
    if new.key(command) not in recorded["objects"]:
        return None
    made, inputs = recorded["objects"][new.key(command)]
    for path in inputs:
        was, now = old.locate(path), new.locate(path)
        if not (os.path.exists(was) and os.path.exists(now) and filecmp.cmp(was, now)):
            return None
        if os.path.getmtime(was) > os.path.getmtime(made):
            return None
    return str(made)


def run_pip(build: str, *command: str) -> int:
    script = Path(__file__).resolve()
    settings = [f"-DCCACHE={script}", "-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON"]
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder, "objects.json")
        write_index(Path(build).resolve(), index)
        variables = {
            "CMAKE_ARGS": f"{shlex.join(settings)} {os.environ.get('CMAKE_ARGS', '')}",
            "PIP_CONSTRAINT": script.with_name("build-requirements.txt").as_uri(),
            "PIP_BUILD_CONSTRAINT": script.with_name("build-requirements.txt").as_uri(),
            "REUSE_INDEX": str(index),
        }
        status = subprocess.call(command, env=os.environ | variables)
        if (log := index.with_suffix(".compiled")).exists():
            print(f"Compiled {len(log.read_text().splitlines())} objects that {build} lacks.")
    return status


def launch_compiler(*arguments: str) -> None:
    command, index = list(arguments), Path(os.environ["REUSE_INDEX"])
    if made := find_object(index, command):
        shutil.copy2(made, output_of(command))
        return
    with index.with_suffix(".compiled").open("a") as log:
        print(output_of(command), file=log)
    os.execv(command[0], command)


if __name__ == "__main__":
    if sys.argv[1] == "--build":
        sys.exit(run_pip(*sys.argv[2:]))
    launch_compiler(*sys.argv[1:])

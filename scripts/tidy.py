"""Runs clang-tidy on the given sources, once each, in parallel.

usage: tidy.py BUILD_DIR SOURCE...
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def write_database(build: Path, folder: Path) -> set[Path]:
    """Writes one clang command for each source, and returns the sources that have one."""
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "clang" in entry["command"].split()[0]:
            # The checks would walk all of the precompiled header, not just what the file includes.
            entry["command"] = re.sub(
                r"-Xclang -include(-pch)? -Xclang \S+cmake_pch\S+", "", entry["command"]
            )
            commands[Path(entry["file"])] = entry
    (folder / "compile_commands.json").write_text(json.dumps(list(commands.values())))
    return set(commands)


def main(build: str, *names: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        built = write_database(Path(build), Path(folder))

        def is_clean(source: Path) -> bool:
            if source.resolve() not in built:
                print(f"clang-tidy: skipped {source}, which this build does not compile")
                return True
            command = ["clang-tidy-22", "--quiet", "-p", folder, str(source)]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                print(done.stdout or done.stderr, flush=True)
            return done.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return 0 if all(list(pool.map(is_clean, map(Path, names)))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

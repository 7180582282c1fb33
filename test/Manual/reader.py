"""Follows a page as its reader would, in a folder that stands for the checkout."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys

from fragments import modules_of
from pages import ROOT, python_of, quotes, shows


class Reader:
    def __init__(self, folder, tools, mpirun):
        self.folder, self.tools, self.mpirun = folder, tools, mpirun
        self.lacking = set()
        """What this build would need for the examples that were left out."""
        self.modules = []
        (folder / "examples").symlink_to(ROOT / "examples")
        (folder / "build").symlink_to(tools.parent)
        (folder / "docs").mkdir()

    def run(self, script, given=""):
        """Its exit status, and all that it prints."""
        functions = f"""
            python3() {{ {shlex.quote(sys.executable)} -B "$@"; }}
            mpirun() {{ command {self.mpirun.removesuffix("-n")} "$@"; }}
        """
        done = subprocess.run(
            ["bash", "-ec", functions + script],
            cwd=self.folder,
            env=os.environ | {"PATH": f"{self.tools}:{os.environ['PATH']}"},
            input=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        return done.returncode, done.stdout

    def succeed(self, script, given=""):
        status, printed = self.run(script, given)
        assert status == 0, f"{script}\n{printed}"

    def has(self, name, present):
        if not present:
            self.lacking.add(name)
        return present

    def adapted(self, command):
        """The command as this build can run it, or nothing."""
        if command.startswith("mpirun") and not self.has("MPI", self.mpirun):
            return ""
        if "--backend cuda" not in command or "--emit-object" in command:
            return command
        if not self.has("the CUDA model", (self.tools / "shard-run-cuda-model").exists()):
            return ""
        return command.replace("shard-run", "shard-run-cuda-model", 1)

    def type(self, block, commands):
        script = [self.adapted(command) for command in commands]
        if not block.output:
            return self.succeed("\n".join(script))
        if not all(script):
            return
        status, printed = self.run("\n".join(script))
        shown = block.output.text
        matches = quotes if block.output.language == "mlir" else shows
        assert matches(shown, printed), f"{block} prints:\n{printed}"
        assert status == (1 if shown.startswith("shard-run:") else 0), f"{block} ends with {status}"

    def read_mlir(self, block):
        """A program is the file that the paragraph before it names last."""
        if "func.func" not in block.text:
            self.modules += modules_of(block.text)
            return
        self.modules.append(block.text)
        for name in re.findall(r"`(\S+\.mlir)`", block.lead)[-1:]:
            if (ROOT / name).exists():
                assert block.text == (ROOT / name).read_text(), f"{block} is not {name}"
            else:
                (self.folder / name).write_text(block.text)

    def verify_mlir(self):
        if self.modules:
            self.succeed("shard-opt --split-input-file", "\n// -----\n".join(self.modules))

    def run_python(self, page):
        if self.has("the Python package", importlib.util.find_spec("shardroute")):
            self.succeed("python3 -", python_of(page))

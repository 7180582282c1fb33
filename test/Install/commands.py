"""Runs commands as a user would, and shows their output if the outcome is not the one wanted."""

import os
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = ["shard-lsp-server", "shard-opt", "shard-run"]


def attempt(*command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run(*command: str | Path, **variables: str) -> str:
    done = attempt(*command, **variables)
    assert done.returncode == 0, done.stdout
    return done.stdout


def refusal(*command: str | Path, **variables: str) -> str:
    """What a command that must fail says, on one line, since CMake wraps its messages."""
    done = attempt(*command, **variables)
    assert done.returncode != 0, done.stdout
    return " ".join(done.stdout.split())

"""Starts the programs that are timed."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class BenchmarkError(Exception):
    """A contender failed or gave a wrong result."""


def mpirun(ranks: int) -> list[str]:
    """Shared memory for data, and loopback for the launcher's own traffic."""
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", str(ranks)]
    for parameter, value in {"pml": "ob1", "btl": "self,vader", "oob_tcp_if_include": "lo"}.items():
        command += ["--mca", parameter, value]
    return command


def output_of(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> str:
    words, variables = [str(word) for word in command], {**os.environ, **(environment or {})}
    try:
        done = subprocess.run(words, env=variables, capture_output=True, text=True, check=False)
    except OSError as error:
        raise BenchmarkError(f"cannot start {words[0]}: {error.strerror}") from error
    if done.returncode:
        raise BenchmarkError(
            f"exit status {done.returncode} from {shlex.join(words)}\n{done.stderr.rstrip()}"
        )
    return done.stdout

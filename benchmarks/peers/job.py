"""The command line of a peer that is written in Python."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from workloads import Array

# Some variants take a second a call. They get fewer calls, so as to end in about this time.
SECONDS_PER_VARIANT = 0.3
FEWEST_CALLS = 3


@dataclass(frozen=True)
class Job:
    folder: Path
    calls: int
    invariant: bool
    left_out: list[str]

    @staticmethod
    def from_arguments() -> "Job":
        folder, calls, kind, *left_out = sys.argv[1:]
        return Job(Path(folder), int(calls), kind == "invariant", left_out)

    def tensor(self, name: str) -> Array:
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    def wants(self, step: str, contender: str, variant: str) -> bool:
        return f"{step}/{contender}/{variant}" not in self.left_out

    def calls_at(self, seconds_per_call: float) -> int:
        return min(self.calls, max(FEWEST_CALLS, int(SECONDS_PER_VARIANT / seconds_per_call)))

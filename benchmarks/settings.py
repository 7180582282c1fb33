"""What the command line chooses for the parts."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    tool: Path
    workloads: list[str]
    rounds: int
    shrink: int
    plot: Path | None

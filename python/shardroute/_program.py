"""Programs that have been parsed."""

import os
from pathlib import Path

from shardroute import _core


class Program:
    """MLIR, as text or bytecode, parsed and verified. Any number of ranks may share one.

    `name` stands for it in messages. The entry is by default `main`, or the only public function.
    """

    def __init__(self, text: str | bytes, *, name: str = "program", entry: str = "") -> None:
        if not isinstance(text, str | bytes):
            raise TypeError(
                f"a program is str or bytes, but got {type(text).__name__}; "
                "Program.load reads a file"
            )
        # A file's name need not be UTF-8.
        name = name.encode(errors="backslashreplace").decode()
        self._native = _core.parse(text.encode() if isinstance(text, str) else text, name, entry)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, entry: str = "") -> "Program":
        return cls(Path(path).read_bytes(), name=os.fsdecode(path), entry=entry)

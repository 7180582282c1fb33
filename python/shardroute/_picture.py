"""Pictures of where tensors lie, and of what travels between ranks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shardroute import _core


class Picture:
    """Shows inline in a notebook. `draw`, `Executable.draw` and `World.draw_traffic` make one."""

    def __init__(self, svg: str | None) -> None:
        self._svg = svg

    @property
    def svg(self) -> str:
        """A document that needs nothing else."""
        if self._svg is None:
            raise ValueError("this picture is drawn when its `with` block ends without an error")
        return self._svg

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the SVG. Not collective, so one rank is enough."""
        Path(path).write_text(self.svg, encoding="ascii")

    def _repr_svg_(self) -> str:
        return self.svg


@contextmanager
def record(world: _core.World, placed: _core.Executable | None = None) -> Iterator[Picture]:
    """Collective. Draws the traffic of the block, below the placements of an executable."""
    picture, recording = Picture(None), _core.Recording(world)
    try:
        recording.start()
        yield picture
    finally:
        recording.stop()
    picture._svg = recording.draw(placed)

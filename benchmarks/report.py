"""Markdown on standard output, and progress on standard error."""

import sys
import time
from collections.abc import Iterable, Sequence

NOT_APPLICABLE = "-"
_START = time.monotonic()


def progress(text: str) -> None:
    print(f"[{time.monotonic() - _START:4.0f} s] {text}", file=sys.stderr, flush=True)


def paragraph(text: str) -> None:
    print(text, end="\n\n", flush=True)


def table(labels: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """`labels` and `figures` are the headings of the columns that align left and right."""
    lines = [f"| {' | '.join(cells)} |" for cells in ([*labels, *figures], *rows)]
    lines.insert(1, "|" + "---|" * len(labels) + "--:|" * len(figures))
    paragraph("\n".join(lines))


def microseconds(time: float) -> str:
    return f"{time:.1f}" if time < 100 else f"{time:,.0f}"


def ratio(value: float) -> str:
    return f"{value:.3f}" if value < 0.1 else f"{value:.2f}"

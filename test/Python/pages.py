"""The Python in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python_of(page):
    """All of a page's examples, as one script."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    return "\n".join(blocks)

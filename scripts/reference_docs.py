"""Copies the reference that the build generates from ODS into docs/, or checks that it is there.

usage: reference_docs.py BUILD_DIR [--check]
"""

import re
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"

# The page, its title, and its source under include/shardroute/.
PAGES = [
    ("dialect.md", "The `shard` dialect", "Dialect"),
    ("passes.md", "Passes", "Transforms"),
]


def tidy(generated: str) -> str:
    """Drops what only a developer of the dialect needs."""
    text = re.sub(r"<!--.*?-->|^\[TOC\]|^# .*", "", generated, flags=re.M)
    text = re.sub(r"^(Traits|Interfaces|Effects): .*", "", text, flags=re.M)
    text = re.sub(r"^#### (Attributes|Parameters):\n(?:\n|[<|].*\n)*", "", text, flags=re.M)
    text = re.sub(r"^## Enums\n.*", "", text, flags=re.M | re.S)
    text = re.sub(r" \(shardroute::\w+\)|[ \t]+$", "", text, flags=re.M)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def main(build: str, *flags: str) -> int:
    stale = []
    for name, title, folder in PAGES:
        body = tidy(Path(build, "include/shardroute", folder, name).read_text())
        source = f"include/shardroute/{folder}/*.td by scripts/reference_docs.py"
        page = f"<!-- Generated from {source}. -->\n\n# {title}\n\n{body}\n"
        if "--check" not in flags:
            (DOCS / name).write_text(page)
        elif (DOCS / name).read_text() != page:
            stale.append(name)
    for name in stale:
        print(f"docs/{name} is out of date; run: python3 scripts/reference_docs.py {build}")
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

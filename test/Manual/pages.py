"""The pages of the manual, and their fenced blocks."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted(
    str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
)
FENCED = re.compile(r"^( *)```(?P<language>\S*)\n(?P<text>.*?)^\1```\n", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    page: str
    line: int
    heading: str
    language: str
    text: str
    lead: str
    """The paragraph before it."""
    output: "Block | None" = None
    """A block that follows without a blank line shows what this one prints."""

    def __str__(self):
        return f"{self.page}:{self.line}"


def text_of(page):
    return (ROOT / page).read_text()


def prose_of(page):
    return FENCED.sub("", text_of(page))


def blocks_of(page):
    text, blocks, end = text_of(page), [], 0
    for found in FENCED.finditer(text):
        line, between = text.count("\n", 0, found.start()) + 1, text[end : found.start()]
        lead = between.strip().split("\n\n")[-1]
        heading = re.findall(r"^#+ (.*)", FENCED.sub("", text[: found.start()]), re.MULTILINE)[-1]
        block = Block(page, line, heading, found["language"], dedent(found["text"]), lead)
        if blocks and not between and blocks[-1].language == "sh" and not blocks[-1].output:
            blocks[-1].output = block
        else:
            blocks.append(block)
        end = found.end()
    return blocks


def python_of(page):
    """All of a page's examples, as one script."""
    return "\n".join(block.text for block in blocks_of(page) if block.language == "python")


def shows(shown, actual):
    """Whether the texts are equal but for white space, where ... in `shown` is any text."""
    first, *pieces = ("".join(piece.split()) for piece in shown.split("..."))
    rest = "".join(actual.split())
    if not pieces or not rest.startswith(first):
        return rest == first
    rest = rest.removeprefix(first)
    for piece in pieces[:-1]:
        if piece not in rest:
            return False
        rest = rest[rest.index(piece) + len(piece) :]
    return rest.endswith(pieces[-1])


def quotes(shown, actual):
    return shows(f"... {shown} ...", actual)

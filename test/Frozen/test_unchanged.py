"""The files in the releases' folders are as SHA256SUMS lists them, and that list only grows."""

import hashlib
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LISTED = set((HERE / "SHA256SUMS").read_text().splitlines())


def test_the_files_are_as_listed():
    found = {
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(HERE)}"
        for path in HERE.glob("[0-9]*/**/*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert not LISTED - found, "these frozen files were edited or removed; restore them"
    assert not found - LISTED, "these files are new; append these lines to SHA256SUMS"


@pytest.mark.skipif(not (HERE.parents[1] / ".git").exists(), reason="this tree has no history")
def test_no_line_has_left_the_list():
    log = ["git", "log", "--full-history", "-m", "--patch", "--no-color", "--format="]
    changes = subprocess.check_output([*log, "--", "SHA256SUMS"], cwd=HERE, text=True)
    ever = {line[1:] for line in changes.splitlines() if line[:1] == "+" and line[:3] != "+++"}
    assert not ever - LISTED, "earlier commits listed these; restore the lines and their files"

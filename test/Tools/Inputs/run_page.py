"""Runs each shell block of a page, and looks for the block after it, where ... is any text."""

import re
import subprocess
import sys
from pathlib import Path

sessions = re.findall(r"```sh\n(.*?)```\n```\w+\n(.*?)```", Path(sys.argv[1]).read_text(), re.S)
for commands, shown in sessions:
    script = commands.replace("python3", sys.executable)
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    pieces = [re.escape(" ".join(piece.split())) for piece in shown.split("...")]
    printed = done.stdout + done.stderr
    assert re.search(".*".join(pieces), " ".join(printed.split())), f"{commands}\n{printed}"
print(len(sessions), "sessions match")

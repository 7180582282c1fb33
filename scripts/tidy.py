"""Runs clang-tidy on the given sources, once each, in parallel.

usage: tidy.py BUILD_DIR SOURCE...

Most of its time goes into headers. So sources with the same flags are checked as one text, unless
one's private names occur in another. Whatever is found is looked for again in the single files, and
only that counts.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

CONFIGURATION = Path(__file__).resolve().parents[1] / ".clang-tidy"
LARGEST_BATCH = 20

PRIVATE_PART = re.compile(r"^namespace \{$.*?^\} // namespace$", re.MULTILINE | re.DOTALL)
DECLARED = re.compile(
    r"^(?:(?:struct|class|enum class|enum|using) (\w+)|(?!TEST|template)\w[^(=;{\n]*?(\w+) ?[(={])",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    text: str
    words: frozenset[str]
    private_names: frozenset[str]

    @staticmethod
    def read(path: Path, flags: tuple[str, ...]) -> "Source":
        text = path.read_text()
        code = re.sub(r'//.*|"(?:[^"\\\n]|\\.)*"', "", text)
        found = DECLARED.findall("\n".join(PRIVATE_PART.findall(text)))
        names = {"".join(each) for each in found} - {"namespace", "operator"}
        # After a dot or a scope, a word cannot mean another file's name.
        words = re.findall(r"(?<![\w.])(?<!::)(?<!->)\w+", code)
        return Source(path, flags, text, frozenset(words), frozenset(names | ({"main"} & {*words})))

    @cached_property
    def setting(self) -> object:
        directives = set(re.findall(r"^using namespace (.*);", self.text, re.MULTILINE)) - {"mlir"}
        return self.flags, self.path.suffix, directives

    def may_follow(self, batch: list["Source"]) -> bool:
        return (
            len(batch) < LARGEST_BATCH
            and self.setting == batch[0].setting
            and not any(earlier.private_names & self.words for earlier in batch)
        )


def flags_by_source(build: Path) -> dict[Path, tuple[str, ...]]:
    """Of one clang command for each source."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # Only MLIR's headers are worth their precompiled form. Without the others, a missing
        # include shows here, as it would for a compiler that gets none.
        spared = r"-Xclang -include(-pch)? -Xclang \S+/(Runtime|Test)Headers\.dir/\S+"
        command = re.sub(spared, "", entry["command"])
        compiler, *rest = shlex.split(command)
        if "clang" in compiler:
            flags[Path(entry["file"])] = tuple(rest[: rest.index("-o")])
    return flags


def batches_of(sources: Iterable[Source]) -> list[list[Source]]:
    batches: list[list[Source]] = []
    for source in sorted(sources, key=lambda source: len(source.private_names)):
        if batch := next(filter(source.may_follow, batches), None):
            batch.append(source)
        else:
            batches.append([source])
    return sorted(batches, key=len, reverse=True)


def findings(path: Path, flags: Iterable[str]) -> str:
    command = ["clang-tidy-22", "--quiet", f"--config-file={CONFIGURATION}", str(path), "--"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    return (done.stdout or done.stderr or f"{path}: clang-tidy failed\n") if done.returncode else ""


def joinable(text: str) -> str:
    """Excuses a file's first include of each header, which an earlier file may have too."""
    for line in set(re.findall(r"^#include .*\n", text, re.MULTILINE)):
        text = text.replace(line, f"{line[:-1]} // NOLINT(readability-duplicate-include)\n", 1)
    return text


def is_clean(batch: list[Source]) -> bool:
    first = batch[0]
    if len(batch) > 1:
        with tempfile.NamedTemporaryFile("w", suffix=first.path.suffix) as joined:
            print(*(joinable(source.text) for source in batch), file=joined, flush=True)
            folders = sorted({f"-iquote{source.path.parent}" for source in batch})
            if not findings(Path(joined.name), [*first.flags, *folders]):
                return True
    found = "".join(findings(source.path, source.flags) for source in batch)
    print(found, end="", flush=True)
    return not found


def main(build: str, *names: str) -> int:
    flags = flags_by_source(Path(build))
    sources = []
    for name in names:
        if (path := Path(name).resolve()) in flags:
            sources.append(Source.read(path, flags[path]))
        else:
            print(f"clang-tidy: skipped {name}, which this build does not compile")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(is_clean, batches_of(sources)))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

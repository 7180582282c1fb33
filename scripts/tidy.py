"""Runs clang-tidy on the given sources, once each, in parallel.

usage: tidy.py BUILD_DIR SOURCE...

Most of its time goes into headers. So sources with like flags are checked as one text, in which
each has its own spelling of the private names that they share. What is found in a source counts
only if it is found again in that file alone.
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
LARGEST_BATCH = 48

PRIVATE_PART = re.compile(r"^namespace \{$.*?^\} // namespace$", re.MULTILINE | re.DOTALL)
DECLARED = re.compile(
    r"^(?:(?:struct|class|enum class|enum)(?: alignas\S+)? (\w+)"
    r"|(?!TEST|template)\w[^(=;{\n]*?(\w+) ?[(={])",
    re.MULTILINE,
)
FUNCTION = re.compile(r"^(?!TEST|template)\w[^(=;{\n]*?(?<![\w:])(\w+)\([^;{]*\{", re.MULTILINE)
# After a dot or a scope, a word cannot mean another file's name.
WORD = re.compile(
    r'//.*|#include .*|"(?:[^"\\\n]|\\.)*"|(?<![\w.])(?<!::)(?<!->)(?:shardroute::)?(\w+)'
)
DIRECTIVE = re.compile(r"^using namespace (?!mlir;|std::chrono)", re.MULTILINE)
# Flags that a batch can have for all of its sources if one of them does.
ADDITIVE = re.compile(r"-I|-isystem|-D|-W|-O|-fPIC")


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]

    @cached_property
    def text(self) -> str:
        return self.path.read_text()

    @cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(self.text))

    @cached_property
    def private_names(self) -> set[str]:
        part = "\n".join(PRIVATE_PART.findall(self.text))
        constants = "".join(re.findall(r"^constexpr \w+ \w+ = .*", part, re.MULTILINE))
        found = DECLARED.findall(part) + re.findall(r", (\w+) = ", constants)
        return {"".join(each) for each in found} - {"namespace", "operator", "struct"}

    @cached_property
    def definitions(self) -> set[str]:
        """The functions that no other source of a batch may define."""
        return set(FUNCTION.findall(PRIVATE_PART.sub("", self.text)))

    @cached_property
    def setting(self) -> object:
        return [flag for flag in self.flags if not ADDITIVE.match(flag)], self.path.suffix

    def may_join(self, batch: list["Source"]) -> bool:
        return (
            len(batch) < LARGEST_BATCH
            and self.setting == batch[0].setting
            and not any(other.definitions & self.definitions for other in batch)
        )


def flags_by_source(build: Path) -> dict[Path, tuple[str, ...]]:
    """Of the first clang command for each source."""
    flags: dict[Path, tuple[str, ...]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        # Only MLIR's headers are worth their precompiled form. Without the others, a missing
        # include shows here, as it would for a compiler that gets none.
        spared = r"-Xclang -include(-pch)? -Xclang \S+/(Runtime|Test)Headers\.dir/\S+"
        command = re.sub(spared, "", entry["command"])
        command = command.replace("-isystem ", "-isystem").replace("-fPIE", "-fPIC")
        compiler, *rest = shlex.split(command)
        if "clang" in compiler:
            flags.setdefault(Path(entry["file"]), tuple(rest[: rest.index("-o")]))
    return flags


def batches_of(sources: Iterable[Source]) -> list[list[Source]]:
    batches: list[list[Source]] = []
    # A directive also holds for the sources after it.
    for source in sorted(sources, key=lambda source: len(DIRECTIVE.findall(source.text))):
        if batch := next(filter(source.may_join, batches), None):
            batch.append(source)
        else:
            batches.append([source])
    return sorted(batches, key=len, reverse=True)


def findings(path: Path, flags: Iterable[str]) -> str:
    command = ["clang-tidy-22", "--quiet", f"--config-file={CONFIGURATION}", str(path), "--"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
    return (done.stdout or done.stderr or f"{path}: clang-tidy failed\n") if done.returncode else ""


def joinable(source: Source, batch: list[Source]) -> str:
    number = batch.index(source)
    shared = source.private_names & {w for other in batch if other != source for w in other.words}
    text = WORD.sub(lambda word: word[0] + str(number) * (word[1] in shared), source.text)
    for line in set(re.findall(r"^#include .*\n", text, re.MULTILINE)):
        beside = source.path.parent / line.split()[1].strip('"')
        include = f'#include "{beside}"' if beside.exists() else line[:-1]
        # An earlier file may have the same header.
        text = text.replace(line, f"{include} // NOLINT(readability-duplicate-include)\n", 1)
    return text


def joint_findings(batch: list[Source]) -> str:
    """With the paths and lines of the sources."""
    flags = [flag for flag in batch[0].flags if not ADDITIVE.match(flag)]
    flags += dict.fromkeys(flag for each in batch for flag in each.flags if ADDITIVE.match(flag))
    places = [f"{each.path}:{n + 1}" for each in batch for n in range(each.text.count("\n"))]
    with tempfile.NamedTemporaryFile("w", suffix=batch[0].path.suffix) as joined:
        print(*(joinable(each, batch) for each in batch), sep="", end="", file=joined, flush=True)
        found = findings(Path(joined.name), flags)
    return re.sub(rf"{re.escape(joined.name)}:(\d+)", lambda at: places[int(at[1]) - 1], found)


def confirmed_findings(batch: list[Source]) -> str:
    if len(batch) == 1:
        return findings(batch[0].path, batch[0].flags)
    found = joint_findings(batch)
    if "[clang-diagnostic-error]" in found:
        half = len(batch) // 2
        return confirmed_findings(batch[:half]) + confirmed_findings(batch[half:])
    faulty = set(map(Path, re.findall(r"^(\S+?):\d+:\d+: error", found, re.MULTILINE)))
    suspects = [source for source in batch if source.path in faulty]
    if not suspects or len(suspects) < len(faulty):  # A header is at fault, or clang-tidy itself.
        return found
    return "".join(findings(source.path, source.flags) for source in suspects)


def main(build: str, *names: str) -> int:
    flags = flags_by_source(Path(build))
    sources = []
    for name in names:
        if (path := Path(name).resolve()) in flags:
            sources.append(Source(path, flags[path]))
        else:
            print(f"clang-tidy: skipped {name}, which this build does not compile")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = "".join(pool.map(confirmed_findings, batches_of(sources)))
    print(found, end="")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

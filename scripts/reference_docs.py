"""Copies the reference that the build generates from ODS into docs/, or checks that it is there.

usage: reference_docs.py BUILD_DIR [--check]
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

PIPELINES = """
`shard-opt` runs each pass by its name, and three pipelines. The first inlines calls, and writes one
function for all ranks. The others take that function to LLVM for one rank.

| Pipeline | Options | Passes |
|---|---|---|
| `--shard-spmd-pipeline` | `ranks`, `shapes`, `strategy`, `backend`, `capacity-factor`, \
`workspace-limit`, `accumulator`, `vjp`, `no-implicit-gather`, `explain` | \
`keep-callee-placements`, `verify-supported`, `carry-as-bits`, `verify-static`, `bind`, \
`place-results` and `vjp` \
(both only for gradients), `partition`, `share-routes`, `lower-index-ops`, `share-routes`, \
`verify-static` |
| `--shard-cpu-pipeline` | `rank`, `shapes`, `accumulator` | `hoist-invariants`, `relay-rows`, \
`combine-collectives`, \
`specialize`, `verify-bounds`, `lower-index-ops`, `share-routes`, `lower-to-calls`, `widen-sums`, \
`call-products`, `fuse`, `reuse-tensors`, `overlap-halos`, `overlap-collectives`, \
`bufferize`, `define-division`, \
`tile-gathers`, `plan-workspace`, `outline-loops`, `vectorize`, `lower-to-llvm` |
| `--shard-cuda-pipeline` | the same | the same up to `define-division`, then `map-to-threads`, \
`plan-workspace`, `outline-kernels`, `place-on-device`, `lower-to-llvm` |
"""


def read_sections(path: Path) -> tuple[str, dict[str, str]]:
    """The text before the first entry, and each entry by name, less what only developers need."""
    text = re.sub(r"<!--.*?-->|^\[TOC\]|^##? .*", "", path.read_text(), flags=re.M)
    text = re.sub(r"^(Traits|Interfaces|Effects|Syntax):.*", "", text, flags=re.M)
    tables = r"^#### (Attributes|Parameters|Operands|Results):\n(?:\n|[<|].*\n)*"
    text = re.sub(tables, "", text, flags=re.M)
    text = re.sub(r" \(::shardroute::\w+\)|[ \t]+$", "", text, flags=re.M)
    intro, *entries = re.split(r"^(?=### )", text, flags=re.M)
    return intro, {entry.split()[1].strip("`"): entry for entry in entries}


def mnemonics(*files: str) -> list[str]:
    """In the order of the .td files, where mlir-tblgen sorts by name."""
    text = "".join((ROOT / f"include/shardroute/{file}.td").read_text() for file in files)
    return re.findall(r'^def \w+\s+: Shard_\w+<"([\w-]+)"', text, flags=re.M)


def require_none_left(entries: dict[str, str], prefix: str) -> None:
    if left := [name for name in entries if name.startswith(prefix)]:
        sys.exit(f"reference_docs.py has no place for {', '.join(left)}")


def dialect_page(generated: Path) -> list[str]:
    intro, entries = read_sections(generated / "Dialect/dialect.md")

    def take(ops: list[str]) -> list[str]:
        return [entries.pop(f"shard.{op}") for op in ops if f"shard.{op}" in entries]

    parts = ["# The `shard` dialect", intro, "## Placements", entries["ShardingAttr"]]
    parts += ["## Meshes, and ops on whole tensors"]
    parts += take([*mnemonics("Dialect/TensorOps"), "embedding_bag", "embedding_bag_add"])
    parts += ["## Ops of per-rank functions", *take(mnemonics("Dialect/CollectiveOps"))]
    parts += ["## Ops that lowering produces", "You need these only to read what passes print."]
    lowered = take(mnemonics("Dialect/LoweredOps", "Dialect/RouteOps", "Dialect/BagOps"))
    parts += [re.sub(r"```\noperation ::=.*?```", "", entry, flags=re.S) for entry in lowered]
    require_none_left(entries, "shard.")
    return parts


def passes_page(generated: Path) -> list[str]:
    _, entries = read_sections(generated / "Transforms/passes.md")
    passes = [entries.pop(f"-shard-{name}") for name in mnemonics("Transforms/Passes")]
    require_none_left(entries, "-shard-")
    return ["# Passes", PIPELINES, "## Each pass", *passes]


def main(build: str, *flags: str) -> int:
    status = 0
    for name, make in (("dialect.md", dialect_page), ("passes.md", passes_page)):
        parts = ["<!-- Generated from the .td files by scripts/reference_docs.py. -->"]
        parts += make(Path(build, "include/shardroute"))
        page = re.sub(r"\n{3,}", "\n\n", "\n\n".join(parts)).strip() + "\n"
        if "--check" not in flags:
            (ROOT / "docs" / name).write_text(page)
        elif (ROOT / "docs" / name).read_text() != page:
            print(f"docs/{name} is out of date; run: python3 scripts/reference_docs.py {build}")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

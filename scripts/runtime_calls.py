"""Writes C++ from the descriptions of kernels and calls; see lib/Runtime/Description.td.

usage: runtime_calls.py LLVM_TBLGEN (--runtime [--check] | --compiler OUTPUT)

The runtime's part is kept in the tree, so that the runtime builds without LLVM.
"""

import json
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RUNTIME_PART = ROOT / "include/shardroute/Runtime/Generated.inc"
Record = dict[str, Any]


@dataclass(frozen=True)
class Function:
    record: Record
    arguments: list[tuple[Record, str]]

    def __getitem__(self, key: str) -> Any:
        return self.record[key]

    def is_any(self, *kinds: str) -> bool:
        return any(kind in self["!superclasses"] for kind in kinds)

    @property
    def params(self) -> str:
        return self["params"]["def"] if self["params"] else "NoParams"

    @property
    def title(self) -> str:
        return str(self["name"]).title().replace("_", "")

    @property
    def method(self) -> str:
        return self.title[0].lower() + self.title[1:]

    @property
    def family(self) -> str:
        return Path(self["!locs"][0]).stem

    @property
    def symbol(self) -> str:
        return f"shardroute_rt_{self['name']}"

    def declared(self, name: str, first: str = "", passing: str = "&") -> str:
        rest = [declare(each["cType"], name) for each, name in self.arguments]
        return f"{name}({first}{', '.join([f'const {self.params} {passing}params', *rest])})"

    @property
    def in_c(self) -> str:
        return f"void {self.declared(self.symbol, 'CallContext *context, ', '*')}"

    @property
    def passed(self) -> str:
        return ", ".join(["params", *(name for _, name in self.arguments)])


def declare(c_type: str, name: str) -> str:
    return f"{c_type}{'' if c_type[-1] in '*&' else ' '}{name}"


class Description:
    def __init__(self, tblgen: str) -> None:
        source = "".join(f'include "{path}"\n' for path in sorted(ROOT.glob("lib/**/*.td")))
        command = [tblgen, "--dump-json", f"-I{ROOT}/lib/Runtime"]
        self.records = json.loads(subprocess.check_output(command, input=source, text=True))
        found = (Function(each, self.listed(each["arguments"])) for each in self.all_of("Function"))
        functions = sorted(found, key=lambda each: (each.family, each["name"]))
        self.kernels = [each for each in functions if each.is_any("Kernel")]
        self.calls = [each for each in functions if each.is_any("Call", "KernelCall")]
        self.callees = self.calls + [each for each in functions if each.is_any("Marker")]

    def all_of(self, kind: str) -> list[Record]:
        return [self.records[name] for name in self.records["!instanceof"][kind]]

    def listed(self, dag: Record) -> list[tuple[Record, str]]:
        return [(self.records[value["def"]], name) for value, name in dag["args"]]

    def words(self, params: Record) -> Iterator[str]:
        """Their names, as in `sum.outer`."""
        for field, name in self.listed(params["fields"]):
            inner = self.words(field) if "fields" in field else None
            yield from [name] if inner is None else (f"{name}.{each}" for each in inner)

    def depth(self, field: Record) -> int:
        inner = self.listed(field["fields"]) if "fields" in field else []
        return max((1 + self.depth(each) for each, _ in inner), default=0)


def structs(described: Description) -> Iterator[str]:
    for params in sorted(described.all_of("Params"), key=described.depth):
        fields = [
            f"{each['cType']} {name}{each['initializer'] and ' = '}{each['initializer']};"
            for each, name in described.listed(params["fields"])
        ]
        lines = [*textwrap.dedent(params["members"]).strip().splitlines(), " ".join(fields)]
        yield "\n  ".join([f"struct {params['!name']} {{", *lines]) + "\n};"


def families(described: Description) -> Iterator[str]:
    bases = []
    for family, kernels in groupby(described.kernels, lambda each: each.family):
        bases.append(f"{family}Kernels")
        yield f"struct {family}Kernels {{"
        yield from (f"  virtual {k['result']} {k.declared(k.method)} = 0;" for k in kernels)
        yield "};"
    yield f"struct KernelFamilies : {', '.join(bases)} {{}};"


def overrides(described: Description, body: Callable[[Function], str]) -> Iterator[str]:
    for each in described.kernels:
        yield f"{each['result']} {each.declared(each.method)} override {{ {body(each)}; }}"


def on_cpu(kernel: Function) -> str:
    if kernel["runsOnCpu"]:
        return f"return SHARDROUTE_ISA::{kernel.method}({kernel.passed})"
    return f"lacks({kernel.passed})"


def on_cuda(kernel: Function) -> str:
    if kernel["runsOnCuda"]:
        return f'enqueue("{kernel.method}", cuda::{kernel.method}, {kernel.passed})'
    return f'return lacks<{kernel["result"]}>("{kernel.method}", {kernel.passed})'


def call_definitions(described: Description) -> Iterator[str]:
    for each in described.calls:
        if each.is_any("KernelCall"):
            work = f"[&](Rank &rank) {{ rank.kernels().{each.method}(*{each.passed}); }}"
            yield f'{each.in_c} {{ issue(context, "{each["name"]}", {work}); }}'


def runtime_sections(described: Description) -> dict[str, Iterable[str]]:
    kernels, calls = described.kernels, described.calls
    return {
        "PARAMS": structs(described),
        "KERNEL_FAMILIES": families(described),
        "CPU_KERNELS": (
            f"{k['result']} {k.declared(k.method)};" for k in kernels if k["runsOnCpu"]
        ),
        "CPU_OVERRIDES": overrides(described, on_cpu),
        "CUDA_KERNELS": (
            f"cudaError_t {k.declared(k.method, 'cudaStream_t stream, ')};"
            for k in kernels
            if k["runsOnCuda"]
        ),
        "CUDA_OVERRIDES": overrides(described, on_cuda),
        "CALL_DECLARATIONS": (f"{each.in_c};" for each in calls),
        "CALL_DEFINITIONS": call_definitions(described),
        "CALL_SYMBOLS": textwrap.wrap(" ".join(f"SYMBOL({each.symbol})," for each in calls), 100),
    }


def signature(described: Description, callee: Function) -> str:
    def braced(items: Iterable[object]) -> str:
        return f"{{{', '.join(map(json.dumps, items))}}}"

    words = described.words(described.records[callee.params]) if callee["params"] else ()
    buffers = [name for _, name in callee.arguments]
    writes = [number for number, (each, _) in enumerate(callee.arguments) if each["isWritten"]]
    lists = ", ".join(map(braced, (words, buffers, writes)))
    return f'{{"{callee["name"]}", {lists}, {json.dumps(bool(callee.record.get("isVariadic")))}}},'


def typed_call(callee: Function) -> str:
    getters = [
        f"mlir::Value {name}() {{ return getOperand({number}); }}"
        for number, (_, name) in enumerate(callee.arguments)
    ]
    base = f"TypedCall<Callee::{callee.title}, runtime::{callee.params}>"
    return f"struct {callee.title} : {base} {{ using TypedCall::TypedCall; {' '.join(getters)} }};"


def compiler_sections(described: Description) -> dict[str, Iterable[str]]:
    return {
        "CALLEES": (f"{each.title}," for each in described.callees),
        "SIGNATURES": (signature(described, each) for each in described.callees),
        "TYPED_CALLS": map(typed_call, described.callees),
    }


def text_of(sections: dict[str, Iterable[str]]) -> str:
    lines = ["// Generated by scripts/runtime_calls.py from the .td files under lib/. Do not edit."]
    for name, section in sections.items():
        lines += ["", f"#ifdef GET_{name}", f"#undef GET_{name}", *section, "#endif"]
    return "\n".join(lines) + "\n"


def main(tblgen: str, part: str, *rest: str) -> int:
    described = Description(tblgen)
    if part == "--compiler":
        path, text = Path(rest[0]), text_of(compiler_sections(described))
    else:
        path, text = RUNTIME_PART, text_of(runtime_sections(described))
    if path.exists() and path.read_text() == text:
        return 0
    if "--check" in rest:
        print(f"{path} is out of date; run: python3 scripts/runtime_calls.py {tblgen} --runtime")
        return 1
    path.write_text(text)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Whatever is public is used by a frozen file, so that nothing becomes public by accident.

Each kind of name has a function that gives those that exist, and those that are used.
"""

import ast
import json
import re
import subprocess
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

# docs/compatibility.md says that these are internal.
LATE_OPS = {"shard.call", "shard.peer_relay"}
LATE_ATTRIBUTES = {
    *("donors", "forward", "groups", "planned_bytes", "prepare", "rank", "reshards", "residual"),
    *("sites", "state", "workspace_bytes"),
}
MADE_BY_THE_LIBRARY = {
    *("Executable", "Picture", "Plan", "PlannedIndex", "Residual", "TensorInfo", "Traffic"),
    "World",
}
DEVELOPERS_OPTIONS = {"SHARDROUTE_SANITIZERS", "SHARDROUTE_WERROR"}


def texts(folder, *patterns):
    return [path.read_text() for pattern in patterns for path in sorted(folder.glob(pattern))]


def frozen(*patterns):
    return texts(HERE, *(f"[0-9]*/**/{pattern}" for pattern in patterns))


def find(pattern, *sources):
    return {found for source in sources for found in re.findall(pattern, source, re.M)}


@cache
def said(*command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    return done.stdout + done.stderr


def programs():
    """All that are frozen, with an op on each line."""
    return said("shard-opt", "--split-input-file", stdin="// -----\n".join(frozen("*.mlir")))


def python_nodes(kind):
    trees = map(ast.parse, frozen("*.py"))
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


def strings():
    return {node.value for node in python_nodes(ast.Constant) if isinstance(node.value, str)}


def choices(message):
    """The words of a list like "a, b or c" that ends a line."""
    (listed,) = find(r"(?:[\w-]+, )+(?:[\w-]+ or )?[\w-]+$", message)
    return set(re.split(", | or ", listed))


def ops_and_their_keywords(project):
    """The word "shard" stands for the op itself, since each line with an op has it."""
    generated = project.build / "include/shardroute/Dialect"
    names = dict(
        re.findall(
            r'^class (\w+Op) : .*?StringLiteral\("(shard\.\w+)"\)',
            (generated / "Ops.h.inc").read_text(),
            re.M | re.S,
        )
    )
    parsers = re.findall(
        r"^::mlir::ParseResult (\w+)::parse\((.*?)^}",
        (generated / "Ops.cpp.inc").read_text(),
        re.M | re.S,
    )
    public = {
        f"{names[op]} {word}"
        for op, body in parsers
        for word in ["shard", *find(r'Keyword\("(\w+)"\)', body)]
        if names[op] not in LATE_OPS
    }
    lines = find(r"^ *(?:%.* = )?((shard\.\w+) .*)", programs())
    return public, {f"{op} {word}" for line, op in lines for word in find(r"\w+", line)}


def enumerations(project):
    generated = texts(project.build, "include/shardroute/Dialect/Enums.cpp.inc")
    public = find(r'\.Case\("(\w+)", (\w+)Kind::', *generated)
    used = {(word, "Reduction") for word in find(r"shard\.\w*reduce\w* (\w+)", programs())}
    return public, used | {(word, "Pooling") for word in find(r"_bag (\w+)", programs())}


def attributes(project):
    headers = texts(ROOT, "include/shardroute/Dialect/*.h")
    public = find(r'= "shard\.(\w+)"', *headers) - LATE_ATTRIBUTES
    generated = texts(project.build, "include/shardroute/Dialect/Attributes.h.inc")
    public |= find(r'return \{"(\w+)"\};', *generated)
    return public, find(r"shard\.(\w+)", *frozen("*.mlir"))


def placements(project):
    refusal = said("shard-opt", stdin="#a = #shard.sharding<@m, [none]>")
    return choices(refusal), find(r"\w+", *find("#shard.sharding<(.*?)>", *frozen("*.mlir")))


def element_types(project):
    program = "func.func @f(%a: f32) { return }"
    refusal = said("shard-opt", "--shard-verify-supported", stdin=program)
    return choices(refusal), find(r"x(b?[if]\d+)>", *frozen("*.mlir"))


def ops_of_tensor_and_scf(project):
    (verifier,) = texts(ROOT, "lib/**/VerifySupported.cpp")
    public = {f"{d}.{op.lower()}" for d, op in find(r"\b(tensor|scf)::(\w+)Op\b", verifier)}
    return public, {op.replace("_", "") for op in find(r"\w+\.\w+", *frozen("*.mlir"))}


def strategies_and_backends(project):
    strategies = choices(said("shard-opt", "--shard-lower-index-ops=strategy=none"))
    return strategies | choices(
        said("shard-opt", "--shard-lower-index-ops=backend=none")
    ), strings()


def passes_and_their_options(project):
    public, name = set(), None
    for flag in re.findall(
        r"^ +--([\w-]+)", said("shard-opt", "--help").split("Pipelines:")[1], re.M
    ):
        name = flag if flag.startswith("shard-") else name
        public.add((name, flag))
    used = set()
    for name, options in find(r"^--(shard-[\w-]+)=?(.*)", *strings()):
        used |= {(name, name)} | {(name, option.split("=")[0]) for option in options.split()}
    return public, used


def flags(project):
    tools = ["shard-run", "shard-opt", "shard-lsp-server"]
    helps = [said(tool, "--help").split("Pipelines:")[0] for tool in tools]
    return find(r"^  (--?[\w-]+)", *helps), {string.split("=")[0] for string in strings()}


def json_keys(project):
    folder = project.scratch
    np.save(folder / "table.npy", np.zeros((4, 2), np.float32))
    np.save(folder / "ids.npy", [3, 0])
    command = ["shard-run", HERE / "0.1/programs/gather.mlir", "--ranks=2", "--strategy=bucketed"]
    command += ["--input=table.npy", "--input=ids.npy"]
    command += ["--stats=stats.json", "--trace=trace.json", "--comms-trace=comms"]
    subprocess.run(command, cwd=folder, check=True)
    public = set()
    for report in texts(folder, "**/*.json"):
        json.loads(report, object_hook=public.update)
    return public, strings()


def declared_in(header):
    """The names that a header declares, without those of parameters and of what is internal."""
    for pattern, replacement in (
        (r'(?s:/\*.*?\*/)|//.*|^#.*|"[^"]*"', ""),
        (r"(?s)^private:.*?^};|^namespace (runtime|jit) {.*?^}", ""),
        (r".*\bimpl\(\).*", ""),
        (r"\)\s+: .*|\)( const)?( &+)? {.*}", ");"),  # initializers and bodies
        (r"\([^;]*\)", "("),
    ):
        header = re.sub(pattern, replacement, header, flags=re.M)
    keywords = {"const", "default", "enum", "false", "noexcept", "operator", "struct", "true"}
    return find(r"(?<!::)\b([A-Za-z_]\w*)(?= ?[(;,={]|$)", header) - keywords


def c_and_cpp_names(project):
    folder = project.prefix / "include"
    public = {f"#include <{path.relative_to(folder)}>" for path in folder.rglob("*.h")}
    used = find("#include <.*>", *frozen("*.c", "*.cpp"))
    for language, headers in (("c", "*/C/*.h"), ("cpp", "*/*.h")):
        public |= {f"{language}: {n}" for text in texts(folder, headers) for n in declared_in(text)}
        code = [re.sub(r"(?s:/\*.*?\*/)|//.*", "", text) for text in frozen(f"*.{language}")]
        used |= {f"{language}: {name}" for name in find(r"\w+", *code)}
    return public, used


def cmake_targets(project):
    exports = texts(project.prefix, "**/*Targets.cmake")
    public = find(r"^add_\w+\((ShardRoute::(?!Internal)[\w-]+)", *exports)
    return public, find(r"ShardRoute::[\w-]+", *frozen("CMakeLists.txt"))


def cmake_options(project):
    declared = texts(ROOT, "CMakeLists.txt", "cmake/*.cmake", "[lpt]*/**/CMakeLists.txt")
    public = find(r"(?:option\(|set\((?=\S+ \S+ CACHE))(SHARDROUTE_\w+)", *declared)
    used = find(r"\w+", *frozen("build_options.txt"))
    assert not used - public, "these options must stay"
    return public - DEVELOPERS_OPTIONS, used


def python_names(project):
    """Read from the sources, since importing PyTorch takes seconds."""

    def parameters(name, function):
        arguments = function.args
        # One that comes before *args is given by position.
        named = arguments.kwonlyargs + ([] if arguments.vararg else arguments.args)
        return {f"{name}({each.arg}=)" for each in named if each.arg not in ("self", "cls")}

    def members(definition):
        name, found = definition.name, set()
        for node in ast.walk(definition):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
                found.add(node.attr)
        for node in definition.body:
            if isinstance(node, ast.AnnAssign):
                field = node.target.id
                found.add(field if name in MADE_BY_THE_LIBRARY else f"{name}({field}=)")
            elif isinstance(node, ast.FunctionDef) and node.name != "__init__":
                found |= {node.name, *parameters(node.name, node)}
            elif isinstance(node, ast.FunctionDef) and name not in MADE_BY_THE_LIBRARY:
                found |= parameters(name, node)
        return found

    package = ROOT / "python/shardroute"
    public = {path.stem for path in package.rglob("*.py")}
    for init in package.rglob("__init__.py"):
        public.add(init.parent.name)
        for node in ast.parse(init.read_text()).body:
            if not isinstance(node, ast.ImportFrom) or node.module == "shardroute":
                continue
            names = {alias.name for alias in node.names}
            module = package.parent / f"{node.module.replace('.', '/')}.py"
            public |= names
            for definition in ast.parse(module.read_text()).body:
                if isinstance(definition, ast.FunctionDef) and definition.name in names:
                    public |= parameters(definition.name, definition)
                elif isinstance(definition, ast.ClassDef) and definition.name in names:
                    public |= members(definition)

    used = {node.attr for node in python_nodes(ast.Attribute)}
    used |= {part for node in python_nodes(ast.alias) for part in node.name.split(".")}
    for call in python_nodes(ast.Call):
        used |= {f"{getattr(call.func, 'attr', '')}({each.arg}=)" for each in call.keywords}
    return {name for name in public if not name.startswith("_")}, used


KINDS = [
    *(ops_and_their_keywords, enumerations, attributes, placements, element_types),
    *(ops_of_tensor_and_scf, strategies_and_backends, passes_and_their_options, flags, json_keys),
    *(c_and_cpp_names, cmake_targets, cmake_options, python_names),
]


@pytest.mark.parametrize("kind", KINDS)
def test_a_frozen_file_uses_each_public_name(kind, build, prefix, tmp_path):
    public, used = kind(SimpleNamespace(build=build, prefix=prefix, scratch=tmp_path))
    assert len(public) > 3, "this no longer finds the names"
    if unused := sorted(public - used):
        pytest.fail(f"make these internal, or use them in a new frozen file: {unused}")

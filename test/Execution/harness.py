"""Runs programs through shard-run, as a user would."""

import json
import re
import shlex
import subprocess
from dataclasses import dataclass
from functools import partial

import numpy as np
from layouts import PerRank, ranks_of, sharding, sizes_of
from layouts import split as split
from tape import Twin

ROWS = "shard(0)"
BF16 = np.dtype("V2")
INVARIANT = "shard.invariant"
STRATEGIES = ["padded", "direct", "planned", "bucketed", "all_gather"]


def type_of(array):
    kind, bits = array.dtype.kind, 8 * array.itemsize
    names = {"b": "i1", "u": f"ui{bits}", "c": f"complex<f{bits // 2}>"}
    names["V"] = "bf16" if bits == 16 else "f8E4M3FN"
    element = names.get(kind, f"{kind}{bits}")
    return f"tensor<{'x'.join([*map(str, array.shape), element])}>"


def open_type(array):
    return re.sub(r"\d+x", "?x", type_of(array))


def brain(values):
    bits = np.float32(values).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(BF16)


def widened(values):
    return (values.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)


def placements_of(shape, ranks):
    """Replicated, and each dimension cut both ways: by default, and with an empty first rank."""
    found = ["replicate"]
    for dim, extent in enumerate(shape):
        late = [0, *sizes_of("", extent, ranks - 1)[::-1]] if ranks > 1 else [extent]
        found += [f"shard({dim})", f"shard({dim}, sizes = {late})"]
    return found


def whole_numbers(*shape, seed=0):
    """f32 values whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-40, 40, shape).astype(np.float32)


def positions(extent, *shape, negative=False):
    return np.random.default_rng(extent).integers(-extent * negative, extent, shape)


def gathered(rows, index, dim=0, ignore=None):
    if ignore is not None:
        zeros = np.zeros_like(rows, shape=(*rows.shape[:dim], 1, *rows.shape[dim + 1 :]))
        index = np.where(index == ignore, -1, np.where(index < 0, index + rows.shape[dim], index))
        rows = np.concatenate([rows, zeros], dim)
    return rows.take(index, dim, mode="wrap")


def added(table, index, addends, dim=0):
    sums = table.astype(np.float64 if table.dtype.kind == "f" else table.dtype)
    np.add.at(sums, (slice(None),) * dim + (index,), addends)
    return sums.astype(table.dtype)


def assert_same_bits(got, wanted, what=""):
    if isinstance(wanted, PerRank):
        for rank, (got_part, wanted_part) in enumerate(zip(got, wanted, strict=True)):
            assert_same_bits(got_part, wanted_part, f"{what} on rank {rank}")
        return
    if got is None or wanted is None:
        assert got is wanted, f"{what}: got {got}, but wanted {wanted}"
        return
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), what
    assert got.tobytes() == wanted.tobytes(), f"{what}\n{got}\n{wanted}"


class Program:
    """Builds a function on whole tensors, and beside it what numpy makes of it."""

    def __init__(self, mesh=("?",)):
        """The mesh's axes are named x, y, z and w."""
        self.mesh = mesh
        self.values, self.inputs, self.wanted = {}, [], []
        self.arguments, self.lines, self.results = {}, [], []
        self.operands, self.indices, self.twins, self.callees = {}, set(), {}, []
        self.open_arguments = set()

    def type(self, name):
        return type_of(self.values[name])

    def argument(self, array, placement=None, *marks, given=None):
        name = f"%v{len(self.values)}"
        self.values[name] = array = np.asarray(array)
        self.arguments[name] = (placement, marks)
        self.inputs.append(array if given is None else given)
        return name

    def op(self, text, value):
        name = f"%v{len(self.values)}"
        self.values[name] = np.asarray(value)
        self.lines.append(f"{name} = {text.replace('$T', self.type(name))}")
        self.operands[name] = re.findall(r"%v\d+", text)
        self.indices.update(re.findall(r"\[(%v\d+)\]", text))
        return name

    def apply(self, text, function, *operands, dtype=None, pullback=None):
        """An op with its numpy twin. Unless it has a pullback, it only moves elements."""
        twin = Twin(function, operands, dtype, pullback)
        name = self.op(text, twin.value(self.values))
        self.twins[name] = twin
        return name

    def gather(self, table, index, dim=0, op="getitem", ignore=None):
        text = f"shard.{op} {table}[{index}] dim {dim}{self._ignore(ignore)}"
        text += f" : {self.type(table)}, {self.type(index)} -> $T"
        return self.apply(text, partial(gathered, dim=dim, ignore=ignore), table, index)

    def add(self, table, index, addends, dim=0, wrap=False, ignore=None):
        def function(rows, index, terms):
            index, extent = index.ravel(), rows.shape[dim]
            terms = terms.reshape(*rows.shape[:dim], len(index), *rows.shape[dim + 1 :])
            counts = (index != ignore) & (-extent <= index) & (index < extent)
            return added(rows, index[counts], terms.compress(counts, dim), dim)

        def pullback(cotangent, _, index, __):
            return cotangent, None, gathered(cotangent, index, dim, ignore)

        text = f"shard.index_add {table}[{index}], {addends} dim {dim}{' wrap' * wrap}"
        text += f"{self._ignore(ignore)} : $T, {self.type(index)}, {self.type(addends)}"
        return self.apply(text, function, table, index, addends, pullback=pullback)

    def fill(self, like, literal, value):
        """A constant of `like`'s type that holds `value`, which MLIR spells `literal`."""
        return self.op(
            f"arith.constant dense<{literal}> : $T", np.full_like(self.values[like], value)
        )

    def redistribute(self, name, placement):
        return self.apply(f"shard.redistribute {name} to {sharding(placement)} : $T", np.copy, name)

    def result(self, name, placement=None, wanted=None):
        self.results.append((name, self._declare(name, placement, ())))
        self.wanted.append(self.values[name] if wanted is None else wanted)

    def fix_indices(self):
        """Marks every argument that an index depends on as invariant."""
        pending = list(self.indices)
        while pending:
            name = pending.pop()
            pending += self.operands.get(name, [])
            if name in self.arguments and INVARIANT not in self.arguments[name][1]:
                placement, marks = self.arguments[name]
                self.arguments[name] = (placement, (*marks, INVARIANT))

    def _declare(self, name, placement, marks):
        attributes = [f"shard.sharding = {sharding(placement)}"] if placement else []
        declared = (open_type if name in self.open_arguments else type_of)(self.values[name])
        return f"{declared} {{{', '.join([*attributes, *marks])}}}"

    @staticmethod
    def _ignore(position):
        return "" if position is None else f" ignore {position}"

    def __str__(self):
        names = [name for name, _ in self.results]
        arguments = [f"{name}: {self._declare(name, *how)}" for name, how in self.arguments.items()]
        body = "\n".join(self.lines)
        axes = ", ".join(f"{name} = {size}" for name, size in zip("xyzw", self.mesh, strict=False))
        return (
            f"shard.mesh @m [{axes}]\nfunc.func @main({', '.join(arguments)})"
            f" -> ({', '.join(declared for _, declared in self.results)}) {{\n{body}\n"
            f"return {', '.join(names)} : {', '.join(map(self.type, names))}\n}}\n"
            + "".join(self.callees)
        )


@dataclass
class Runner:
    tool: object
    backend: str
    mpirun: list
    folder: object
    strategy: str
    runs_unsharded: bool = True

    def launch(self, ranks, *words):
        """Here and below, `ranks` may be a mesh."""
        ranks = ranks_of(ranks)
        forced = [] if self.strategy == "auto" else ["--strategy", self.strategy]
        command = [self.tool, "--backend", self.backend, "--ranks", ranks, *forced, *words]
        command = [*self.mpirun, ranks, *command] if self.mpirun else command
        # Unlike a kill, the signal from timeout(1) lets mpirun end its ranks.
        command = ["timeout", "-k", "5", "120", *map(str, command)]
        return subprocess.run(
            command, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )

    def write(self, program, inputs):
        """Returns the words that name the files. An input of bytes is a file as it stands."""
        if isinstance(program, Program) and self.strategy == "planned":
            program.fix_indices()
        text = program if isinstance(program, bytes) else str(program).encode()
        (self.folder / "p.mlir").write_bytes(text)
        words = ["p.mlir"]
        for number, value in enumerate(inputs):
            name = f"in{number}.{{rank}}.npy" if isinstance(value, PerRank) else f"in{number}.npy"
            for rank, part in enumerate(value if isinstance(value, PerRank) else [value]):
                path = self.folder / name.format(rank=rank)
                if isinstance(part, bytes):
                    path.write_bytes(part)
                elif part is None:
                    path.unlink(missing_ok=True)
                else:
                    np.save(path, part)
            words += ["--input", name]
        return words

    def expect(self, program, inputs, wanted, ranks, *flags, compare=assert_same_bits):
        """Checks the outputs, and returns the finished process."""
        words = self.write(program, inputs)
        names = [
            f"out{number}.{{rank}}.npy" if isinstance(value, PerRank) else f"out{number}.npy"
            for number, value in enumerate(wanted)
        ]
        for earlier in self.folder.glob("out*.npy"):
            earlier.unlink()
        done = self.launch(ranks, *words, *[f"--output={name}" for name in names], *flags)
        assert done.returncode == 0, (
            f"{done.stderr}\nexit status {done.returncode} of {shlex.join(done.args)}"
        )
        for name, value in zip(names, wanted, strict=True):
            paths = [self.folder / name.format(rank=rank) for rank in range(ranks_of(ranks))]
            got = [np.load(path) if path.exists() else None for path in paths]
            compare(got if isinstance(value, PerRank) else got[0], value, name)
        return done

    def check(self, program, ranks, *flags):
        """Compares a Program with numpy, and with the unsharded run if there is to be one."""
        if not self.runs_unsharded:
            return self.expect(program, program.inputs, program.wanted, ranks, *flags)
        done = self.expect(program, program.inputs, program.wanted, ranks, "--check", *flags)
        assert "check passed" in done.stdout
        return done

    def stats(self, program, ranks, *flags):
        self.check(program, ranks, "--stats", "stats.json", *flags)
        return json.loads((self.folder / "stats.json").read_text())

    def refuse(self, program, inputs, ranks, *flags, outputs=("out.npy",)):
        """Requires a clean failure that changes no file, and returns its message."""
        words = self.write(program, inputs)
        (self.folder / "out.npy").write_bytes(b"earlier")
        before = sorted(self.folder.iterdir())
        done = self.launch(ranks, *words, *[f"--output={name}" for name in outputs], *flags)
        assert done.returncode == 1, done.stderr
        assert sorted(self.folder.iterdir()) == before
        assert (self.folder / "out.npy").read_bytes() == b"earlier"
        return done.stderr

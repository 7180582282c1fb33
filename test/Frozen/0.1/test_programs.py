"""Runs each stored program, and compares with numpy. Needs the tools on the PATH.

NAME.mlir is a program as it was written, and NAME.HOW.mlir what shard-opt made of it. Each has its
bytecode beside it. generic.txt has all of them in MLIR's generic form.
"""

import subprocess
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).parent / "programs"


class PerRank(list):
    """A tensor for each rank, or None where it is absent."""


def numbers(*shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) * 7 % 11 - 3).reshape(shape).astype(dtype)


def gather():
    table, ids = numbers(4, 2), np.array([3, 0, -1, 1])
    return [table, ids], [table[ids]]


def lookups():
    table, sums, wide = numbers(9, 4), -numbers(9, 4), numbers(3, 7, dtype=np.float64)
    ids = np.array([[8, 0], [-1, -100], [4, 4], [5, -9], [1, 8]])
    listed = np.int32([6, 2, 0, 6])
    counts = ids != -100
    rows = table[ids * counts] * counts[..., None]
    added, grown = sums.copy(), wide.copy()
    np.add.at(added, ids[counts], rows[counts])
    np.add.at(grown.T, listed, wide.T[listed])
    chosen = wide[:, listed] * (listed != 2)
    return [table, sums, ids, wide, listed], [rows, added, chosen, grown]


def bags():
    table, weights = numbers(800, 2), numbers(7)
    ids = np.array([[799, 5, 0], [1, 402, 3], [600, 600, 4], [0, 799, 1]])
    lengths = np.array([3, 0, 2, 1])
    flat, offsets = np.int32([799, 5, 0, 403, 403, 6, 1]), np.int32([0, 2, 2, 5, 6])
    largest, means, weighted = np.zeros((3, 4, 2), np.float32)
    sums, updated = table[ids].sum(1), table.copy()
    for bag in range(4):
        if len(named := ids[bag, : lengths[bag]]):
            largest[bag] = table[named[named != 5]].max(0)
            np.add.at(updated, named, sums[bag] / len(named))
        entries = np.arange(offsets[bag], offsets[bag + 1])
        kept = entries[flat[entries] != 5]
        means[bag] = table[flat[kept]].sum(0) / max(len(kept), 1)
        weighted[bag] = weights[entries] @ table[flat[entries]]
        for entry in kept:
            updated[flat[entry]] += weights[entry] * weighted[bag]
    inputs = [table, ids, lengths, flat, offsets, weights]
    return inputs, [largest, means, sums, weighted, updated]


def kernels():
    table, ids, weights = numbers(4, 2), np.array([3, 0]), np.float32([2, -1])
    bounds = [np.array([[0, 3], [2, 1]]), np.array([2, 1]), np.array([0, 2, 2])]
    rows = table[ids]
    own = PerRank(rows * (ids // 2 == rank)[:, None] for rank in range(2))
    pooled = np.float32([weights @ rows, [0, 0]])
    added = table + np.float32([rows[0], [0, 0], rows[1], rows[0]])
    terms = PerRank(np.float32([[table[0], [0, 0]], [table[3], table[2]]]))
    inputs = [PerRank(np.split(table, 2)), ids, *bounds, weights]
    return inputs, [own, rows, pooled, PerRank(np.split(added, 2)), terms]


def placements():
    def placed(part):
        return PerRank(part(x, y) for x in range(2) for y in range(2))

    def replicated(whole):
        return placed(lambda x, y: whole)

    def nested(whole):
        return placed(lambda x, y: whole.reshape(2, 2, 2)[x, y])

    def y_first(whole):
        return placed(lambda x, y: whole.reshape(2, 2, 2)[y, x])

    def cut_at(position, whole):
        return placed(lambda x, y: np.split(whole, [position])[x])

    def zigzag(whole):
        return placed(lambda x, y: whole.reshape(4, 2)[[x, 3 - x]].ravel())

    def root(whole):
        return placed(lambda x, y: whole if x == 1 else None)

    a, i = numbers(8) > 0, numbers(4, 2, dtype=np.float64)
    b, c, d = (numbers(8, dtype=dtype) for dtype in (np.int8, np.int16, np.int32))
    e, f, h = numbers(2, 2, 8, dtype=np.int64), numbers(2, 8, dtype=np.float16), numbers(2, 8)
    g = (numbers(8).view(np.uint32) >> 16).astype(np.uint16).view("V2")
    pairs = [
        (nested(a), y_first(a)),
        (y_first(b), zigzag(b)),
        (cut_at(5, c), cut_at(1, c)),
        (root(d), cut_at(1, d)),
        (placed(lambda x, y: e[x, y]), nested(e.min((0, 1)))),
        (placed(lambda x, y: f[x]), replicated(f.sum(0))),
        (zigzag(g), root(g)),
        (placed(lambda x, y: h[y]), replicated(h.max(0))),
        (replicated(i), placed(lambda x, y: i[2 * x : 2 * x + 2, y : y + 1])),
    ]
    return zip(*pairs, strict=True)


def collectives():
    a = numbers(2, 4)
    whole, nothing, parts = a.ravel(), a[0, :0], np.append(a[0, :1], a[1, 1:])
    results = [
        [whole, whole],
        a,
        [a.sum(0)] * 2,
        [a.max(0)] * 2,
        np.split(a.min(0), 2),
        [a[1], a[1]],
        np.split(a[1], 2),
        [nothing, whole],
        [a[0, :2], a[1, 2:]],
        [parts, parts],
        np.split(parts, [3]),
        np.split(a.sum(0), [1]),
        np.split(a[0], [1]),
        [parts, nothing],
        [a.min(0)] * 2,
        np.array([[10], [20]]),
        [whole[[0, 1, 6, 7]], whole[2:6]],
        [np.insert(a[0], 0, 9), whole[3:]],
    ]
    return [whole], map(PerRank, results)


def jagged():
    lengths = np.array([[[1, 2], [0, 1], [1, 0]], [[0, 1], [1, 0], [0, 2]]])
    values = np.array([[5, 6, 7, 20, 40, 0, 0, 0], [8, 21, 41, 42, 0, 0, 0, 0]])
    offsets = [0, 1, 3, 3, 4, 4, 5, 6, 6], [0, 1, 1, 1, 3]
    ids = [5, 6, 7, 8, 20, 21], [40, 41, 42]
    stacked = [5, 6, 7, 8, 1020, 1021], [40, 41, 42]

    def filled(lists, length, filler, dtype):
        return [np.array(each + [filler] * (length - len(each)), dtype) for each in lists]

    results = [
        map(np.int64, offsets),
        filled(ids, 16, -1, np.int64),
        map(np.int32, offsets),
        filled(stacked, 12, -1, np.int64),
        filled(ids, 12, 0, np.float32),
    ]
    return map(PerRank, [lengths, values, np.float32(values)]), map(PerRank, results)


def layer():
    table, taps, cotangent = numbers(9), np.float32([1, -2, 4]), -numbers(12)
    ids = np.array([8, 0, 3, 3, 7, -1, 2, 5, 0, 1, 6, 8])
    result = np.correlate(np.pad(table[ids], (2, 0)), taps)
    gradient = np.zeros_like(table)
    np.add.at(gradient, ids, np.convolve(cotangent, taps)[2:])
    return [table, ids, taps, cotangent], [result, gradient]


def compute():
    a, v = numbers(4, 4), numbers(4)
    powers = np.exp(np.tril(np.tanh(a - v)))
    shares = powers / powers.sum(1, keepdims=True)
    reshaped = np.float32([[v[1], 1, 2, 3], v[[2, 3, 2, 3]]])
    return [a, v], [(a * a) @ a.T, v + a.sum(0), shares, -8 * a, reshaped]


CASES = [gather, lookups, bags, kernels, placements, collectives, jagged, layer, compute]


def files_of(tensor, stem):
    """The name to give shard-run, and each file that it stands for with its tensor."""
    if not isinstance(tensor, PerRank):
        return f"{stem}.npy", [(Path(f"{stem}.npy"), tensor)]
    return f"{stem}.{{rank}}.npy", [(Path(f"{stem}.{n}.npy"), t) for n, t in enumerate(tensor)]


@pytest.mark.parametrize(
    ("case", "program"),
    [
        pytest.param(case, program, id=program.name)
        for case in CASES
        for program in sorted(PROGRAMS.glob(f"{case.__name__}.*mlir*"))
    ],
)
def test_a_stored_program_gives_what_numpy_gives(case, program, tmp_path):
    inputs, results = case()
    command = ["shard-run", program, "--ranks", "4" if case is placements else "2"]
    command += ["--vjp"] if program.stem == "layer" else []
    for number, tensor in enumerate(inputs):
        name, files = files_of(tensor, tmp_path / f"in{number}")
        command += ["--input", name]
        for path, part in files:
            if part is not None:
                np.save(path, part)
    wanted = []
    for number, tensor in enumerate(results):
        name, files = files_of(tensor, tmp_path / f"out{number}")
        command += ["--output", name]
        wanted += files

    subprocess.run(command, check=True)
    for path, part in wanted:
        assert path.exists() == (part is not None), path.name
        if part is not None:
            found = np.load(path)
            assert (found.dtype, found.shape) == (part.dtype, part.shape), path.name
            if part.dtype.kind == "f":
                np.testing.assert_allclose(found, part, rtol=1e-5, err_msg=path.name)
            else:
                assert found.tobytes() == part.tobytes(), path.name


def test_the_generic_form_means_the_same():
    def printed(text):
        command = ["shard-opt", "--split-input-file"]
        return subprocess.check_output(command, input=text, text=True).split()

    texts = [path.read_text() for path in sorted(PROGRAMS.glob("*.mlir"))]
    assert printed((PROGRAMS / "generic.txt").read_text()) == printed("// -----\n".join(texts))

"""--vjp against central differences of what numpy computes, in f64."""

import functools
import json
import math

import numpy as np
import pytest
from harness import INVARIANT, ROWS, PerRank, Program, positions, split, whole_numbers

UNEVEN = "shard(0, sizes = [2, 0, 3])"
LOOPS = "ijkl"


def uniform(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.2, 0.9, shape)


def affine_map(loops, positions):
    return f"affine_map<({', '.join(loops)}) -> ({', '.join(positions)})>"


class Model(Program):
    def element(self, name):
        return self.type(name)[len("tensor<") : -1].split("x")[-1]

    def each(self, op, function, *operands):
        value = function(*[self.values[operand] for operand in operands])
        return self.op(f"{op} {', '.join(operands)} : $T", value)

    def full(self, like, number):
        literal = {-np.inf: "0xFFF0000000000000"}.get(number, number)
        return self.op(f"arith.constant dense<{literal}> : $T", np.full_like(like, number))

    def structured(self, op, operands, value, init=None, tail="-> $T"):
        ins = f"{', '.join(operands)} : {', '.join(map(self.type, operands))}"
        return self.op(f"{op} ins({ins}) outs({init or self.full(value, 0.0)} : $T) {tail}", value)

    def reduce(self, combiner, source, dims, value, init=None):
        op = f"linalg.reduce {{ arith.{combiner} }}"
        return self.structured(op, [source], value, init, f"dimensions = {dims}")

    def generic(self, spec, operands, body, value, init=None):
        """`spec` is as for einsum, with digits for constants. `body` computes %r."""
        *inputs, output = spec.replace("->", ",").split(",")
        loops = [loop for loop in LOOPS if loop in spec]
        maps = ", ".join(affine_map(loops, one) for one in [*inputs, output])
        kinds = json.dumps(["parallel" if loop in output else "reduction" for loop in loops])
        element = self.element(operands[0])
        names = ", ".join(f"%{name}: {element}" for name in [*"abcd"[: len(inputs)], "out"])
        lines = "".join(f"{line} : {element}\n" for line in body.split(";"))
        op = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = {kinds}}}"
        tail = f"{{ ^bb0({names}):\n{lines} linalg.yield %r : {element} }} -> $T"
        return self.structured(op, operands, value, init, tail)


def run_vjp(runner, program, cotangents, ranks, *flags, count=None, per_rank=()):
    """Gives the results followed by the gradients."""
    words = runner.write(program, [*program.inputs, *cotangents])
    floats = sum(program.values[name].dtype.kind == "f" for name in program.arguments)
    count = len(program.results) + floats if count is None else count
    names = [f"out{k}.{{rank}}.npy" if k in per_rank else f"out{k}.npy" for k in range(count)]
    done = runner.launch(ranks, *words, "--vjp", *[f"--output={name}" for name in names], *flags)
    assert done.returncode == 0, done.stderr
    parts = [[np.load(runner.folder / n.format(rank=r)) for r in range(ranks)] for n in names]
    return [each if k in per_rank else each[0] for k, each in enumerate(parts)]


@functools.cache
def differences(model, shapes):
    """The program, cotangents for it, and the gradients that those give."""
    arguments = [uniform(*shape, seed=number) for number, shape in enumerate(shapes)]
    program = model(*arguments)
    cotangents = [uniform(*want.shape, seed=k) - 0.5 for k, want in enumerate(program.wanted)]
    step, gradients = 1e-6, [np.zeros_like(argument) for argument in arguments]
    for number, gradient in enumerate(gradients):
        for place in np.ndindex(gradient.shape):
            for sign in (1, -1):
                moved = [argument.copy() for argument in arguments]
                moved[number][place] += sign * step
                results = zip(model(*moved).wanted, cotangents, strict=True)
                gradient[place] += sign * sum((r * c).sum() for r, c in results) / (2 * step)
    return arguments, cotangents, gradients


def check_gradients(runner, model, shapes, ranks, *flags):
    arguments, cotangents, gradients = differences(model, tuple(shapes))
    program = model(*arguments)
    got = run_vjp(runner, program, cotangents, ranks, *["--check"] * runner.runs_unsharded, *flags)
    for number, (have, want) in enumerate(zip(got, [*program.wanted, *gradients], strict=True)):
        np.testing.assert_allclose(have, want, rtol=1e-6, atol=1e-6, err_msg=f"output {number}")


UNARY = {
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.acos": np.arccos,
    "math.asin": np.arcsin,
    "math.asinh": np.arcsinh,
    "math.atan": np.arctan,
    "math.atanh": np.arctanh,
    "math.erf": np.vectorize(math.erf),
    "math.erfc": np.vectorize(math.erfc),
    "math.roundeven": np.rint,
    **{f"math.{name}": getattr(np, name) for name in ("cbrt", "exp", "exp2", "expm1", "log1p")},
    **{f"math.{name}": getattr(np, name) for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
    **{f"math.{name}": getattr(np, name) for name in ("ceil", "floor", "trunc")},
}
OF_MORE_THAN_ONE = {
    "math.acosh": np.arccosh,
    "math.rsqrt": lambda x: x**-0.5,
    **{f"math.{name}": getattr(np, name) for name in ("log", "log2", "log10", "sqrt")},
}
BINARY = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "math.atan2": np.arctan2,
    "math.powf": np.power,
}


def elementwise(a, b):
    p = Model()
    x, y = p.argument(a, UNEVEN), p.argument(b, ROWS)
    signed, large = p.each("arith.subf", np.subtract, x, y), p.each("math.exp", np.exp, x)
    for table, operands in [(UNARY, [signed]), (OF_MORE_THAN_ONE, [large]), (BINARY, [x, y])]:
        for op, function in table.items():
            p.result(p.each(op, function, *operands))
    p.result(p.each("math.copysign", np.copysign, y, signed))
    p.result(p.each("math.fma", lambda u, v, w: u * v + w, x, y, large))
    low = p.each("arith.mulf", np.multiply, y, y)
    p.result(p.op(f"math.clampf {x} to [{low}, {y}] : $T", np.clip(a, b * b, b)))
    powers = p.argument(np.arange(-2, 3), ROWS)
    p.result(p.op(f"math.fpowi {x}, {powers} : $T, {p.type(powers)}", a ** p.values[powers]))
    less = p.op(f"arith.cmpf olt, {x}, {y} : {p.type(x)}", a < b)
    chosen = np.where(a < b, b, np.exp(a))
    p.result(p.op(f"arith.select {less}, {y}, {large} : {p.type(less)}, $T", chosen))
    return p


def test_elementwise_rules(runner):
    check_gradients(runner, elementwise, [(5,), (5,)], 3)


def structured(a, b, row, column, scalar):
    p = Model()
    x, w = p.argument(a, UNEVEN), p.argument(b)
    bias, tall, s = p.argument(row, ROWS), p.argument(column, ROWS), p.argument(scalar)
    spread = p.structured("linalg.broadcast", [bias], row + 0 * (a @ b), tail="dimensions = [0]")
    h = p.structured("linalg.matmul", [x, w], a @ b + row, spread)
    hidden = p.values[h]
    p.result(p.structured("linalg.transpose", [h], hidden.T, tail="permutation = [1, 0]"))
    p.result(p.reduce("addf", h, [0], hidden.sum(0) + row, bias))
    p.result(p.reduce("maximumf", x, [0], a.max(0), p.full(a[0], -np.inf)))
    p.result(p.reduce("minimumf", w, [0], np.minimum(b.min(0), row), bias))
    body = "%m = arith.mulf %a, %b; %t = math.tanh %m; %r = arith.subf %out, %t"
    p.result(p.generic("ij,ij->", [x, x], body, -np.tanh(a * a).sum()))
    body = "%m = arith.mulf %a, %b; %r = arith.maxnumf %m, %out"
    p.result(p.generic("ij,i0->i0", [x, tall], body, (a * column).max(1, keepdims=True)))
    body = "%m = arith.divf %a, %out; %r = math.exp %m"
    p.result(p.generic("i0->ij", [tall], body, np.exp(column / a), x))
    body = "%m = arith.addf %a, %b; %r = arith.addf %out, %m"
    p.result(p.generic("ij,k->i", [x, bias], body, (a[..., None] + row).sum((1, 2))))

    p.result(p.generic("i0,i1->i", [x, x], "%r = arith.mulf %a, %b", a[:, 0] * a[:, 1]))

    p.lines.append(f"%s = tensor.extract {s}[] : tensor<f64>\n%sin = math.sin %s : f64")
    p.result(p.op(f"linalg.fill ins(%sin : f64) outs({x} : $T) -> $T", 0 * a + np.sin(scalar)))
    p.result(p.op("tensor.splat %sin : $T", 0 * a + np.sin(scalar)), ROWS)
    p.result(p.generic("ij->ij", [x], "%r = arith.mulf %a, %s", a * scalar))
    return p


def test_structured_rules(runner):
    check_gradients(runner, structured, [(5, 2), (2, 4), (4,), (5, 1), ()], 3)


def moves(a, b):
    p = Model()
    x, y = p.argument(a, UNEVEN), p.argument(b, "shard(1)")
    flat = p.op(f"tensor.collapse_shape {x} [[0, 1]] : {p.type(x)} into $T", a.ravel())
    text = f"tensor.expand_shape {y} [[0], [1, 2]] output_shape [2, 2, 2] : {p.type(y)} into $T"
    p.result(p.op(text, b.reshape(2, 2, 2)))
    p.result(
        p.op(f"tensor.extract_slice {flat}[3][5][3] : {p.type(flat)} to $T", a.ravel()[3:16:3])
    )
    p.result(p.op(f"tensor.extract_slice {x}[0, 2][5, 1][1, 1] : {p.type(x)} to $T", a[:, 2]))
    text = f"tensor.insert_slice {y} into {x}[1, 0][2, 4][2, 1] : {p.type(y)} into $T"
    p.result(p.op(text, np.stack([a[0], b[0], a[2], b[1], a[4]])))
    text = f"tensor.concat dim(0) {y}, {x}, {y} : ({p.type(y)}, {p.type(x)}, {p.type(y)}) -> $T"
    p.result(p.op(text, np.concatenate([b, a, b])))
    p.lines.append("%zero = arith.constant 0.0 : f64\n%one = arith.constant 1 : index")
    region = "{ ^bb0(%i: index, %j: index): tensor.yield %zero : f64 }"
    text = f"tensor.pad {x} low[2, 0] high[1, 3] {region} : {p.type(x)} to $T"
    p.result(p.op(text, np.pad(a, [(2, 1), (0, 3)])))
    p.lines.append(f"%e = tensor.extract {y}[%one, %one] : {p.type(y)}")
    p.result(p.op("tensor.from_elements %e, %zero, %e : $T", [b[1, 1], 0, b[1, 1]]))
    changed = np.where(np.arange(20) == 1, b[1, 1], a.ravel())
    p.result(p.op(f"tensor.insert %e into {flat}[%one] : $T", changed))
    p.result(p.redistribute(x, "shard(1)"))
    return p


def test_rules_of_ops_that_move_elements(runner):
    check_gradients(runner, moves, [(5, 4), (2, 4)], 3)


def indexed(a, b, c):
    p = Model()
    table, wide, rows = p.argument(a, UNEVEN), p.argument(b, "shard(1)"), p.argument(c, ROWS)
    signed = p.argument(positions(5, 4, 2, negative=True), ROWS)
    padded = p.argument(np.array([4, -100, 0, 4, 2, -100, 1]), ROWS)
    p.result(p.gather(table, signed))
    p.result(p.gather(wide, padded, dim=1, op="index_select", ignore=-100))
    p.result(p.add(table, signed, rows, wrap=True))
    p.result(p.add(wide, padded, p.gather(wide, padded, dim=1, ignore=-100), dim=1, ignore=-100))
    return p


@pytest.mark.each_cheap_strategy
def test_index_rules(runner):
    check_gradients(runner, indexed, [(5, 2), (2, 5), (4, 2, 2)], 3)


def on_a_grid(d, a, b, c):
    """Each table with an index that is placed otherwise, then a product and a sum."""
    p = Model(mesh=(2, 3))
    w = p.argument(d, "root(1), shard(1)")
    for table, placed, index_placed, result_placed in [
        (a, "shard(0), shard(0)", "shard(0), replicate", "root(1), root(2)"),
        (b, "shard(1), zigzag(0)", "root(1), shard(0)", "zigzag(0), shard(1)"),
        (c, "root(0), shard(0, sizes = [3, 0, 4])", "shard(0), shard(0)", None),
    ]:
        x, index = p.argument(table, placed), p.argument(positions(7, 5), index_placed)
        rows = p.redistribute(p.gather(x, index), "replicate, shard(0)")
        sums = p.add(x, index, p.each("math.sin", np.sin, rows))
        h = p.structured("linalg.matmul", [sums, w], p.values[sums] @ d)
        p.result(p.each("math.tanh", np.tanh, h), result_placed)
        p.result(p.reduce("addf", h, [0], p.values[h].sum(0)), "partial(sum), replicate")
    return p


@pytest.mark.each_cheap_strategy
def test_every_kind_of_placement_on_two_axes(runner):
    check_gradients(runner, on_a_grid, [(2, 4), (7, 2), (7, 2), (7, 2)], 6)


def test_ties_share_a_cotangent_and_halves_are_summed_in_f32(runner):
    p = Model()
    a = np.array([[3, 1], [3, 1], [0, 2], [3, 0], [1, 2]], np.float64)
    x, floor = p.argument(a, UNEVEN), p.argument(np.array([0.0, 2.0]))
    p.result(p.reduce("maximumf", x, [0], a.max(0), floor))
    p.result(p.each("arith.maximumf", np.maximum, x, p.full(a, 1.0)))
    # In f16, a sum of ones stops at 2,048.
    ones, half = np.ones(6000, np.float16), p.argument(np.float16(2))
    spread = p.structured("linalg.broadcast", [half], 2 * ones, tail="dimensions = [0]")
    p.result(p.op(f"arith.extf {spread} : {p.type(spread)} to $T", 2 * ones.astype(np.float32)))
    cotangents = [np.array([6.0, 12.0]), np.full_like(a, 100), ones.astype(np.float32)]
    *_, of_x, of_floor, of_half = run_vjp(runner, p, cotangents, 3)
    assert of_x.tolist() == [[102, 50], [102, 50], [0, 104], [102, 0], [50, 104]]
    assert (of_floor.tolist(), of_half.dtype, of_half) == ([0, 4], np.float16, 6000)


def test_gradients_are_placed_like_their_arguments(runner):
    p = Model()
    a, b, c, up = (
        whole_numbers(*s, seed=k) for k, s in enumerate([(5, 2), (2, 3), (5, 3), (5, 3)])
    )
    x = p.argument(a, "shard(0, sizes = ?)", given=split(a, UNEVEN, 3))
    w = p.argument(b, "replicate", INVARIANT)
    pending = p.argument(c, "partial(sum)", given=PerRank([3 * c, -c, -c]))
    frozen = p.argument(c, UNEVEN, "shard.no_gradient", "shard.donate")
    h = p.structured("linalg.matmul", [x, w], a @ b + c, frozen)
    p.result(p.each("arith.addf", np.add, h, pending), UNEVEN)
    got = run_vjp(runner, p, [split(up, UNEVEN, 3)], 3, "--check", count=4, per_rank=(1, 2, 3))
    wanted = [split(up @ b.T, UNEVEN, 3), [a.T @ up] * 3, [up] * 3]
    for parts, wanted_parts in zip(got[1:], wanted, strict=True):
        assert [part.tolist() for part in parts] == [part.tolist() for part in wanted_parts]


def test_wrong_cotangent_files_are_refused(runner):
    p = Program()
    table, index = whole_numbers(5, 2), positions(5, 4)
    p.result(p.gather(p.argument(table, ROWS), p.argument(index, ROWS)))

    def message(*cotangents, outputs=("out.npy", "gradient.npy")):
        return runner.refuse(p, [table, index, *cotangents], 2, "--vjp", outputs=outputs)

    assert "got 2 --input files, but @main has 2 arguments, and with --vjp 1 cotangent" in message()
    assert "1 result, and with --vjp 1 gradient" in message(table, outputs=["out.npy"])
    wanted = "result 0: in2.npy: has shape [5, 2], but the program wants tensor<4x2xf32>"
    assert wanted in message(table)
    wanted = "in2.0.npy: has shape [3, 2], but this rank holds [2, 2] of the result"
    assert wanted in message(PerRank([table[:3], table[:1]]))

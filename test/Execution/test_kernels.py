"""Every kind of op that touches elements, in few programs. On CUDA each becomes a kernel."""

import math
import re
import subprocess

import numpy as np
import pytest
from harness import Program, brain, type_of, whole_numbers, widened

FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int8, np.int16, np.int32, np.int64]


def element(dtype):
    return type_of(np.zeros((), dtype))[len("tensor<") : -1]


def apply(p, op, wanted, *operands):
    """Makes a result of an elementwise op."""
    p.result(name := p.op(f"{op} {', '.join(operands)} : {p.type(operands[-1])}", wanted))
    return name


def convert(p, op, operand, wanted):
    p.result(p.op(f"arith.{op} {operand} : {p.type(operand)} to $T", wanted))


def generic(p, maps, inputs, initial, body, wanted):
    """`maps` is as in einsum, with ; between operands. The body takes %a, %b and so on."""
    operands = [*inputs, p.argument(initial)]
    loops = sorted(set(filter(str.isalpha, maps)))
    kinds = ['"parallel"' if loop in maps.split(";")[-1] else '"reduction"' for loop in loops]
    maps = [f"affine_map<({', '.join(loops)}) -> ({places})>" for places in maps.split(";")]
    types = [element(p.values[name].dtype) for name in operands]
    arguments = ", ".join(f"%{name}: {kind}" for name, kind in zip("abcd", types, strict=False))
    text = f"""linalg.generic {{indexing_maps = [{", ".join(maps)}],
        iterator_types = [{", ".join(kinds)}]}}
        ins({", ".join(inputs)} : {", ".join(map(p.type, inputs))}) outs({operands[-1]} : $T) {{
        ^body({arguments}): {body}
        linalg.yield %r : {types[-1]} }} -> $T"""
    p.result(p.op(text, wanted))


def reduce(p, combiner, source, dims, initial, wanted):
    start = p.argument(np.broadcast_to(initial, np.shape(wanted)).astype(p.values[source].dtype))
    text = f"linalg.reduce {{ arith.{combiner} }} ins({source} : {p.type(source)})"
    p.result(p.op(f"{text} outs({start} : $T) dimensions = {dims}", wanted))


def float_arithmetic():
    p, rng = Program(), np.random.default_rng(1)
    for dtype in FLOATS:
        tiny = np.finfo(dtype).smallest_subnormal
        a = np.append(rng.normal(size=297), [tiny, 6 * tiny, -0.0]).astype(dtype)
        b = rng.uniform(0.5, 9, 300).astype(dtype)
        x, y = p.argument(a), p.argument(b)
        apply(p, "arith.subf", a * b - b, apply(p, "arith.mulf", a * b, x, y), y)
        apply(p, "arith.divf", a / b, x, y)
        apply(p, "arith.remf", np.fmod(a * dtype(999), b), p.argument(a * dtype(999)), y)
        apply(p, "math.sqrt", np.sqrt(abs(a)), apply(p, "math.absf", abs(a), x))
        apply(p, "math.copysign", np.copysign(b, a), y, x)
        for op, function in [("floor", np.floor), ("ceil", np.ceil), ("roundeven", np.rint)]:
            apply(p, f"math.{op}", function(a), x)
        convert(p, "fptosi", y, b.astype(np.int16))
        edges = p.argument(dtype([np.nan, 1, -0.0, 0.0, -np.inf]))
        others = p.argument(dtype([2, np.nan, 0.0, -0.0, 3]))
        apply(p, "arith.cmpf ult,", np.array([True, True, False, False, True]), edges, others)
        special = p.argument(dtype([np.nan, -np.inf, tiny, 0, -1]))
        apply(p, "math.isinf", np.arange(5) == 1, special)
        apply(p, "math.isnormal", np.arange(5) == 4, special)
        bounds = f"[{x}, {p.argument(b + 9)}]"
        p.result(p.op(f"math.clampf {y} to {bounds} : $T", np.maximum(a, b)))
        bases, exponents = p.argument(dtype([-2, 3, -1])), p.argument([-3, 2, 2**60 + 1])
        text = f"math.fpowi {bases}, {exponents} : $T, {p.type(exponents)}"
        p.result(p.op(text, dtype([-0.125, 9, -1])))
        convert(p, "fptoui", p.argument(dtype([0, 1, 0.5])), np.array([False, True, False]))
        largest = p.op(f"arith.maximumf {edges}, {others} : $T", p.values[edges])
        apply(p, "arith.cmpf uno,", np.arange(5) < 2, largest, largest)
    convert(p, "truncf", x, a.astype(np.float16))
    # Rounding these to f32 first would make ties of them.
    ties = p.argument([1 + 2**-8 + 2**-40, -1 - 3 * 2**-8 + 2**-40, 1e300, 1e-300])
    convert(p, "truncf", ties, brain([1 + 2**-7, -1 - 2**-7, np.inf, 0]))
    a, b = brain(a[:297]), brain(b[:297])
    x, y = p.argument(a), p.argument(b)
    for op, function in [("addf", np.add), ("mulf", np.multiply), ("divf", np.divide)]:
        apply(p, f"arith.{op}", brain(function(widened(a), widened(b))), x, y)
    convert(p, "extf", x, widened(a))
    return p


def integer_arithmetic():
    p, rng = Program(), np.random.default_rng(2)
    for dtype in INTEGERS:
        limits, unsigned = np.iinfo(dtype), np.dtype(dtype).str.replace("i", "u")
        a = rng.integers(limits.min, limits.max, 40, dtype)
        b = rng.integers(1, limits.bits, 40, dtype)
        x, y = p.argument(a), p.argument(b)
        for op, wanted in [
            ("muli", a * b),
            ("floordivsi", a // b),
            ("remsi", np.fmod(a, b)),
            ("divui", (a.view(unsigned) // b.view(unsigned)).view(dtype)),
            ("shli", a << b),
            ("shrsi", a >> b),
            ("minsi", np.minimum(a, b)),
            ("cmpi ugt,", a.view(unsigned) > b.view(unsigned)),
        ]:
            apply(p, f"arith.{op}", wanted, x, y)
        apply(p, "math.ipowi", a**b, x, y)
        bases, exponents = (
            p.argument(dtype([1, -1, -1, 2, 0])),
            p.argument(dtype([-3, -3, -2, -1, -1])),
        )
        apply(p, "math.ipowi", dtype([1, -1, 1, 0, 0]), bases, exponents)
        apply(p, "math.absi", abs(a), x)
        apply(p, "math.ctlz", dtype([limits.bits - int(n).bit_length() for n in b]), y)
        apply(p, "math.ctpop", dtype([int(n).bit_count() for n in a.view(unsigned)]), x)
        convert(p, "sitofp", x, a.astype(np.float32))
    flags = [p.argument(a % 2 == 0), p.argument(a % 3 == 0)]
    either = apply(p, "arith.xori", (a % 2 == 0) ^ (a % 3 == 0), *flags)
    chosen = np.where(p.values[either], a, b)
    p.result(p.op(f"arith.select {either}, {x}, {y} : {p.type(either)}, $T", chosen))
    convert(p, "uitofp", either, p.values[either].astype(np.float16))
    return p


def math_functions():
    names = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh cbrt"
    functions = {name: getattr(np, name) for name in names.split()}
    for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]:
        functions[f"a{name}"] = getattr(np, f"arc{name}")
    functions |= {"erf": np.vectorize(math.erf), "powf": np.power}
    p = Program()
    with np.errstate(all="ignore"):
        for dtype in FLOATS:
            a = dtype([0, 1e-3, 0.3, -0.7, 1, 2.5, -9, 6e4, 1e22, np.inf, np.nan])
            x, y = p.argument(a), p.argument(np.roll(a, 8))
            for name, function in functions.items():
                operands = [x, y] if name in ("atan2", "powf") else [x]
                exact = function(*[np.float64(p.values[operand]) for operand in operands])
                apply(p, f"math.{name}", exact.astype(dtype), *operands)
    return p


def reductions():
    p, a = Program(), whole_numbers(301, 70, 3)
    x = p.argument(a)
    for dims in [[0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]]:
        reduce(p, "addf", x, dims, 5, np.asarray(a.sum(tuple(dims)) + np.float32(5)))
    below = -1 - abs(a[:, :, 0])
    for combiner in ["maximumf", "maxnumf"]:
        reduce(p, combiner, p.argument(below), [0], -99, below.max(0))
    reduce(p, "minimumf", p.argument(-below), [1], 99, (-below).min(1))
    reduce(p, "addf", p.argument(np.full(300, -0.0)), [0], -0.0, np.array(-0.0))
    reduce(p, "addf", p.argument(np.ones((2, 0))), [1], 7, np.full(2, 7.0))
    reduce(p, "andi", p.argument(below < -1), [1], True, (below < -1).all(1))
    reduce(p, "addi", p.argument(np.int64(below) << 29), [1], 0, (np.int64(below) << 29).sum(1))
    odd = np.int16(below) | 1
    for combiner, function, initial in [
        ("muli", np.multiply, 3),
        ("xori", np.bitwise_xor, 6),
        ("maxsi", np.maximum, -99),
    ]:
        wanted = function.reduce(odd, 1, np.int16, initial=initial)
        reduce(p, combiner, p.argument(odd), [1], initial, wanted)

    # The order matters to this one.
    digits, wanted = np.int64(a[:, :9, 0]), np.zeros(1, np.int64)
    for digit in digits.ravel():
        wanted = 3 * wanted + digit
    body = """%three = arith.constant 3 : i64
        %shifted = arith.muli %b, %three : i64
        %r = arith.addi %shifted, %a : i64"""
    generic(p, "i, j;", [p.argument(digits)], np.int64(0), body, wanted.reshape(()))
    return p


def sums_of_halves():
    p, ones = Program(), np.ones((3000, 2))
    reduce(p, "addf", p.argument(np.float16(ones)), [0], 2, np.float16([3002, 3002]))
    steps = np.float32([256, *[1] * 8])
    generic(
        p, "i;", [p.argument(brain(steps))], brain(0), "%r = arith.addf %a, %b : bf16", brain(264)
    )
    return p


def contractions_and_layouts():
    p = Program()
    a, b = np.int32(whole_numbers(37, 300)), np.int32(whole_numbers(5, 300, seed=1))
    x, y = p.argument(a), p.argument(b)
    product = "%m = arith.muli %a, %b : i32\n%r = arith.addi %c, %m : i32"
    generic(p, "i, k; j, k; i, j", [x, y], a[:, :5], product, a[:, :5] + a @ b.T)
    windows = np.stack([a[:, k : k + 294 : 2] for k in (0, 3, 6)], -1)
    start, taps = np.zeros((37, 147), np.int32), p.argument(b[0, :3])
    generic(p, "i, 2 * j + 3 * k; k; i, j", [x, taps], start, product, windows @ b[0, :3])
    body = """%i = linalg.index 0 : index
        %n = arith.index_cast %i : index to i32
        %r = arith.addi %a, %n : i32"""
    generic(p, "j, i; i, j", [x], a.T.copy(), body, np.int32(a.T + np.arange(300)[:, None]))

    # One pass gives a sum of each row, and every element's double.
    maps = "affine_map<(i, j) -> (i)>", "affine_map<(i, j) -> (i, j)>"
    sums, types = p.argument(a[:, 0]), f"tensor<37xi32>, {p.type(x)}"
    p.lines.append(f"""%sums, %doubles = linalg.generic {{
        indexing_maps = [{maps[1]}, {maps[0]}, {maps[1]}],
        iterator_types = ["parallel", "reduction"]}}
        ins({x} : {p.type(x)}) outs({sums}, {x} : {types}) {{
        ^body(%a: i32, %sum: i32, %old: i32):
        %next = arith.addi %sum, %a : i32
        %double = arith.addi %old, %a : i32
        linalg.yield %next, %double : i32, i32 }} -> ({types})""")
    for name, wanted in [("%sums", a[:, 0] + a.sum(1, np.int32)), ("%doubles", 2 * a)]:
        p.values[name] = wanted
        p.result(name)

    # LLVM makes a table of jumps of this.
    functions, body = ["absf", "floor", "ceil", "trunc", "sqrt", "round"], "%r6 = math.exp %b : f32"
    for k, name in reversed(list(enumerate(functions))):
        body = f"""%k{k} = arith.constant {k} : i32
            %is{k} = arith.cmpi eq, %a, %k{k} : i32
            %r{k or ""} = scf.if %is{k} -> f32 {{
              %own = math.{name} %b : f32
              scf.yield %own : f32
            }} else {{ {body}
              scf.yield %r{k + 1} : f32 }}"""
    start = np.float32([-2.5, -2.5, -2.5, -3.5, 2.25, 2.75, 0])
    wanted = np.float32([2.5, -3, -2, -3, 1.5, 3, 1])
    generic(p, "i; i", [p.argument(np.arange(7, dtype=np.int32))], start, body, wanted)

    cube = np.float16(whole_numbers(33, 2, 41))
    turned, spread = cube.transpose(2, 0, 1), np.broadcast_to(b[:, None], (5, 3, 300))
    for op, source, how, wanted in [
        ("transpose", p.argument(cube), "permutation = [2, 0, 1]", turned),
        ("broadcast", y, "dimensions = [1]", spread),
    ]:
        empty = p.op("tensor.empty() : $T", wanted)
        text = f"linalg.{op} ins({source} : {p.type(source)}) outs({empty} : $T) {how}"
        p.result(p.op(text, wanted))
    for part, where in [(a[1:9:2, 7], "[1, 7] [4, 1] [2, 1]"), (a[:0], "[0, 0] [0, 300] [1, 1]")]:
        sliced = p.op(f"tensor.extract_slice {x}{where} : {p.type(x)} to $T", part)
        apply(p, "arith.addi", part + part, sliced, sliced)
    text = f"tensor.concat dim(1) {y}, {y} : ({p.type(y)}, {p.type(y)}) -> $T"
    p.result(p.op(text, np.hstack([b, b])))
    text = f"""tensor.pad {y} low[1, 2] high[0, 3] {{ ^body(%i: index, %j: index):
        %seven = arith.constant 7 : i32
        tensor.yield %seven : i32 }} : {p.type(y)} to $T"""
    p.result(p.op(text, np.pad(b, [(1, 0), (2, 3)], constant_values=7)))
    return p


EXACT = [float_arithmetic, integer_arithmetic, reductions, sums_of_halves, contractions_and_layouts]


@pytest.mark.parametrize("build", EXACT)
def test_results_have_numpys_bits(runner, build):
    p = build()
    runner.expect(p, p.inputs, p.wanted, 1)


def test_math_functions_are_accurate(runner):
    p = math_functions()
    outputs = [f"--output={name[1:]}.npy" for name, _ in p.results]
    done = runner.launch(1, *runner.write(p, p.inputs), *outputs)
    assert done.returncode == 0, done.stderr
    for line, (name, _), wanted in zip(p.lines, p.results, p.wanted, strict=True):
        got = np.load(runner.folder / f"{name[1:]}.npy")
        np.testing.assert_allclose(got, wanted, 8 * np.finfo(got.dtype).eps, err_msg=line)


@pytest.mark.parametrize("build", [*EXACT, math_functions])
def test_ptxas_accepts_the_kernels(runner, request, build):
    if not (ptxas := request.config.getoption("--ptxas")):
        pytest.skip("needs the CUDA backend and --ptxas")
    done = runner.launch(1, *runner.write(build(), []), "--emit-object", "p.o")
    assert done.returncode == 0, done.stderr
    (ptx,) = re.findall(rb"\.version [^\0]+", (runner.folder / "p.o").read_bytes())
    (runner.folder / "p.ptx").write_bytes(ptx)
    for gpu in ["sm_80", "sm_100"]:
        command = [ptxas, "-arch", gpu, "--warn-on-spills", "--warning-as-error", "p.ptx"]
        done = subprocess.run(command, cwd=runner.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_scalars_from_tensors_and_loop_counters(runner):
    t, pair = "tensor<6xf32>", "tensor<2xf32>"
    program = f"""func.func @main(%t: {t}) -> ({t}, {t}, tensor<3xf32>, {t}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c4 = arith.constant 4 : index
      %c5 = arith.constant 5 : index
      %first = tensor.extract %t[%c0] : {t}
      %total = scf.for %k = %c1 to %c5 step %c1 iter_args(%sum = %first) -> f32 {{
        %term = tensor.extract %t[%k] : {t}
        %next = arith.addf %sum, %term : f32
        scf.yield %next : f32
      }}
      %filled = tensor.splat %total : {t}
      %r:3 = scf.for %k = %c1 to %c4 step %c1 iter_args(%u = %t, %p = %first, %q = %total)
          -> ({t}, f32, f32) {{
        %whole = arith.index_cast %k : index to i8
        %real = arith.sitofp %whole : i8 to f32
        %isOne = arith.cmpi eq, %k, %c1 : index
        %part = tensor.extract_slice %t[%k] [2] [1] : {t} to {pair}
        %scaled = linalg.map ins(%part : {pair}) outs(%part : {pair}) (%x: f32, %old: f32) {{
          %y = arith.mulf %x, %real : f32
          %z = arith.select %isOne, %p, %y : f32
          linalg.yield %z : f32
        }}
        %placed = tensor.insert_slice %scaled into %u[1] [2] [%k] : {pair} into {t}
        %chosen = scf.if %isOne -> f32 {{
          scf.yield %real : f32
        }} else {{
          %read = tensor.extract %placed[%k] : {t}
          scf.yield %read : f32
        }}
        %sum = arith.addf %p, %chosen : f32
        %next = tensor.insert %q into %placed[%c0] : {t}
        scf.yield %next, %q, %sum : {t}, f32, f32
      }}
      %one = arith.constant 1.0 : f32
      %ends = tensor.from_elements %r#1, %one, %r#2 : tensor<3xf32>
      %reversed = tensor.generate {{ ^body(%i: index):
        %j = arith.subi %c5, %i : index
        %x = tensor.extract %r#0[%j] : {t}
        %y = arith.subf %x, %first : f32
        tensor.yield %y : f32
      }} : {t}
      return %filled, %r#0, %ends, %reversed : {t}, {t}, tensor<3xf32>, {t}
    }}"""
    a = np.float32([3, 5, 7, 11, 13, 17])
    u, p, q = a.copy(), a[0], a[:5].sum()
    for k in (1, 2, 3):
        u[[1, 1 + k]] = p if k == 1 else a[k : k + 2] * k
        u[0], p, q = q, q, p + (k if k == 1 else u[k])
    wanted = [np.full_like(a, a[:5].sum()), u, np.float32([p, 1, q]), u[::-1] - a[0]]
    graphs = ["--capture-graphs"] * (runner.backend == "cuda")
    runner.expect(program, [a], wanted, 1, "--repeat", "2", *graphs)

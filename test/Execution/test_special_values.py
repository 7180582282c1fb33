"""What ops make of NaN, infinities, signed zeros, ties, overflow and empty shards.

Each value meets each other one, in blocks of many elements, of one and of none.
"""

import itertools

import numpy as np
import pytest
from bags import Bags, PoolingProgram
from compute import saturated
from harness import BF16, ROWS, assert_same_bits, brain, widened
from windows import Window, WindowProgram

FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int8, np.int32, np.int64]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Program(WindowProgram, PoolingProgram):
    def cut(self, array, dim=0):
        """Over three ranks, of which the first has one element and the second none."""
        return self.argument(array, f"shard({dim}, sizes = [1, 0, {array.shape[dim] - 1}])")

    def gives(self, text, wanted):
        self.result(self.op(text, wanted))

    def summed(self, operands, start, body, wanted):
        """Along the only dimension."""
        first = self.argument(start)
        self.gives(self.generic("k", ["k"] * len(operands) + [""], operands, first, body), wanted)


def assert_same_values(got, wanted, what):
    """With the signs of zeros, but any NaN for any other."""
    if got.dtype == BF16:
        got, wanted = widened(got), widened(wanted)
    if got.dtype.kind == "f":
        got, wanted = (np.where(np.isnan(x), x.dtype.type(np.nan), x) for x in (got, wanted))
    assert_same_bits(got, wanted, what)


def check(runner, p, *flags, ranks=3):
    runner.expect(p, p.inputs, p.wanted, ranks, *flags, compare=assert_same_values)


def edges_of(dtype):
    if np.dtype(dtype).kind == "i":
        least, most, bits = (getattr(np.iinfo(dtype), key) for key in ("min", "max", "bits"))
        return np.array([least, -5, -1, 0, 1, 3, bits - 1, bits, bits + 1, most], dtype)
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 0.5, 1, 2.5, 128, 256, 2**31, 2**63, limits.max, np.inf]
    return np.array([np.nan, *sizes, *(-float(size) for size in sizes)], dtype)


def pairs_of(dtype):
    return map(np.array, zip(*itertools.product(edges_of(dtype), repeat=2), strict=True))


def larger(a, b):
    return np.where((a == b) & np.signbit(a), b, np.where(a == b, a, np.maximum(a, b)))


def smaller(a, b):
    return -larger(-a, -b)


def skipping_nan(function):
    return lambda a, b: function(np.where(np.isnan(a), b, a), np.where(np.isnan(b), a, b))


def unsigned(function):
    return lambda a, b: function(*(x.view(f"u{x.itemsize}") for x in (a, b))).view(a.dtype)


def exactly(function):
    """In Python's integers, wrapped. A divisor of zero gives zero."""

    def wrapped(a, b):
        numbers = [
            function(x, y) % 2**64 if y else 0 for x, y in zip(a.tolist(), b.tolist(), strict=True)
        ]
        return np.array(numbers, np.uint64).astype(a.dtype)

    return wrapped


def toward_zero(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def rounded_away(a, _):
    return np.copysign(np.floor(abs(a)) + (abs(a) % 1 >= 0.5), a).astype(a.dtype)


ON_FLOATS = {
    "arith.addf {}, {}": np.add,
    "arith.subf {}, {}": np.subtract,
    "arith.mulf {}, {}": np.multiply,
    "arith.divf {}, {}": np.divide,
    "arith.divf {}, {} fastmath<fast>": np.divide,
    "arith.remf {}, {}": np.fmod,
    "arith.maximumf {}, {}": larger,
    "arith.minimumf {}, {}": smaller,
    "arith.maxnumf {}, {}": skipping_nan(larger),
    "arith.minnumf {}, {}": skipping_nan(smaller),
    "arith.negf {}": lambda a, _: -a,
    "math.copysign {}, {}": np.copysign,
    "math.absf {}": lambda a, _: abs(a),
    "math.sqrt {}": lambda a, _: np.sqrt(a),
    "math.floor {}": lambda a, _: np.floor(a),
    "math.ceil {}": lambda a, _: np.ceil(a),
    "math.trunc {}": lambda a, _: np.trunc(a),
    "math.roundeven {}": lambda a, _: np.rint(a),
    "math.round {}": rounded_away,
}
ON_INTEGERS = {
    "arith.addi {}, {} overflow<nsw, nuw>": np.add,
    "arith.muli {}, {}": np.multiply,
    "arith.divsi {}, {}": exactly(toward_zero),
    "arith.divsi {}, {} exact": exactly(toward_zero),
    "arith.remsi {}, {}": exactly(lambda x, y: x - y * toward_zero(x, y)),
    "arith.floordivsi {}, {}": exactly(lambda x, y: x // y),
    "arith.ceildivsi {}, {}": exactly(lambda x, y: -(-x // y)),
    "arith.divui {}, {}": unsigned(exactly(lambda x, y: x // y)),
    "arith.remui {}, {}": unsigned(exactly(lambda x, y: x % y)),
    "arith.ceildivui {}, {}": unsigned(exactly(lambda x, y: -(-x // y))),
    "arith.shli {}, {}": np.left_shift,
    "arith.shrsi {}, {}": np.right_shift,
    "arith.shrui {}, {}": unsigned(np.right_shift),
    "math.absi {}": lambda a, _: abs(a),
    "math.ctlz {}": unsigned(
        lambda a, _: a.dtype.type([8 * a.itemsize - n.bit_length() for n in a.tolist()])
    ),
}


def elementwise(p, dtype, place):
    a, b = pairs_of(dtype)
    x, y = place(a), place(b)
    for op, function in (ON_FLOATS if a.dtype.kind == "f" else ON_INTEGERS).items():
        p.gives(f"{op.format(x, y)} : $T", function(a, b))
    for bytes_wide in (1, 4, 8) if a.dtype.kind == "f" else ():
        signed = saturated(a, f"i{bytes_wide}")
        p.gives(f"arith.fptosi {x} : {p.type(x)} to $T", signed)
        p.gives(
            f"arith.fptoui {x} : {p.type(x)} to $T",
            saturated(a, f"u{bytes_wide}").view(signed.dtype),
        )


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_elementwise_ops_on_vectors(runner, dtype):
    p = Program()
    elementwise(p, dtype, p.cut)
    check(runner, p)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_elementwise_ops_on_scalars(runner, dtype):
    """The reference runs each op as a scalar loop, and must give the same bits."""
    p = Program()
    elementwise(p, dtype, p.cut)
    check(runner, p, "--check")


@pytest.mark.parametrize("dtype", FLOATS)
def test_maxima_across_ranks(runner, dtype):
    p, both = Program(), np.stack(list(pairs_of(dtype)))
    x = p.cut(both)
    for op, function, start in [
        ("maximumf", larger, -np.inf),
        ("minimumf", smaller, np.inf),
        ("maxnumf", skipping_nan(larger), -np.inf),
    ]:
        bits = int(dtype(start).view(f"u{both.itemsize}"))
        first = p.op(f"arith.constant dense<{bits:#x}> : $T", np.full_like(both[0], start))
        text = (
            f"linalg.reduce {{ arith.{op} }} ins({p.listed(x)}) outs({first} : $T) dimensions = [0]"
        )
        p.gives(text, function(function(p.values[first], both[0]), both[1]))
    check(runner, p)


@pytest.mark.each_cheap_strategy
@pytest.mark.parametrize("ids", [ROWS, "replicate"])
def test_the_maximum_of_a_bag(runner, ids):
    p, both = Program(), np.stack(list(pairs_of(np.float32)))
    bags = Bags(p.argument([[0, 1], [1, 0], [-1, -1]], ids), ignore=-1)
    largest = larger(*both)
    p.result(
        p.bag("max", p.cut(both), bags), wanted=np.stack([largest, largest, np.zeros_like(largest)])
    )
    check(runner, p)


@pytest.mark.parametrize(
    "step", ["arith.divf {}, {}", "arith.mulf {}, {}", "arith.negf {}"], ids=lambda step: step[6:10]
)
def test_a_pending_sum_is_finished_before_it_is_scaled(runner, step):
    p = Program()
    terms = np.float32([[3, 3, 1e30, 1, 3e38], [-1, 1, -1e30, -1, -2e38]])
    sums, factors = p.reduce("add", p.cut(terms), [0]), np.float32([0, np.inf, 1e-10, 1e30, 2])
    scaled = ON_FLOATS[step](p.values[sums], factors)
    made = p.op(f"{step.format(sums, p.argument(factors))} : $T", scaled)
    # Fewer bytes would move if the terms went on.
    for place in range(len(factors)):
        p.result(p.slice(made, [place], [1], [1]))
    check(runner, p)


MASKED_SUM = """%c = arith.cmpf oeq, %a0, %a0 : f16
%t = arith.addf %out, %a0 : f16
%r = arith.select %c, %t, %out : f16"""


@pytest.mark.parametrize(
    ("body", "total"),
    [
        ("%r = arith.subf %out, %a0 : f16", -5000),
        ("%r = math.fma %a0, %a0, %out : f16", 5000),
        ("%t = arith.addf %a0, %out : f16\n%r = math.fma %a0, %a0, %t : f16", 10000),
        (MASKED_SUM, 5000),
    ],
    ids=["subf", "fma", "chain", "masked"],
)
def test_sums_however_written_are_widened(runner, body, total):
    p = Program()
    p.summed([p.cut(np.ones(5000, np.float16))], np.float16(0), body, np.float16(total))
    check(runner, p, "--no-implicit-gather")


def test_products_of_halves_are_summed_unrounded(runner):
    p = Program()
    left, right = np.float16([270, 271, 1 + 2**-10, 1]), np.float16([-250, 250, 1 + 2**-10, -1])
    x, y = p.cut(left), p.cut(right)
    p.result(p.contract("k,k->", x, y, named="dot"))
    p.result(p.contract("k,k->", p.slice(x, [2], [2], [1]), p.slice(y, [2], [2], [1])))
    near = p.cut(brain([1 + 2**-7, 1 + 2**-6])), p.cut(brain([1 + 2**-7, -1]))
    text = f"""linalg.dot ins({p.listed(*near)}) outs({p.argument(brain(0))} : $T) -> $T"""
    p.gives(text, brain(2**-14))
    check(runner, p)


def test_products_of_halves_stay_exact_on_their_way_to_a_sum(runner):
    p = Program()
    x, y = p.cut(np.float16([270, 271])), p.cut(np.float16([-250, 250]))
    product = "%p = arith.mulf %a0, %a1 : f16\n"
    plus = "%t = arith.addf %p, %a0 : f16\n%r = arith.addf %out, %t : f16"
    p.summed([x, y], np.float16(0), product + plus, np.float16(791))
    wide = "%t = arith.extf %p : f16 to f32\n%r = arith.addf %out, %t : f32"
    p.summed([x, y], np.float32(0), product + wide, np.float32(250))
    products = p.op(f"arith.mulf {x}, {y} : $T", np.zeros(2, np.float16))
    p.summed([products], np.float16(0), "%r = arith.addf %out, %a0 : f16", np.float16(250))
    check(runner, p)


@pytest.mark.parametrize("size", [1, 4])
def test_a_product_of_floats_is_in_the_programs_order(runner, size):
    p, factors = Program(), np.tile(np.float32([[2**100], [2**-100]]), (50, 4))
    x, start = p.argument(factors, "shard(1)"), p.argument(np.ones(4, "f"))
    text = p.generic("kj", ["kj", "j"], [x], start, "%r = arith.mulf %out, %a0 : f32")
    p.gives(text, np.ones(4, "f"))
    check(runner, p, ranks=size)


def test_flags_let_nothing_fold(runner):
    p = Program()
    x = p.cut(np.float32([1e6, np.nan]))
    half = p.op(f"arith.truncf {x} fastmath<fast> : tensor<2xf32> to $T", np.zeros(2, "e"))
    wanted = np.float32([np.inf, np.nan])
    p.gives(f"arith.extf {half} fastmath<fast> : tensor<2xf16> to $T", wanted)
    check(runner, p)


@pytest.mark.each_cheap_strategy
def test_weighted_rows_of_halves_are_added_unrounded(runner):
    p = Program()
    bags = Bags(
        p.argument([[1], [1], [0]], ROWS),
        weights=p.argument(np.float16([[-250], [250], [3]]), ROWS),
    )
    table, rows = (
        p.argument(np.ones((3, 2), np.float16), ROWS, "shard.donate"),
        np.float16([[270, 1], [271, 2], [1, 1]]),
    )
    p.result(p.bag_add("sum", table, bags, p.argument(rows, ROWS)))
    check(runner, p)


def test_a_long_softmax_of_halves(runner):
    p = Program()
    p.result(p.softmax(p.cut(np.zeros(2**17, np.float16)), 0))
    check(runner, p, "--check")


def test_the_check_judges_a_softmax_by_its_own_size(runner):
    """Beside logits of a million, any shares at all would be close."""
    p = Program()
    p.result(p.softmax(p.cut(np.float32(1e6 + np.linspace(0, 9, 1000))), 0))
    said = runner.launch(3, *runner.write(p, p.inputs), "--check").stdout
    assert 1e-9 < float(said.split("at most ")[1].split()[0]) < 1e-5


def test_what_an_empty_tensor_holds_is_zero(runner):
    p = Program()
    x = p.cut(np.float32([[1, 2], [3, 4], [5, 6]]))
    p.result(
        p.reduce("add", p.combine("mul", x, x), [0], p.op("tensor.empty() : $T", np.zeros(2, "f")))
    )
    p.result(p.insert(x, p.op("tensor.empty() : $T", np.zeros((5, 2), "f")), [1, 0], [1, 1]))
    check(runner, p, "--repeat=2")


def check_gradient(runner, p, cotangent, *gradients):
    p.inputs.append(cotangent)
    p.wanted += gradients
    check(runner, p, "--vjp")


def test_a_maximum_that_is_nan_gives_nan_to_all_and_ties_share(runner):
    p, nan = Program(), np.nan
    p.result(p.reduce("max", p.cut(np.float32([[1, 2, nan], [2, 5, 5]]), 1), [1], -99))
    check_gradient(runner, p, np.float32([1, 4]), np.float32([[nan] * 3, [0, 2, 2]]))


def test_a_pool_gives_its_gradient_to_the_first_tie_or_the_last_nan(runner):
    p = Program()
    x = p.cut(np.float32([[[5, 5, 5, 1, np.nan, np.nan, 0]]]), 2)
    p.result(p.pool("max", x, Window(3), p.full(x, (1, 1, 5), -99)))
    check_gradient(
        runner, p, np.float32([[[1, 2, 4, 8, 16]]]), np.float32([[[1, 2, 0, 0, 4, 24, 0]]])
    )


@pytest.mark.each_cheap_strategy
@pytest.mark.parametrize("is_flat", [False, True])
def test_a_bag_gives_its_gradient_to_the_first_tie_or_nan(runner, is_flat):
    p, ids = Program(), np.array([[2, 0, 2], [0, 1, 2], [1, 1, 1]])
    table = p.argument(np.float32([[5, np.nan], [1, 7], [5, np.nan]]), ROWS)
    bags = Bags(p.argument(ids.ravel() if is_flat else ids, ROWS))
    bags.offsets = p.argument([0, 3, 6, 9]) if is_flat else None
    p.result(p.bag("max", table, bags))
    cotangent = np.float32([[1, 2], [4, 8], [16, 32]])
    check_gradient(runner, p, cotangent, np.float32([[4, 8], [16, 32], [1, 2]]))

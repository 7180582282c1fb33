"""Ops of `arith`, `math`, `tensor` and `linalg` for a Program, each beside its numpy twin."""

import json
from functools import partial

import numpy as np
from harness import Program, type_of
from tape import is_float


def _larger(g, a, b):
    share = (np.sign(a - b) + 1) / 2
    return g * share, g * (1 - share)


def _quotient(a, b):
    return a / b if is_float(a) else (a - np.fmod(a, b)) // b


def saturated(array, dtype):
    """Floats as the nearest integers of the type toward zero, and NaN as 0."""
    limits = np.iinfo(dtype)
    numbers = np.nan_to_num(np.asarray(array, float), posinf=1e30, neginf=-1e30)
    whole = [min(max(int(number), limits.min), limits.max) for number in numbers.flat]
    return np.array(whole, dtype).reshape(numbers.shape)


# The ops for floats, integers and i1, then the twin and its pullback.
COMBINERS = {
    "add": ("addf", "addi", "ori", np.add, lambda g, a, b: (g, g)),
    "sub": ("subf", "subi", None, np.subtract, lambda g, a, b: (g, -g)),
    "mul": ("mulf", "muli", "andi", np.multiply, lambda g, a, b: (g * b, g * a)),
    "div": ("divf", "divsi", None, _quotient, lambda g, a, b: (g / b, -g * a / b**2)),
    "shl": (None, "shli", None, np.left_shift, None),
    "shr": (None, "shrsi", None, np.right_shift, None),
    "max": ("maximumf", "maxsi", "ori", np.maximum, _larger),
    "min": ("minimumf", "minsi", "andi", np.minimum, lambda g, a, b: _larger(g, -a, -b)),
}
UNARY = {
    "arith.negf": (np.negative, lambda g, a: [-g]),
    "math.absf": (np.abs, lambda g, a: [g * np.sign(a)]),
    "math.absi": (np.abs, None),
    "math.tanh": (np.tanh, lambda g, a: [g * (1 - np.tanh(a) ** 2)]),
}


def reduced(how, dims, array, start):
    if how == "add":
        return start + array.sum(dims, float if is_float(array) else array.dtype)
    function = COMBINERS[how][3]
    return function(start, function.reduce(array, dims)) if array.size else start


def reduced_back(how, dims, start_ties, cotangent, array, start):
    """Elements that tie get equal shares. Only with `start_ties` is the start among them."""
    if how == "add":
        return np.broadcast_to(np.expand_dims(cotangent, dims), array.shape), cotangent
    best = reduced(how, dims, array, start)
    wins = array == np.expand_dims(best, dims)
    share = cotangent / np.maximum(1, wins.sum(dims) + (start == best) * start_ties)
    return wins * np.expand_dims(share, dims), share * (start == best)


def softmax(dim, array):
    powers = np.exp(array.astype(float) - array.max(dim, keepdims=True))
    return powers / powers.sum(dim, keepdims=True)


class ComputeProgram(Program):
    def element(self, name):
        return type_of(self.values[name].dtype.type(0))[len("tensor<") : -1]

    def literal(self, name, number):
        return json.dumps(self.values[name].dtype.type(number).item())

    def full(self, like, shape, number):
        value = np.full(shape, number, self.values[like].dtype)
        return self.op(f"arith.constant dense<{self.literal(like, number)}> : $T", value)

    def constant(self, array):
        return self.op(f"arith.constant dense<{json.dumps(array.tolist())}> : $T", array)

    def varies(self, name):
        return name in self.arguments or name in self.twins

    def scalar(self, text):
        name = f"%s{len(self.values)}_{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def _combiner(self, how, name):
        return f"arith.{COMBINERS[how]['fib'.index(self.values[name].dtype.kind)]}"

    def listed(self, *names):
        return f"{', '.join(names)} : {', '.join(map(self.type, names))}"

    def _into_empty(self, op, function, operands, rest, pullback=None):
        empty = self.op("tensor.empty() : $T", function(*map(self.values.get, operands)))
        text = f"{op} ins({self.listed(*operands)}) outs({empty} : $T) {rest}"
        return self.apply(text, function, *operands, pullback=pullback)

    def generic(self, loops, maps, inputs, start, body):
        """The text of a `linalg.generic` whose body takes %a0, %a1... and %out, and gives %r."""
        element = self.element(start)
        kinds = ["parallel" if loop in maps[-1] else "reduction" for loop in loops]
        maps = [f"affine_map<({', '.join(loops)}) -> ({', '.join(to)})>" for to in maps]
        arguments = [f"%a{number}: {self.element(name)}" for number, name in enumerate(inputs)]
        return f"""linalg.generic {{indexing_maps = [{", ".join(maps)}],
                iterator_types = {json.dumps(kinds)}}}
                {f"ins({self.listed(*inputs)}) " if inputs else ""}outs({start} : $T) {{
            ^bb0({", ".join([*arguments, f"%out: {element}"])}):
              {body}
              linalg.yield %r : {element}
            }} -> $T"""

    def sum_of_products(self, name):
        element = self.element(name)
        return f"""%term = {self._combiner("mul", name)} %a0, %a1 : {element}
              %r = {self._combiner("add", name)} %out, %term : {element}"""

    # Elementwise

    def combine(self, how, a, b, mapped=False):
        op, (function, pullback) = self._combiner(how, a), COMBINERS[how][3:]
        if mapped:
            return self._into_empty(f"linalg.map {{ {op} }}", function, [a, b], "", pullback)
        return self.apply(f"{op} {a}, {b} : $T", function, a, b, pullback=pullback)

    def unary(self, op, name):
        function, pullback = UNARY[op]
        return self.apply(f"{op} {name} : $T", function, name, pullback=pullback)

    def less(self, a, b):
        op = "arith.cmpf olt" if is_float(self.values[a]) else "arith.cmpi slt"
        return self.apply(f"{op}, {a}, {b} : {self.type(a)}", np.less, a, b)

    def select(self, condition, a, b):
        text = f"arith.select {condition}, {a}, {b} : {self.type(condition)}, $T"
        return self.apply(text, np.where, condition, a, b)

    def convert(self, name, dtype):
        """To another type than i1."""
        before, after = self.values[name].dtype, np.dtype(dtype)
        widens = before.itemsize < after.itemsize
        op = {
            "ff": "extf" if widens else "truncf",
            "ii": "extsi" if widens else "trunci",
            **{"fi": "fptosi", "if": "sitofp", "bf": "uitofp", "bi": "extui"},
        }[before.kind + after.kind]
        text = f"arith.{op} {name} : {self.type(name)} to $T"
        function = partial(saturated, dtype=dtype) if op == "fptosi" else np.copy
        return self.apply(text, function, name, dtype=dtype)

    def _position(self, name):
        """Converts the index %at to %number, of the type of `name`'s elements."""
        element = self.element(name)
        if not is_float(self.values[name]):
            return f"%number = arith.index_cast %at : index to {element}"
        return f"""%small = arith.index_cast %at : index to i16
              %number = arith.sitofp %small : i16 to {element}"""

    def add_position(self, name, dim):
        """Adds to each element its position along `dim`, through `linalg.index`."""
        array = self.values[name]
        loops, places = [f"d{n}" for n in range(array.ndim)], np.indices(array.shape)[dim]
        body = f"""%at = linalg.index {dim} : index
              {self._position(name)}
              %r = {self._combiner("add", name)} %out, %number : {self.element(name)}"""
        text = self.generic(loops, [loops], [], name, body)
        return self.apply(text, lambda a: a + places.astype(a.dtype), name)

    def generate(self, like, dim):
        """Each element is its position along `dim`."""
        array = self.values[like]
        places = [f"{'%at' if n == dim else f'%p{n}'}: index" for n in range(array.ndim)]
        text = f"""tensor.generate {{
            ^bb0({", ".join(places)}):
              {self._position(like)}
              tensor.yield %number : {self.element(like)}
            }} : $T"""
        return self.op(text, np.indices(array.shape)[dim].astype(array.dtype))

    # Reductions

    def reduce(self, how, name, dims, start=0):
        """`start` is a number, or the name of a tensor."""
        array, dims = self.values[name], tuple(dims)
        if not isinstance(start, str):
            start = self.full(name, np.delete(array.shape, dims), start)
        text = f"linalg.reduce {{ {self._combiner(how, name)} }} ins({self.listed(name)})"
        return self.apply(
            f"{text} outs({start} : $T) dimensions = {list(dims)}",
            lambda *operands: reduced(how, dims, *operands),
            name,
            start,
            dtype=array.dtype,
            pullback=lambda *operands: reduced_back(how, dims, self.varies(start), *operands),
        )

    def subtract_along(self, name, dim, start):
        """A sum that is not written as one."""
        loops = [f"d{n}" for n in range(self.values[name].ndim)]
        body = f"%r = {self._combiner('sub', name)} %out, %a0 : {self.element(name)}"
        return self.apply(
            self.generic(loops, [loops, loops[:dim] + loops[dim + 1 :]], [name], start, body),
            lambda array, first: reduced("add", (dim,), -array, first),
            name,
            start,
            dtype=self.values[name].dtype,
            pullback=lambda g, array, _: (np.broadcast_to(-np.expand_dims(g, dim), array.shape), g),
        )

    def contract(self, formula, a, b, start=None, named=None):
        """Adds `np.einsum(formula, a, b)` to `start`, with a named op or a generic one."""
        left, right, out = maps = formula.replace("->", ",").split(",")
        wide = float if is_float(self.values[a]) else self.values[a].dtype

        def product(x, y):
            return np.einsum(formula, x.astype(wide), y.astype(wide))

        def pullback(g, x, y, _):
            of_x = np.einsum(f"{out},{right},{left}->{left}", g, y, np.ones(x.shape))
            return of_x, np.einsum(f"{out},{left},{right}->{right}", g, x, np.ones(y.shape)), g

        start = start or self.full(a, product(self.values[a], self.values[b]).shape, 0)
        if named:
            text = f"linalg.{named} ins({self.listed(a, b)}) outs({start} : $T) -> $T"
        else:
            loops = sorted({*left, *right})
            text = self.generic(loops, maps, [a, b], start, self.sum_of_products(a))
        dtype = self.values[a].dtype
        return self.apply(
            text, lambda x, y, z: z + product(x, y), a, b, start, dtype=dtype, pullback=pullback
        )

    def matmul(self, a, b, start=None):
        return self.contract("ik,kj->ij", a, b, start, "matmul")

    def softmax(self, name, dim):
        def pullback(g, array):
            shares = softmax(dim, array)
            return [shares * (g - (g * shares).sum(dim, keepdims=True))]

        def function(array):
            return softmax(dim, array).astype(array.dtype)

        op = f"linalg.softmax dimension({dim})"
        return self._into_empty(op, function, [name], "-> $T", pullback)

    # Moves

    def transpose(self, name, order):
        rest = f"permutation = {list(order)}"
        return self._into_empty("linalg.transpose", lambda a: a.transpose(order), [name], rest)

    def broadcast(self, name, dim, extent):
        def function(array):
            return np.expand_dims(array, dim).repeat(extent, dim)

        return self._into_empty("linalg.broadcast", function, [name], f"dimensions = [{dim}]")

    @staticmethod
    def _groups(rank, dim):
        return [[n + (n > dim)] if n != dim else [n, n + 1] for n in range(rank)]

    def collapse(self, name, dim):
        """Joins `dim` and the dimension after it."""
        old = self.values[name].shape
        shape = (*old[:dim], old[dim] * old[dim + 1], *old[dim + 2 :])
        text = f"tensor.collapse_shape {name} {self._groups(len(shape), dim)}"
        return self.apply(f"{text} : {self.type(name)} into $T", lambda a: a.reshape(shape), name)

    def expand(self, name, dim, outer, inner):
        old = self.values[name].shape
        shape = [*old[:dim], outer, inner, *old[dim + 1 :]]
        text = f"tensor.expand_shape {name} {self._groups(len(old), dim)} output_shape {shape}"
        return self.apply(f"{text} : {self.type(name)} into $T", lambda a: a.reshape(shape), name)

    def reshape(self, name, shape):
        extents = self.constant(np.array(shape, np.int64))
        text = f"tensor.reshape {name}({extents}) : ({self.type(name)}, {self.type(extents)}) -> $T"
        return self.apply(text, lambda a: a.reshape(shape), name)

    @staticmethod
    def _window(offsets, sizes, strides):
        """An offset may be the name of a loop's counter, whose value the key then takes."""

        def key(*counters):
            starts = [int(counters[0]) if isinstance(n, str) else n for n in offsets]
            triples = zip(starts, sizes, strides, strict=True)
            return tuple(slice(start, start + size * step, step) for start, size, step in triples)

        text = f"[{', '.join(map(str, offsets))}] {list(sizes)} {list(strides)}"
        return key, text, [n for n in offsets if isinstance(n, str)]

    def slice(self, name, offsets, sizes, strides, dropped=()):
        """`dropped` are dimensions of size 1 that the result does not have."""
        key, text, counters = self._window(offsets, sizes, strides)
        text = f"tensor.extract_slice {name} {text} : {self.type(name)} to $T"
        return self.apply(text, lambda a, *at: a[key(*at)].squeeze(dropped), name, *counters)

    def insert(self, piece, name, offsets, strides):
        key, text, counters = self._window(offsets, self.values[piece].shape, strides)

        def function(new, array, *at):
            array = array.copy()
            array[key(*at)] = new
            return array

        text = f"tensor.insert_slice {piece} into {name} {text} : {self.type(piece)} into $T"
        return self.apply(text, function, piece, name, *counters)

    def pad(self, name, low, high, number):
        element = self.element(name)
        arguments = ", ".join(f"%p{dim}: index" for dim in range(len(low)))
        typed = "" if element == "i1" else f" : {element}"
        text = f"""tensor.pad {name} low{list(low)} high{list(high)} {{
            ^bb0({arguments}):
              %filler = arith.constant {self.literal(name, number)}{typed}
              tensor.yield %filler : {element}
            }} : {self.type(name)} to $T"""
        widths = list(zip(low, high, strict=True))
        return self.apply(text, lambda a: np.pad(a, widths, constant_values=number), name)

    def concat(self, names, dim):
        text = f"tensor.concat dim({dim}) {', '.join(names)}"
        text += f" : ({', '.join(map(self.type, names))}) -> $T"
        return self.apply(text, lambda *arrays: np.concatenate(arrays, dim), *names)

    # Single elements

    def _place(self, place):
        return ", ".join([self.scalar(f"arith.constant {number} : index") for number in place])

    def extract(self, name, place):
        return self.scalar(f"tensor.extract {name}[{self._place(place)}] : {self.type(name)}")

    def copy_element(self, source, place, target, new_place):
        def function(a, b):
            b = np.array(b)
            b[new_place] = a[place]
            return b

        element = self.extract(source, place)
        text = f"tensor.insert {element} into {target}[{self._place(new_place)}] : $T"
        return self.apply(text, function, source, target)

    def splat(self, name, place, shape, op="tensor.splat"):
        """`op` may be `linalg.fill` too."""
        element, dtype = self.extract(name, place), self.values[name].dtype
        text = f"{op} {element} : $T"
        if op == "linalg.fill":
            empty = self.op("tensor.empty() : $T", np.zeros(shape, dtype))
            text = f"{op} ins({element} : {self.element(name)}) outs({empty} : $T) -> $T"
        return self.apply(text, lambda a: np.full(shape, a[place]), name)

    def from_elements(self, name, places):
        elements = ", ".join([self.extract(name, place) for place in places])
        text = f"tensor.from_elements {elements} : $T"
        return self.apply(text, lambda a: np.array([a[place] for place in places]), name)

"""Programs whose bodies are written out."""

import numpy as np
from harness import type_of
from layouts import sharding


def function_of(arguments, results, body, mesh="x = ?", callees=""):
    """`arguments` has a pair of an array and its placement for each name, and `results` for each
    value. In the body, `!a` is the type of `%a`."""

    def declared(array, placement):
        stated = f" {{shard.sharding = {sharding(placement)}}}" if placement else ""
        return type_of(np.asarray(array)) + stated

    named = arguments | results
    aliases = "".join(f"!{name} = {type_of(np.asarray(pair[0]))}\n" for name, pair in named.items())
    ins = ", ".join(f"%{name}: {declared(*pair)}" for name, pair in arguments.items())
    outs = ", ".join(declared(*pair) for pair in results.values())
    names, types = (", ".join(mark + name for name in results) for mark in "%!")
    return (
        f"shard.mesh @m [{mesh}]\n{aliases}{callees}\n"
        f"func.func @main({ins}) -> ({outs}) {{\n{body}\nreturn {names} : {types}\n}}\n"
    )


def arrays_of(named):
    return [np.asarray(array) for array, _ in named.values()]


def run(runner, arguments, results, body, ranks, *flags, **more):
    """Compares the results bit for bit, and returns the finished process."""
    text = function_of(arguments, results, body, **more)
    return runner.expect(text, arrays_of(arguments), arrays_of(results), ranks, *flags)


def generic(loops, inputs, output, body, start=None):
    """Computes `%r`. Each input and the output have a map and an element type. The body has `%a_`
    for the element of `%a`, a counter for each loop, and gives `%v`."""
    positions = [at for at, _ in (*inputs.values(), output)]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({at})>" for at in positions)
    kinds = ", ".join('"parallel"' if loop in output[0] else '"reduction"' for loop in loops)
    names, types = (", ".join(mark + name for name in inputs) for mark in "%!")
    elements = "".join(f"%{name}_: {element}, " for name, (_, element) in inputs.items())
    counters = "".join(f"%{loop} = linalg.index {n} : index\n" for n, loop in enumerate(loops))
    return f"""
      %start = {f"arith.constant dense<{start}>" if start else "tensor.empty()"} : !r
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          {f"ins({names} : {types})" if inputs else ""} outs(%start : !r) {{
      ^bb0({elements}%out: {output[1]}):
        {counters}{body}
        linalg.yield %v : {output[1]}
      }} -> !r"""

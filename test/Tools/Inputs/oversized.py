"""Prints a program that is large in one respect. Usage: oversized.py KIND COUNT."""

import sys

T = "tensor<4xf32>"


def main(body="", attribute="0", type=T):
    return (
        f"func.func @main(%a: {type}) -> {type} attributes {{note = {attribute}}} {{\n"
        f"{body}\nreturn %a : {type}\n}}"
    )


def brackets(count):
    return main(attribute="[" * count + "]" * count)


def harmless(count):
    """Only looks deep."""
    deep = "[(<{" * count
    return f"// {deep}\n" + main(attribute=f'["\\"{deep}", {", ".join(["-1"] * count)}]')


def terms(count):
    return main(attribute=f"affine_map<(i) -> ({' + '.join(['i'] * count)})>")


def quotients(count):
    return main(attribute=f"affine_map<(i)[s] -> (i{' floordiv s' * count})>")


def aliases(count):
    chain = "".join(f"#a{level + 1} = [#a{level}]\n" for level in range(count))
    return "#a0 = 0\n" + chain + main(attribute=f"#a{count}")


def regions(count):
    return main("%yes = arith.constant true\n" + "scf.if %yes {\n" * count + "}" * count)


def calls(count, each=1):
    def body(level):
        return f"func.call @f{level}() : () -> ()\n" * each if level < count else ""

    functions = (f"func.func private @f{n}() {{\n{body(n + 1)}return }}\n" for n in range(count))
    return "".join(functions) + main(body(0))


def doublings(count):
    return calls(count, each=2)


def dimensions(count):
    return main(type=f"tensor<{'1x' * count}f32>")


def axes(count):
    return f"shard.mesh @m [{', '.join(f'a{axis} = 1' for axis in range(count))}]\n" + main()


if __name__ == "__main__":
    print(globals()[sys.argv[1]](int(sys.argv[2])))

"""Prints what shard-opt says of linalg.elementwise, for kinds and types."""

import subprocess

TYPES = ["i1", "i32", "f32", "index"]
BINARY = ["add", "sub", "mul", "div", "div_unsigned", "max_signed", "min_unsigned", "powf"]
CASES = [("abs", [each]) for each in TYPES]
CASES += [("add", ["i1", "i1"]), ("add", ["i32", "f32"])]
CASES += [(kind, [each, each]) for kind in BINARY for each in TYPES]
CASES += [("select", [first, each, each]) for first in ("i1", "f32") for each in TYPES]

for kind, types in CASES:
    names = [f"%a{number}" for number in range(len(types))]
    aliases = [f"!{each}s" for each in types]
    text = "".join(f"!{each}s = tensor<?x3x{each}>\n" for each in TYPES)
    text += f"""func.func @f({", ".join(map("{}: {}".format, names, aliases))}) {{
      %r = linalg.elementwise kind = #linalg.elementwise_kind<{kind}>
          ins({", ".join(names)} : {", ".join(aliases)})
          outs({names[-1]} : {aliases[-1]}) -> {aliases[-1]}
      return
    }}"""
    done = subprocess.run(["shard-opt"], input=text, capture_output=True, text=True)
    assert done.returncode in (0, 1), (kind, types, done.stderr)
    print(f"{kind} {' '.join(types)}:", done.stderr.partition("error: ")[2].strip() or "fine")

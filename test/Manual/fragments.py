"""Completes the lines of MLIR that the manual shows into modules."""

import re

VALUE = r"%\w+"

BODY = """
    func.func private @body(%part: tensor<4x4xf32>) -> tensor<4xf32>
        attributes {shard.per_rank = @m} {
      %zeros = arith.constant dense<0.0> : tensor<4xf32>
      return %zeros : tensor<4xf32>
    }"""


def modules_of(text):
    """One for each statement. A statement goes on in lines that are indented."""
    return [module_of(statement) for statement in re.split(r"\n(?=\S)", text.strip())]


def module_of(statement):
    if statement.startswith("shard.mesh"):
        return statement
    if statement.startswith("#"):
        return f"#attribute = {statement}"
    # Every op of the dialect lists its operands' types first, and in order.
    operands = re.findall(VALUE, re.sub(rf"^{VALUE}(, {VALUE})* =", "", statement))
    types = re.findall(r"(?:tensor|memref)<.*?>", statement)
    arguments = ", ".join(f"{name}: {type}" for name, type in zip(operands, types, strict=False))
    ranks = 3 if "shard.by_rank" in statement else 2
    is_whole = "redistribute" in statement or "call_per_rank" in statement
    attributes = "" if is_whole else "attributes {shard.per_rank = @m}"
    return f"""
        #rows = #shard.sharding<@m, [shard(0)]>
        shard.mesh @m [x = {ranks}]
        {BODY if "@body" in statement else ""}
        func.func @main({arguments}) {attributes} {{
          {statement}
          return
        }}"""

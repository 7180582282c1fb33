"""Programs for 4,096 ranks."""

from dataclasses import dataclass
from pathlib import Path

from parts import pipeline

RANKS = 4096
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
ROWS, IDS, SIDE = 100_000_007, RANKS * 4096, 100_003


@dataclass(frozen=True)
class WideProgram:
    text: str
    shapes: tuple[str, ...]
    strategy: str = "auto"
    gradients: bool = False


def placed(placements: str, marks: str = "") -> str:
    cuts, keyword, order = placements.partition(", order")
    return f"{{shard.sharding = #shard.sharding<@m, [{cuts}]{keyword}{order}>{marks}}}"


def uneven(extent: int, parts: int) -> str:
    """A cut of dimension 0 in which no two neighbours have the same size."""
    sizes = [extent // parts - part % 7 * 100 for part in range(parts - 1)]
    return f"shard(0, sizes = {[*sizes, extent - sum(sizes)]})"


def lookup(
    strategy: str = "auto", axes: str = "x = ?", table: str = "shard(0)", index: str = "shard(0)"
) -> WideProgram:
    marks = ", shard.invariant" if strategy == "planned" else ""
    text = f"""shard.mesh @m [{axes}]
!rows = tensor<?x128xf32>
func.func @main(%t: !rows {placed(table)}, %i: tensor<?xi64> {placed(index, marks)}) -> !rows {{
  %r = shard.getitem %t[%i] : !rows, tensor<?xi64> -> !rows
  return %r : !rows
}}"""
    return WideProgram(text, (f"{ROWS}x128", str(IDS)), strategy, gradients=True)


def redistributions(axes: str, first: str, *others: str) -> WideProgram:
    """From the first placement to each of the others."""
    results = ", ".join(f"!t {placed(other)}" for other in others)
    text = f"""shard.mesh @m [{axes}]
!t = tensor<?x?xf32>
func.func @main(%t: !t {placed(first)}) -> ({results}) {{
  return {", ".join(["%t"] * len(others))} : {", ".join(["!t"] * len(others))}
}}"""
    return WideProgram(text, (f"{SIDE}x{SIDE}",))


def bags() -> WideProgram:
    text = f"""shard.mesh @m [x = ?]
!rows = tensor<?x128xf32>
func.func @main(%t: !rows {placed("shard(0)")}, %i: tensor<?x32xi64> {placed("shard(0)")})
    -> !rows {{
  %r = shard.embedding_bag mean %t[%i] : !rows, tensor<?x32xi64> -> !rows
  return %r : !rows
}}"""
    return WideProgram(text, (f"{ROWS}x128", f"{IDS // 32}x32"), gradients=True)


def jagged() -> WideProgram:
    features = [1 + rank % 2 for rank in range(RANKS)]
    text = f"""shard.mesh @m [x = ?]
!list = tensor<?xi64>
func.func @main(%lengths: tensor<?x?xi64>, %values: !list) -> (!list, !list)
    attributes {{shard.per_rank = @m}} {{
  %offsets, %ids = shard.jagged_all_to_all %lengths, %values on @m[x] features = {features}
      capacity = 1024 rows = {[1000 + n for n in range(sum(features))]}
      : tensor<?x?xi64>, !list -> !list, !list
  return %offsets, %ids : !list, !list
}}"""
    return WideProgram(text, (f"{sum(features)}x16", "1000000"))


def stencil(cut: str) -> WideProgram:
    text = f"""shard.mesh @m [x = 64, y = 64]
!t = tensor<?x?x?x?xf32>
func.func @main(%x: !t {placed(f"{cut}(2), {cut}(3)")}, %w: tensor<?x3x3xf32>) -> !t {{
  %zero = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {{
  ^bb0(%n: index, %c: index, %i: index, %j: index):
    tensor.yield %zero : f32
  }} : !t to !t
  %z = linalg.fill ins(%zero : f32) outs(%x : !t) -> !t
  %y = linalg.depthwise_conv_2d_nchw_chw ins(%p, %w : !t, tensor<?x3x3xf32>) outs(%z : !t) -> !t
  return %y : !t
}}"""
    return WideProgram(text, (f"1x4x{SIDE}x{SIDE}", "4x3x3"), gradients=True)


def layers() -> WideProgram:
    text = pipeline.program(200, "x = ?", "shard(0)", "replicate").replace("1001x", f"{ROWS}x")
    return WideProgram(text, (f"{ROWS}x64", "64x64", str(ROWS)))


def example(path: str, *shapes: str, gradients: bool = False) -> WideProgram:
    text = (EXAMPLES / path).read_text().replace("data = 2, model = 2", "data = 64, model = 64")
    return WideProgram(text, shapes, gradients=gradients)


def all_programs() -> dict[str, WideProgram]:
    strategies = ["direct", "planned", "bucketed", "padded", "all_gather"]
    square, cube, both = "x = 64, y = 64", "x = 16, y = 16, z = 16", "shard(0), shard(0)"
    points, cells, nodes = f"{ROWS}x3", f"{2 * ROWS}x3", f"{ROWS}x64"
    # The default cut but for the last rows, so that almost every rank has nothing to get.
    columns = [49] * 2040 + [42, 1] + [0] * 6
    return {f"Lookup, `{name}`": lookup(name) for name in strategies} | {
        "Lookup, uneven `sizes`": lookup(table=uneven(ROWS, RANKS), index=uneven(IDS, RANKS)),
        "Lookup, `zigzag` within `sizes`": lookup(
            "auto", "x = 2048, y = 2", f"{uneven(ROWS, RANKS // 2)}, zigzag(0)", both
        ),
        "Lookup on 64 x 64": lookup("auto", square, "shard(0), shard(1)", both),
        "Pooled lookup": bags(),
        "Jagged exchange": jagged(),
        "4 redistributions on 64 x 64": redistributions(
            square,
            "shard(0), shard(1)",
            "shard(1), shard(0)",
            "zigzag(0), zigzag(0)",
            "partial(sum), shard(0)",
            "root(63), shard(0)",
        ),
        "4 redistributions on 16 x 16 x 16": redistributions(
            cube,
            "shard(0), partial(sum), shard(1)",
            "shard(1), shard(0), shard(0)",
            "zigzag(0), zigzag(0), zigzag(1)",
            "replicate, replicate, shard(1)",
            "shard(0), shard(0), shard(0), order = [2, 0, 1]",
        ),
        "Blocks become terms on 2 x 2,048": redistributions(
            "x = 2, y = 2048", "shard(0), shard(1)", f"partial(sum), shard(1, sizes = {columns})"
        ),
        "`causal_convolution`": example(
            "causal_convolution/program.mlir", f"2x64x{ROWS}", "64x7", gradients=True
        ),
        "`embedding_lookup`": example("embedding_lookup/lookup.mlir", f"{ROWS}x16", str(IDS)),
        "`mesh_gather`": example("mesh_gather/corners.mlir", points, cells, f"{cells}x3"),
        "`mesh_geometry`": example("mesh_geometry/geometry.mlir", points, cells),
        "`parallel_mlp` on 64 x 64": example(
            "parallel_mlp/mlp.mlir", "50x32", "32x127", "127", "127x32", "32", gradients=True
        ),
        "`graph_network`": example(
            "graph_network/network.mlir",
            *(nodes, nodes, str(ROWS), str(6 * ROWS), str(6 * ROWS), "64x64", "64x64"),
            gradients=True,
        ),
        "40 layers of a product, a lookup and an add": layers(),
        "3 x 3 convolution on 64 x 64": stencil("shard"),
        "The same, `zigzag` both ways": stencil("zigzag"),
    }

"""--picture, against numpy and --stats."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from harness import ROWS, PerRank, Program, positions, split, whole_numbers
from layouts import ranks_of
from pictures import Picture
from test_bags import BagProgram
from test_per_rank import per_rank

PROJECT = Path(__file__).parents[2]


@pytest.fixture
def threads_only(runner):
    if runner.backend != "threads":
        pytest.skip("the drawing is the same on every backend")


def draw(runner, program, ranks, *flags, inputs=None):
    words = runner.write(program, program.inputs if inputs is None else inputs)
    done = runner.launch(ranks, *words, "--picture", "p.svg", *flags)
    assert done.returncode == 0, done.stderr
    return Picture((runner.folder / "p.svg").read_text())


def on_mesh(mesh, *tensors):
    """A program that only takes tensors, given as shapes with their placements."""
    program = Program(mesh)
    for shape, placement in tensors:
        last = program.argument(whole_numbers(*shape), placement)
    program.result(last, placement)
    return program


def assert_blocks(figure, shape, placement, mesh, exact=True):
    """The blocks tile the tensor, and each names just the ranks that hold some of it."""
    numbers = np.arange(math.prod(shape)).reshape(shape)
    parts = split(numbers, placement.replace("partial(sum)", "replicate"), mesh)
    held = [set() if part is None else set(np.ravel(part)) for part in parts]
    drawn = np.zeros(shape, int)
    for index, ranks in figure.blocks():
        drawn[index] += 1
        block = set(np.ravel(numbers[index]))
        assert ranks == [rank for rank, own in enumerate(held) if own & block]
        assert not exact or all(block <= held[rank] for rank in ranks)
    assert (drawn == 1).all()
    assert ("several blocks drawn as one" in figure.lines) != exact
    assert ("ranks hold terms of a sum" in figure.lines) == ("partial" in placement)
    absent = [rank for rank, part in enumerate(parts) if part is None]
    assert figure.listed("absent") == absent
    assert figure.listed("empty") == [
        r for r, own in enumerate(held) if not own and r not in absent
    ]


@pytest.mark.usefixtures("threads_only")
@pytest.mark.parametrize(
    ("mesh", "tensors"),
    [
        ((1,), [((5, 2), ROWS)]),
        (
            (3,),
            [
                ((10, 4), ROWS),
                ((2, 7), "shard(1, sizes = [3, 0, 4])"),
                ((2,), ROWS),
                ((11,), "zigzag(0)"),
                ((4, 3), "replicate"),
                ((4, 3), "partial(sum)"),
                ((4, 3), "root(1)"),
                ((), "replicate"),
                ((), "root(2)"),
                ((0, 3), ROWS),
                ((2, 3, 2, 5), "shard(3)"),
            ],
        ),
        (
            (2, 3),
            [
                ((5, 7), "shard(0), shard(1)"),
                ((10,), "shard(0), shard(0), order = [1, 0]"),
                ((9, 2), "zigzag(0), replicate"),
                ((2, 13), "shard(1), zigzag(1)"),
                ((6, 2), "partial(sum), shard(0)"),
                ((3, 2, 4), "root(1), shard(2)"),
            ],
        ),
        ((2, 2, 2), [((3, 2, 4, 5), "shard(3), shard(0), zigzag(2)")]),
    ],
)
def test_blocks(runner, mesh, tensors):
    picture = draw(runner, on_mesh(mesh, *tensors), mesh)
    for number, (shape, placement) in enumerate(tensors):
        assert_blocks(picture[f"argument {number}"], shape, placement, mesh)
    assert_blocks(picture["result 0"], *tensors[-1], mesh)
    assert "No exchange was recorded" in picture.legend


@pytest.mark.usefixtures("threads_only")
def test_blocks_are_labelled_and_to_scale_but_never_too_thin(runner):
    program = on_mesh((3, 2), ((601, 2), "shard(0, sizes = [400, 200, 1]), replicate"))
    figure = draw(runner, program, 6)["argument 0"]
    assert figure.lines[1] == "tensor<601x2xf32>"
    assert [figure.labels[tip] for tip in figure.boxes] == ["0-1", "2-3", "4-5"]
    large, half, thin = (int(box.get("height")) for box in figure.boxes.values())
    assert abs(large - 2 * half) <= 1
    assert 11 < thin < half


@pytest.mark.usefixtures("threads_only")
def test_values_within_the_program_and_gradients(runner):
    program = Program((2, 2))
    x = program.argument(whole_numbers(6, 8), "shard(0), shard(1)")
    w = program.argument(whole_numbers(8, 3), "replicate, shard(0)")
    product = program.values[x] @ program.values[w]
    zeros = program.op("arith.constant dense<0.0> : $T", product * 0)
    operands = f"ins({x}, {w} : {program.type(x)}, {program.type(w)}) outs({zeros} : $T)"
    program.result(program.op(f"linalg.matmul {operands} -> $T", product))
    picture = draw(runner, program, 4, "--vjp", inputs=[*program.inputs, product])
    assert_blocks(picture["linalg.matmul, line 4"], (6, 3), "shard(0), partial(sum)", (2, 2))
    assert_blocks(picture["cotangent of result 0"], (6, 3), "shard(0), replicate", (2, 2))
    assert_blocks(picture["gradient of argument 1"], (8, 3), "replicate, shard(0)", (2, 2))


def test_per_rank_function(runner):
    parts = PerRank(whole_numbers(rows, 4) for rows in (2, 0, 3))
    program = per_rank("all_gather %a on @m[x] dim 0 sizes [2, 0, 3]")
    picture = draw(runner, program, 3, inputs=[parts])
    assert picture["argument 0"].lines[1:] == [
        "tensor<2x4xf32> on rank 0",
        "no placement: each rank has its own",
    ]
    assert picture["all_gather"].matrix(3).tolist() == [[0, 32, 32], [0, 0, 0], [48, 48, 0]]


def owners(extent, ranks):
    return np.concatenate(
        [[r] * len(p) for r, p in enumerate(split(np.arange(extent), ROWS, ranks))]
    )


def pairs(senders, receivers, ranks):
    """How often each pair of different ranks occurs."""
    counts = np.zeros((ranks, ranks), np.int64)
    np.add.at(counts, (senders, receivers), 1)
    return counts * (1 - np.eye(ranks, dtype=np.int64))


@pytest.mark.each_strategy()
def test_traffic_agrees_with_stats(runner):
    program = Program((2, 2))
    table = program.argument(whole_numbers(13, 5), "replicate, shard(0)")
    index = program.argument(positions(13, 21), "shard(0), shard(0)")
    program.result(program.add(table, index, program.gather(table, index)))
    program.result(
        program.argument(whole_numbers(7), "partial(sum), replicate"), "root(1), root(0)"
    )
    picture = draw(runner, program, 4, "--stats", "stats.json")
    *figures, total = picture.exchanges
    drawn = {number: figure for figure in figures for number in figure.listed("exchange")}
    for rank, found in enumerate(json.loads((runner.folder / "stats.json").read_text())["ranks"]):
        assert len(drawn) == len(found["exchanges"])
        for number, exchange in enumerate(found["exchanges"], 1):
            figure, matrix = drawn[number], drawn[number].matrix(4)
            own = matrix[:, rank] if "read in place" in figure.lines[2] else matrix[rank]
            assert (figure.name.split(",")[0], own.sum()) == (
                exchange["name"],
                exchange["bytes_sent"],
            )
    assert (total.matrix(4) == sum(figure.matrix(4) for figure in drawn.values())).all()


@pytest.mark.each_strategy("direct")
def test_rows_that_are_read_in_place_come_from_their_owners(runner):
    if runner.backend == "cuda":
        pytest.skip("ranks on CUDA do not read each other's memory")
    ranks, rows, row_bytes, order_bytes = 3, 11, 8 * 4, 2 * 4
    program, owner = BagProgram(), owners(rows, ranks)
    table = program.argument(whole_numbers(rows, 8), ROWS)

    def index_of(count, seed):
        index = np.random.default_rng(seed).integers(0, rows, count) ** 2 // rows
        return index, program.argument(index, ROWS), owners(count, ranks)

    index = np.append(positions(rows, 40, negative=True), 99)
    program.result(program.gather(table, program.argument(index, ROWS), ignore=99))
    wanted = {"peer_take": pairs(owner[index[:-1]], owners(41, ranks)[:-1], ranks) * row_bytes}

    index, name, asker = index_of(50, seed=1)
    program.result(program.add(table, name, program.argument(whole_numbers(50, 8), ROWS)))
    wanted["peer_add"] = pairs(asker, owner[index], ranks) * (row_bytes + order_bytes)

    # Only so many rows are relayed.
    (sources, read, asker), (targets, written, _) = index_of(10**5, 2), index_of(10**5, 3)
    program.result(program.add(table, written, program.gather(table, read)))
    wanted["peer_relay"] = pairs(owner[sources], owner[targets], ranks) * row_bytes
    wanted["peer_relay"] += pairs(asker, owner[targets], ranks) * order_bytes

    bags = program.with_lengths(rows)
    program.result(program.bag("sum", table, bags))
    contents = bags.contents(program.values[bags.index], program.values[bags.lengths])
    named = [ids for _, ids, _ in contents]
    asker = np.repeat(owners(len(named), ranks), [len(index) for index in named])
    wanted["peer_pool"] = pairs(owner[np.concatenate(named)], asker, ranks) * row_bytes

    picture = draw(runner, program, ranks)
    for name, matrix in wanted.items():
        assert picture[name].matrix(ranks).tolist() == matrix.tolist(), name


@pytest.mark.usefixtures("threads_only")
def test_cells_have_short_figures_and_darker_shades_for_more(runner):
    sizes = [2_000, 2_500, 50_000, 400_000]
    program = Program()
    table = program.argument(whole_numbers(sum(sizes)), f"shard(0, sizes = {[0, *sizes]})")
    program.result(table, "root(0)")
    figure = draw(runner, program, 5)["gather"]
    assert [figure.labels[tip] for tip in figure.boxes] == ["8000", "9.8K", "195K", "1.5M"]
    lightness = [sum(bytes.fromhex(box.get("fill")[1:])) for box in figure.boxes.values()]
    assert lightness[0] >= lightness[1] > lightness[2] > lightness[3]


def gathers_in_a_loop(shifts):
    """Each of 300 trips reads the rows that follow those of the trip before, or the same."""
    return f"""shard.mesh @m [x = ?]
        #rows = #shard.sharding<@m, [shard(0)]>
        func.func @main(%t: tensor<400xf32> {{shard.sharding = #rows}},
                        %i: tensor<400xi64> {{shard.sharding = #rows}}) -> tensor<400xf32> {{
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %trips = arith.constant 300 : index
          %step = arith.constant dense<{int(shifts)}> : tensor<400xi64>
          %r:2 = scf.for %k = %zero to %trips step %one iter_args(%u = %t, %j = %i)
              -> (tensor<400xf32>, tensor<400xi64>) {{
            %v = shard.getitem %u[%j] : tensor<400xf32>, tensor<400xi64> -> tensor<400xf32>
            %next = arith.subi %j, %step : tensor<400xi64>
            scf.yield %v, %next : tensor<400xf32>, tensor<400xi64>
          }}
          return %r#0 : tensor<400xf32>
        }}"""


@pytest.mark.usefixtures("threads_only")
@pytest.mark.parametrize("shifts", [False, True])
def test_a_long_loop_is_folded(runner, shifts):
    index, owner = np.arange(400) ** 2 // 400, owners(400, 3)
    inputs = [whole_numbers(400), index]
    picture = draw(runner, gathers_in_a_loop(shifts), 3, "--strategy=direct", inputs=inputs)
    [figure] = picture.exchanges
    assert figure.name == ("peer_take, sum of 300" if shifts else "peer_take, 300 times")
    assert ("those of one name are added up" in picture.legend) == shifts
    assert figure.listed("exchange") == list(range(1, 301))
    wanted = sum(pairs(owner[index - trip], owner, 3) for trip in range(300 if shifts else 1))
    assert (figure.matrix(3) == 4 * wanted).all()


@pytest.mark.usefixtures("threads_only")
@pytest.mark.parametrize("mesh", [(16, 16), (5, 7)])
def test_many_ranks_are_binned(runner, mesh):
    ranks = ranks_of(mesh)
    tensors = [((2 * ranks, 2), "shard(0), shard(0)"), ((32, 28), "zigzag(0), shard(1)")]
    program = on_mesh(mesh, *tensors)
    square = program.argument(whole_numbers(ranks, 4 * ranks), "shard(0), shard(0)")
    program.result(square, "shard(1), shard(1)")
    picture = draw(runner, program, ranks)
    assert_blocks(picture["argument 0"], *tensors[0], mesh, exact=False)
    assert_blocks(picture["argument 1"], *tensors[1], mesh, exact=ranks < 256)

    width = math.ceil(ranks / 16)
    assert f"A row or a column stands for {width} ranks" in picture.legend
    sizes = np.bincount(np.arange(ranks) // width)
    wanted = (np.outer(sizes, sizes) - np.diag(sizes)) * 4 * 4
    assert (picture["all_to_all"].matrix(len(sizes), width) == wanted).all()
    assert (runner.folder / "p.svg").stat().st_size < 150_000


@pytest.mark.usefixtures("threads_only")
def test_tensors_that_look_alike_share_a_figure_and_too_many_are_counted(runner):
    tensors = [((4,), ROWS)] * 3 + [((rows,), ROWS) for rows in range(5, 32)]
    picture = draw(runner, on_mesh((2,), *tensors), 2)
    assert picture["argument 0"].labels["argument 1; argument 2"] == "and 2 more"
    assert "4 of the 30 arguments are not drawn" in picture.legend


@pytest.mark.usefixtures("threads_only")
def test_the_picture_in_the_docs_is_current_and_stands_alone(runner):
    """To renew it, run the command in docs/pictures.md."""
    inputs = [whole_numbers(10, 4), np.array([9, 8, 5, 0, 1, 2, 9, 0])]
    program = (PROJECT / "examples/gather.mlir").read_text()
    picture = draw(runner, program, 3, "--strategy=bucketed", inputs=inputs)
    assert (runner.folder / "p.svg").read_text() == (PROJECT / "docs/gather.svg").read_text()
    for element in picture.root.iter():
        assert element.tag.split("}")[1] in ("svg", "g", "rect", "text", "title")
        assert not {"id", "class", "href"} & set(element.attrib)


def test_a_failed_run_leaves_no_picture(runner):
    program = Program()
    table = program.argument(whole_numbers(4), ROWS)
    program.result(program.gather(table, program.argument(np.array([1, 4]), ROWS)))
    assert "position 4" in runner.refuse(program, program.inputs, 2, "--picture", "p.svg")
    message = runner.refuse(program, program.inputs, 2, "--picture", "out.npy")
    assert "two outputs name this file" in message


@pytest.mark.usefixtures("threads_only")
@pytest.mark.parametrize(
    ("flag", "wanted"),
    [("--capture-graphs", "cannot see into a graph"), ("--emit-object=p.o", "draws a run")],
)
def test_flags_that_leave_nothing_to_draw_are_refused(runner, flag, wanted):
    program = on_mesh((2,), ((4,), ROWS))
    assert f"--picture {wanted}" in runner.refuse(program, program.inputs, 2, "--picture=p", flag)

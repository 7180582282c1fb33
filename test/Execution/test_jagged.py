"""The jagged exchange of bags of ids."""

import json

import numpy as np
import pytest
from harness import PerRank, open_type
from jagged import Exchange


def program(*exchanges, mesh="x = ?"):
    """Leaves every extent to be bound."""
    arguments, results, lines = {}, {}, []
    for exchange in exchanges:
        given = [parts[0] for parts in exchange.inputs()]
        made = [np.zeros(0, exchange.offset_type), *given[1:]]
        operands = {f"%a{len(arguments) + n}": open_type(a) for n, a in enumerate(given)}
        own = {f"%r{len(results) + n}": open_type(a) for n, a in enumerate(made)}
        lines.append(
            f"{', '.join(own)} = {exchange.text(list(operands))}"
            f" : {', '.join(operands.values())} -> {', '.join(own.values())}"
        )
        arguments |= operands
        results |= own
    types = ", ".join(results.values())
    signature = f"({', '.join(map(': '.join, arguments.items()))}) -> ({types})"
    return "\n".join(
        [
            f"shard.mesh @m [{mesh}]",
            f"func.func @main{signature} attributes {{shard.per_rank = @m}} {{",
            *lines,
            f"return {', '.join(results)} : {types}\n}}",
        ]
    )


def expect(runner, ranks, *exchanges, mesh="x = ?", flags=()):
    inputs = [parts for exchange in exchanges for parts in exchange.inputs()]
    wanted = [parts for exchange in exchanges for parts in exchange.wanted()]
    runner.expect(program(*exchanges, mesh=mesh), inputs, wanted, ranks, *flags)


def refuse(runner, exchange):
    outputs = [f"out{number}.{{rank}}.npy" for number in range(len(exchange.inputs()))]
    ranks = len(exchange.features)
    return runner.refuse(program(exchange), exchange.inputs(), ranks, outputs=outputs)


def test_types_weights_and_options(runner, ranks):
    features = [3, 0, 2, 1, 0][:ranks]
    rows = list(range(5, 5 + sum(features)))
    narrow = {"types": (np.int32, np.int32), "offset_type": np.int32}
    expect(
        runner,
        ranks,
        Exchange.random(features, 4, 80),
        Exchange.random(features[::-1], 3, 61, weights=np.float64, rows=rows, **narrow),
        Exchange.random(features, 5, 91, (np.int32, np.int64), np.float16, capacity=45, rows=rows),
        Exchange.random(features, 1, 21, (np.int64, np.int32), np.int8, capacity=1000),
        Exchange.random(features, 2, 43, weights=np.float32),
    )


def test_nothing_to_send(runner):
    empty = Exchange.random([1, 1], 2, 12)
    empty.lengths = PerRank(np.zeros((2, 2, 2), np.int64))
    empty.values = PerRank(np.zeros((2, 0), np.int64))
    no_samples = Exchange.random([2, 1], 0, 5, rows=[1, 2, 3])
    expect(runner, 2, empty, no_samples, Exchange.random([0, 0], 3, 4, rows=[]))


def test_more_features_than_one_launch_takes(runner):
    expect(runner, 2, Exchange.random([2, 259], 1, 800, rows=list(range(1, 262))))


def test_along_any_axes(runner):
    # As many features as the mesh has ranks: their rows are no table by rank.
    rows = [3, 4, 5, 6, 7, 8]
    expect(
        runner,
        6,
        Exchange.random([4, 2], 2, 40, groups=[[0, 3], [1, 4], [2, 5]], rows=rows),
        Exchange.random([1, 0, 2], 3, 30, axes="y", groups=[[0, 1, 2], [3, 4, 5]]),
        Exchange.random([1, 1, 0, 2, 1, 1], 2, 41, axes="y, x", groups=[[0, 3, 1, 4, 2, 5]]),
        mesh="x = 2, y = 3",
    )


def test_replays_from_a_graph(runner):
    if runner.backend != "cuda":
        pytest.skip("only CUDA has graphs")
    exchange = Exchange.random([2, 1], 4, 50, weights=np.float32, rows=[7, 8, 9])
    expect(runner, 2, exchange, flags=["--capture-graphs", "--repeat", "2"])


@pytest.mark.parametrize("capacity", [None, 30])
def test_traffic(runner, capacity):
    features, samples, extent = [2, 0, 1], 5, 1000
    exchange = Exchange.random(features, samples, extent, capacity=capacity)
    expect(runner, 3, exchange, flags=["--stats", "stats.json"])
    for rank, found in enumerate(json.loads((runner.folder / "stats.json").read_text())["ranks"]):
        owners = np.repeat(range(3), features)
        exchanges = [(each["name"], each["bytes_sent"]) for each in found["exchanges"]]
        assert found["collectives"] == len(exchanges)
        if runner.backend == "cuda":
            # A visit to the mates' windows counts what reaches the rank.
            own = np.delete(exchange.lengths, rank, 0)[:, owners == rank]
            assert exchanges == [("jagged_all_to_all", 4 * own.size + 8 * own.sum())]
        else:
            sent = exchange.lengths[rank][owners != rank]
            assert exchanges == [("jagged_lengths", 4 * sent.size), ("jagged_ids", 8 * sent.sum())]


def ones(**options):
    """Three ranks, of which each has 4 ids for the first, none for the second, 2 for the third."""
    lengths, values = np.ones((3, 3, 2), np.int64), np.zeros((3, 10), np.int64)
    return Exchange([2, 0, 1], PerRank(lengths), PerRank(values), **options)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([-9, -3], "a length is -9, but must be from 0 to 10"),
        ([2**63 - 1, 2**63 - 1], f"a length is {2**63 - 1}, but must be from 0 to 10"),
        ([3, 4], "the lengths add up to 11, but there is room for 10 ids"),
    ],
)
def test_bad_lengths(runner, lengths, message):
    exchange = ones()
    exchange.lengths[1][2] = lengths
    assert f"rank 1: p.mlir:3:12: {message}" in refuse(runner, exchange)


def test_overflow_names_the_fullest_bucket(runner):
    exchange = ones(capacity=4)
    exchange.lengths[0][0, 0], exchange.lengths[2][2, 1] = 2, 5
    assert "a bucket needed a capacity of 6 ids, but had 4" in refuse(runner, exchange)


@pytest.mark.parametrize("bad", [5, -1])
def test_an_id_outside_its_own_table(runner, bad):
    exchange = ones(rows=[5, 100, 7])
    exchange.values[2][1:3] = bad, 100
    assert f"position {bad} is out of range for extent 5" in refuse(runner, exchange)


def test_ranks_that_differ_in_their_samples(runner):
    exchange = ones()
    exchange.lengths[2] = np.ones((3, 1), np.int64)
    message = refuse(runner, exchange)
    assert "tensor<3x2xi64>" in message
    assert "rank 2 has shard.jagged_all_to_all of tensor<3x1xi64>" in message

"""--stats, --trace and --comms-trace."""

import json

import numpy as np
import pytest
from harness import ROWS, Program, positions, whole_numbers

WIDTHS = {"int": 4, "float": 4, "half": 2}


def lookup(table=ROWS, index=ROWS, mesh=("?",)):
    program = Program(mesh)
    rows = program.argument(whole_numbers(12, 5), table)
    program.result(program.gather(rows, program.argument(positions(12, 8), index)))
    return program


def read(runner, name):
    return json.loads((runner.folder / name).read_text())


def comms_of(runner, ranks):
    return [read(runner, f"comms/rank{rank}.json") for rank in range(ranks)]


@pytest.mark.each_strategy("padded")
def test_stats_and_trace(runner):
    program = lookup()
    vector = program.argument(whole_numbers(200_000), "replicate")
    program.result(program.op(f"arith.negf {vector} : $T", -program.values[vector]))
    stats = runner.stats(program, 2, "--repeat", "3", "--trace", "trace.json")
    assert sorted(stats) == ["capacity_factor_needed", "compile_ms", "median_us", "ranks"]
    assert stats["median_us"] > 0
    events = read(runner, "trace.json")["traceEvents"]
    for rank, found in enumerate(stats["ranks"]):
        assert [each["bytes_sent"] for each in found["exchanges"]] == [4 * 4, 4 * 5 * 4]
        for each in found["exchanges"]:
            assert each["median_us"] is None if runner.backend == "cuda" else each["median_us"] > 0
        own = [event for event in events if event["tid"] == rank and event["ph"] == "X"]
        assert [
            event["args"]["bytes_sent"]
            for event in own
            if (event["cat"], event["name"]) == ("collective", "all_to_all")
        ] == [16, 80] * 3
        compute = "kernel" if runner.backend == "cuda" else "generated code"
        assert {"run", "route", "take", compute, "wait"} <= {event["name"] for event in own}


@pytest.mark.each_strategy("bucketed")
def test_comms_trace_of_groups_agrees_between_ranks(runner):
    program = lookup("replicate, shard(0)", "shard(0), shard(0)", mesh=(2, 2))
    terms = program.argument(whole_numbers(6).astype(np.float16), "partial(sum), replicate")
    program.result(terms, "replicate, replicate")
    stats = runner.stats(program, 4, "--comms-trace", "comms")
    traces = comms_of(runner, 4)
    for rank, (trace, found) in enumerate(zip(traces, stats["ranks"], strict=True)):
        assert [entry["dtype"] for entry in trace] == ["int", "float", "half", "half"]
        assert len(found["exchanges"]) == found["collectives"] == 3
        sent = 0
        for step, entry in enumerate(trace):
            assert (entry["comms"], entry["world_size"]) == ("all_to_allv", 4)
            assert entry["out_split"] == [other[step]["in_split"][rank] for other in traces]
            assert entry["in_msg_size"] == sum(entry["in_split"])
            assert entry["out_msg_size"] == sum(entry["out_split"])
            assert entry["msg_size"] == entry["in_msg_size"] * WIDTHS[entry["dtype"]]
            sent += entry["msg_size"] - entry["in_split"][rank] * WIDTHS[entry["dtype"]]
        assert sent == found["bytes_sent"] == sum(each["bytes_sent"] for each in found["exchanges"])


@pytest.mark.each_strategy("direct")
def test_reading_in_place_is_two_barriers(runner):
    if runner.backend == "cuda":
        pytest.skip("ranks on CUDA do not read each other's memory")
    stats = runner.stats(lookup(), 2, "--comms-trace", "comms")
    for trace, found in zip(comms_of(runner, 2), stats["ranks"], strict=True):
        assert [entry["comms"] for entry in trace] == ["barrier", "barrier"]
        [exchange] = found["exchanges"]
        assert (exchange["name"], exchange["bytes_sent"]) == ("peer_take", found["bytes_sent"])


@pytest.mark.each_strategy("bucketed")
def test_a_comms_trace_replaces_that_of_more_ranks(runner):
    folder = runner.folder / "comms"
    folder.mkdir()
    others = {"notes", "rank07.json", "rank7.json.old", "rank99999999999.json", "xrank7.json"}
    earlier = others | {f"rank{rank}.json" for rank in (0, 1, 2, 10)}
    for name in earlier:
        (folder / name).touch()
    program = lookup()
    runner.refuse(program, [program.inputs[0], np.full(8, 12)], 2, "--comms-trace", "comms")
    assert {path.name for path in folder.iterdir()} == earlier
    runner.stats(program, 2, "--comms-trace", "comms")
    assert {path.name for path in folder.iterdir()} == others | {"rank0.json", "rank1.json"}


def test_a_failed_run_leaves_no_comms_trace(runner):
    program = lookup()
    inputs = [program.inputs[0], np.full(8, 12)]
    assert "position 12" in runner.refuse(program, inputs, 2, "--comms-trace", "comms")
    message = runner.refuse(program, program.inputs, 2, "--comms-trace", "p.mlir")
    assert "p.mlir: is a file, but must be a directory" in message

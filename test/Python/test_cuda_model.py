"""The package's CUDA code on the CUDA model, which is no GPU. See cuda_model_ranks/."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("cuda_model"), reason="this build has no CUDA"
)

ORDER = "NCCL_LAUNCH_ORDER_IMPLICIT"


def run_python(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != ORDER}
    return subprocess.run(
        [sys.executable, "-B", *arguments],
        env=inherited | {"GLOO_SOCKET_IFNAME": "lo"} | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )


def play(scene, **variables):
    return run_python(
        Path(__file__).with_name("cuda_model_ranks") / "scenes.py", scene, **variables
    )


@pytest.mark.parametrize(
    "scene",
    [
        "replays_survive_eviction_and_the_end_of_their_world",
        "a_captured_residual_serves_no_other_forward",
        "graphs_that_come_and_go_leave_no_memory",
        "a_capture_refuses_new_shapes_and_stays_whole",
        "an_allocator_that_is_out_of_memory_leaves_the_world_usable",
        "assembled_lookups_share_their_windows",
        "a_stall_is_raised_in_a_loop_that_only_replays",
        "a_stall_that_a_call_raises_is_raised_once",
        "an_interrupt_ends_a_wait",
        "calls_are_ordered_with_another_communicator",
    ],
)
def test_scene(scene):
    done = play(scene)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr


@pytest.mark.parametrize(("ranks", "way"), [(1, "windows"), (3, "windows"), (4, "nccl")])
def test_training(ranks, way):
    done = run_python(Path(__file__).with_name("cuda_model_ranks") / "training.py", str(ranks), way)
    assert done.returncode == 0, done.stderr


def test_without_nccls_order_each_call_runs_alone():
    done = play("calls_are_ordered_with_another_communicator", **{ORDER: "0"})
    assert done.returncode == 0, done.stderr
    assert "Each call will wait for the GPU" in done.stderr


def test_an_import_after_nccl_may_have_run_does_not_trust_its_order():
    script = """
import os, torch
torch.distributed.is_initialized = lambda: True
from shardroute.torch import _cuda
print(_cuda._nccl_orders_launches, [name for name in os.environ if "LAUNCH_ORDER" in name])
"""
    assert run_python("-c", script).stdout == "False []\n"


def test_an_exception_ends_a_process_whose_exchange_is_stalled():
    done = play("an_exception_ends_a_process_whose_exchange_is_stalled")
    assert done.returncode == 1
    assert done.stderr.endswith("RuntimeError: the user's own\n"), done.stderr

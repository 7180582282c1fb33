"""Launches the tests in torch_ranks/, and the examples, under torchrun on loopback."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from pages import python_of

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"


def torchrun(ranks, *command, **environment):
    """What the ranks print."""
    launcher = [sys.executable, "-B", "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [*launcher, *loopback, *command],
        env=os.environ | settings | {"PYTHONDONTWRITEBYTECODE": "1"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def run_on_ranks(ranks, *files, flags=(), **environment):
    folder = HERE / "torch_ranks"
    paths = [str(folder / f"test_{name}.py") for name in files]
    # After one rank's failure the others are out of step, so it is the last.
    command = ["-m", "pytest", "-xq", "-p", "no:cacheprovider", f"--confcutdir={folder}"]
    command += ["--show-capture=stderr", "-o", f"pythonpath={HERE} {HERE.parent / 'Manual'}"]
    output = torchrun(ranks, *command, *paths, *flags, **environment)
    assert len(re.findall(r"\d+ passed", output)) == ranks, output
    return output


OPS = ["lookups", "bags", "distribute", "jagged", "convolution", "hashed"]


def test_one_rank():
    run_on_ranks(1, *OPS, "leaks")


def test_three_ranks():
    run_on_ranks(3, *OPS, "faults", "caching", "intercept", "autograd", "pictures")


def test_three_ranks_train_ordinary_models():
    run_on_ranks(3, "spellings", "modules", "graph_layers", "shard_tensor")


def test_pytorchs_own_samples(request):
    pytest.importorskip("expecttest")
    run_on_ranks(2, "op_info", flags=["--samples=1000"] * request.config.getoption("--large"))


def test_three_ranks_beside_pytorchs_tools_and_out_of_step():
    run_on_ranks(3, "tools", "out_of_step")


def test_a_graph_is_traced_again_for_a_new_world(tmp_path):
    assert torchrun(3, HERE / "torch_ranks/restart.py", tmp_path).count("restarted") == 3


def test_leaks_alone(request):
    if not request.config.getoption("--large"):
        pytest.skip("needs --large; test_one_rank makes a few hundred calls anyway")
    print(run_on_ranks(1, "leaks", flags=["-s"]))


def test_four_ranks_on_meshes_and_groups():
    run_on_ranks(4, "meshes", "tables", "steps", "hosts")


def test_two_ranks_under_torch_compile(tmp_path):
    run_on_ranks(
        2,
        "compile",
        "manual",
        flags=sorted(HERE.parent.glob("Frozen/*/torch_*.py")),
        TORCHINDUCTOR_CACHE_DIR=str(tmp_path),
        TORCHINDUCTOR_COMPILE_THREADS="1",
        # Probing for vector instructions would take longer than the tests.
        TORCHINDUCTOR_VEC_ISA_OK="0",
        ATEN_CPU_CAPABILITY="default",
    )


def test_a_sample_for_the_oldest_pytorch():
    if not version("torch").startswith("2.10."):
        pytest.skip("the other tests have all of this")
    frozen = sorted(HERE.parent.glob("Frozen/*/torch_*.py"))
    run_on_ranks(
        2,
        "intercept",
        "modules",
        "compile",
        flags=[*frozen, "-k", "not test_compile or plan_is_traced"],
    )
    run_on_ranks(4, "hosts", flags=["-k", "first_op or destroyed"])


def test_gpus():
    import torch

    if not (gpus := torch.cuda.device_count()):
        pytest.skip("PyTorch sees no GPU")
    run_on_ranks(min(gpus, 4), *OPS, "spellings", "steps", "streams", flags=["--device=cuda"])


def test_the_readme_example(tmp_path):
    check = (HERE / "readme_check.py").read_text()
    (tmp_path / "lookup.py").write_text(python_of("README.md") + check)
    assert torchrun(2, str(tmp_path / "lookup.py")).count("checked") == 2


def test_the_mesh_graph_net():
    output = torchrun(
        2, EXAMPLES / "mesh_graph_net/mesh_graph_net.py", "--device=cpu", "--steps=6", "--check"
    )
    assert output.count("the losses equal") == 2


def test_the_dlrm_goes_on_from_its_checkpoint_on_other_ranks(tmp_path):
    command = [EXAMPLES / "dlrm/dlrm.py", "--device=cpu", "--steps=4", f"--checkpoint={tmp_path}"]
    torchrun(2, *command)
    output = torchrun(3, *command, "--hashed", "--check")
    assert "step 8/8" in output and output.count("the losses equal") == 3

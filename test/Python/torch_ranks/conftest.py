"""Every rank of a torchrun job runs these tests, in step."""

import os
from datetime import timedelta

import pytest
import shardroute.torch as sr
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu")
    parser.addoption("--samples", type=int, default=4, help="of each op of OpInfo")


@pytest.fixture(scope="session", autouse=True)
def device(request):
    device = request.config.getoption("--device")
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        torch.set_default_device("cuda")
    dist.init_process_group("nccl" if device == "cuda" else "gloo", timeout=timedelta(minutes=3))
    yield device
    dist.destroy_process_group()


@pytest.fixture(scope="session")
def mesh(device):
    with torch.device("cpu"):
        return init_device_mesh(device, (dist.get_world_size(),))


@pytest.fixture(autouse=True)
def same_numbers_on_all_ranks():
    torch.manual_seed(0)
    yield
    sr.check()


@pytest.fixture
def configure():
    yield sr.configure
    sr.configure(timeout=180, share_memory=True, max_plans=512)

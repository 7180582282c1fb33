"""The worlds that the ops run on: one for each group or mesh and device, made at its first use."""

import atexit
import operator
import sys
import warnings
import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from shardroute import _core
from shardroute._errors import UnavailableError
from shardroute._world import World
from shardroute.torch._cuda import CudaWorld
from shardroute.torch._meeting import Hosts, refuse
from shardroute.torch._runner import Runner
from shardroute.torch._site import Site
from shardroute.torch._transport import Address, GroupTransport, default_group, name_of

CPU = torch.device("cpu")


@dataclass(frozen=True)
class _Settings:
    timeout: float | None = None
    share_memory: bool = True
    max_plans: int = 64


class Job:
    """What lasts from one `init_process_group` to the next, since names of groups start anew."""

    def __init__(self, settings: _Settings) -> None:
        self.default_group = weakref.ref(default_group())
        self.runners: dict[tuple[Address, torch.device], Runner] = {}
        self.calls: dict[Hashable, Any] = {}
        """Recent calls by their signatures, so that they need not be described again."""
        self.untold: dict[Address, Exception] = {}
        self._settings = settings
        self._hosts: dict[Address, Hosts] = {}

    def runner(self, address: Address, device: torch.device) -> Runner:
        """Collective the first time."""
        runner = self.runners.get((address, device))
        if runner is None:
            runner = self.runners[address, device] = self._connect(address, device)
        if self.untold and runner.waits and (error := self.untold.pop(address, None)):
            refuse(runner.hosts, error)
        return runner

    def tell_later(self, address: Address, error: Exception) -> None:
        """For a call that fails while it is traced, when no collective may run.

        The next call first fails the one that the peers are still in.
        """
        self.untold[address] = error
        # They would not ask for their runner again.
        self.calls.clear()

    def hosts(self, address: Address) -> Hosts:
        """Collective the first time."""
        if address not in self._hosts or self.untold:
            try:
                self._hosts[address] = self.runner(address, CPU).hosts
            except UnavailableError as error:
                warnings.warn(
                    f"Calls on local tensors that state no sizes will wait for the GPU: {error}",
                    stacklevel=1,
                )
                self._hosts[address] = GroupTransport(address)
        return self._hosts[address]

    def _connect(self, address: Address, device: torch.device) -> Runner:
        transport, settings = GroupTransport(address), self._settings
        timeout = transport.timeout() if settings.timeout is None else settings.timeout
        if device.type == "cpu":
            native = _core.process_world(transport, timeout, settings.share_memory)
            return Runner(World(native), device, native, settings.max_plans)
        if device.type == "cuda":
            # A group with only NCCL introduces the ranks on the current device.
            with torch.cuda.device(device):
                hosts, world = self.hosts(address), CudaWorld(transport, device, timeout)
            return Runner(world, device, hosts, settings.max_plans)
        raise ValueError(f"the tensors are on {device}, but must be on the CPU or on CUDA")


_settings = _Settings()
_job: Job | None = None


def current_job() -> Job:
    global _job
    if _job is None or _job.default_group() is not default_group():
        _job = Job(_settings)
    return _job


def _end_job() -> None:
    global _job
    _job = None


@atexit.register
def _end_process() -> None:
    # After an exception, an exchange may be waiting for a peer that will never come.
    if _job is not None and hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
        for runner in _job.runners.values():
            if not runner.waits:
                runner.world._native.try_abort(f"the process is ending with {sys.last_value!r}")
    _end_job()


def configure(
    *, timeout: float | None = None, share_memory: bool | None = None, max_plans: int | None = None
) -> None:
    """Changes the settings that are given, and drops the worlds and plans so far. Collective then.

    `timeout` is how many seconds a rank waits for its peers, at first as long as its group does.
    Without `share_memory`, CPU ranks of one host exchange through the group too. Each world keeps
    the `max_plans` plans that it used last, each with its workspace.
    """
    global _settings
    if max_plans is not None and operator.index(max_plans) < 1:
        raise ValueError(f"max_plans is {max_plans}, but must be at least 1")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"the time-out is {timeout}, but must be a positive number of seconds")
    try:
        check()
    finally:
        _settings = _Settings(
            _settings.timeout if timeout is None else float(timeout),
            _settings.share_memory if share_memory is None else bool(share_memory),
            max_plans or _settings.max_plans,
        )
        _end_job()


def check() -> None:
    """Collective. Waits for the calls on CUDA so far, and raises their earliest fault.

    On the CPU there is nothing to do, since each call raises its own.
    """
    if not dist.is_initialized():
        return
    # Each world has its turn whatever the others raise, since not all ranks are in all of them.
    faults = []
    for runner in list(current_job().runners.values()):
        try:
            if not runner.waits:
                runner.world.wait()
        except Exception as fault:
            faults.append(fault)
    if faults:
        raise faults[0]


def world(
    group: dist.ProcessGroup | DeviceMesh | None = None, device: torch.device | str = "cpu"
) -> World:
    """The world in which the ops on a group or a mesh run, for programs of your own.

    Collective the first time. On CUDA, its calls are ordered on PyTorch's current stream.
    """
    if isinstance(group, DeviceMesh):
        site = Site.of_mesh(group)
    else:
        site = Site.of_group(None if group is None else name_of(group))
    # As a tensor that is made there names it.
    return current_job().runner(site.address, torch.empty(0, device=device).device).world

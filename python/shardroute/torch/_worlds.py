"""The worlds that the ops run on: one for each group or mesh and device, made at its first use."""

import atexit
import operator
import sys
import warnings
import weakref
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from shardroute import _core
from shardroute._errors import AbortedError, UnavailableError
from shardroute._plan import Traffic
from shardroute._world import World
from shardroute.torch._cuda import CudaWorld
from shardroute.torch._grid import Grid
from shardroute.torch._meeting import RECOVERY, Hosts, Meeting, shared
from shardroute.torch._runner import VOID_STEPS, Runner
from shardroute.torch._transport import Address, GroupTransport, default_group, group_named, name_of

CPU = torch.device("cpu")


@dataclass(frozen=True)
class _Settings:
    timeout: float | None = None
    share_memory: bool = True
    max_plans: int = 512


class Job:
    """What lasts from one `init_process_group` to the next, since names of groups start anew."""

    def __init__(self, settings: _Settings) -> None:
        self.default_group = weakref.ref(default_group())
        self.runners: dict[tuple[Address, torch.device], Runner] = {}
        self.calls: dict[Hashable, Any] = {}
        """Recent calls by their signatures, so that they need not be described again."""
        self.untold: dict[Address, Exception] = {}
        self._settings = settings
        self._meetings: dict[Address, Meeting] = {}
        self._unreachable: dict[Address, str] = {}
        self._early_skips: Counter[tuple[Address, torch.device]] = Counter()

    def runner(self, address: Address, device: torch.device) -> Runner:
        """Collective the first time."""
        runner = self.runners.get((address, device))
        if runner is None:
            runner = self.runners[address, device] = self._connect(address, device)
            for _ in range(self._early_skips.pop((address, device), 0)):
                runner.skip()
        if self.untold and runner.waits and (error := self.untold.pop(address, None)):
            runner.meeting.refuse(error)
        return runner

    def tell_peers(self, address: Address, error: Exception, gpu: torch.device | None) -> None:
        """For a call that has failed before it has met them."""
        self.untold.pop(address, None)
        runner = self.runner(address, CPU) if gpu is None else self.runners.get((address, gpu))
        if runner is not None:
            runner.refuse(error)

    def skip(self, address: Address, device: torch.device) -> None:
        """For a call that has failed, and for which the peers do not wait."""
        if runner := self.runners.get((address, device)):
            runner.skip()
        else:
            self._early_skips[address, device] += 1

    def tell_later(self, address: Address, error: Exception) -> None:
        """For a call that fails while it is traced, when no collective may run.

        The next call first fails the one that the peers are still in.
        """
        self.untold[address] = error
        # They would not ask for their runner again.
        self.calls.clear()

    def meeting(self, address: Address) -> Meeting:
        """Collective the first time."""
        if address not in self._meetings or self.untold:
            try:
                self._meetings[address] = self.runner(address, CPU).meeting
            except UnavailableError as error:
                warnings.warn(
                    f"Calls on local tensors that state no sizes will wait for the GPU: {error}",
                    stacklevel=1,
                )
                hosts: Hosts = GroupTransport(address, self._settings.timeout)
                self._meetings[address] = Meeting(hosts)
        return self._meetings[address]

    def drop_destroyed_groups(self) -> None:
        for address in {address for address, _ in list(self.runners)} | set(self._meetings):
            if not address.exists():
                self.calls.clear()
                self._meetings.pop(address, None)
                for key in [key for key in list(self.runners) if key[0] == address]:
                    _warn_of_void_steps(self.runners.pop(key, None))

    def _connect(self, address: Address, device: torch.device) -> Runner:
        if not address.exists():
            raise RuntimeError(
                f"this call is for the ranks {list(address.members)}, but their process group has "
                "been destroyed; make the mesh, or trace the graph, again"
            )
        if address in self._unreachable:
            raise shared(AbortedError(f"{self._unreachable[address]}. {RECOVERY}"))
        self.drop_destroyed_groups()
        for group in map(group_named, address.groups):
            if group not in _watched_groups:
                _watched_groups.add(group)
                weakref.finalize(group, _after_a_group).atexit = False
        try:
            return self._make_runner(address, device)
        except (AbortedError, KeyboardInterrupt) as error:
            # A second try would meet a late peer's first call.
            self._unreachable[address] = str(error) or "interrupted"
            raise

    def _make_runner(self, address: Address, device: torch.device) -> Runner:
        settings = self._settings
        transport = GroupTransport(address, settings.timeout)
        if device.type == "cpu":
            native = _core.process_world(transport, transport.timeout, settings.share_memory)
            return Runner(World(native), device, Meeting(native), settings.max_plans)
        if device.type == "cuda":
            with torch.cuda.device(device):
                meeting = self.meeting(address)
                world = CudaWorld(transport, device, transport.timeout, settings.share_memory)
            return Runner(world, device, meeting, settings.max_plans)
        raise ValueError(f"the tensors are on {device}, but must be on the CPU or on CUDA")


_settings = _Settings()
_job: Job | None = None
_watched_groups: weakref.WeakSet[dist.ProcessGroup] = weakref.WeakSet()


def _warn_of_void_steps(runner: Runner | None) -> None:
    """For a world that ends, and so will never raise its error."""
    if runner is not None and runner.has_void_steps():
        warnings.warn(f"A world has ended, but {VOID_STEPS}", RuntimeWarning, stacklevel=1)


def _after_a_group() -> None:
    if _job is not None:
        _job.drop_destroyed_groups()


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
    elif _job is not None:
        for runner in _job.runners.values():
            _warn_of_void_steps(runner)
    _end_job()


def configure(
    *, timeout: float | None = None, share_memory: bool | None = None, max_plans: int | None = None
) -> None:
    """Changes the settings that are given, and drops the worlds and plans so far. Collective then.

    `timeout` is how many seconds a rank waits for its peers, at first as long as its group does.
    Without `share_memory`, ranks of one host exchange through the group or NCCL too. Each world
    keeps the `max_plans` plans that it used last.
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
                runner.wait()
        except Exception as fault:
            faults.append(fault)
    if faults:
        raise faults[0]


def traffic() -> Traffic:
    """The collectives that this rank has made and the bytes that it has sent, in all its worlds.

    Both count from when each world was made. Not collective. On CUDA, it waits for the GPU.
    """
    runners = list(current_job().runners.values()) if dist.is_initialized() else []
    totals = [runner.world._native.traffic() for runner in runners]
    return Traffic(
        collectives=sum(each[0] for each in totals), bytes_sent=sum(each[1] for each in totals)
    )


def world(
    group: dist.ProcessGroup | DeviceMesh | None = None, device: torch.device | str = "cpu"
) -> World:
    """The world in which the ops on a group or a mesh run, for programs of your own.

    Collective the first time. On CUDA, its calls are ordered on PyTorch's current stream.
    """
    if isinstance(group, DeviceMesh):
        grid = Grid.of_mesh(group)
    else:
        grid = Grid.of_group(None if group is None else name_of(group))
    # As a tensor that is made there names it.
    return current_job().runner(grid.address, torch.empty(0, device=device).device).world

"""PyTorch's process groups as the library's transport."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache
from queue import SimpleQueue
from typing import Any, NamedTuple, cast

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _resolve_process_group

from shardroute._world import DEFAULT_TIMEOUT
from shardroute.torch import _store

# Keeps our messages apart from the caller's own on the same group.
_TAG = 0x5352

_Messages = dict[int, bytes]


class Address(NamedTuple):
    """Some processes, in words that can stand in a compiled graph."""

    groups: tuple[str, ...]
    """The name of this process's group along each axis of the mesh."""
    members: tuple[int, ...]
    """Global ranks, in the mesh's order."""

    def exists(self) -> bool:
        """Whether the names still stand for these ranks. Each `init_process_group` starts anew."""
        try:
            axes = [dist.get_process_group_ranks(group_named(name)) for name in self.groups]
        except (KeyError, RuntimeError, ValueError):
            return False
        is_within = all(set(axis) <= set(self.members) for axis in axes)
        return is_within and math.prod(map(len, axes)) == len(self.members)


class GroupTransport:
    """It holds names and no groups, so that `destroy_process_group` ends them."""

    def __init__(self, address: Address, timeout: float | None = None) -> None:
        self._address = address
        self.rank = address.members.index(dist.get_rank())
        self.size = len(address.members)
        self._started: list[tuple[int, dist.Work]] = []
        self.timeout = self._groups_timeout() if timeout is None else timeout

    def _groups_timeout(self) -> float:
        """In seconds."""
        with suppress(AttributeError, IndexError, RuntimeError):
            group = group_named(self._address.groups[0])
            backend = group._get_backend(group._device_types[0])
            return float(backend.options._timeout.total_seconds())
        return DEFAULT_TIMEOUT

    def all_gather(self, message: bytes) -> list[bytes]:
        return self._by_axes(
            message, lambda group, mine: _store.all_gather(group, mine, self.timeout)
        )

    def all_equal(self, word: int) -> bool:
        """Every call may ask, which would be too much for the store."""

        def along(group: dist.ProcessGroup, mine: _Messages) -> list[_Messages]:
            parts = [mine] * group.size()
            dist.all_gather_object(parts, mine, group)
            return parts

        return len(set(self._by_axes(str(word).encode(), along))) == 1

    def _by_axes(
        self, message: bytes, along: Callable[[dist.ProcessGroup, _Messages], list[_Messages]]
    ) -> list[bytes]:
        """An all-gather along each in turn, since a mesh need not have a group of all its ranks."""
        known = {dist.get_rank(): message}
        for group in map(group_named, self._address.groups):
            known = {member: each for part in along(group, known) for member, each in part.items()}
        return [known[member] for member in self._address.members]

    def require_messages(self) -> None:
        backends = dist.get_backend_config(self._carrier())
        if "cpu:" not in backends:
            raise RuntimeError(
                "ranks that share no memory need a process group with a backend for the CPU, "
                f"such as 'cpu:gloo,cuda:nccl', but this one has '{backends}'"
            )

    def start(
        self, sends: list[tuple[int, memoryview]], receives: list[tuple[int, memoryview]]
    ) -> None:
        group = self._carrier()
        for post, messages in ((group.recv, receives), (group.send, sends)):
            for peer, memory in messages:
                tensor = torch.frombuffer(memory, dtype=torch.uint8)
                place = dist.get_group_rank(group, self._address.members[peer])
                try:
                    self._started.append((peer, post([tensor], place, _TAG)))
                except RuntimeError as error:
                    raise RuntimeError(f"cannot reach rank {peer}: {error}") from error

    def finish(self, timeout_ms: int) -> None:
        # Dropping a transfer takes its memory away from the backend.
        started, self._started = self._started, []
        if threading.current_thread() is not threading.main_thread():
            return _await(started, timeout_ms)
        # Python runs signal handlers on this thread, but not within the backend's wait.
        outcome: SimpleQueue[Exception | None] = SimpleQueue()
        try:
            _waiter().put((started, timeout_ms, outcome))
            failure = outcome.get()
        except BaseException:
            # Only a time-out makes gloo let go of the memory. A second wait is sure to have one.
            for _, transfer in started * 2:
                with suppress(RuntimeError):
                    transfer.wait(timedelta(milliseconds=1))
            raise
        if failure:
            raise failure

    def _carrier(self) -> dist.ProcessGroup:
        groups = self._address.groups
        return group_named(groups[0]) if len(groups) == 1 else default_group()


def _await(started: list[tuple[int, dist.Work]], timeout_ms: int) -> None:
    deadline = time.monotonic() + timeout_ms / 1000
    for peer, transfer in started:
        # Zero would mean the group's own time-out.
        left = max(deadline - time.monotonic(), 0.001)
        try:
            transfer.wait(timedelta(seconds=left))
        except RuntimeError as error:
            raise RuntimeError(f"waiting for rank {peer} failed: {error}") from error


@cache
def _waiter() -> SimpleQueue[Any]:
    """The inbox of a thread that waits in the main thread's place."""
    inbox: SimpleQueue[Any] = SimpleQueue()

    def serve() -> None:
        while True:
            started, timeout_ms, outcome = inbox.get()
            failure = None
            try:
                _await(started, timeout_ms)
            except Exception as error:
                failure = RuntimeError(str(error))
            started.clear()
            outcome.put(failure)

    threading.Thread(target=serve, name="shardroute-transport", daemon=True).start()
    return inbox


def default_group() -> dist.ProcessGroup:
    group = dist.group.WORLD
    if group is None:
        raise RuntimeError("there is no process group; call torch.distributed.init_process_group")
    return group


def group_named(name: str) -> dist.ProcessGroup:
    return _resolve_process_group(cast(Any, name))


def name_of(group: dist.ProcessGroup) -> str:
    if not isinstance(group, dist.ProcessGroup):
        raise TypeError(
            f"group must be a ProcessGroup that this rank is a member of, but got {group!r}"
        )
    return str(group.group_name)

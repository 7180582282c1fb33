"""PyTorch's process groups as the library's transport."""

import time
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple, cast

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _resolve_process_group

from shardroute._world import DEFAULT_TIMEOUT

# Keeps our messages apart from the caller's own on the same group.
_TAG = 0x5352


class Address(NamedTuple):
    """Some processes, in words that can stand in a compiled graph."""

    groups: tuple[str, ...]
    """The name of this process's group along each axis of the mesh."""
    members: tuple[int, ...]
    """Global ranks, in the mesh's order."""


class GroupTransport:
    """It holds names and no groups, so that `destroy_process_group` ends them."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self.rank = address.members.index(dist.get_rank())
        self.size = len(address.members)
        self._started: list[tuple[int, dist.Work]] = []

    def timeout(self) -> float:
        """The group's own, in seconds."""
        with suppress(AttributeError, IndexError, RuntimeError):
            group = group_named(self._address.groups[0])
            backend = group._get_backend(group._device_types[0])
            return float(backend.options._timeout.total_seconds())
        return DEFAULT_TIMEOUT

    def all_gather(self, message: bytes) -> list[bytes]:
        """Along one axis after another, since a mesh need not have a group of all its ranks."""
        known = {dist.get_rank(): message}
        for group in map(group_named, self._address.groups):
            parts: list[dict[int, bytes]] = [{}] * group.size()
            dist.all_gather_object(parts, known, group)
            known = {member: each for part in parts for member, each in part.items()}
        return [known[member] for member in self._address.members]

    def all_equal(self, word: int) -> bool:
        return len(set(self.all_gather(str(word).encode()))) == 1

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
        deadline = time.monotonic() + timeout_ms / 1000
        # Dropping a transfer takes its memory away from the backend.
        started, self._started = self._started, []
        for peer, transfer in started:
            # Zero would mean the group's own time-out.
            left = max(deadline - time.monotonic(), 0.001)
            try:
                transfer.wait(timedelta(seconds=left))
            except RuntimeError as error:
                raise RuntimeError(f"waiting for rank {peer} failed: {error}") from error

    def _carrier(self) -> dist.ProcessGroup:
        groups = self._address.groups
        return group_named(groups[0]) if len(groups) == 1 else default_group()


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

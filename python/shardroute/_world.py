"""The ranks that run programs together."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from shardroute import _core, _libraries
from shardroute._errors import AbortedError, UnavailableError
from shardroute._picture import Picture, record

DEFAULT_TIMEOUT = 600.0

T = TypeVar("T")


class World:
    """One rank's handle on its world. All ranks make their collective calls in the same order.

    `run_on_threads`, `mpi_world` and `shardroute.torch.world` make one.
    """

    def __init__(self, native: _core.World) -> None:
        self._native = native

    @property
    def rank(self) -> int:
        return self._native.rank

    @property
    def size(self) -> int:
        return self._native.size

    def wait(self) -> None:
        """Collective. Waits for all calls, then raises the earliest fault on every rank."""
        self._before_call()
        self._native.wait()

    @contextmanager
    def draw_traffic(self) -> Iterator[Picture]:
        """Collective. After the block, every rank has a picture of the exchanges within it."""
        with record(self._native) as picture:
            yield picture
            self._before_call()

    def _before_call(self) -> None:
        """For a world that must follow its framework's current stream."""

    def _after_call(self) -> None:
        """The same after a call that may have left work on the device."""

    def _is_capturing(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"<shardroute.World: rank {self.rank} of {self.size}>"


@contextmanager
def all_or_none(world: World) -> Iterator[None]:
    """Collective. If the block raises on any rank, it raises on all, so that none is stranded."""
    try:
        yield
    except Exception as error:
        world._native.all_gather(f"{type(error).__name__}: {error}".encode(errors="replace"))
        raise
    for rank, failure in enumerate(world._native.all_gather(b"")):
        if failure:
            raise ValueError(f"rank {rank}: {failure.decode()}")


def run_on_threads(
    ranks: int, body: Callable[[World], T], *, timeout: float = DEFAULT_TIMEOUT
) -> list[T]:
    """Calls `body` for each of `ranks` ranks on a thread of its own, and returns what they return.

    If one raises, the others are released, and this raises that exception. `timeout` is how many
    seconds a rank waits for its peers in one collective.
    """
    worlds = _core.thread_worlds(ranks, timeout)

    def run_rank(world: _core.World) -> T:
        try:
            returned = body(World(world))
            world.wait()
        except BaseException as error:
            world.try_abort(f"rank {world.rank} raised {error!r}")
            raise
        return returned

    with ThreadPoolExecutor(ranks, "shardroute-rank") as threads:
        try:
            outcomes = [threads.submit(run_rank, world) for world in worlds]
            wait(outcomes)
        except BaseException as error:
            while not any(world.try_abort(f"the caller raised {error!r}") for world in worlds):
                time.sleep(0.001)
            raise
    failures = [failure for outcome in outcomes if (failure := outcome.exception())]
    if failures:
        # An abort is often the echo of another rank's failure.
        raise min(failures, key=lambda failure: isinstance(failure, AbortedError))
    return [outcome.result() for outcome in outcomes]


def mpi_world(
    communicator: Any, *, timeout: float = DEFAULT_TIMEOUT, share_memory: bool = True
) -> World:
    """Collective over an mpi4py communicator, whose own messages are never disturbed."""
    from mpi4py import MPI

    if not isinstance(communicator, MPI.Intracomm) or communicator == MPI.COMM_NULL:
        raise TypeError(f"mpi_world needs an mpi4py intracommunicator, but got {communicator!r}")
    backend = _libraries.load("_mpi")
    ours, theirs = backend.library_version(), MPI.Get_library_version().rstrip("\0")
    if ours != theirs:
        raise UnavailableError(
            f"mpi4py runs on {theirs.splitlines()[0]!r}, "
            f"but ShardRoute was built for {ours.splitlines()[0]!r}"
        )
    return World(backend.world(communicator.py2f(), timeout, share_memory))

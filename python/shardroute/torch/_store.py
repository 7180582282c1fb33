"""An all-gather through a group's store, for making a world.

The group's own collectives would cross those that another thread makes on it, as an asynchronous
save does. They also keep the group's time-out, and hear no Ctrl-C. No key outlasts its round, and
none is numbered, so a round that has failed cannot disturb the next.
"""

import pickle
import time
import uuid
from collections.abc import Callable
from typing import TypeVar

import torch.distributed as dist

T = TypeVar("T")


def all_gather(group: dist.ProcessGroup, mine: T, timeout: float) -> list[T]:
    """The first rank collects what the others post, and answers each under a random name."""
    if group.size() == 1:
        return [mine]
    store = dist.PrefixStore("shardroute", group.get_group_store())
    posts, name = [f"from/{rank}" for rank in range(1, group.size())], uuid.uuid4().hex

    def first_missing() -> int:
        absent = (rank for rank, key in enumerate(posts, 1) if not store.check([key]))
        return dist.get_global_rank(group, next(absent, 0))

    if group.rank() == 0:
        _await(store, posts, timeout, first_missing)
        names, others = zip(*map(pickle.loads, store.multi_get(posts)), strict=True)
        for key in posts:
            store.delete_key(key)
        store.set(name, pickle.dumps([mine, *others]))  # type: ignore[arg-type]
        store.multi_set(list(names), [name] * len(names))  # type: ignore[attr-defined]
        return [mine, *others]

    post = posts[group.rank() - 1]
    store.set(post, pickle.dumps((name, mine)))  # type: ignore[arg-type]
    try:
        _await(store, [name], timeout, first_missing)
    except BaseException:
        store.delete_key(post)
        raise
    answer = store.get(name).decode()
    gathered: list[T] = pickle.loads(store.get(answer))
    is_last = store.add(readers := f"{answer}/readers", 1) == len(posts)
    for key in (name, answer, readers) if is_last else (name,):
        store.delete_key(key)
    return gathered


def _await(store: dist.Store, keys: list[str], timeout: float, missing: Callable[[], int]) -> None:
    start = time.monotonic()
    while not store.check(keys):
        waited = time.monotonic() - start
        if waited > timeout:
            raise TimeoutError(
                f"timed out after {timeout * 1000:.0f} ms of waiting for rank {missing()}"
            )
        time.sleep(min(waited / 8, 0.1))

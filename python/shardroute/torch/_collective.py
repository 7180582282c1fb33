"""A rank whose call fails before it has met its peers tells them, since they are waiting for it."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from shardroute.torch._meeting import is_shared, refuse, shared
from shardroute.torch._planned import unwrap
from shardroute.torch._site import Site
from shardroute.torch._transport import name_of
from shardroute.torch._worlds import CPU, current_job

P = ParamSpec("P")
R = TypeVar("R")


def collective(op: Callable[P, R]) -> Callable[P, R]:
    @wraps(op)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        if torch.compiler.is_compiling():
            return op(*args, **kwargs)
        try:
            return op(*args, **kwargs)
        except Exception as error:
            if not is_shared(error):
                # The arguments may be too wrong to say who the peers are.
                with suppress(Exception):
                    _tell_peers(error, [*args, *kwargs.values()], kwargs.get("group"))
                shared(error)
            raise

    return guarded


def _tell_peers(error: Exception, arguments: list[Any], group: Any) -> None:
    arguments = [unwrap(each)[0] for each in arguments]
    meshes = [each.device_mesh for each in arguments if isinstance(each, DTensor)]
    meshes += [each for each in arguments if isinstance(each, DeviceMesh)]
    if meshes:
        site = Site.of_mesh(meshes[0])
    else:
        site = Site.of_group(None if group is None else name_of(group))
    # Peers on GPUs may have gone on without a meeting.
    if not any(each.is_cuda for each in arguments if isinstance(each, Tensor)):
        job = current_job()
        job.untold.pop(site.address, None)
        if (runner := job.runner(site.address, CPU)).waits:
            refuse(runner.hosts, error)

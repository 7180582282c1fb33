"""A world on CUDA, which shares its GPU with PyTorch: its stream, its memory and NCCL."""

import os
import warnings

import torch
import torch.distributed as dist

from shardroute import _core, _libraries
from shardroute._world import World

_LAUNCH_ORDER = "NCCL_LAUNCH_ORDER_IMPLICIT"
_ORDER_ADVICE = (
    "NCCL does not order our kernels with PyTorch's in this process: import shardroute.torch "
    f"before init_process_group, or start with {_LAUNCH_ORDER}=1."
)


def _ask_for_launch_order() -> bool:
    """Whether NCCL will start the kernels of all communicators in the order of the host's calls.

    Otherwise ours and those of DDP or FSDP may start in different orders on two GPUs, and deadlock.
    NCCL reads the variable only once, by its first kernel.
    """
    if _LAUNCH_ORDER not in os.environ:
        if dist.is_initialized():
            return False
        os.environ[_LAUNCH_ORDER] = "1"
    return os.environ[_LAUNCH_ORDER] == "1"


_nccl_orders_launches = _ask_for_launch_order()


class _CachingAllocator:
    def __init__(self, device: torch.device) -> None:
        self._device = device

    def allocate(self, size: int) -> int:
        return int(torch.cuda.caching_allocator_alloc(size, self._device))

    def release(self, address: int) -> None:
        torch.cuda.caching_allocator_delete(address)


class CudaWorld(World):
    def __init__(
        self,
        transport: "_core.Transport",
        device: torch.device,
        timeout: float,
        share_memory: bool = True,
    ) -> None:
        self._backend = _libraries.load("_cuda")
        self._device = device
        self._runs_alone = transport.size > 1 and not _nccl_orders_launches
        """Whether a call waits until the GPU is idle, and again for its own end."""
        if self._runs_alone:
            warnings.warn(f"Each call will wait for the GPU. {_ORDER_ADVICE}", stacklevel=1)
        # Making the world runs NCCL's kernels on a stream of its own.
        torch.cuda.synchronize(device)
        allocator: _core.Allocator = _CachingAllocator(device)
        super().__init__(
            self._backend.world(transport, device.index, timeout, share_memory, allocator)
        )

    def _before_call(self) -> None:
        if self._runs_alone:
            if self._is_capturing():
                raise RuntimeError(f"This call cannot be captured. {_ORDER_ADVICE}")
            torch.cuda.synchronize(self._device)
        self._backend.use_stream(self._native, torch.cuda.current_stream(self._device).cuda_stream)

    def _is_capturing(self) -> bool:
        return torch.cuda.is_current_stream_capturing()

    def _after_call(self) -> None:
        if self._runs_alone:
            torch.cuda.synchronize(self._device)

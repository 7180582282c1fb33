"""Counts what a process holds between stretches of calls."""

import ctypes
import gc
import os
import sys
from pathlib import Path
from typing import NamedTuple

STRETCHES = 3


class _Heap(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("used", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


_libc = ctypes.CDLL(None)
_libc.mallinfo2.restype = _Heap
_libc.malloc.restype = ctypes.c_void_p


def _fill_cache_of_malloc():
    """The small blocks that glibc keeps count as in use, so their number must not vary."""
    for size in range(24, 1033, 16):
        for block in [_libc.malloc(ctypes.c_size_t(size)) for _ in range(16)]:
            _libc.free(ctypes.c_void_p(block))


class Holdings(NamedTuple):
    heap_bytes: int
    python_blocks: int
    descriptors: int
    mappings: int

    @staticmethod
    def now():
        gc.collect()
        _fill_cache_of_malloc()
        heap, blocks = _libc.mallinfo2(), sys.getallocatedblocks()
        mappings = Path("/proc/self/maps").read_text().count("\n")
        return Holdings(heap.used + heap.mapped, blocks, len(os.listdir("/proc/self/fd")), mappings)

    def __sub__(self, other):
        return Holdings(*(a - b for a, b in zip(self, other, strict=True)))


def number_of_calls():
    return int(os.environ.get("SHARDROUTE_TEST_CALLS", 600))


def expect_no_leak(calls, call, wait):
    """A leak shows in each stretch, unlike a cache that fills. `wait` is a barrier."""

    def measure():
        wait()
        held = Holdings.now()
        wait()
        return held

    call(0)
    held, each = [measure()], -(-calls // STRETCHES)
    for stretch in range(STRETCHES):
        for number in range(each):
            call(1 + stretch * each + number)
        held.append(measure())
    print(f"{STRETCHES * each} calls: {held[-1] - held[0]}")
    least = Holdings(*map(min, *map(Holdings.__sub__, held[1:], held)))
    assert least.heap_bytes < min(16 * each, 1 << 14), held
    assert least.python_blocks < min(each, 200), held
    assert least.descriptors <= 0 and least.mappings <= 0, held

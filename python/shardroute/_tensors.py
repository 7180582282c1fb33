"""What a rank holds of a tensor, and numpy arrays to hold it in."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""Anything that offers DLPack; None where `root` leaves the rank out."""

_DTYPE_NAMES = {
    "i1": "bool",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
}


@dataclass(frozen=True)
class Whole:
    """The shape of a whole tensor, where `compile` otherwise takes that of this rank's part."""

    shape: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class TensorInfo:
    """What this rank holds of an argument or a result."""

    dtype: str
    """As numpy and PyTorch name it, such as "float32"."""
    shape: tuple[int, ...]
    whole_shape: tuple[int, ...]
    spans: tuple[tuple[range, ...], ...]
    """For each dimension, the positions of the whole that it holds. Only zigzag has two spans.

    A hashed dimension has none; see `Executable.argument_positions`.
    """
    present: bool
    """False on a rank that `root` leaves out."""
    invariant: bool
    """The argument is given to `prepare`, and not to `run`."""
    donated: bool
    """A call may overwrite the argument."""
    donor: int | None
    """The donated argument whose memory may hold the result."""
    adjoint_of: int | None
    """For a cotangent, its result; for a gradient, its argument."""


def from_native(fields: "tuple[Any, ...]") -> TensorInfo:
    dtype, shape, whole_shape, spans, present, invariant, donated, donor, adjoint_of = fields
    return TensorInfo(
        dtype=_DTYPE_NAMES[dtype],
        shape=tuple(shape),
        whole_shape=tuple(whole_shape),
        spans=tuple(tuple(range(*span) for span in along) for along in spans),
        present=present,
        invariant=invariant,
        donated=donated,
        donor=None if donor < 0 else donor,
        adjoint_of=None if adjoint_of < 0 else adjoint_of,
    )


def readable(array: Array) -> Array:
    """The array itself, or a copy if the library could not read it in place."""
    _require_plain(array)
    if isinstance(array, np.ndarray | np.generic):
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        return np.require(array, native, ["C", "A", "E"])
    return array.resolve_neg().resolve_conj() if _is_torchs(array) else array


def output(array: Array, role: str) -> Array:
    """An array that the library is about to write."""
    _require_plain(array)
    if isinstance(array, np.ndarray):
        if not array.flags.writeable:
            raise ValueError(f"{role} is read-only, but must be writable")
        if not array.dtype.isnative:
            raise ValueError(f"{role} has {array.dtype}, but must have this machine's byte order")
    elif _is_torchs(array):
        if array.is_neg() or array.is_conj():
            raise ValueError(f"{role} is a negated view, but must hold its own values")
        # So that autograd notices if it has saved the old values.
        sys.modules["torch"].autograd.graph.increment_version(array)
    elif isinstance(array, np.generic) or type(array).__module__.startswith("jax"):
        raise TypeError(f"{role} is an immutable {type(array).__name__}, but must be writable")
    return array


def outputs(arrays: Sequence[Array]) -> list[Array]:
    """The caller's `out`."""
    if not isinstance(arrays, Sequence):
        raise TypeError(f"out must list an array for each result, but got {type(arrays).__name__}")
    return [output(array, f"out[{number}]") for number, array in enumerate(arrays)]


def donated(array: Array) -> Array:
    """The array itself, or a copy if it is numpy's and the library could not update it in place."""
    if isinstance(array, np.ndarray | np.generic):
        return np.require(readable(array), requirements="W")
    _require_plain(array)
    if array is not None and not hasattr(array, "data_ptr"):
        raise TypeError(
            "a donated argument must be an array of numpy or PyTorch, which may be written, "
            f"but got {type(array).__name__}"
        )
    return output(array, "a donated argument")


def updated(given: Array, used: Array) -> Array:
    """A donated array after the call, which `used` has stood in for."""
    if used is given or not isinstance(given, np.ndarray) or not given.flags.writeable:
        return used
    if not np.may_share_memory(given, used):
        given[...] = used
    return given


def require_memory(tensor: Array) -> None:
    """For PyTorch's. The library refuses a null pointer, but an offset hides that."""
    if tensor.storage_offset() and tensor.numel():
        storage = tensor.untyped_storage()
        if storage.device.type == "meta" or not storage.nbytes():
            raise ValueError("a tensor is a view of no memory, but must hold its elements")


def require_apart(copied: Array, others: Sequence[Array]) -> None:
    """For a donated array that the library sees only a copy of."""
    if sum(isinstance(each, np.ndarray) and np.shares_memory(copied, each) for each in others) > 1:
        raise ValueError("a donated argument overlaps another tensor, but must not")


def _is_torchs(array: Array) -> bool:
    return hasattr(array, "resolve_neg")


def _require_plain(array: Array) -> None:
    """That its memory holds its elements, and nothing else gives them meaning."""
    if isinstance(array, np.ndarray | np.generic):
        if array.dtype.kind not in "biufc":
            raise TypeError(f"a tensor has {array.dtype}, but must have bool or numbers")
        if type(array) is not np.ndarray and np.ma.is_masked(array):
            raise TypeError("a tensor has masked elements, but must have none; use its filled()")
    elif _is_torchs(array):
        if hasattr(array, "to_local") or array.is_meta or "strided" not in str(array.layout):
            raise TypeError(
                f"a tensor is a {type(array).__name__} on {array.device} with {array.layout}, but "
                "must be dense, and hold this rank's elements itself"
            )
        require_memory(array)
    elif array is not None and not hasattr(array, "__dlpack__"):
        raise TypeError(
            f"a tensor must offer DLPack, as numpy's do, but got {type(array).__name__}"
        )


def empty(shape: tuple[int, ...], dtype: str, is_cpu: bool) -> Array:
    if dtype.startswith(("bfloat16", "float8")) or not is_cpu:
        kind = dtype if is_cpu else "GPU memory"
        raise TypeError(f"numpy has no {kind}, so give tensors for the results as `out`")
    return np.empty(shape, dtype)

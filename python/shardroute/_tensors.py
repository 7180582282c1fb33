"""What a rank holds of a tensor, and numpy arrays to hold it in."""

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
    """For each dimension, the positions of the whole that it holds. Only zigzag has two spans."""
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
    """The array itself, or a copy if it is numpy's and the library could not read it in place."""
    if isinstance(array, np.ndarray | np.generic):
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        return np.require(array, native, ["C", "A", "E"])
    if array is not None and not hasattr(array, "__dlpack__"):
        raise TypeError(
            f"a tensor must offer DLPack, as numpy's do, but got {type(array).__name__}"
        )
    return array


def outputs(arrays: Sequence[Array]) -> list[Array]:
    """The caller's `out`."""
    if not isinstance(arrays, Sequence):
        raise TypeError(f"out must list an array for each result, but got {type(arrays).__name__}")
    for number, array in enumerate(arrays):
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            raise ValueError(f"out[{number}] is read-only, but must be writable")
    return list(arrays)


def writable(array: Array) -> Array:
    """For a donated argument."""
    if isinstance(array, np.ndarray):
        return np.require(array, requirements="W")
    if array is not None and not hasattr(array, "data_ptr"):
        raise TypeError(
            "a donated argument must be an array of numpy or PyTorch, which may be written, "
            f"but got {type(array).__name__}"
        )
    return array


def empty(shape: tuple[int, ...], dtype: str, is_cpu: bool) -> Array:
    if dtype == "bfloat16" or not is_cpu:
        kind = "bfloat16" if is_cpu else "GPU memory"
        raise TypeError(f"numpy has no {kind}, so give tensors for the results as `out`")
    return np.empty(shape, dtype)

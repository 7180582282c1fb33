"""The numpy twins of a program's ops, kept so that they can run again, or backward."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def is_float(array):
    return array.dtype.kind == "f"


def moved_back(function, cotangent, *operands):
    """The pullback of a function that only moves the elements of its float operands."""
    ends = np.cumsum([operand.size for operand in operands])

    def labelled(scale):
        return [
            scale * (1.0 + np.arange(end - x.size, end)).reshape(x.shape) if is_float(x) else x
            for x, end in zip(operands, ends, strict=True)
        ]

    # The difference leaves 0 for an element that comes from no operand.
    sources = np.asarray(function(*labelled(1)) - function(*labelled(0))).astype(int)
    sums = np.bincount(sources.ravel(), np.ravel(cotangent), ends[-1] + 1)[1:]
    return [
        part.reshape(x.shape) for part, x in zip(np.split(sums, ends[:-1]), operands, strict=True)
    ]


@dataclass(frozen=True)
class Twin:
    function: Callable
    operands: tuple
    dtype: np.dtype | None
    pullback: Callable | None
    """Takes the cotangent and the operands to the gradients of the first so many of them."""

    def value(self, values):
        with np.errstate(all="ignore"):
            return np.asarray(self.function(*map(values.get, self.operands)), self.dtype)

    def gradients(self, values, cotangent):
        operands = [
            np.asarray(x, float) if is_float(x) else x for x in map(values.get, self.operands)
        ]
        if self.pullback:
            return self.pullback(cotangent, *operands)
        return (
            moved_back(self.function, cotangent, *operands) if any(map(is_float, operands)) else []
        )


def gradients_of(program, cotangents):
    """In f64, for each float value. `cotangents` are pairs of a name and an array."""
    found = {name: np.zeros(x.shape) for name, x in program.values.items() if is_float(x)}
    for name, cotangent in cotangents:
        found[name] += cotangent
    for name, twin in reversed(program.twins.items()):
        if name in found and found[name].any():
            parts = twin.gradients(program.values, found[name])
            for operand, part in zip(twin.operands, parts, strict=False):
                if operand in found:
                    found[operand] += part
    return found

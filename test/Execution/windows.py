"""Windowed ops for a Program, with their gradients by numpy."""

import functools
from dataclasses import dataclass

import numpy as np
from compute import ComputeProgram, reduced, reduced_back
from tape import moved_back


@dataclass(frozen=True)
class Window:
    """Along one dimension."""

    taps: int
    low: int = 0
    high: int = 0
    stride: int = 1
    dilation: int = 1

    def steps(self, extent):
        padded = self.low + extent + self.high
        return (padded - self.dilation * (self.taps - 1) - 1) // self.stride + 1

    def read_by(self, tap, extent):
        start = tap * self.dilation
        return slice(start, start + self.stride * (self.steps(extent) - 1) + 1, self.stride)


def _taps(shape, windows):
    """Each tap, with what it reads of the padded input."""
    for tap in np.ndindex(*(window.taps for window in windows)):
        reads = map(Window.read_by, windows, tap, shape[1:])
        yield (slice(None), *tap), (slice(None), *reads)


def _steps_shape(x, windows):
    return (len(x), *map(Window.steps, windows, x.shape[1:]))


def _padded(x, windows, fill):
    return np.pad(x, [(0, 0), *((w.low, w.high) for w in windows)], constant_values=fill)


def _spread(weights, x):
    return weights.reshape(-1, *[1] * (x.ndim - 1))


def convolved(x, w, windows, fill=0):
    """Depthwise: `x` is channels by positions, and `w` channels by taps."""
    padded = _padded(x, windows, fill)
    return sum(padded[read] * _spread(w[tap], x) for tap, read in _taps(x.shape, windows))


def gradients(x, w, windows, cotangent, fill=0):
    padded = _padded(x, windows, fill)
    of_padded, of_w = np.zeros_like(padded), np.zeros_like(w)
    for tap, read in _taps(x.shape, windows):
        of_padded[read] += cotangent * _spread(w[tap], x)
        of_w[tap] = (cotangent * padded[read]).sum(tuple(range(1, x.ndim)))
    inner = (slice(v.low, v.low + n) for v, n in zip(windows, x.shape[1:], strict=True))
    return of_padded[(slice(None), *inner)], of_w


def _to_the_first(how, start_ties, cotangent, taps, start):
    """The first tap that ties takes all. Only with `start_ties` is the start before them."""
    best = reduced(how, (0,), taps, start)
    ties = taps == best
    start_wins = (start == best) if start_ties else ~ties.any(0)
    return ties * (ties.cumsum(0) == 1) * ~start_wins * cotangent, start_wins * cotangent


class WindowProgram(ComputeProgram):
    def pad_for(self, x, windows, fill=0):
        low, high = [0, *(w.low for w in windows)], [0, *(w.high for w in windows)]
        return self.pad(x, low, high, fill) if any(low + high) else x

    def convolve(self, x, w, windows, fill=0):
        steps, taps = ([f"{letter}{n}" for n in range(len(windows))] for letter in "ik")
        reads = [f"i{n} * {v.stride} + k{n} * {v.dilation}" for n, v in enumerate(windows)]
        maps = [["c", *to] for to in (reads, taps, steps)]
        dtype, shape = self.values[x].dtype, _steps_shape(self.values[x], windows)
        padded, zero = self.pad_for(x, windows, fill), self.full(x, shape, 0)
        wide = float if dtype.kind == "f" else dtype
        return self.apply(
            self.generic(["c", *steps, *taps], maps, [padded, w], zero, self.sum_of_products(x)),
            lambda a, b: convolved(a.astype(wide), b, windows, fill),
            x,
            w,
            dtype=dtype,
            pullback=lambda g, a, b: gradients(a, b, windows, g, fill),
        )

    def pool(self, how, x, window, start, fill=0):
        """Along the last of three dimensions, from the tensor `start`."""

        def taps(array):
            padded = np.pad(
                array, [(0, 0), (0, 0), (window.low, window.high)], constant_values=fill
            )
            reads = [window.read_by(tap, array.shape[2]) for tap in range(window.taps)]
            return np.stack([padded[..., read] for read in reads])

        def pullback(g, array, first):
            if how == "add":
                of_taps, of_first = reduced_back(how, (0,), True, g, taps(array), first)
            else:
                of_taps, of_first = _to_the_first(how, self.varies(start), g, taps(array), first)
            return *moved_back(taps, of_taps, array), of_first

        padded = self.pad_for(x, [Window(1), window], fill)
        kernel = self.op("tensor.empty() : $T", np.zeros(window.taps, self.values[x].dtype))
        text = f"""linalg.pooling_ncw_{"sum" if how == "add" else how} {{
                strides = dense<{window.stride}> : tensor<1xi64>,
                dilations = dense<{window.dilation}> : tensor<1xi64>}}
                ins({self.listed(padded, kernel)}) outs({start} : $T) -> $T"""
        return self.apply(
            text,
            lambda array, first: reduced(how, (0,), taps(array), first),
            x,
            start,
            dtype=self.values[x].dtype,
            pullback=pullback,
        )

    def stencil(self, x, corners, shape):
        """The first of the slices at these corners, less the others, in one op."""
        slices = [self.slice(x, corner, shape, [1] * len(shape)) for corner in corners]
        loops, op = [f"d{n}" for n in range(len(shape))], self._combiner("sub", x)
        totals = ["%a0", *(f"%t{n}" for n in range(2, len(slices))), "%r"]
        body = "\n".join(
            f"{totals[n]} = {op} {totals[n - 1]}, %a{n} : {self.element(x)}"
            for n in range(1, len(slices))
        )
        empty = self.op("tensor.empty() : $T", self.values[slices[0]])
        return self.apply(
            self.generic(loops, [loops] * (len(slices) + 1), slices, empty, body),
            lambda *arrays: functools.reduce(np.subtract, arrays),
            *slices,
            pullback=lambda g, *arrays: [g, *[-g] * (len(arrays) - 1)],
        )

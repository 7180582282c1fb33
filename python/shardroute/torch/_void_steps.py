"""On a GPU, a fault is raised some calls after it is met. The steps in between must do nothing.

Only the device knows of it, so a scalar there empties each step. The host counts those steps all
the same, and takes them back once the fault has been raised.
"""

import operator
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from shardroute.torch import _internals
from shardroute.torch._call import local_of
from shardroute.torch._runner import Runner
from shardroute.torch._table import MARK
from shardroute.torch._worlds import current_job

State = Mapping[Tensor, Any]


class VoidSteps:
    """Those of one optimizer."""

    def __init__(self) -> None:
        self.is_captured = False
        """Whether the last step went into a CUDA graph."""
        self._failures: list[tuple[weakref.ref[Runner], int]] = []
        """Of each world, as of the last step."""
        self._counts: dict[Tensor, Tensor] = {}

    def flags_for(self, parameters: Sequence[Tensor], state: State) -> dict[Tensor, Tensor]:
        """Collective. Whether this step is void, for the parameters on the GPU of a table.

        A table follows its own world, and any other parameter all of them.
        """
        if any(getattr(runner(), "failures", None) != seen for runner, seen in self._failures):
            self.take_back(state)
        runners = {
            each: current_job().runner(vars(each)[MARK].grid.address, each.device)
            for each in parameters
            if MARK in vars(each) and not each.is_cpu
        }
        if not runners:
            return {}
        flags = {each: each.has_unreported_fault() for each in dict.fromkeys(runners.values())}
        self._failures = [(weakref.ref(each), each.failures) for each in flags]
        self.is_captured = any(each.world._is_capturing() for each in flags)
        of_any = reduce(operator.or_, flags.values())
        return {
            each: flags[runners[each]] if each in runners else of_any
            for each in parameters
            if each.device == of_any.device
        }

    def count(self, flags: Mapping[Tensor, Tensor]) -> None:
        """For parameters whose steps the host has just counted, which it does not in a replay."""
        counts_by_flag: dict[Tensor, list[Tensor]] = {}
        for parameter, flag in {} if self.is_captured else flags.items():
            if parameter not in self._counts:
                self._counts[parameter] = flag.new_zeros((), dtype=torch.int64)
            counts_by_flag.setdefault(flag, []).append(self._counts[parameter])
        for flag, counts in counts_by_flag.items():
            _internals.add_to_each(counts, flag.long())

    def take_back(self, state: State) -> None:
        """Waits for the GPU."""
        counts, self._counts = self._counts, {}
        for parameter, count in counts.items():
            state[parameter]["step"] -= int(count)


def empty_gradient(parameter: Tensor, is_void: Tensor) -> None:
    gradient = local_of(parameter.grad)
    if gradient.layout == torch.strided:
        gradient.masked_fill_(is_void, 0)
    else:
        _internals.values_of(gradient).masked_fill_(is_void, 0)


@contextmanager
def restored_if_void(flags: Mapping[Tensor, Tensor], state: State) -> Iterator[None]:
    """For parameters that a step moves even without a gradient. New state becomes zeros."""

    def tensors_of(parameter: Tensor) -> dict[str, Tensor]:
        named = {"": parameter, **state.get(parameter, {})}
        return {
            name: local_of(each)
            for name, each in named.items()
            if name != "step" and isinstance(each, Tensor) and each.layout == torch.strided
        }

    before = {each: {name: t.clone() for name, t in tensors_of(each).items()} for each in flags}
    yield
    for parameter, is_void in flags.items():
        for name, tensor in tensors_of(parameter).items():
            tensor.copy_(torch.where(is_void, before[parameter].get(name, 0), tensor))

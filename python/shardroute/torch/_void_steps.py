"""On a GPU, a fault is raised some calls after it is met. The steps in between must do nothing.

Only the device knows of it, so a scalar there empties each step. The host counts those steps all
the same, and takes them back once the fault has been raised.
"""

import operator
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from shardroute.torch import _internals
from shardroute.torch._call import local_of
from shardroute.torch._runner import VOID_STEPS, Runner
from shardroute.torch._table import MARK, Table
from shardroute.torch._worlds import current_job

State = Mapping[Tensor, Any]
_MOMENTUM = "momentum_buffer"


class VoidSteps:
    """Those of one optimizer."""

    def __init__(self) -> None:
        self.is_captured = False
        """Whether the last step went into a CUDA graph."""
        self._failures: list[tuple[weakref.ref[Runner], int]] = []
        """Of each world, as of the last step."""
        self._counts: dict[Tensor, Tensor] = {}
        self._new_momenta: list[tuple[Tensor, Tensor]] = []
        """A parameter, and whether the step that gave it a momentum was void."""

    def flags_for(self, parameters: Sequence[Tensor], state: State) -> dict[Tensor, Tensor]:
        """Collective. Whether this step is void, for the parameters on a GPU.

        All follow the worlds that have every rank, and a table its own too. For any other
        parameter, the flag of fewer ranks could make its replicas drift apart.
        """
        parameters = [each for each in parameters if not each.is_cpu]
        if not parameters or not dist.is_initialized():
            return {}
        job = current_job()
        own = {
            each: [job.runner(vars(each)[MARK].grid.address, each.device)]
            for each in parameters
            if MARK in vars(each)
        }
        common = [each for each in _runners_on_gpus() if each.world.size == dist.get_world_size()]
        runners = [*dict.fromkeys([*common, *[each for (each,) in own.values()]])]
        self.is_captured = any(each.world._is_capturing() for each in runners)
        if not self.is_captured:
            if any(getattr(each(), "failures", None) != seen for each, seen in self._failures):
                self.take_back(state)
            self._failures = [(weakref.ref(each), each.failures) for each in runners]
        flags = {each: each.has_unreported_fault() for each in runners}

        @cache
        def flag_of(device: torch.device, *more: Runner) -> Tensor | None:
            found = [flags[each] for each in {*common, *more} if each.device == device]
            return reduce(operator.or_, found) if found else None

        found = {each: flag_of(each.device, *own.get(each, ())) for each in parameters}
        return {each: flag for each, flag in found.items() if flag is not None}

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
        counts, momenta, self._counts, self._new_momenta = self._counts, self._new_momenta, {}, []
        for parameter, count in counts.items():
            if "step" in state.get(parameter, ()):
                state[parameter]["step"] -= int(count)
        for parameter, is_void in momenta:
            if bool(is_void):
                state.get(parameter, {}).pop(_MOMENTUM, None)

    @contextmanager
    def restoring(self, flags: Mapping[Tensor, Tensor], state: State) -> Iterator[None]:
        """For parameters that a step moves even without a gradient."""

        def tensors_of(parameter: Tensor) -> dict[str, Tensor]:
            named = {"": parameter, **state.get(parameter, {})}
            return {
                name: local_of(each)
                for name, each in named.items()
                if name != "step" and isinstance(each, Tensor) and each.layout == torch.strided
            }

        before = {each: {name: t.clone() for name, t in tensors_of(each).items()} for each in flags}
        are_new = {each: state.get(each, {}).get(_MOMENTUM) is None for each in flags}
        yield
        for parameter, is_void in flags.items():
            if (
                are_new[parameter]
                and _MOMENTUM in state.get(parameter, ())
                and not self.is_captured
            ):
                self._new_momenta.append((parameter, is_void))
            for name, tensor in tensors_of(parameter).items():
                if name in before[parameter]:
                    torch.where(is_void, before[parameter][name], tensor, out=tensor)
                else:
                    tensor.masked_fill_(is_void, 0)


def _runners_on_gpus() -> list[Runner]:
    runners = current_job().runners.values() if dist.is_initialized() else ()
    return [each for each in runners if not each.waits]


def require_no_void_steps() -> None:
    """Before weights or state are saved. Not collective, but waits for a GPU that has stepped."""
    if any(each.has_void_steps() for each in _runners_on_gpus()):
        raise RuntimeError(VOID_STEPS)


def failures_in(table: Table, device: torch.device) -> int:
    """So far. On a GPU, a gradient from before the latest of them may hold its bad ids."""
    runner = current_job().runners.get((table.grid.address, device))
    return 0 if runner is None or runner.waits else runner.failures


def empty_gradient(parameter: Tensor, is_void: Tensor) -> None:
    gradient = local_of(parameter.grad)
    if gradient.layout == torch.strided:
        gradient.masked_fill_(is_void, 0)
    else:
        _internals.values_of(gradient).masked_fill_(is_void, 0)


def keep_sparse_momentum(state: Mapping[str, Any], decay: float, is_void: Tensor) -> None:
    """The step gives it other entries, so it cannot be restored. This undoes its decay instead."""
    momentum = state.get(_MOMENTUM)
    if momentum is not None and momentum.layout != torch.strided:
        values = _internals.values_of(momentum)
        values.copy_(torch.where(is_void, values / decay, values))

"""Makes the plan for a request that all ranks of a world have agreed on."""

import logging
import warnings
from collections import Counter

import torch
from torch import Tensor

from shardroute import _core
from shardroute._executable import Executable, compile
from shardroute._program import Program
from shardroute._tensors import Whole, from_native
from shardroute._world import World
from shardroute.torch._assembly import assemble
from shardroute.torch._guard import extents_of
from shardroute.torch._meeting import Meeting, Report
from shardroute.torch._plan_cache import Entry
from shardroute.torch._programs import bind_sizes
from shardroute.torch._task import Request, Task

_SUSPICIOUS_COMPILATIONS = 256

_log = logging.getLogger("shardroute")


class Planner:
    def __init__(self, world: World, device: torch.device, meeting: Meeting) -> None:
        self.plans_made = 0
        self._world, self._device, self._meeting = world, device, meeting
        self._compilations_of: Counter[str] = Counter()

    def make(
        self, task: Task, request: Request, inputs: list[Tensor], reports: list[Report]
    ) -> Entry:
        """Collective. Each report's news are its rank's local shapes."""
        assembled = assemble(self._world, task, request, inputs, reports)
        native = (assembled or self._compile(task, request, reports)).with_shared_workspace()
        if self._world.rank == 0 and _log.isEnabledFor(logging.INFO):
            _log.info("planned %s for %s:\n%s", task.summary, request.shapes, native.explain())
        plan = self._prepare_alone(native) if assembled else None
        plan = plan or self._prepare(task, native, inputs)
        self.plans_made += 1
        _core.trim_grown_heap()
        is_in_place = task.donates and from_native(native.results()[0]).donor is not None
        extents = extents_of(task.guard, request, reports)
        return Entry(self.plans_made, task, request, plan, is_in_place, extents)

    def _prepare_alone(self, native: _core.Executable) -> _core.Plan | None:
        """This waits for no GPU, but serves only once windows and links are set up on all ranks."""
        self._world._before_call()
        plan = native.prepare_alone(self.plans_made + 1)
        return plan if self._meeting.hosts.all_equal(int(plan is None)) else None

    def _prepare(self, task: Task, native: _core.Executable, inputs: list[Tensor]) -> _core.Plan:
        executable = Executable(self._world, native, bool(task.gradients))
        invariants = [] if task.invariant is None else [inputs[task.invariant].contiguous()]
        try:
            return executable.prepare(*invariants)._native
        except MemoryError:
            if self._device.type != "cuda":
                raise
            # Windows do not come from PyTorch's allocator. All ranks have got this error.
            torch.cuda.empty_cache()
            return executable.prepare(*invariants)._native

    def _compile(self, task: Task, request: Request, reports: list[Report]) -> _core.Executable:
        program = Program(
            bind_sizes(task.program, [report.shapes for report in reports]), name=task.op
        )
        shapes = [
            Whole(shape) if is_whole else shape
            for shape, is_whole in zip(request.shapes, request.are_whole, strict=True)
        ]
        try:
            executable = compile(
                self._world, program, shapes, gradients=bool(task.gradients), options=task.options
            )
        except ValueError as error:
            if any(report.shapes != reports[0].shapes for report in reports):
                self._meeting.disagreement(error, reports)
            raise
        if task.invariant is None:
            self._warn_of_churn(task)
        return executable._native

    def _warn_of_churn(self, task: Task) -> None:
        self._compilations_of[task.op] += 1
        if self._compilations_of[task.op] == _SUSPICIOUS_COMPILATIONS:
            warnings.warn(
                f"{task.op} has been compiled {self._compilations_of[task.op]} times. If its "
                "batches vary in size, pad them to one shape, and name the padding with `ignore`.",
                stacklevel=1,
            )

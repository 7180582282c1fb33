"""Runs requests on one world: finds the plan, and hands it PyTorch's tensors."""

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from shardroute import _core
from shardroute._plan import Residual
from shardroute._tensors import require_memory
from shardroute._world import World
from shardroute.torch import _data_parallel, _internals
from shardroute.torch._block import adopt
from shardroute.torch._guard import guarded
from shardroute.torch._meeting import NO_PLAN, Meeting, Report, TableNames
from shardroute.torch._memory import empty
from shardroute.torch._plan_cache import Entry, PlanCache
from shardroute.torch._planner import Planner
from shardroute.torch._task import Output, Request, Step, Task

CALLS_BETWEEN_LOOKS = 256
"""How often a world that never waits looks for the faults of its earlier calls."""
_PLANS_OF_FIXED_SHAPES = 16
VOID_STEPS = (
    "the optimizers' latest steps did nothing, since a GPU has met an error that has not been "
    "raised yet; call shardroute.torch.check() on all ranks to raise it"
)


class PlansByRunner(weakref.WeakKeyDictionary["Runner", PlanCache]):
    """Those of a planned index, which may outlive a world."""


class Saved(NamedTuple):
    """What a forward leaves for its backward. It keeps the plan alive, in the cache or not."""

    runner: "Runner"
    entry: Entry
    residual: Residual
    number: int
    """Of its forward, among the calls of its world."""
    divisors: dict[int, int]
    """For the gradients that are to be means, by their places."""


class Runner:
    def __init__(
        self, world: World, device: torch.device, meeting: Meeting, max_plans: int
    ) -> None:
        self.world = world
        self.meeting = meeting
        self.waits = device.type == "cpu"
        """Whether each call is awaited. Then the hosts are in step anyway, so they always meet."""
        self.plans = PlanCache()
        self.planner = Planner(world, device, meeting)
        self.device = device
        self._max_plans = max_plans
        self._calls = 0
        self._skipped = 0
        self._latest_flag: tuple[Tensor | bool, int] = False, 0
        self._tables = TableNames()
        self._residuals: weakref.WeakSet[Residual] = weakref.WeakSet()
        self._turn = threading.Lock()
        self._has_peers = world.size > 1
        self._with_residuals: weakref.WeakSet[Entry] = weakref.WeakSet()

    @property
    def failures(self) -> int:
        """How many of its world's calls and waits have raised."""
        return self.world._native.failures

    def forward(
        self,
        task: Task,
        request: Request,
        inputs: list[Tensor],
        outputs: Sequence[Output],
        planned: PlansByRunner | None,
        table: Tensor | None = None,
    ) -> tuple[list[Tensor], Saved | None]:
        """`table` is the caller's own object, by which ranks can tell equal requests apart."""
        with self:
            return self._forward(task, request, inputs, outputs, planned, table)

    def step(self, task: Task, request: Request, inputs: list[Tensor], step: Step) -> None:
        """For a task that sums in place."""
        with self:
            native = self._entry_for(task, request, inputs, None, None).plan
            written = [inputs[0], *step.state]
            table, *state = used = [each.contiguous() for each in written]
            rate = step.rate
            if isinstance(rate, Tensor) and not rate.is_cpu:
                state, rate = [*state, rate.double().reshape(())], 1.0

            decays = step.decays and (float(step.decays[0]), float(step.decays[1]))
            numbers = bool(step.maximizes), float(rate), float(step.epsilon), decays

            def call(read: list[object], state: list[object], waits: bool) -> None:
                native.step(read, state, *numbers, waits)

            self._issue(call, [table, *inputs[1:]], state)
            for given, copy in zip(written, used, strict=True):
                if copy is not given:
                    given.copy_(copy)

    def has_unreported_fault(self) -> Tensor:
        """Collective, for a world that never waits. Whether any rank has one, as a scalar."""
        words = torch.empty(2, dtype=torch.int64, device=self.device)
        with self:
            self.world._before_call()
            self.world._native.copy_unreported_faults(to_dlpack(words))
            self.world._after_call()
            flag = self._relayed(words.any())
            # A captured one holds nothing until it is replayed.
            self._latest_flag = not self.world._is_capturing() and flag, self.failures
            return flag

    def has_void_steps(self) -> bool:
        """Whether that was last true, and nothing has been raised since. Waits for the GPU."""
        flag, failures = self._latest_flag
        return failures == self.failures and not self.world._is_capturing() and bool(flag)

    def backward(self, saved: Saved, cotangent: Tensor, outputs: Sequence[Output]) -> list[Tensor]:
        entry = saved.entry
        with self:
            if self.waits and not self.meeting.hosts.all_equal(self._word(-1, saved.number)):
                call = f"the backward of call {saved.number}, {entry.task.summary}"
                self.meeting.confer(self._report(call)._replace(is_backward=True))
            native = entry.plan
            gradients = self._issue(native.backward, [cotangent], outputs, saved.residual._native)
        for place, divisor in saved.divisors.items():
            gradients[place] /= divisor
        return gradients

    def refuse(self, error: Exception) -> None:
        """For a call that cannot be made. On GPUs, the peers may have gone on without a meeting."""
        if self.waits:
            self.meeting.refuse(error)
        else:
            self.skip()

    def skip(self) -> None:
        """For a call that has failed here, and of which the peers know nothing."""
        self._skipped += 1
        if not self.waits:
            self.world._native.skip_call()

    def wait(self) -> None:
        self.meeting.require_health()
        self.world.wait()

    def __enter__(self) -> None:
        """Takes this rank's turn for one call."""
        self.meeting.require_health()
        if not self._turn.acquire(blocking=not self._has_peers):
            # On a peer, they may take their turns in the other order.
            self.meeting.failure = (
                "two threads have called one group at once, but each needs its own"
            )
            self.meeting.require_health()

    def __exit__(self, raised: object, *_: object) -> None:
        self._turn.release()
        if not self.meeting.failure:
            return
        # Peers that have not heard of it yet, and exchanges that will never be matched.
        if not raised or not self.waits:
            self.world._native.try_abort(self.meeting.failure)
        if not raised:
            self.meeting.require_health()

    def _word(self, *numbers: int) -> int:
        return hash((self._calls + self._skipped, *numbers))

    def _report(self, call: str) -> Report:
        calls = self._calls + self._skipped
        return Report(call, earlier_calls=calls, awaits_backward=bool(self._residuals))

    def _forward(
        self,
        task: Task,
        request: Request,
        inputs: list[Tensor],
        outputs: Sequence[Output],
        planned: PlansByRunner | None,
        table: Tensor | None,
    ) -> tuple[list[Tensor], Saved | None]:
        indices = slice(1, 1 + task.guard.indices if task.guard else 1)
        if task.guard:
            inputs[indices] = [each.long() for each in inputs[indices]]
        entry = self._entry_for(task, request, inputs, planned, table)
        if task.guard:
            inputs[indices] = guarded(task.guard, entry.extents, inputs[indices], self._on_any_rank)
        divisors = {
            place: _data_parallel.ranks_that_average(inputs[argument], task.address.members)
            for argument, place in task.common_weights
        }
        if task.invariant is not None:
            inputs = inputs[: task.invariant] + inputs[task.invariant + 1 :]
        native = entry.plan
        if task.donates:
            return [self._update(entry, inputs, outputs)], None
        if not task.gradients:
            return self._issue(native.run, inputs, outputs), None
        self._with_residuals.add(entry)
        try:
            residual = entry.take_residual()
        except MemoryError:
            self._stand_in(native.forward, None)
            raise
        results = self._issue(native.forward, inputs, outputs, residual._native)
        self._residuals.add(residual)
        return results, Saved(self, entry, residual, self._calls, divisors)

    def _entry_for(
        self,
        task: Task,
        request: Request,
        inputs: list[Tensor],
        planned: PlansByRunner | None,
        table: Tensor | None,
    ) -> Entry:
        if task.has_local_table:
            adopt(inputs[0])
            try:
                _data_parallel.require_own_block(inputs[0], task.address.members)
            except ValueError as error:
                self.refuse(error)
                raise
        cache = self.plans if planned is None else planned.setdefault(self, PlanCache())
        matching = cache.matching(request)
        meets = self.waits or not request.is_common
        name = self._tables.name_of(table) if meets and self._has_peers else None
        word = self._word(matching[-1].serial, name or 0) if matching else NO_PLAN
        if (not meets or self.meeting.hosts.all_equal(word)) and matching:
            entry = matching[-1]
            cache.use_again(entry)
        else:
            # A rank without rows may give one empty tensor for all tables.
            name = name if inputs[0].numel() else None
            entry, name = self._agree(task, request, inputs, cache, name)
        if meets and self._has_peers:
            self._tables.give_name(table, name or self._calls + 1)
        return entry

    def _on_any_rank(self, flag: Tensor) -> Tensor | None:
        """Gives None if the host knows that no rank has set it."""
        if not self.waits:
            return self._relayed(flag)
        is_set = bool(flag)
        return None if self.meeting.hosts.all_equal(int(is_set)) and not is_set else flag | True

    def _relayed(self, flag: Tensor) -> Tensor:
        if not self._has_peers:
            return flag
        flags = flag.new_empty(self.world.size)
        self.world._before_call()
        self.world._native.relay_flag(to_dlpack(flag[None]), to_dlpack(flags))
        self.world._after_call()
        return flags.any()

    def _update(self, entry: Entry, inputs: list[Tensor], outputs: Sequence[Output]) -> Tensor:
        table, *others = inputs
        place = table.untyped_storage()
        others = [each.clone() if each.untyped_storage() is place else each for each in others]
        is_in_place = entry.is_in_place and not (table.is_neg() or table.is_conj())
        used = table.contiguous()
        (result,) = self._issue(entry.plan.run, [used, *others], [used] if is_in_place else outputs)
        return table if result is table else table.copy_(result)

    def _issue(
        self,
        call: Callable[..., None],
        inputs: Sequence[Tensor],
        outputs: Sequence[Output | Tensor],
        *residual: _core.Residual,
    ) -> list[Tensor]:
        if not self.waits:
            self.world._before_call()
        try:
            read = [*map(_capsule, inputs)]
            results = [*map(self._allocate, outputs)]
        except Exception:
            self._stand_in(call, *residual)
            raise
        self._call(call, read, [*map(to_dlpack, results)], *residual)
        return results

    def _allocate(self, output: Output | Tensor) -> Tensor:
        if isinstance(output, Tensor):
            return output
        return empty(output, self.device, self.planner.plans_made > _PLANS_OF_FIXED_SHAPES)

    def _stand_in(self, call: Callable[..., None], *residual: _core.Residual | None) -> None:
        """The library refuses a call without tensors, and sees to it that the peers learn of it."""
        with suppress(ValueError):
            self._call(call, [], [], *residual)

    def _call(self, call: Callable[..., None], *arguments: object) -> None:
        try:
            call(*arguments, self.waits)
        finally:
            # A call that is refused counts too, since it does on the peers.
            self._calls += 1
            if not self.waits:
                self._after_call()

    def _after_call(self) -> None:
        try:
            if self._calls % CALLS_BETWEEN_LOOKS == 0:
                self.world._native.wait_lagging()
        finally:
            self.world._after_call()

    def _agree(
        self, task: Task, request: Request, inputs: list[Tensor], cache: PlanCache, name: int | None
    ) -> tuple[Entry, int | None]:
        """On a plan that all ranks have, or else on a new one; and on the table's name."""
        matching = cache.matching(request)
        serials = [entry.serial for entry in matching]
        local_shapes = [tuple(each.shape) for each in inputs]
        mine = self._report(task.summary)._replace(
            serials=serials, shapes=request.shapes, news=local_shapes
        )
        reports = self.meeting.confer(mine._replace(table=name))
        serve_all = [e for e in matching if all(e.serial in each.serials for each in reports)]
        if not serve_all:
            if self.world._is_capturing():
                raise ValueError(
                    f"{task.op} has no plan for these shapes, and cannot compile one while a CUDA "
                    "graph is being captured; make the same call once before the capture"
                )
            cache.shrink_to(self._max_plans - 1)
            # If shapes keep changing, old plans will not use their spare residuals again.
            while self._with_residuals:
                self._with_residuals.pop().spare_residuals.clear()
        entry = serve_all[0] if serve_all else self.planner.make(task, request, inputs, reports)
        cache.use(entry)
        return entry, max(report.table or 0 for report in reports) or None


def _capsule(tensor: Tensor) -> object:
    # DLPack has no word for zeros that have no memory, or for a negation that has been put off.
    if _internals.is_zero_without_memory(tensor):
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device)
    require_memory(tensor)
    return to_dlpack(tensor.resolve_neg().resolve_conj().contiguous())

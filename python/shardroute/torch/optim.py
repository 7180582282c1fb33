"""PyTorch's optimizers, whose steps on a sparse table touch only the rows that were asked for.

They take PyTorch's arguments, keep the same state, and give the results of one process. A step is
collective, and never waits for a GPU. Any other parameter gets PyTorch's own step.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from shardroute.torch._alignment import Group, Mistake, align_steps
from shardroute.torch._call import local_of
from shardroute.torch._copies import Copies
from shardroute.torch._row_gradient import RowGradient
from shardroute.torch._table import MARK, Table
from shardroute.torch._task import Step
from shardroute.torch._void_steps import (
    VoidSteps,
    empty_gradient,
    failures_in,
    keep_sparse_momentum,
    require_no_void_steps,
)

__all__ = ["SGD", "Adagrad", "SparseAdam"]

_STATE_OF_ROWS = ("sum", "exp_avg", "exp_avg_sq")


class _OnRows(torch.optim.Optimizer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._copies, self._void_steps = Copies(), VoidSteps()
        super().__init__(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """PyTorch's own `load_state_dict` ends in this too."""
        self._copies, self._void_steps = Copies(), VoidSteps()
        super().__setstate__(state)

    def _settle(self) -> None:
        require_no_void_steps()
        self._copies.take_over()
        self._void_steps.take_back(self.state)

    def _step_for(self, weight: Tensor, group: Group) -> Step | float | Tensor:
        """Counts a step on some rows. A number means that so much of the gradient is added."""
        raise NotImplementedError

    def _refusal(self, group: Group) -> str | None:
        """The option that a step on some rows cannot serve."""
        return next(
            (name for name in ("weight_decay", "differentiable", "fused") if group.get(name)), None
        )

    def _counts_steps(self, group: Group) -> bool:
        """Whether the rate depends on their number."""
        return False

    def _moves_without_gradient(self, group: Group) -> bool:
        return bool(group.get("weight_decay") or group.get("momentum") or group.get("eps") == 0)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure and closure()
        self._copies.take_over()
        groups = {each: group for group in self.param_groups for each in group["params"]}
        align_steps(groups, type(self).__name__, self._mistake)
        void = self._void_steps.flags_for([*groups], self.state)
        groups = {each: group for each, group in groups.items() if each.grad is not None}
        sparse = {each: each.grad for each in groups if isinstance(each.grad, RowGradient)}
        if self._void_steps.is_captured and any(self._counts_steps(groups[w]) for w in sparse):
            raise NotImplementedError(
                f"the rate of this {type(self).__name__} changes with each step, but a CUDA graph "
                "would keep it; take the step outside of the capture"
            )
        with torch.no_grad():
            if others := {each: group for each, group in groups.items() if each not in sparse}:
                self._step_others(others, sparse, void)
            steps = {each: self._step_for(each, groups[each]) for each in sparse}
            # Before any call, since one of them may raise the fault.
            counted = [each for each in groups if "step" in self.state.get(each, ())]
            self._void_steps.count({each: void[each] for each in counted if each in void})
            for weight, gradient in sparse.items():
                left = gradient.unless(void[weight]) if weight in void else gradient
                if isinstance(step := steps[weight], Step):
                    left.step(weight, step)
                else:
                    left.add_to(weight, step)
        return loss

    def _mistake(self, weight: Tensor, group: Group) -> Mistake | None:
        if isinstance(weight.grad, RowGradient) and (option := self._refusal(group)):
            return NotImplementedError(
                f"{type(self).__name__} does not serve {option}={group[option]} "
                "with a sparse gradient"
            )
        if isinstance(gradient := weight.grad, RowGradient) and gradient.parts:
            failures = failures_in(gradient.table, gradient.device)
            if gradient.failures not in (None, failures):
                return ValueError(
                    "a sparse gradient is from before an error, and may hold its bad ids; "
                    "call zero_grad() after an error"
                )
        for name, state in self.state.get(weight, {}).items():
            if name in _STATE_OF_ROWS and _block_type(state) != _block_type(weight):
                return ValueError(
                    f"this rank's part of a table's '{name}' is {_block_type(state)}, "
                    f"but must be {_block_type(weight)}"
                )
        return None

    def _step_others(
        self,
        others: dict[Tensor, Group],
        hidden: dict[Tensor, RowGradient],
        void: dict[Tensor, Tensor],
    ) -> None:
        moving = {}
        for parameter in filter(void.__contains__, others):
            empty_gradient(parameter, void[parameter])
            if decay := others[parameter].get("momentum"):
                keep_sparse_momentum(self.state.get(parameter, {}), decay, void[parameter])
            # In f16, Adagrad's epsilon may be zero.
            if self._moves_without_gradient(others[parameter]) or parameter.dtype == torch.float16:
                moving[parameter] = void[parameter]
        for weight in hidden:
            weight.grad = None
        try:
            # The hooks of a step have run already.
            theirs = super().step.__func__  # type: ignore[attr-defined]
            with self._void_steps.restoring(moving, self.state):
                inspect.unwrap(theirs, stop=lambda each: not getattr(each, "hooked", False))(self)
        finally:
            for weight, gradient in hidden.items():
                weight.grad = gradient

    def _rows_of(self, weight: Tensor, *names: str) -> list[Tensor]:
        return [vars(weight)[MARK].block_of(self.state[weight][name]) for name in names]

    def _hashed(self) -> dict[int, Table]:
        """By the numbers that a `state_dict` gives the parameters."""
        found = [vars(each).get(MARK) for group in self.param_groups for each in group["params"]]
        return {number: table for number, table in enumerate(found) if table and table.hashed}

    def state_dict(self) -> dict[str, Any]:
        self._settle()
        return _with_tables(super().state_dict(), self._hashed(), 3, self._copies.give)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # A distributed checkpoint names the parameters, in their order.
        keys = [key for group in state_dict["param_groups"] for key in group["params"]]
        hashed = {
            keys[number]: table for number, table in self._hashed().items() if number < len(keys)
        }
        super().load_state_dict(_with_tables(state_dict, hashed, 2, Table.placed))


def _block_type(tensor: Tensor) -> str:
    block = local_of(tensor)
    return f"{block.dtype} {list(block.shape)} on {block.device}"


def _with_tables(
    state_dict: dict[str, Any],
    tables: dict[Any, Table],
    ndim: int,
    convert: Callable[[Table, Tensor], Tensor],
) -> dict[str, Any]:
    """With each tensor of so many dimensions converted, in the state of those parameters."""
    state = dict(state_dict["state"])
    for key, table in tables.items():
        if key in state:
            state[key] = {
                name: convert(table, value)
                if isinstance(value, Tensor) and value.ndim == ndim
                else value
                for name, value in state[key].items()
            }
    return {**state_dict, "state": state}


class SGD(_OnRows, torch.optim.SGD):
    """`torch.optim.SGD`. Momentum would move every row, so it is refused on a sparse table."""

    def _refusal(self, group: Group) -> str | None:
        return "momentum" if group["momentum"] else super()._refusal(group)

    def _step_for(self, weight: Tensor, group: Group) -> float | Tensor:
        return group["lr"] if group["maximize"] else -group["lr"]  # type: ignore[no-any-return]


class Adagrad(_OnRows, torch.optim.Adagrad):
    """`torch.optim.Adagrad`."""

    def _counts_steps(self, group: Group) -> bool:
        return bool(group["lr_decay"])

    def _step_for(self, weight: Tensor, group: Group) -> Step:
        if not (state := self.state[weight]):
            state.update(
                step=torch.tensor(0.0, device="cpu"),
                sum=torch.full_like(weight, group["initial_accumulator_value"]),
            )
        state["step"] += 1
        rate = group["lr"] / (1 + (float(state["step"]) - 1) * group["lr_decay"])
        return Step(self._rows_of(weight, "sum"), group["maximize"], rate, group["eps"])


class SparseAdam(_OnRows, torch.optim.SparseAdam):
    """`torch.optim.SparseAdam`."""

    def add_param_group(self, param_group: Group) -> None:
        """A distributed checkpoint would otherwise make the state by a step on a dense gradient."""
        super().add_param_group(param_group)
        for weight in self.param_groups[-1]["params"]:
            self._state_of(weight)

    def _state_of(self, weight: Tensor) -> dict[str, Any]:
        if not (state := self.state[weight]):
            state.update(
                step=0, exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight)
            )
        return state  # type: ignore[no-any-return]

    def _counts_steps(self, group: Group) -> bool:
        return True

    def _moves_without_gradient(self, group: Group) -> bool:
        return True

    def _step_for(self, weight: Tensor, group: Group) -> Step:
        state, betas = self._state_of(weight), group["betas"]
        state["step"] += 1
        first, second = (1 - beta ** state["step"] for beta in betas)
        rows, rate = self._rows_of(weight, "exp_avg_sq", "exp_avg"), group["lr"]
        return Step(rows, group["maximize"], rate * math.sqrt(second) / first, group["eps"], betas)

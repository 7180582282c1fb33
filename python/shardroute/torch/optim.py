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

from shardroute.torch._copies import Copies
from shardroute.torch._row_gradient import RowGradient, align_gradients
from shardroute.torch._table import MARK, Table, update
from shardroute.torch._transport import Address

__all__ = ["SGD", "Adagrad", "SparseAdam"]

Group = dict[str, Any]


class _OnRows(torch.optim.Optimizer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._copies = Copies()
        super().__init__(*args, **kwargs)

    def _step_rows(self, weight: Tensor, gradient: RowGradient, group: Group) -> None:
        raise NotImplementedError

    def _refusal(self, group: Group) -> str | None:
        """The option that a step on some rows cannot serve."""
        return next(
            (name for name in ("weight_decay", "differentiable", "fused") if group.get(name)), None
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure and closure()
        self._copies.take_over()
        by_grid: dict[Address, list[Tensor]] = {}
        for weight in (each for group in self.param_groups for each in group["params"]):
            if (table := vars(weight).get(MARK)) and table.has_sparse_gradient:
                by_grid.setdefault(table.grid.address, []).append(weight)
        for weights in by_grid.values():
            align_gradients(weights)
        sparse, has_others = [], False
        for group in self.param_groups:
            for weight in group["params"]:
                if isinstance(gradient := weight.grad, RowGradient):
                    sparse.append((weight, gradient, group))
                else:
                    has_others |= gradient is not None
        for _, _, group in sparse:
            if option := self._refusal(group):
                raise NotImplementedError(
                    f"{type(self).__name__} does not serve {option}={group[option]} "
                    "with a sparse gradient"
                )
        if has_others:
            self._step_others([(weight, gradient) for weight, gradient, _ in sparse])
        with torch.no_grad():
            for each in sparse:
                self._step_rows(*each)
        return loss

    def _step_others(self, hidden: list[tuple[Tensor, Tensor]]) -> None:
        for weight, _ in hidden:
            weight.grad = None
        try:
            # The hooks of a step have run already.
            theirs = super().step.__func__  # type: ignore[attr-defined]
            inspect.unwrap(theirs, stop=lambda each: not getattr(each, "hooked", False))(self)
        finally:
            for weight, gradient in hidden:
                weight.grad = gradient

    def _hashed(self) -> dict[int, Table]:
        """By the numbers that a `state_dict` gives the parameters."""
        found = [vars(each).get(MARK) for group in self.param_groups for each in group["params"]]
        return {number: table for number, table in enumerate(found) if table and table.hashed}

    def state_dict(self) -> dict[str, Any]:
        self._copies.take_over()
        return _with_tables(super().state_dict(), self._hashed(), 3, self._copies.give)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._copies.forget()
        # A distributed checkpoint names the parameters, in their order.
        keys = [key for group in state_dict["param_groups"] for key in group["params"]]
        hashed = {
            keys[number]: table for number, table in self._hashed().items() if number < len(keys)
        }
        super().load_state_dict(_with_tables(state_dict, hashed, 2, Table.placed))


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

    def _step_rows(self, weight: Tensor, gradient: RowGradient, group: Group) -> None:
        gradient.add_to(weight, group["lr"] if group["maximize"] else -group["lr"])


class Adagrad(_OnRows, torch.optim.Adagrad):
    """`torch.optim.Adagrad`."""

    def _step_rows(self, weight: Tensor, gradient: RowGradient, group: Group) -> None:
        state, table, (ids, rows, _) = self.state[weight], gradient.table, gradient.coalesced()
        if not state:
            state.update(
                step=torch.tensor(0.0),
                sum=torch.full_like(weight, group["initial_accumulator_value"]),
            )
        state["step"] += 1
        rate = group["lr"] / (1 + (float(state["step"]) - 1) * group["lr_decay"])
        access, sums, squares = table.at(ids), table.block_of(state["sum"]), rows.square()
        spread = access.read(sums).add_(squares).sqrt_().add_(group["eps"])
        update(access, sums, "sum", squares)
        steps = torch.div(rows, spread, out=spread).mul_(rate if group["maximize"] else -rate)
        update(access, table.block_of(weight), "sum", steps)


class SparseAdam(_OnRows, torch.optim.SparseAdam):
    """`torch.optim.SparseAdam`."""

    def add_param_group(self, param_group: Group) -> None:
        """A distributed checkpoint would otherwise make the state by a step on a dense gradient."""
        super().add_param_group(param_group)
        for weight in self.param_groups[-1]["params"]:
            self.state[weight].update(
                step=0, exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight)
            )

    def _step_rows(self, weight: Tensor, gradient: RowGradient, group: Group) -> None:
        state, table, (ids, rows, _) = self.state[weight], gradient.table, gradient.coalesced()
        state["step"] += 1
        access, betas, moments = table.at(ids), group["betas"], []
        rows = -rows if group["maximize"] else rows
        for name, beta, terms in zip(
            ("exp_avg", "exp_avg_sq"), betas, (rows, rows.square()), strict=True
        ):
            block = table.block_of(state[name])
            old = access.read(block)
            change = (terms - old).mul_(1 - beta)
            update(access, block, "sum", change)
            moments.append(old.add_(change))
        first, second = (1 - beta ** state["step"] for beta in betas)
        steps = moments[0].div_(moments[1].sqrt_().add_(group["eps"]))
        update(
            access,
            table.block_of(weight),
            "sum",
            steps.mul_(-group["lr"] * math.sqrt(second) / first),
        )

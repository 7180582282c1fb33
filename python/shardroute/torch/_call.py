"""A call that has been described."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardroute._options import Options, to_native
from shardroute.torch import _custom_ops, _internals
from shardroute.torch._block import Block
from shardroute.torch._describe import OPS
from shardroute.torch._grid import ALONE, Grid
from shardroute.torch._internals import AsyncCollectiveTensor, DTensorSpec, TensorMeta
from shardroute.torch._meeting import shared
from shardroute.torch._planned import plans_of
from shardroute.torch._programs import summarize, write
from shardroute.torch._runner import Runner, Saved
from shardroute.torch._shard_tensor import is_distributed, is_shard_tensor, wrapper_for
from shardroute.torch._task import Output, Request, Step, Task
from shardroute.torch._values import REPLICATE, Cut, Value, local_extent, of_tensor
from shardroute.torch._worlds import current_job

_PLAIN_TYPES = (Tensor, torch.nn.Parameter, Block)
_DEFAULTS = Options()

PLANNED_ARGUMENT = 1
"""Every op that has an index takes it second."""


class Call:
    """Serves all tensors with the types, shapes and placements of those that it was made for."""

    def __init__(
        self,
        op: str,
        grid: Grid,
        attributes: tuple[Any, ...],
        options: Options | None,
        tensors: Sequence[Tensor],
        is_planned: bool,
    ) -> None:
        if options is None:
            options = _DEFAULTS
        else:
            to_native(options, gradients=False)
        description = OPS[op](grid, *attributes, *tensors)
        name, arguments = description.name or op, description.arguments
        _require_one_device(tensors)
        self.device = tensors[0].device
        self.gradients = [torch.is_grad_enabled() and tensor.requires_grad for tensor in tensors]
        for argument, wanted in zip(arguments, self.gradients, strict=True):
            if wanted and (argument.dtype.is_complex or argument.dtype.itemsize == 1):
                raise TypeError(
                    f"a tensor of {argument.dtype} requires a gradient, but only its bits are "
                    "copied; detach it, or use torch.view_as_real"
                )
        invariant = PLANNED_ARGUMENT if is_planned else None
        running, where = description, grid
        if grid.size > 1 and not description.needs_peers(self.gradients):
            running, where = description.on_one_rank(), Grid.of_group(ALONE)
        learned = [number for number, wanted in enumerate(self.gradients) if wanted]
        self.task = Task(
            name,
            summarize(name, running, self.gradients, invariant, options),
            where.address,
            write(where, running, self.gradients, invariant),
            options,
            learned,
            invariant,
            has_local_table=not arguments[0].is_dtensor
            and Cut in map(type, arguments[0].placements),
            common_weights=[
                (number, place)
                for place, number in enumerate(learned)
                if set(arguments[number].placements) == {REPLICATE}
                and not arguments[number].is_dtensor
            ],
            bystanders=grid.address
            if where is not grid and not description.is_replicated
            else None,
            donates=description.donates,
            lookup=running.lookup
            if (running.is_in_blocks or where.size == 1) and options == _DEFAULTS and not is_planned
            else None,
            guard=description.guard,
        )
        self.indices = [n for n, each in enumerate(arguments) if not each.dtype.is_floating_point]
        self.is_linear = description.is_linear
        self.grid = grid
        self._recipe = op, grid, attributes, options
        self._arguments = arguments
        self._found_runner: Runner | None = None
        self._wholes = [argument.whole for argument in running.arguments]
        self._request = Request.of(self.task, [each.local for each in arguments], self._wholes)
        self._is_uneven = any(map(is_shard_tensor, tensors))
        self._results = _Outputs(
            grid, description.results, [self._is_uneven] * len(description.results)
        )
        self._gradients = _Outputs(
            grid,
            [arguments[n].reduced() for n in learned],
            [is_shard_tensor(tensors[n]) for n in learned],
        )

    def _runner(self) -> Runner:
        if self._found_runner is None:
            self._found_runner = current_job().runner(self.task.address, self.device)
        return self._found_runner

    def for_other(self, tensors: Sequence[Tensor]) -> "Call":
        return Call(*self._recipe, tensors, self.task.invariant is not None)

    def zeros_like(self, argument: int) -> Tensor:
        outputs = _Outputs(self.grid, [self._arguments[argument].reduced()], [self._is_uneven])
        ((shape, dtype),) = outputs.local
        return outputs.wrap([torch.zeros(shape, dtype=dtype, device=self.device)])[0]

    def forward(
        self, tensors: Sequence[Tensor], token: Tensor | None, is_traced: bool
    ) -> tuple[list[Tensor], Saved | Tensor | None]:
        inputs = [t if type(t) is Tensor else local_of(t) for t in tensors]
        outputs = self._results.local
        saved: Saved | Tensor | None
        is_custom_op = is_traced or is_watched(inputs)
        try:
            if is_custom_op:
                results, saved = _custom_ops.forward(
                    self.task, inputs, self._wholes, outputs, token
                )
                return self._results.wrap(results), saved
            plans = None if token is None else plans_of(token)
            results, saved = self._runner().forward(
                self.task, self._request, inputs, outputs, plans, inputs[0]
            )
        except Exception as error:
            if isinstance(error, ValueError):
                shapes = ", ".join(str(list(tensor.shape)) for tensor in inputs)
                error.add_note(
                    f"This rank called {self.task.summary} on the local shapes {shapes}."
                )
            if self.task.bystanders and not is_custom_op:
                current_job().skip(self.task.bystanders, self.device)
            shared(error)
            raise
        return self._results.wrap_unseen(results), saved

    def step(self, tensors: Sequence[Tensor], step: Step) -> None:
        """For a sum in place, on local tensors."""
        try:
            self._runner().step(self.task, self._request, list(tensors), step)
        except Exception as error:
            shared(error)
            raise

    def lies_otherwise(self, cotangent: Tensor) -> Value | None:
        """The result, if this is a ShardTensor or its stand-in with blocks of other sizes."""
        result = self._results.values[0]
        if not self._is_uneven or not result.is_dtensor:
            return None
        return (
            result if of_tensor(cotangent, "a gradient").placements != result.placements else None
        )

    def backward(self, saved: Saved | Tensor, cotangent: Tensor) -> list[Tensor]:
        """The gradients that are wanted."""
        local, outputs = self._results.unwrap(cotangent), self._gradients.local
        if isinstance(saved, Saved):
            gradients = saved.runner.backward(saved, _arrived(local), outputs)
            return self._gradients.wrap_unseen(gradients)
        return self._gradients.wrap(_custom_ops.backward(saved, local, outputs))


class _Outputs:
    """The results of a call, or its gradients. Those that are uneven become ShardTensors."""

    def __init__(self, grid: Grid, values: Sequence[Value], are_uneven: Sequence[bool]) -> None:
        self.values = values
        self.local = [Output(value.local, value.dtype) for value in values]
        self._specs = [_spec_of(grid, value) if value.is_dtensor else None for value in values]
        self._dtensors: list[tuple[int, DTensorSpec]] = []
        self._uneven: list[tuple[int, Callable[[Tensor], Tensor]]] = []
        for number, (spec, value) in enumerate(zip(self._specs, values, strict=True)):
            if spec is not None and are_uneven[number]:
                self._uneven.append(
                    (number, wrapper_for(spec, value.local, _blocks_of(grid, value)))
                )
            elif spec is not None:
                self._dtensors.append((number, spec))

    def wrap(self, tensors: list[Tensor]) -> list[Tensor]:
        """In place. `from_local` would take longer than all the rest of a small call."""
        return self._wrap(tensors, DTensor)

    def wrap_unseen(self, tensors: list[Tensor]) -> list[Tensor]:
        """The same without `__init__`, which only talks to tracers."""
        return self._wrap(tensors, _new_dtensor)

    def _wrap(self, tensors: list[Tensor], make: Callable[..., Tensor]) -> list[Tensor]:
        for number, spec in self._dtensors:
            tensors[number] = make(tensors[number], spec, requires_grad=False)
        for number, wrapper in self._uneven:
            tensors[number] = wrapper(tensors[number])
        return tensors

    def unwrap(self, cotangent: Any) -> Tensor:
        """This rank's part, as the first result lies."""
        spec = self._specs[0]
        if is_distributed(cotangent) != (spec is not None):
            raise TypeError(
                f"a gradient is a {type(cotangent).__name__}, but must be of its result's kind"
            )
        if spec is not None and cotangent.placements != spec.placements:
            cotangent = cotangent.redistribute(placements=spec.placements)
        return local_of(cotangent)


_new_dtensor = partial(DTensor.__new__, DTensor)


def local_of(tensor: Any) -> Tensor:
    """This rank's part, once any collective that fills it is done. Autograd does not see this."""
    local = _internals.stored_part(tensor) if is_distributed(tensor) else tensor
    return local.trigger_wait() if type(local) is AsyncCollectiveTensor else local


def _blocks_of(grid: Grid, value: Value) -> dict[int, tuple[tuple[int, ...], ...]]:
    """For each axis that cuts, the shapes of the blocks along it."""
    own, whole = grid.coordinates_of(grid.rank), value.whole or ()

    def shape_at(axis: int, coordinate: int) -> tuple[int, ...]:
        place = (*own[:axis], coordinate, *own[axis + 1 :])
        return tuple(
            local_extent(grid, n, dim, value.placements, place) for dim, n in enumerate(whole)
        )

    return {
        axis: tuple(shape_at(axis, coordinate) for coordinate in range(grid.shape[axis]))
        for axis, placement in enumerate(value.placements)
        if isinstance(placement, Cut)
    }


def _spec_of(grid: Grid, value: Value) -> DTensorSpec:
    assert grid.mesh is not None and value.whole is not None
    strides = _internals.contiguous_strides(value.whole)
    meta = TensorMeta(torch.Size(value.whole), tuple(strides), value.dtype)
    return DTensorSpec(grid.mesh, value.torch_placements(), tensor_meta=meta)


def is_watched(inputs: list[Tensor]) -> bool:
    """Whether a tracer, a mode or a subclass must see the call, and would miss a direct one."""
    for tensor in inputs:
        if type(tensor) not in _PLAIN_TYPES:
            return True
    return _internals.has_mode_or_tracer()


def _arrived(tensor: Tensor) -> Tensor:
    """A subclass need not hold its elements itself."""
    return tensor if type(tensor) is Tensor else tensor.clone()


def _require_one_device(tensors: Sequence[Tensor]) -> None:
    for tensor in tensors:
        if tensor.device != tensors[0].device:
            raise ValueError(
                f"the tensors must be on one device, but are on {tensors[0].device} "
                f"and {tensor.device}"
            )

"""Executables with their workspace, ready to be called."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from shardroute import _core, _tensors
from shardroute._tensors import Array, TensorInfo
from shardroute._world import World


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """What one rank moved in one call."""

    collectives: int
    bytes_sent: int


class Residual:
    """What one `Plan.forward` keeps for `Plan.backward`: its routes, and the values it needs."""

    def __init__(self, native: _core.Residual, spare: list[_core.Residual]) -> None:
        self._native = native
        self._spare = spare

    def __del__(self) -> None:
        # Freeing one would wait for the device. A captured one belongs to its graph.
        if not self._native.is_captured:
            self._spare.append(self._native)


class Plan:
    """Calls are collective, and take this rank's parts of the arguments that are not invariant.

    Results go into `out` if it is given, and otherwise into new numpy arrays or their donors. A
    call raises its faults on every rank. With `wait=False` it leaves them to `World.wait`, and
    never waits for the device.
    """

    def __init__(
        self,
        world: World,
        native: _core.Plan,
        arguments: tuple[TensorInfo, ...],
        results: tuple[TensorInfo, ...],
        has_backward: bool,
    ) -> None:
        # A program that was lowered with `vjp` has adjoints too, which `run` takes and gives.
        def in_backward(info: TensorInfo) -> bool:
            return has_backward and info.adjoint_of is not None

        self._world = world
        self._native = native
        self._inputs = {
            number: info
            for number, info in enumerate(arguments)
            if not info.invariant and not in_backward(info)
        }
        self._outputs = [info for info in results if not in_backward(info)]
        self._gradients = [info for info in results if in_backward(info)]
        places = {number: place for place, number in enumerate(self._inputs)}
        self._in_place = [
            (result, places[info.donor])
            for result, info in enumerate(self._outputs)
            if info.donor is not None
        ]
        self._spare_residuals: list[_core.Residual] = []

    def run(
        self, *inputs: Array, out: Sequence[Array] | None = None, wait: bool = True
    ) -> list[Array]:
        """Returns this rank's parts of the results."""
        return self._call(
            lambda: self._bind(inputs, out),
            lambda read, written: self._native.run(read, written, bool(wait)),
            inputs if out is None else (),
        )

    def forward(
        self, *inputs: Array, out: Sequence[Array] | None = None, wait: bool = True
    ) -> tuple[list[Array], Residual]:
        """Takes the place of `run` in a program that was compiled with gradients."""
        residuals: list[Residual] = []

        def bind() -> tuple[list[Array], list[Array]]:
            residuals.append(self._take_residual())
            return self._bind(inputs, out)

        def issue(read: list[Array], written: list[Array]) -> None:
            residual = residuals[0]._native if residuals else None
            self._native.forward(read, written, residual, bool(wait))

        return self._call(bind, issue, inputs if out is None else ()), residuals[0]

    def backward(
        self,
        residual: Residual,
        *cotangents: Array,
        out: Sequence[Array] | None = None,
        wait: bool = True,
    ) -> list[Array]:
        """Takes a cotangent for each float result to the gradient of each float argument."""
        native = residual._native if isinstance(residual, Residual) else None

        def bind() -> tuple[list[Array], list[Array]]:
            written = list(
                map(self._empty, self._gradients) if out is None else _tensors.outputs(out)
            )
            return list(map(_tensors.readable, cotangents)), written

        return self._call(
            bind, lambda read, written: self._native.backward(read, written, native, bool(wait))
        )

    def traffic(self) -> Traffic:
        """Of the latest call."""
        collectives, bytes_sent = self._native.traffic()
        return Traffic(collectives=collectives, bytes_sent=bytes_sent)

    def needed_capacity_factor(self) -> float:
        """The capacity factor that would have served this rank's calls so far. Waits for them."""
        return self._native.needed_capacity_factor()

    def _take_residual(self) -> Residual:
        spare = self._spare_residuals
        return Residual(spare.pop() if spare else self._native.make_residual(), spare)

    def _call(
        self,
        bind: Callable[[], tuple[list[Array], list[Array]]],
        issue: Callable[[list[Array], list[Array]], None],
        donors: Sequence[Array] = (),
    ) -> list[Array]:
        """`donors` are the caller's inputs, if results take the places of the donated ones."""
        self._world._before_call()
        try:
            read, written = bind()
        except Exception:
            # The library refuses a call without tensors, and sees to it that the peers learn of it.
            with suppress(ValueError):
                issue([], [])
            raise
        else:
            try:
                issue(read, written)
            finally:
                # A call that fails has made its good updates too.
                for result, input in self._in_place if donors else ():
                    written[result] = _tensors.updated(donors[input], written[result])
        finally:
            self._world._after_call()
        return written

    def _bind(
        self, inputs: Sequence[Array], out: Sequence[Array] | None
    ) -> tuple[list[Array], list[Array]]:
        if len(inputs) != len(self._inputs):
            raise TypeError(
                f"the call got {len(inputs)} inputs, but the program has {len(self._inputs)} "
                "arguments besides its invariants"
            )
        read = {}
        for (number, info), array in zip(self._inputs.items(), inputs, strict=True):
            read[number] = (_tensors.donated if info.donated else _tensors.readable)(array)
            if info.donated and read[number] is not array and out is None:
                _tensors.require_apart(array, inputs)
        if out is not None:
            return list(read.values()), _tensors.outputs(out)
        return list(read.values()), [
            self._empty(info) if info.donor is None else read[info.donor] for info in self._outputs
        ]

    def _empty(self, info: TensorInfo) -> Array:
        if not info.present:
            return None
        return _tensors.empty(info.shape, info.dtype, self._world._native.is_cpu)

"""A program with its inputs and options, and the outputs that numpy wants."""

import shlex
from dataclasses import dataclass, field

import numpy as np
from harness import BF16, PerRank, brain, widened


def _stored(value):
    if isinstance(value, PerRank):
        return PerRank(map(_stored, value))
    return np.asarray(brain(value)) if value is not None and value.dtype == np.float16 else value


@dataclass
class Split:
    """The whole tensors of a case with gradients."""

    arguments: list
    cotangents: list
    outputs: list


@dataclass
class Case:
    text: str
    mesh: tuple
    inputs: list
    wanted: list
    """The results, and then any gradients."""
    tolerances: list
    options: dict = field(default_factory=dict)
    """As in `shardroute.Options`."""
    split: Split | None = None
    """Only with gradients."""
    halves_are_bf16: bool = False
    """numpy lacks bf16, so f16 stands for it here."""
    has_specials: bool = False
    """Whether any value has NaN or an infinity."""

    def flags(self):
        words = [f"--{key.replace('_', '-')}={value}" for key, value in self.options.items()]
        # The second call would show what the first has left behind.
        return [*words, *["--vjp"] * bool(self.split), "--repeat=1"]

    def program(self):
        return self.text.replace("f16", "bf16") if self.halves_are_bf16 else self.text

    def stored_inputs(self):
        return list(map(_stored, self.inputs)) if self.halves_are_bf16 else self.inputs

    def compare(self, number, got, wanted, where=""):
        """By value, since the sign of a zero depends on the order of a sum."""
        what = f"output {number}{where}"
        if isinstance(wanted, PerRank):
            for rank, parts in enumerate(zip(got, wanted, strict=True)):
                self.compare(number, *parts, f" on rank {rank}")
        elif got is None or wanted is None:
            assert got is wanted, f"{what} is {got}, but must be {wanted}"
        else:
            got = np.asarray(widened(got), np.float16) if got.dtype == BF16 else got
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), what
            close = (got == wanted) | ((got != got) & (wanted != wanted))
            if self.tolerances[number]:
                with np.errstate(invalid="ignore"):
                    close |= abs(got.astype(float) - wanted) <= self.tolerances[number]
            assert close.all(), f"{what} is\n{got}\nbut must be\n{wanted}"

    def check(self, runner):
        numbers = iter(range(len(self.wanted)))
        runner.expect(
            self.program(),
            self.stored_inputs(),
            self.wanted,
            self.mesh,
            *self.flags(),
            compare=lambda got, wanted, _: self.compare(next(numbers), got, wanted),
        )

    def __str__(self):
        return f"// mesh {self.mesh}, {shlex.join(self.flags())}\n{self.program()}"

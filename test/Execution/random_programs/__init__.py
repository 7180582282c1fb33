"""Seeded programs of every op, placed at random on a random mesh, with what numpy makes of them."""

from random_programs.choices import Choices
from random_programs.per_rank import per_rank_case
from random_programs.whole import whole_case

__all__ = ["Choices", "case_of"]


def case_of(choices):
    return (per_rank_case if choices.chance(0.08) else whole_case)(choices)

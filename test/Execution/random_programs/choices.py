"""Every decision of a generator, as numbers that can be edited and played again."""

import random

import numpy as np


class Choices:
    """`made` has a list of numbers for the setting, and one for each step. Any lists of numbers
    give a valid program, and 0 is always the plainest choice."""

    def __init__(self, seed=None, script=None):
        self.random, self.script, self.made = random.Random(seed), script, [[]]

    def steps(self, most):
        count = self.random.randint(2, most) if self.script is None else len(self.script) - 1
        for _ in range(count):
            self.made.append([])
            yield

    def below(self, end):
        step = self.made[-1]
        if self.script is None:
            step.append(self.random.randrange(end))
        else:
            listed = self.script[len(self.made) - 1]
            step.append(listed[len(step)] % end if len(step) < len(listed) else 0)
        return step[-1]

    def between(self, first, last):
        return first + self.below(last - first + 1)

    def chance(self, odds):
        return self.below(100) >= 100 * (1 - odds)

    def among(self, *options):
        return options[self.below(len(options))]

    def shuffled(self, items):
        items = list(items)
        return [items.pop(self.below(len(items))) for _ in range(len(items))]

    def sizes(self, total, count):
        bounds = sorted(self.between(0, total) for _ in range(count - 1))
        return np.diff([0, *bounds, total]).tolist()

    def integers(self, first, end, shape, dtype):
        return np.asarray(
            np.random.default_rng(self.below(1000)).integers(first, end, shape), dtype
        )

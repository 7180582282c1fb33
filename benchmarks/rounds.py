"""Times contenders in turn, so that a slow minute of the machine falls on all of them."""

import math
from collections.abc import Callable, Mapping


def best_of(
    rounds: int, contenders: Mapping[str, Callable[[], float]], hopeless: float = math.inf
) -> dict[str, float]:
    """A contender that takes over `hopeless` times as long as the fastest is not run again."""
    best = {name: time() for name, time in contenders.items()}
    for _ in range(rounds - 1):
        for name, time in contenders.items():
            if best[name] <= hopeless * min(best.values()):
                best[name] = min(best[name], time())
    return best

"""The plans that were used last."""

from collections import OrderedDict
from dataclasses import dataclass, field

from shardroute import _core
from shardroute._plan import Residual
from shardroute.torch._task import Request, Task


@dataclass(frozen=True, eq=False)
class Entry:
    serial: int
    """Counts a world's plans, so it names the same plan on all ranks."""
    task: Task
    request: Request
    plan: _core.Plan
    is_in_place: bool
    extents: tuple[int, ...]
    """For a task that has a guard: those of the whole table that its indices name."""
    spare_residuals: list[_core.Residual] = field(default_factory=list)

    def take_residual(self) -> Residual:
        spare = self.spare_residuals
        return Residual(spare.pop() if spare else self.plan.make_residual(), spare)


class PlanCache:
    """One request may have several plans, since the shapes of the other ranks count too."""

    def __init__(self) -> None:
        self._by_use: OrderedDict[Entry, None] = OrderedDict()
        self._by_request: dict[Request, list[Entry]] = {}

    def __len__(self) -> int:
        return len(self._by_use)

    def matching(self, request: Request) -> list[Entry]:
        """The one that was used last comes last."""
        return self._by_request.get(request, [])

    def use_again(self, entry: Entry) -> None:
        """For the last of its request."""
        self._by_use.move_to_end(entry)

    def use(self, entry: Entry) -> None:
        others = [other for other in self.matching(entry.request) if other is not entry]
        self._by_request[entry.request] = [*others, entry]
        self._by_use[entry] = None
        self._by_use.move_to_end(entry)

    def shrink_to(self, capacity: int) -> None:
        while len(self._by_use) > capacity:
            oldest, _ = self._by_use.popitem(last=False)
            self._by_request[oldest.request].remove(oldest)
            if not self._by_request[oldest.request]:
                del self._by_request[oldest.request]

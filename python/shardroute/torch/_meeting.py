"""How the hosts of a world make sure that they are about to run the same plan.

A rank that finds its plan in the cache cannot know that its peers have found theirs: their shapes
may have changed, or their call may be wrong. So all name their plan in one word, and only if the
words differ do they say more.

Ranks whose calls differ may be at different steps. If all then skipped a batch and went on, their
calls would match again, and trade the rows of different steps. So the meeting stays failed.
"""

import json
import traceback
import weakref
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from shardroute._errors import AbortedError

NO_PLAN = 0
RECOVERY = "Bring all ranks to the same step, and call shardroute.torch.configure() on each."


class Hosts(Protocol):
    """Collectives that involve no device."""

    def all_equal(self, word: int, /) -> bool: ...

    def all_gather(self, message: bytes, /) -> list[bytes]: ...


class Report(NamedTuple):
    call: str = ""
    serials: Sequence[int] = ()
    """Of the cached plans that would serve this rank."""
    shapes: Sequence[Sequence[int]] = ()
    refusal: str = ""
    news: Any = None
    earlier_calls: int | None = None
    is_backward: bool = False
    awaits_backward: bool = False
    """Whether any earlier forward does."""
    table: int | None = None
    """See `TableNames`."""


class TableNames:
    """A table's name is the number of the call that first used it, which all ranks agree on.

    Lookups in tables of one shape have one plan, so only this shows that a rank has skipped one.
    """

    def __init__(self) -> None:
        self._names: dict[int, tuple[int, object]] = {}

    def name_of(self, table: Any) -> int | None:
        known = self._names.get(id(table))
        return known and known[0]

    def give_name(self, table: Any, name: int) -> None:
        names, key = self._names, id(table)
        if table is not None and self.name_of(table) != name:
            names[key] = name, weakref.ref(table, lambda _: names.pop(key, None))


def shared(error: Exception) -> Exception:
    """Marks an error that the peers have too, or have been told of."""
    vars(error)["_shardroute_is_shared"] = True
    return error


def is_shared(error: Exception) -> bool:
    return "_shardroute_is_shared" in vars(error)


class Meeting:
    def __init__(self, hosts: Hosts) -> None:
        self.hosts = hosts
        self.failure = ""

    def require_health(self) -> None:
        if self.failure:
            raise shared(AbortedError(f"{self.failure}. {RECOVERY}"))

    def confer(self, mine: Report) -> list[Report]:
        """Every rank's report, if all make the same call."""
        reports = self._share(mine)
        for rank, report in enumerate(reports):
            if report.refusal:
                raise self._judged(ValueError(f"rank {rank}: {report.refusal}"), reports)
        first = reports[0]
        for rank, report in enumerate(reports):
            if report.call != first.call:
                error = ValueError(
                    f"rank 0 calls {first.call}, but rank {rank} calls {report.call}"
                )
                raise self.disagreement(error, reports)
            if report.earlier_calls != first.earlier_calls:
                message = (
                    f"rank 0 has made {first.earlier_calls} calls so far, "
                    f"but rank {rank} has made {report.earlier_calls}"
                )
                raise self._judged(ValueError(message), reports)
        named = {report.table: rank for rank, report in enumerate(reports) if report.table}
        if len(named) > 1:
            uses = [f"rank {rank} gives the table of call {name}" for name, rank in named.items()]
            raise self._judged(ValueError(", but ".join(uses[:2])), reports, is_apart=True)
        return reports

    def disagreement(self, error: ValueError, reports: list[Report]) -> ValueError:
        """Collective. Only a new call from one line, outside a training step, is a mere mistake."""
        lines = [(frame.f_code.co_name, line) for frame, line in traceback.walk_stack(None)]
        may_be_apart = (
            not self.hosts.all_equal(zlib.crc32(repr(lines).encode()))
            or all(report.serials for report in reports)
            or any(report.awaits_backward for report in reports)
        )
        return self._judged(error, reports, may_be_apart)

    def announce(self, call: str, news: Any) -> list[Any]:
        """Every rank's news, which JSON can hold. If all are the same, there is only one."""
        self.require_health()
        try:
            if self.hosts.all_equal(1 + zlib.crc32(repr((call, news)).encode())):
                return [news]
            return [report.news for report in self.confer(Report(call, news=news))]
        except Exception as error:
            shared(error)
            raise

    def refuse(self, error: Exception) -> None:
        """Makes the call that the peers are in fail too."""
        self.require_health()
        self.hosts.all_equal(NO_PLAN)
        refusal = str(error) or type(error).__name__
        reports = self._share(Report(refusal=refusal))
        self._judged(ValueError(refusal), reports)

    def _share(self, mine: Report) -> list[Report]:
        message = json.dumps(mine)
        return [Report(*json.loads(each)) for each in self.hosts.all_gather(message.encode())]

    def _judged(
        self, error: ValueError, reports: list[Report], is_apart: bool = False
    ) -> ValueError:
        counts = {report.earlier_calls for report in reports} - {None}
        if is_apart or len(counts) > 1 or any(report.is_backward for report in reports):
            self.failure = f"the ranks are out of step: {error}"
            error.add_note(f"The ranks may be out of step, so later calls fail too. {RECOVERY}")
        return error

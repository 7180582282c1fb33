"""How the hosts of a world make sure that they are about to run the same plan.

A rank that finds its plan in the cache cannot know that its peers have found theirs: their shapes
may have changed, or their call may be wrong. So all name their plan in one word, and only if the
words differ do they say more.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

NO_PLAN = 0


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


def shared(error: Exception) -> Exception:
    """Marks an error that the peers have too, or have been told of."""
    vars(error)["_shardroute_is_shared"] = True
    return error


def is_shared(error: Exception) -> bool:
    return "_shardroute_is_shared" in vars(error)


def _share(hosts: Hosts, mine: Report) -> list[Report]:
    return [Report(*json.loads(each)) for each in hosts.all_gather(json.dumps(mine).encode())]


def confer(hosts: Hosts, mine: Report) -> list[Report]:
    """Every rank's report, if all make the same call."""
    reports = _share(hosts, mine)
    for rank, report in enumerate(reports):
        if report.refusal:
            raise ValueError(f"rank {rank}: {report.refusal}")
    for rank, report in enumerate(reports):
        if report.call != reports[0].call:
            raise ValueError(f"rank 0 calls {reports[0].call}, but rank {rank} calls {report.call}")
    return reports


def announce(hosts: Hosts, call: str, news: Any) -> list[Any]:
    """Every rank's news, which JSON can hold."""
    try:
        hosts.all_equal(NO_PLAN)
        return [report.news for report in confer(hosts, Report(call, news=news))]
    except Exception as error:
        shared(error)
        raise


def refuse(hosts: Hosts, error: Exception) -> None:
    """Makes the call that the peers are in fail too."""
    hosts.all_equal(NO_PLAN)
    _share(hosts, Report(refusal=str(error) or type(error).__name__))

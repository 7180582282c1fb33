"""Times the mixture of experts with its gradients, as it is written with `all_to_all_single`.

Only seated tokens travel and are multiplied, for which the hosts read the counts.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from models import CHOICES, EXPERTS, require_close, seats_for
from torch import Tensor

from peers.torch_ranks import RANKS, median_seconds, run_ranks


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        ctx.back, arrived = (received, sent), rows.new_empty(sum(received), rows.shape[1])
        dist.all_to_all_single(arrived, rows.contiguous(), received, sent)
        return arrived

    @staticmethod
    def backward(ctx: Any, rows: Tensor) -> tuple[Tensor, None, None]:
        return _Exchange.apply(rows, *ctx.back), None, None


def _layer(x: Tensor, router: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
    rank, (best, expert) = dist.get_rank(), (x @ router).topk(CHOICES)
    order, asked = (
        expert.flatten().argsort(stable=True),
        expert.flatten().bincount(minlength=EXPERTS),
    )
    dist.all_gather(of_all := [torch.empty_like(asked) for _ in range(RANKS)], asked)
    ends = torch.stack(of_all).cumsum(0).clamp(max=seats_for(RANKS * len(x)))
    seated = ends.diff(dim=0, prepend=ends.new_zeros(1, EXPERTS))
    by_expert = zip(order.split(asked.tolist()), seated[rank].tolist(), strict=True)
    order = torch.cat([entries[:count] for entries, count in by_expert])
    tokens, mine = order // CHOICES, seated.view(RANKS, RANKS, -1)[:, rank]
    sent, received = seated[rank].view(RANKS, -1).sum(1).tolist(), mine.sum(1).tolist()
    arrived = _Exchange.apply(x.index_select(0, tokens), sent, received)
    weights = zip(w1.unbind() * RANKS, w2.unbind() * RANKS, strict=True)
    parts = zip(arrived.split(mine.flatten().tolist()), weights, strict=True)
    answers = torch.cat([(rows @ first).relu_() @ second for rows, (first, second) in parts])
    gates = best.softmax(1).flatten().index_select(0, order)[:, None]
    return torch.zeros_like(x).index_add_(
        0, tokens, _Exchange.apply(answers, received, sent) * gates
    )


def _step(*given: Tensor) -> list[Tensor]:
    y = _layer(*given[:-1])
    gradients = torch.autograd.grad(y, given[:-1], given[-1])
    dist.all_reduce(gradients[1])
    return [y.detach(), *gradients]


def _time_step(folder: Path, calls: int) -> Iterator[str]:
    def own(name: str, is_whole: bool) -> Any:
        whole = np.load(folder / f"{name}.npy")
        return whole if is_whole else np.split(whole, RANKS)[dist.get_rank()]

    given = [torch.tensor(own(f"input{n}", n == 1), requires_grad=n < 4) for n in range(5)]
    for number, found in enumerate(_step(*given)):
        require_close("PyTorch", found.numpy(), own(f"result{number}", number == 2))
    yield f"all_to_all {1e6 * median_seconds(partial(_step, *given), calls)}"


if __name__ == "__main__":
    run_ranks(partial(_time_step, Path(sys.argv[1]), int(sys.argv[-1])))

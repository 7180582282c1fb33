"""Times TorchRec's embedding bags, sharded by table, with SGD fused into their backward."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from sparse_case import LEARNING_RATE, TABLES, WIDTH, SparseCase
from torch import Tensor
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.distributed.comm_ops import set_gradient_division
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.sharding_plan import construct_module_sharding_plan, table_wise
from torchrec.distributed.types import ShardingEnv

from peers.job import Job
from peers.torch_ranks import RANKS, median_seconds, require_on_all_ranks, run_ranks

NAMES = [f"table{number}" for number in range(TABLES)]
OWNED = TABLES // RANKS


def _sharded_bags(rows: int) -> Any:
    configs = [EmbeddingBagConfig(rows, WIDTH, name, feature_names=[name]) for name in NAMES]
    bags = EmbeddingBagCollection(configs, device=torch.device("meta"))
    # The default optimizer of the fused kernel is plain SGD.
    sharder = EmbeddingBagCollectionSharder(fused_params={"learning_rate": LEARNING_RATE})
    owners = {
        name: table_wise(number // OWNED, compute_kernel="fused")
        for number, name in enumerate(NAMES)
    }
    plan = construct_module_sharding_plan(bags, owners, sharder, RANKS, RANKS, "cpu")
    world = ShardingEnv.from_process_group(dist.group.WORLD)
    return sharder.shard(bags, plan, world, torch.device("cpu"))


def _by_sample(array: Any) -> Tensor:
    """TorchRec has a row for each sample, with all of its features side by side."""
    return torch.tensor(array).transpose(0, 1).flatten(1)


def _time_stage(job: Job) -> Iterator[str]:
    case, rank = SparseCase(job.folder), int(dist.get_rank())
    initial = np.split(case.load("tables", rank), OWNED)
    bags = _sharded_bags(len(initial[0]))
    set_gradient_division(False)
    state = bags.state_dict()
    tables = [
        state[f"embedding_bags.{name}.weight"].local_tensor()
        for name in NAMES[rank * OWNED :][:OWNED]
    ]
    for table, rows in zip(tables, initial, strict=True):
        table.detach().numpy()[:] = rows
    lengths = torch.tensor(case.load("lengths", rank)).flatten()
    values = torch.tensor(case.load("values", rank)[: int(lengths.sum())])
    gradient = _by_sample(case.load("gradient", rank))

    def pool() -> Tensor:
        # A new batch each time, since one keeps the sums of its lengths.
        pooled: Tensor = bags(KeyedJaggedTensor(NAMES, values, lengths=lengths)).wait().values()
        return pooled

    def forward() -> Tensor:
        with torch.no_grad():
            return pool()

    def train() -> None:
        pool().backward(gradient)

    require_on_all_ranks(torch.equal(forward(), _by_sample(case.load("pooled", rank))))
    yield f"forward torchrec table_wise {1e6 * median_seconds(forward, job.calls)}"
    train()
    updated = np.split(case.load("updated", rank), OWNED)
    require_on_all_ranks(all(map(np.array_equal, (t.detach().numpy() for t in tables), updated)))
    yield f"train torchrec table_wise {1e6 * median_seconds(train, job.calls)}"


if __name__ == "__main__":
    run_ranks(partial(_time_stage, Job.from_arguments()))

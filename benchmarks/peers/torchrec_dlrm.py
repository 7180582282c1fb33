"""A DLRM's training step, with its tables in `shardroute.torch.nn` and in TorchRec.

Both have the example's dense layers under DDP, and must reach the same loss. TorchRec shards by
table, and its optimizer is fused into the backward.
"""

import copy
from collections.abc import Callable
from typing import Any

import shardroute.torch as sr
import torch
import torch.distributed as dist
import torch.nn.functional as F
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from torch import Tensor, nn
from torch.distributed.tensor import DeviceMesh
from torch.nn.parallel import DistributedDataParallel
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.sharding_plan import construct_module_sharding_plan, table_wise
from torchrec.distributed.types import ShardingEnv

from peers.torch_ranks import RANKS

TABLES, ROWS, WIDTH, DENSE, SAMPLES, RATE, EPSILON = 8, 100_000, 64, 13, 1024, 0.01, 1e-4
NAMES = [f"table{number}" for number in range(TABLES)]


class _Dense(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bottom = nn.Sequential(nn.Linear(DENSE, 64), nn.SiLU(), nn.Linear(64, WIDTH))
        self.top = nn.Sequential(
            nn.Linear(WIDTH + (TABLES + 1) ** 2, 64), nn.SiLU(), nn.Linear(64, 1)
        )

    def forward(self, dense: Tensor, pooled: list[Tensor]) -> Any:
        own = self.bottom(dense)
        vectors = torch.cat([own, *pooled], 1).view(SAMPLES, -1, WIDTH)
        return self.top(torch.cat([own, (vectors @ vectors.mT).flatten(1) / WIDTH], 1)).squeeze(1)


def _their_tables(optimizer: str, initial: Tensor) -> Any:
    configs = [
        EmbeddingBagConfig(len(initial), WIDTH, name, feature_names=[name]) for name in NAMES
    ]
    bags = EmbeddingBagCollection(configs, device=torch.device("meta"))
    fused = {
        "optimizer": EmbOptimType[f"EXACT_{optimizer.upper()}"],
        "learning_rate": RATE,
        "eps": EPSILON,
    }
    sharder = EmbeddingBagCollectionSharder(fused_params=fused)
    owners = {
        name: table_wise(n * RANKS // TABLES, compute_kernel="fused")
        for n, name in enumerate(NAMES)
    }
    plan = construct_module_sharding_plan(bags, owners, sharder, RANKS, RANKS, "cpu")
    sharded = sharder.shard(
        bags, plan, ShardingEnv.from_process_group(dist.group.WORLD), torch.device("cpu")
    )
    for table in sharded.state_dict().values():
        for shard in table.local_shards():
            shard.tensor.detach().copy_(initial)
    return sharded


def steps(
    optimizer: str, mesh: DeviceMesh, shrink: int
) -> tuple[Callable[[], Tensor], Callable[[], Tensor]]:
    """Ours and theirs. A bag has 5 to 20 uniform ids."""
    initial = torch.randn(ROWS // shrink, WIDTH, generator=torch.Generator().manual_seed(0)) / 4
    lengths, dense, clicks = (
        torch.randint(5, 21, (TABLES, SAMPLES)),
        torch.randn(SAMPLES, DENSE),
        torch.rand(SAMPLES),
    )
    values, layers = torch.randint(len(initial), (int(lengths.sum()),)), _Dense()
    features = list(
        zip(values.split(lengths.sum(1).tolist()), lengths.cumsum(1) - lengths, strict=True)
    )

    def step_of(pool: Callable[[], list[Tensor]], *optimizers: Any) -> Callable[[], Tensor]:
        model = DistributedDataParallel(copy.deepcopy(layers))
        optimizers += (torch.optim.SGD(model.parameters(), RATE),)

        def step() -> Tensor:
            loss = F.binary_cross_entropy_with_logits(model(dense, pool()), clicks)
            loss.backward()
            for each in optimizers:
                each.step()
                each.zero_grad()
            return loss.detach()

        return step

    tables = nn.ModuleList(
        nn.EmbeddingBag.from_pretrained(initial, False, mode="sum", sparse=True) for _ in NAMES
    )
    sr.nn.shard_embeddings(tables, mesh)
    options = {"eps": EPSILON} if optimizer == "Adagrad" else {}
    ours = step_of(
        lambda: [table(*bags) for table, bags in zip(tables, features, strict=True)],
        getattr(sr.optim, optimizer)(tables.parameters(), RATE, **options),
    )
    bags = _their_tables(optimizer, initial)
    theirs = step_of(
        lambda: [bags(KeyedJaggedTensor(NAMES, values, lengths=lengths.flatten())).wait().values()]
    )
    for _ in range(3):
        torch.testing.assert_close(ours(), theirs(), rtol=1e-4, atol=0)
    return ours, theirs

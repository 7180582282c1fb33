"""Every op of PyTorch's `OpInfo` database that takes positions, on a table that is cut.

Each sample is either right, with its gradient, or refused by name. `--samples` takes more of them.
"""

import random

import pytest
import shardroute.torch as sr
import torch
from layouts import On, whole_of
from torch.distributed.tensor import Replicate, Shard
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map_only

pytest.importorskip("expecttest")
database = pytest.importorskip("torch.testing._internal.common_methods_invocations").op_db

WORDS = ("index", "gather", "scatter", "embedding", "getitem", "take", "put", "topk", "sort")
OTHERS = ("cumsum", "narrow", "select", "masked_select")
# These only have such a word in their names.
NO_POSITIONS = ("_embedding_loss", "searchsorted", "unravel_index", "jiterator")
OPS = [
    op
    for op in database
    if (op.name in OTHERS or any(word in op.name for word in WORDS))
    and not any(word in op.name for word in NO_POSITIONS)
]


def cut(mesh, tensor, dim):
    placement = Shard(dim % tensor.ndim) if tensor.ndim else Replicate()
    return (
        On(mesh, placement).cut(tensor.detach().contiguous()).requires_grad_(tensor.requires_grad)
    )


def run(op, arguments):
    table, args, kwargs = arguments
    results = tree_leaves(op(table, *args, **kwargs))
    if losses := [each.square().sum() for each in results if each.requires_grad]:
        sum(losses).backward()
    return results


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
def test_an_op_is_right_or_refused(request, mesh, op):
    samples = op.sample_inputs(mesh.device_type, torch.float64, requires_grad=op.supports_autograd)
    samples = [each for each in samples if each.input.ndim or "embedding" in op.name]
    chance = random.Random(0)
    for sample in chance.sample(samples, min(len(samples), request.config.getoption("--samples"))):
        given = sample.input, sample.args, sample.kwargs
        wholes = tree_map_only(
            torch.Tensor, lambda t: t.detach().clone().requires_grad_(t.requires_grad), given
        )
        parts = tree_map_only(torch.Tensor, lambda t: cut(mesh, t, chance.randrange(6)), given)
        try:
            with sr.intercept():
                found = run(op, parts)
        except NotImplementedError as refusal:
            assert "serve" in str(refusal), sample
            continue
        wanted = run(op, wholes)
        assert_close([*map(whole_of, found)], wanted, msg=lambda text, s=sample: f"{s}\n{text}")
        for part, whole in zip(tree_leaves(parts), tree_leaves(wholes), strict=True):
            if getattr(whole, "grad", None) is not None:
                ours = torch.zeros_like(whole) if part.grad is None else whole_of(part.grad)
                assert_close(
                    ours,
                    whole.grad.to_dense(),
                    msg=lambda text, s=sample: f"gradient of {s}\n{text}",
                )

"""The examples of docs/pytorch.md and docs/embeddings.md, on two ranks."""

import torch
from pages import python_of


def test_the_examples_run():
    names = {}
    exec(python_of("docs/pytorch.md"), names)
    points, cells = names["points"], names["cells"]
    expected = points.full_tensor()[cells.full_tensor()]
    torch.testing.assert_close(names["centroids"].full_tensor(), expected.mean(1))
    torch.testing.assert_close(names["spread"](points, cells).full_tensor(), expected.square())


def test_the_modules_example_trains():
    names = {}
    exec(python_of("docs/embeddings.md"), names)
    weight = names["model"].module[0].weight
    assert 0 < names["optimizer"].state[weight]["sum"].full_tensor().any(1).sum() <= 3 * 61 * 5

"""Ops leave nothing behind, also if they fail. SHARDROUTE_TEST_CALLS sets the number of calls."""

import pytest
import shardroute.torch as sr
import torch
from leaks import expect_no_leak, number_of_calls


def test_lookups_with_and_without_a_backward_and_failures():
    table, index = torch.ones(4, 3), torch.tensor([3, -1])
    trained = table.clone().requires_grad_()

    def call(number):
        sr.getitem(table, index)
        if number % 10 == 0:
            sr.getitem(trained, index).sum().backward()
            # This graph is dropped without a backward.
            sr.getitem(trained, index)
            with pytest.raises(IndexError):
                sr.getitem(table, index + 1000 + number)

    expect_no_leak(number_of_calls(), call, sr.check)

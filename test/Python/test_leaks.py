"""Calls leave nothing behind, also if they fail. SHARDROUTE_TEST_CALLS sets their number."""

import numpy as np
import pytest
import shardroute
from leaks import expect_no_leak, number_of_calls
from programs import lookup

TABLE, INDEX = np.ones((4, 3), np.float32), np.array([3, 0])


def test_calls_training_steps_and_failures_that_all_differ():
    def on_rank(world):
        def prepare(gradients):
            shapes = [TABLE.shape, INDEX.shape]
            return shardroute.compile(world, lookup(), shapes, gradients=gradients).prepare()

        plan, training = prepare(False), prepare(True)

        def call(number):
            plan.run(TABLE, INDEX)
            if number % 10 == 0:
                rows, residual = training.forward(TABLE, INDEX)
                training.backward(residual, *rows)
                with pytest.raises(IndexError):
                    plan.run(TABLE, INDEX + 8 + number)
                with pytest.raises(ValueError, match="has shape"):
                    plan.run(np.empty((number, 0), np.float32), INDEX)

        expect_no_leak(number_of_calls(), call, world.wait)

    # One rank, so that no other thread allocates during a count.
    shardroute.run_on_threads(1, on_rank)

import jax.numpy as jnp
from agreement import agree
from random_functions import random_function


def op_by_op(function):
    return lambda *arrays: function(*map(jnp.asarray, arrays))


def test_a_random_function_agrees_with_jax(runner, seed):
    function, arguments, names = random_function(seed)
    print(names)
    try:
        agree(runner, function, *arguments, flags=())
    except AssertionError:
        # XLA gets a few of them wrong under jit, as with the seed 197. This way is slower.
        agree(runner, function, *arguments, flags=(), judge=op_by_op)

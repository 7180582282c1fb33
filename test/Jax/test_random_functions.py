from agreement import agree
from random_functions import random_function


def test_a_random_function_agrees_with_jax(runner, seed):
    function, arguments, names = random_function(seed)
    print(names)
    agree(runner, function, *arguments, flags=())

"""Random programs against numpy. `python3 -m random_programs` runs more, and shrinks failures."""

import pytest
from random_programs import Choices, case_of, split_gradients
from random_programs.shrink import shrink


def test_placements_do_not_change_the_meaning(runner, seed):
    case = case_of(Choices(seed))
    print(case)
    case.check(runner)


def test_forward_and_backward_give_the_gradients(runner):
    if runner.backend != "threads":
        pytest.skip("runs on threads of its own")
    pytest.importorskip("shardroute")
    cases = (case_of(Choices(seed)) for seed in range(1000, 1050))
    for case in filter(split_gradients.applies_to, cases):
        print(case)
        split_gradients.check_split(case)


def test_a_failure_is_shrunk_to_the_op_at_fault():
    def fails(script):
        choices = Choices(script=script)
        return choices.made if "tensor.concat" in case_of(choices).text else None

    for choices in map(Choices, range(100)):
        if "tensor.concat" in case_of(choices).text and len(choices.made) > 6:
            break
    small = shrink(choices.made, fails)
    assert len(small) <= 3
    assert case_of(Choices(script=small)).mesh == (1,)

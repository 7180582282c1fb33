"""Arrays whose memory is not simply their elements are read rightly, or refused by name."""

import os

import numpy as np
import pytest
import shardroute
import torch
from programs import UPDATE

COPY = "func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> { return %a : tensor<2xf32> }"


def plan_of(program, *shapes):
    return shardroute.run_on_threads(1, lambda w: shardroute.compile(w, program, shapes).prepare())[
        0
    ]


@pytest.mark.parametrize(
    "make",
    [lambda: np.zeros(8, "f4")[::2], lambda: np.zeros(4, "f4")[::-1], lambda: np.zeros(4, ">f4")],
)
def test_a_donated_array_is_updated_however_it_lies(make):
    plan, table = plan_of(UPDATE, (4,), (2,), (2,)), make()
    assert plan.run(table, np.array([3, 0]), np.float32([1, 2]))[0] is table
    with pytest.raises(IndexError):
        plan.run(table, np.array([1, 99]), np.float32([5, 5]))
    assert table.tolist() == [2, 5, 0, 1]


def test_autograd_notices_that_a_donated_tensor_has_changed():
    table, weight = torch.ones(4), torch.ones(4, requires_grad=True)
    loss = (table * weight).sum()
    plan_of(UPDATE, (4,), (1,), (1,)).run(table, torch.tensor([0]), torch.ones(1))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_negation_that_pytorch_has_put_off_is_read():
    assert plan_of(shardroute.Program(COPY), (2,)).run(torch.ones(2)._neg_view())[0].tolist() == [
        -1,
        -1,
    ]


@pytest.mark.parametrize(
    ("given", "out", "message"),
    [
        (np.ones(2, object), None, "has object, but must have bool"),
        (np.zeros(2, "datetime64[s]"), None, "has datetime64"),
        (np.ma.array(np.ones(2, "f4"), mask=[0, 1]), None, "masked elements"),
        (torch.ones(2, device="meta"), None, "on meta"),
        (torch.ones(2).to_sparse(), None, "sparse_coo"),
        (np.ones(2, "f4"), [np.ones(2, ">f4")], "byte order"),
        (np.ones(2, "f4"), [torch.ones(2)._neg_view()], "negated view"),
    ],
)
def test_what_is_no_plain_tensor_is_named(given, out, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plan_of(shardroute.Program(COPY), (2,)).run(given, out=out)


@pytest.mark.parametrize("ranks", [1, 5])
def test_every_byte_but_zero_is_true(ranks):
    program = shardroute.Program("""
        shard.mesh @m [x = ?]
        func.func @main(%m: tensor<5xi1> {shard.sharding = #shard.sharding<@m, [shard(0)]>})
            -> (tensor<5xi32>, tensor<i1>, tensor<1xi32>) {
          %numbers = arith.extui %m : tensor<5xi1> to tensor<5xi32>
          %rest = tensor.extract_slice %m[1] [4] [1] : tensor<5xi1> to tensor<4xi1>
          %true = arith.constant dense<true> : tensor<i1>
          %all = linalg.reduce {arith.andi} ins(%rest : tensor<4xi1>) outs(%true : tensor<i1>)
              dimensions = [0]
          %two = arith.constant 2 : index
          %one = tensor.extract %m[%two] : tensor<5xi1>
          %number = arith.extui %one : i1 to i32
          %single = tensor.from_elements %number : tensor<1xi32>
          return %numbers, %all, %single : tensor<5xi32>, tensor<i1>, tensor<1xi32>
        }""")
    found = shardroute.run(program, np.uint8([0, 1, 2, 128, 255]).view(bool), ranks=ranks)
    assert [each.tolist() for each in found] == [[0, 1, 1, 1, 1], True, [1]]


def test_a_file_whose_name_is_not_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.mlir")
    path.write_text(COPY + "oops")
    with pytest.raises(ValueError, match=r"caf\\udce9.mlir:1"):
        shardroute.Program.load(path)


def test_a_view_of_freed_memory_is_refused():
    view = torch.ones(4)[2:]
    view.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="a view of no memory"):
        plan_of(shardroute.Program(COPY), (2,)).run(view)


def test_a_donated_array_that_is_copied_must_overlap_nothing():
    table = np.zeros(4, "f4")[::2]
    with pytest.raises(ValueError, match="overlaps"):
        plan_of(UPDATE, (2,), (2,), (2,)).run(table, np.array([1, 0]), table)

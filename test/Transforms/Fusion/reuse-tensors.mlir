// RUN: shard-opt %s --shard-fuse --shard-reuse-tensors | FileCheck %s

!t = tensor<7xf32>

// CHECK-LABEL: func @donated(
// CHECK: linalg.generic {{.*}} outs(%arg1 :
func.func @donated(%step: !t, %weights: !t {shard.donate}) -> !t {
  %r = arith.subf %weights, %step : !t
  return %r : !t
}

// CHECK-LABEL: func @kept_or_read_later(
// CHECK-NEXT: %[[NEW:.*]] = tensor.empty
// CHECK-NEXT: linalg.generic {{.*}} outs(%[[NEW]] :
func.func @kept_or_read_later(%step: !t, %weights: !t {shard.donate}) -> (!t, !t) {
  %r = arith.subf %weights, %step : !t
  return %r, %weights : !t, !t
}

// CHECK-LABEL: func @a_fill_for_each_writer(
// CHECK: %[[FIRST:.*]] = linalg.fill
// CHECK-NEXT: shard.call fill(%[[FIRST]])
// CHECK: %[[SECOND:.*]] = linalg.fill
// CHECK-NEXT: shard.call fill(%[[SECOND]])
func.func @a_fill_for_each_writer() -> (!t, !t) {
  %ones = arith.constant dense<1.0> : !t
  %a = shard.call fill(%ones) : (!t) -> !t
  %b = shard.call fill(%ones) : (!t) -> !t
  return %a, %b : !t, !t
}

// RUN: shard-opt %s --shard-call-products | FileCheck %s --implicit-check-not=linalg. \
// RUN:   --implicit-check-not=shard.call

!a = tensor<20x30xf32>
!b = tensor<30x40xf32>
!c = tensor<20x40xf32>

// CHECK-LABEL: func @into_zeros(
// CHECK: shard.call multiply(%arg0, %arg1, %{{[0-9]+}})
// CHECK-SAME: <batches = 1, rows = 20, columns = 40, depth = 30, type = {{[0-9]+}}, fresh = 1,
// CHECK-SAME: left.lineStride = 30, right.batchStride = 1, right.lineStride = 40, result.batchStride
func.func @into_zeros(%a: !a, %b: !b) -> !c {
  %zeros = arith.constant dense<0.0> : !c
  %r = linalg.matmul ins(%a, %b : !a, !b) outs(%zeros : !c) -> !c
  return %r : !c
}

// CHECK-LABEL: func @a_transpose_is_a_flag(
// CHECK-NEXT: shard.call multiply(%arg0, %arg1, %arg2)
// CHECK-SAME: depth = 30, type = {{[0-9]+}}, left.batchStride = 1, left.lineStride = 30,
// CHECK-SAME: right.lineStride = 30, right.transposed = 1, result.batchStride = 1, result.lineStride = 40>
func.func @a_transpose_is_a_flag(%a: !a, %turned: tensor<40x30xf32>, %c: !c) -> !c {
  %empty = tensor.empty() : !b
  %b = linalg.transpose ins(%turned : tensor<40x30xf32>) outs(%empty : !b) permutation = [1, 0]
  %r = linalg.matmul ins(%a, %b : !a, !b) outs(%c : !c) -> !c
  return %r : !c
}

// CHECK-LABEL: func @too_small(
// CHECK: linalg.matmul
func.func @too_small(%a: tensor<9x9xf32>) -> tensor<9x9xf32> {
  %r = linalg.matmul ins(%a, %a : tensor<9x9xf32>, tensor<9x9xf32>) outs(%a : tensor<9x9xf32>)
      -> tensor<9x9xf32>
  return %r : tensor<9x9xf32>
}

// CHECK-LABEL: func @integers(
// CHECK: linalg.matmul
func.func @integers(%a: tensor<30x30xi32>) -> tensor<30x30xi32> {
  %r = linalg.matmul ins(%a, %a : tensor<30x30xi32>, tensor<30x30xi32>) outs(%a : tensor<30x30xi32>)
      -> tensor<30x30xi32>
  return %r : tensor<30x30xi32>
}

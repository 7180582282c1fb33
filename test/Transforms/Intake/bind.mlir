// Open extents follow from the arguments, through ops of every dialect, and no cast is left.
// RUN: shard-opt %s --shard-bind="ranks=6 shapes=10x3,7,scalar" | FileCheck %s --implicit-check-not=tensor.cast --implicit-check-not=?

// CHECK: shard.mesh @m [x = 2, y = 3]
shard.mesh @m [x = 2, y = ?]

// CHECK: func @f(%arg0: tensor<10x3xf32>, %arg1: tensor<7xi64>, %arg2: tensor<f32>) -> tensor<21xf32>
func.func @f(%t: tensor<?x3xf32>, %i: tensor<?xi64>, %s: tensor<f32>) -> tensor<?xf32> {
  %rows = shard.getitem %t[%i] : tensor<?x3xf32>, tensor<?xi64> -> tensor<?x3xf32>
  %c0 = arith.constant 0 : index
  %n = tensor.dim %rows, %c0 : tensor<?x3xf32>
  // CHECK: tensor.empty() : tensor<7x3xf32>
  %empty = tensor.empty(%n) : tensor<?x3xf32>
  %wide = linalg.broadcast ins(%s : tensor<f32>) outs(%empty : tensor<?x3xf32>) dimensions = [0, 1]
  // CHECK: arith.mulf {{.*}} : tensor<7x3xf32>
  %scaled = arith.mulf %rows, %wide : tensor<?x3xf32>
  %flat = tensor.collapse_shape %scaled [[0, 1]] : tensor<?x3xf32> into tensor<?xf32>
  return %flat : tensor<?xf32>
}

// These fold whatever the shape, but get theirs first.
// CHECK-LABEL: func @same_operands(
// CHECK-DAG: dense<0> : tensor<7xi64>
// CHECK-DAG: dense<true> : tensor<7xi1>
func.func @same_operands(%t: tensor<?x3xf32>, %i: tensor<?xi64>, %s: tensor<f32>)
    -> (tensor<?xi64>, tensor<?xi1>) {
  %zeros = arith.xori %i, %i : tensor<?xi64>
  %equal = arith.cmpi eq, %i, %i : tensor<?xi64>
  return %zeros, %equal : tensor<?xi64>, tensor<?xi1>
}

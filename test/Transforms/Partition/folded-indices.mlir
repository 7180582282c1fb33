// Several indices, and one along a dimension, become one position in the rank's collapsed table.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-bind --shard-partition \
// RUN:   | FileCheck %s --implicit-check-not=all_gather --implicit-check-not=all_to_all

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>
#columns = #shard.sharding<@m, [shard(1)]>
!t = tensor<60x80xf32>
!i = tensor<4xi64>

// CHECK-LABEL: @two_indices
// CHECK: shard.check {{.*}} extent 60 wrap
// CHECK: shard.check {{.*}} extent 80 wrap
// CHECK: tensor.collapse_shape %arg0
// CHECK: shard.routed_gather {{.*}} rows [2400, 2400] requests [2, 2] ignore -1
func.func @two_indices(%t: !t {shard.sharding = #columns}, %i: !i {shard.sharding = #rows},
                       %j: !i {shard.sharding = #rows}) -> tensor<4xf32> {
  %r = shard.getitem %t[%i, %j] : !t, !i, !i -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// The last entry for each row is found first, and only that one is written.
// CHECK-LABEL: @set
// CHECK: shard.routed_add {{.*}} {shard.combiner = "replace"} : tensor<30xi32>
// CHECK: shard.routed_gather {{.*}} : tensor<30xi32>
// CHECK: shard.routed_add %arg0{{.*}} {shard.combiner = "replace"} : tensor<30x80xf32>
func.func @set(%t: !t {shard.sharding = #rows}, %i: !i {shard.sharding = #rows},
               %v: tensor<4x80xf32> {shard.sharding = #rows}) -> !t {
  %r = shard.index_put set %t[%i], %v : !t, !i, tensor<4x80xf32>
  return %r : !t
}

// CHECK-LABEL: @own_lines
// CHECK: shard.take_along %arg0[%arg1] dim 1 : tensor<30x80xf32>
func.func @own_lines(%t: !t {shard.sharding = #rows}, %i: tensor<60x2xi64> {shard.sharding = #rows}) -> tensor<60x2xf32> {
  %r = shard.take_along %t[%i] dim 1 : !t, tensor<60x2xi64> -> tensor<60x2xf32>
  return %r : tensor<60x2xf32>
}

// CHECK-LABEL: @broadcast_column
// CHECK: shard.routed_gather %arg0[%arg1] {{.*}} rows [30, 30] requests [2, 2] :
func.func @broadcast_column(%t: !t {shard.sharding = #rows}, %i: !i {shard.sharding = #rows}) -> tensor<4x80xf32> {
  %empty = tensor.empty() : tensor<4x80xi64>
  %all = linalg.broadcast ins(%i : !i) outs(%empty : tensor<4x80xi64>) dimensions = [1]
  %r = shard.take_along %t[%all] dim 0 : !t, tensor<4x80xi64> -> tensor<4x80xf32>
  return %r : tensor<4x80xf32>
}

// -----

func.func @f(%t: tensor<6x8xf32>, %i: tensor<4xi64>, %j: tensor<3xi64>) {
  // expected-error @+1 {{'tensor<4xi64>', 'tensor<3xi64>', but their shapes must broadcast}}
  %r = shard.getitem %t[%i, %j] : tensor<6x8xf32>, tensor<4xi64>, tensor<3xi64> -> tensor<4xf32>
  return
}

// -----

func.func @f(%t: tensor<6x8xf32>, %i: tensor<4xi64>) {
  // expected-error @+1 {{has 2 indices from dimension 1 on, but the table has 2 dimensions}}
  %r = shard.getitem %t[%i, %i] dim 1 : tensor<6x8xf32>, tensor<4xi64>, tensor<4xi64> -> tensor<6x4xf32>
  return
}

// -----

func.func @f(%t: tensor<6x8xf32>, %i: tensor<7x2xi64>) {
  // expected-error @+1 {{dimension 0 has extent 7, but the table's has only 6}}
  %r = shard.take_along %t[%i] dim 1 : tensor<6x8xf32>, tensor<7x2xi64> -> tensor<7x2xf32>
  return
}

// -----

func.func @f(%t: tensor<6xf32>, %i: tensor<6xi64>) {
  // expected-error @+1 {{has the combiner replace, but on whole tensors needs set, sum, max or min}}
  %r = shard.index_put replace %t[%i], %t : tensor<6xf32>, tensor<6xi64>, tensor<6xf32>
  return
}

// An index that repeats along the last dimensions of each table in a batch asks for whole rows.
// RUN: shard-opt %s --shard-bind --shard-partition --shard-specialize | FileCheck %s

shard.mesh @m [x = 2]
#batch = #shard.sharding<@m, [shard(0)]>
!t = tensor<4x10x8xf32>
!i = tensor<4x6x8xi64>
!r = tensor<4x6x8xf32>

// CHECK-LABEL: func @main(
// CHECK: tensor.collapse_shape %arg0 {{.*}} into tensor<20x8xf32>
// CHECK: tensor<20x8xf32>, tensor<2x6xi32> -> tensor<2x6x8xf32>
func.func @main(%t: !t {shard.sharding = #batch}, %ids: tensor<4x6xi64> {shard.sharding = #batch}) -> !r {
  %empty = tensor.empty() : !i
  %i = linalg.broadcast ins(%ids : tensor<4x6xi64>) outs(%empty : !i) dimensions = [2]
  %r = shard.take_along %t[%i] dim 1 : !t, !i -> !r
  return %r : !r
}

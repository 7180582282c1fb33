// The requests of an invariant index are exchanged, checked and sorted once.
// RUN: shard-opt %s --shard-spmd-pipeline=strategy=padded --shard-hoist-invariants | FileCheck %s --implicit-check-not=shard.check --implicit-check-not=shard.all_to_all

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>

// CHECK-LABEL: func @f_prepare(%arg0: tensor<3xi64>) -> (tensor<3xi32>, tensor<2x6xi32>)
// CHECK-NEXT: shard.route
// CHECK-NEXT: shard.check
// CHECK-NEXT: shard.all_to_all
// CHECK-NEXT: shard.sort

// CHECK-LABEL: func @f(
// CHECK-SAME: %arg3: tensor<3xi32> {shard.state}, %arg4: tensor<2x6xi32> {shard.state})
// CHECK-SAME: shard.prepare = @f_prepare
// CHECK-NEXT: shard.spread %arg2[%arg3]
// CHECK-NEXT: shard.all_to_all
// CHECK-NEXT: shard.accumulate %arg0[%arg4]
func.func @f(%t: tensor<8xf32> {shard.sharding = #rows}, %i: tensor<6xi64> {shard.sharding = #rows, shard.invariant},
             %a: tensor<6xf32> {shard.sharding = #rows}) -> tensor<8xf32> {
  %r = shard.index_add %t[%i], %a dim 0 : tensor<8xf32>, tensor<6xi64>, tensor<6xf32>
  return %r : tensor<8xf32>
}

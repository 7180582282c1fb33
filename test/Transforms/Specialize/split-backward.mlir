// RUN: shard-opt %s --shard-spmd-pipeline="strategy=bucketed vjp" --shard-split-backward \
// RUN:   | FileCheck %s

shard.mesh @m [x = 2]
#rows = #shard.sharding<@m, [shard(0)]>

// The forward routes and sorts for both. The backward takes the route and the result of the
// exponential, and has one exchange.
// CHECK-LABEL: func @main(
// CHECK-NOT:     shard.adjoint_of
// CHECK-SAME:    {shard.residual}
// CHECK:         shard.bucket
// CHECK:         shard.ask
// CHECK:         shard.fetch
// CHECK:         math.exp
// CHECK:         shard.arrange
// CHECK-NOT:     shard.push
// CHECK-LABEL: func @main_backward(
// CHECK-SAME:    shard.adjoint_of = 0
// CHECK-SAME:    shard.forward = @main{{.*$}}
// CHECK-NOT:     {{shard\.|math\.}}
// CHECK:         shard.push
// CHECK-NOT:     shard.
// CHECK:         return
func.func @main(%t: tensor<8x3xf32> {shard.sharding = #rows},
                %i: tensor<6xi64> {shard.sharding = #rows}) -> tensor<6x3xf32> {
  %rows = shard.getitem %t[%i] : tensor<8x3xf32>, tensor<6xi64> -> tensor<6x3xf32>
  %y = math.exp %rows : tensor<6x3xf32>
  return %y : tensor<6x3xf32>
}

// Kernels read places in the type that the bucket gave them, so a conversion ends the route.
// RUN: shard-opt %s --split-input-file --verify-diagnostics

shard.mesh @m [x = 2]
func.func @f(%t: tensor<5xf32>, %i: tensor<3xi64>) attributes {shard.per_rank = @m} {
  %wide, %b, %f = shard.bucket %i on @m[x] rows [5, 5] requests [3, 3] capacities [3, 3] : tensor<3xi64> -> tensor<3xi64>, tensor<?xi8>, tensor<4xi64>
  %p = arith.trunci %wide : tensor<3xi64> to tensor<3xi32>
  %k = shard.ask %b : tensor<?xi8> -> tensor<?xi8>
  // expected-error @+1 {{has places of unknown origin}}
  %r = shard.fetch %t[%p], %b, %k dim 0 : tensor<5xf32>, tensor<3xi32>, tensor<?xi8>, tensor<?xi8> -> tensor<3xf32>
  return
}

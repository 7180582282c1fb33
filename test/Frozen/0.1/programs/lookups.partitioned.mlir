// shard-opt lookups.mlir '--shard-bind=ranks=2 shapes=9x4,9x4,5x2,3x7,4' '--shard-partition'
module {
  shard.mesh @m [x = 2]
  func.func @main(%arg0: tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg1: tensor<?x4xf32> {shard.donate, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg2: tensor<?x2xi64> {shard.invariant, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2>}, %arg3: tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}, %arg4: tensor<4xi32> {shard.invariant, shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4>}) -> (tensor<?x2x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2, 4>}, tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, tensor<3x4xf64> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 3, 4>}, tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}) attributes {shard.per_rank = @m} {
    %0 = shard.routed_gather %arg0[%arg2] on @m[x] dim 0 rows [5, 4] requests [6, 4] wrap ignore -100 : tensor<?x4xf32>, tensor<?x2xi64> -> tensor<?x2x4xf32>
    %1 = shard.routed_add %arg1[%arg2], %0 on @m[x] dim 0 rows [5, 4] requests [6, 4] wrap ignore -100 : tensor<?x4xf32>, tensor<?x2xi64>, tensor<?x2x4xf32> -> tensor<?x4xf32>
    %2 = shard.routed_gather %arg3[%arg4] on @m[x] dim 1 rows [4, 3] ignore 2 : tensor<3x?xf64>, tensor<4xi32> -> tensor<3x4xf64>
    %3 = shard.routed_gather %arg3[%arg4] on @m[x] dim 1 rows [4, 3] wrap : tensor<3x?xf64>, tensor<4xi32> -> tensor<3x4xf64>
    %4 = shard.routed_add %arg3[%arg4], %3 on @m[x] dim 1 rows [4, 3] : tensor<3x?xf64>, tensor<4xi32>, tensor<3x4xf64> -> tensor<3x?xf64>
    return %0, %1, %2, %4 : tensor<?x2x4xf32>, tensor<?x4xf32>, tensor<3x4xf64>, tensor<3x?xf64>
  }
}

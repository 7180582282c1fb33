// shard-opt bags.mlir '--shard-partition'
module {
  shard.mesh @m [x = 2]
  func.func @main(%arg0: tensor<400x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 800, 2>}, %arg1: tensor<2x3xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 3>}, %arg2: tensor<2xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4>}, %arg3: tensor<7xi32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 7>}, %arg4: tensor<5xi32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 5>}, %arg5: tensor<7xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 7>}) -> (tensor<2x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 2>}, tensor<4x2xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4, 2>}, tensor<2x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 2>}, tensor<4x2xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4, 2>}, tensor<400x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 800, 2>}) attributes {shard.per_rank = @m} {
    %0 = shard.routed_bag max %arg0[%arg1] lengths %arg2 on @m[x] rows [400, 400] bags [2, 2] ignore 5 : tensor<400x2xf32>, tensor<2x3xi64>, tensor<2xi64> -> tensor<2x2xf32>
    %1 = shard.routed_bag mean %arg0[%arg3] offsets %arg4 on @m[x] rows [400, 400] ignore 5 : tensor<400x2xf32>, tensor<7xi32>, tensor<5xi32> -> tensor<4x2xf32>
    %2 = shard.routed_bag sum %arg0[%arg1] on @m[x] rows [400, 400] bags [2, 2] : tensor<400x2xf32>, tensor<2x3xi64> -> tensor<2x2xf32>
    %3 = shard.routed_bag sum %arg0[%arg3] offsets %arg4 weights %arg5 on @m[x] rows [400, 400] : tensor<400x2xf32>, tensor<7xi32>, tensor<5xi32>, tensor<7xf32> -> tensor<4x2xf32>
    %4 = shard.routed_bag_add mean %arg0[%arg1], %2 lengths %arg2 on @m[x] rows [400, 400] bags [2, 2] : tensor<400x2xf32>, tensor<2x3xi64>, tensor<2x2xf32>, tensor<2xi64> -> tensor<400x2xf32>
    %5 = shard.routed_bag_add sum %4[%arg3], %3 offsets %arg4 weights %arg5 on @m[x] rows [400, 400] ignore 5 : tensor<400x2xf32>, tensor<7xi32>, tensor<4x2xf32>, tensor<5xi32>, tensor<7xf32> -> tensor<400x2xf32>
    return %0, %1, %2, %3, %5 : tensor<2x2xf32>, tensor<4x2xf32>, tensor<2x2xf32>, tensor<4x2xf32>, tensor<400x2xf32>
  }
}

// shard-opt bags.mlir '--shard-spmd-pipeline=backend=cuda'
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
module {
  shard.mesh @m [x = 2]
  func.func @main(%arg0: tensor<400x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 800, 2>}, %arg1: tensor<2x3xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 3>}, %arg2: tensor<2xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4>}, %arg3: tensor<7xi32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 7>}, %arg4: tensor<5xi32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 5>}, %arg5: tensor<7xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 7>}) -> (tensor<2x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 2>}, tensor<4x2xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4, 2>}, tensor<2x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 2>}, tensor<4x2xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4, 2>}, tensor<400x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 800, 2>}) attributes {shard.per_rank = @m} {
    shard.check_bags %arg1 lengths %arg2 extent 800 ignore 5 : tensor<2x3xi64>, tensor<2xi64>
    %positions, %counts = shard.bag_entries %arg1 lengths %arg2 extent 800 ignore 5 : tensor<2x3xi64>, tensor<2xi64> -> tensor<2x3xi32>, tensor<2xi64>
    %0 = shard.all_gather %positions on @m[x] dim 0 sizes [2, 2] : tensor<2x3xi32> -> tensor<4x3xi32>
    %1 = shard.pool max %arg0[%0] on @m[x] rows [400, 400] ignore -1 : tensor<400x2xf32>, tensor<4x3xi32> -> tensor<4x2xf32>
    %2 = shard.reduce_scatter max %1 on @m[x] dim 0 sizes [2, 2] : tensor<4x2xf32> -> tensor<2x2xf32>
    shard.check_bags %arg3 offsets %arg4 extent 800 ignore 5 : tensor<7xi32>, tensor<5xi32>
    %3 = shard.pool sum %arg0[%arg3] offsets %arg4 on @m[x] rows [400, 400] widen subtotals ignore 5 : tensor<400x2xf32>, tensor<7xi32>, tensor<5xi32> -> tensor<4x2xf64>
    %4 = shard.all_reduce sum %3 on @m[x] : tensor<4x2xf64> -> tensor<4x2xf64>
    %positions_0, %counts_1 = shard.bag_entries %arg3 offsets %arg4 extent 800 ignore 5 : tensor<7xi32>, tensor<5xi32> -> tensor<7xi32>, tensor<4xi64>
    %5 = tensor.empty() : tensor<4x2xf32>
    %6 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%4, %counts_1 : tensor<4x2xf64>, tensor<4xi64>) outs(%5 : tensor<4x2xf32>) {
    ^bb0(%in: f64, %in_6: i64, %out: f32):
      %c1_i64 = arith.constant 1 : i64
      %19 = arith.maxsi %in_6, %c1_i64 : i64
      %20 = arith.sitofp %19 : i64 to f64
      %21 = arith.divf %in, %20 : f64
      %22 = arith.truncf %21 : f64 to f32
      linalg.yield %22 : f32
    } -> tensor<4x2xf32>
    shard.check_bags %arg1 extent 800 : tensor<2x3xi64>
    %positions_2, %counts_3 = shard.bag_entries %arg1 extent 800 : tensor<2x3xi64> -> tensor<2x3xi32>, tensor<2xi64>
    %7 = shard.all_gather %positions_2 on @m[x] dim 0 sizes [2, 2] : tensor<2x3xi32> -> tensor<4x3xi32>
    %8 = shard.pool sum %arg0[%7] on @m[x] rows [400, 400] widen subtotals ignore -1 : tensor<400x2xf32>, tensor<4x3xi32> -> tensor<4x2xf64>
    %9 = shard.reduce_scatter sum %8 on @m[x] dim 0 sizes [2, 2] : tensor<4x2xf64> -> tensor<2x2xf64>
    %10 = tensor.empty() : tensor<2x2xf32>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<2x2xf64>) outs(%10 : tensor<2x2xf32>) {
    ^bb0(%in: f64, %out: f32):
      %19 = arith.truncf %in : f64 to f32
      linalg.yield %19 : f32
    } -> tensor<2x2xf32>
    shard.check_bags %arg3 offsets %arg4 extent 800 : tensor<7xi32>, tensor<5xi32>
    %12 = shard.pool sum %arg0[%arg3] offsets %arg4 weights %arg5 on @m[x] rows [400, 400] widen subtotals : tensor<400x2xf32>, tensor<7xi32>, tensor<5xi32>, tensor<7xf32> -> tensor<4x2xf64>
    %13 = shard.all_reduce sum %12 on @m[x] : tensor<4x2xf64> -> tensor<4x2xf64>
    %14 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%13 : tensor<4x2xf64>) outs(%5 : tensor<4x2xf32>) {
    ^bb0(%in: f64, %out: f32):
      %19 = arith.truncf %in : f64 to f32
      linalg.yield %19 : f32
    } -> tensor<4x2xf32>
    shard.check_bags %arg1 lengths %arg2 extent 800 : tensor<2x3xi64>, tensor<2xi64>
    %positions_4, %counts_5 = shard.bag_entries %arg1 lengths %arg2 extent 800 : tensor<2x3xi64>, tensor<2xi64> -> tensor<2x3xi32>, tensor<2xi64>
    %15 = shard.all_gather %positions_4 on @m[x] dim 0 sizes [2, 2] : tensor<2x3xi32> -> tensor<4x3xi32>
    %16 = shard.all_gather %11 on @m[x] dim 0 sizes [2, 2] : tensor<2x2xf32> -> tensor<4x2xf32>
    %17 = shard.unpool mean %arg0[%15], %16 on @m[x] rows [400, 400] widen ignore -1 : tensor<400x2xf32>, tensor<4x3xi32>, tensor<4x2xf32> -> tensor<400x2xf32>
    shard.check_bags %arg3 offsets %arg4 extent 800 ignore 5 : tensor<7xi32>, tensor<5xi32>
    %18 = shard.unpool sum %17[%arg3], %14 offsets %arg4 weights %arg5 on @m[x] rows [400, 400] widen ignore 5 : tensor<400x2xf32>, tensor<7xi32>, tensor<4x2xf32>, tensor<5xi32>, tensor<7xf32> -> tensor<400x2xf32>
    return %2, %6, %11, %14, %18 : tensor<2x2xf32>, tensor<4x2xf32>, tensor<2x2xf32>, tensor<4x2xf32>, tensor<400x2xf32>
  }
}

// shard-opt bags.mlir '--shard-spmd-pipeline=strategy=direct backend=mpi-node'
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module {
  shard.mesh @m [x = 2]
  func.func @main(%arg0: tensor<400x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 800, 2>}, %arg1: tensor<2x3xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 3>}, %arg2: tensor<2xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4>}, %arg3: tensor<7xi32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 7>}, %arg4: tensor<5xi32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 5>}, %arg5: tensor<7xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 7>}) -> (tensor<2x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 2>}, tensor<4x2xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4, 2>}, tensor<2x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 2>}, tensor<4x2xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4, 2>}, tensor<400x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 800, 2>}) attributes {shard.per_rank = @m} {
    shard.check_bags %arg1 lengths %arg2 extent 800 ignore 5 : tensor<2x3xi64>, tensor<2xi64>
    %0 = shard.peer_pool max %arg0[%arg1] lengths %arg2 on @m[x] rows [400, 400] staged ignore 5 : tensor<400x2xf32>, tensor<2x3xi64>, tensor<2xi64> -> tensor<2x2xf32>
    shard.check_bags %arg3 offsets %arg4 extent 800 ignore 5 : tensor<7xi32>, tensor<5xi32>
    %1 = shard.pool sum %arg0[%arg3] offsets %arg4 on @m[x] rows [400, 400] widen subtotals ignore 5 : tensor<400x2xf32>, tensor<7xi32>, tensor<5xi32> -> tensor<4x2xf64>
    %2 = shard.all_reduce sum %1 on @m[x] : tensor<4x2xf64> -> tensor<4x2xf64>
    %positions, %counts = shard.bag_entries %arg3 offsets %arg4 extent 800 ignore 5 : tensor<7xi32>, tensor<5xi32> -> tensor<7xi32>, tensor<4xi64>
    %3 = tensor.empty() : tensor<4x2xf32>
    %4 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%2, %counts : tensor<4x2xf64>, tensor<4xi64>) outs(%3 : tensor<4x2xf32>) {
    ^bb0(%in: f64, %in_2: i64, %out: f32):
      %c1_i64 = arith.constant 1 : i64
      %14 = arith.maxsi %in_2, %c1_i64 : i64
      %15 = arith.sitofp %14 : i64 to f64
      %16 = arith.divf %in, %15 : f64
      %17 = arith.truncf %16 : f64 to f32
      linalg.yield %17 : f32
    } -> tensor<4x2xf32>
    shard.check_bags %arg1 extent 800 : tensor<2x3xi64>
    %5 = shard.peer_pool sum %arg0[%arg1] on @m[x] rows [400, 400] widen staged : tensor<400x2xf32>, tensor<2x3xi64> -> tensor<2x2xf32>
    shard.check_bags %arg3 offsets %arg4 extent 800 : tensor<7xi32>, tensor<5xi32>
    %6 = shard.pool sum %arg0[%arg3] offsets %arg4 weights %arg5 on @m[x] rows [400, 400] widen subtotals : tensor<400x2xf32>, tensor<7xi32>, tensor<5xi32>, tensor<7xf32> -> tensor<4x2xf64>
    %7 = shard.all_reduce sum %6 on @m[x] : tensor<4x2xf64> -> tensor<4x2xf64>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%7 : tensor<4x2xf64>) outs(%3 : tensor<4x2xf32>) {
    ^bb0(%in: f64, %out: f32):
      %14 = arith.truncf %in : f64 to f32
      linalg.yield %14 : f32
    } -> tensor<4x2xf32>
    shard.check_bags %arg1 lengths %arg2 extent 800 : tensor<2x3xi64>, tensor<2xi64>
    %positions_0, %counts_1 = shard.bag_entries %arg1 lengths %arg2 extent 800 : tensor<2x3xi64>, tensor<2xi64> -> tensor<2x3xi32>, tensor<2xi64>
    %9 = tensor.empty() : tensor<2x3x2xf32>
    %10 = linalg.generic {indexing_maps = [#map2, #map3, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5, %counts_1 : tensor<2x2xf32>, tensor<2xi64>) outs(%9 : tensor<2x3x2xf32>) {
    ^bb0(%in: f32, %in_2: i64, %out: f32):
      %c1_i64 = arith.constant 1 : i64
      %14 = arith.maxsi %in_2, %c1_i64 : i64
      %15 = arith.extf %in : f32 to f64
      %16 = arith.sitofp %14 : i64 to f64
      %17 = arith.divf %15, %16 : f64
      %18 = arith.truncf %17 : f64 to f32
      linalg.yield %18 : f32
    } -> tensor<2x3x2xf32>
    %slots, %faults = shard.locate %positions_0 rows [800] ignore -1 : tensor<2x3xi32> -> tensor<2x3xi32>, tensor<4xi64>
    shard.check %faults extent 800 : tensor<4xi64>
    %11 = shard.sort %slots rows [800] : tensor<2x3xi32> -> tensor<2x6xi32>
    %12 = shard.peer_add %arg0[%11], %10 on @m[x] dim 0 rows [400, 400] requests [6, 6] widen staged : tensor<400x2xf32>, tensor<2x6xi32>, tensor<2x3x2xf32> -> tensor<400x2xf32>
    shard.check_bags %arg3 offsets %arg4 extent 800 ignore 5 : tensor<7xi32>, tensor<5xi32>
    %13 = shard.unpool sum %12[%arg3], %8 offsets %arg4 weights %arg5 on @m[x] rows [400, 400] widen ignore 5 : tensor<400x2xf32>, tensor<7xi32>, tensor<4x2xf32>, tensor<5xi32>, tensor<7xf32> -> tensor<400x2xf32>
    return %0, %4, %5, %8, %13 : tensor<2x2xf32>, tensor<4x2xf32>, tensor<2x2xf32>, tensor<4x2xf32>, tensor<400x2xf32>
  }
}

// shard-opt bags.mlir '--shard-spmd-pipeline=strategy=all_gather'
#map = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0)>
#map2 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map3 = affine_map<(d0, d1, d2) -> (d0)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module {
  shard.mesh @m [x = 2]
  func.func @main(%arg0: tensor<400x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 800, 2>}, %arg1: tensor<2x3xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 3>}, %arg2: tensor<2xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4>}, %arg3: tensor<7xi32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 7>}, %arg4: tensor<5xi32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 5>}, %arg5: tensor<7xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 7>}) -> (tensor<2x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 2>}, tensor<4x2xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4, 2>}, tensor<2x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 4, 2>}, tensor<4x2xf32> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4, 2>}, tensor<400x2xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 800, 2>}) attributes {shard.per_rank = @m} {
    shard.check_bags %arg1 lengths %arg2 extent 800 ignore 5 : tensor<2x3xi64>, tensor<2xi64>
    %positions, %counts = shard.bag_entries %arg1 lengths %arg2 extent 800 ignore 5 : tensor<2x3xi64>, tensor<2xi64> -> tensor<2x3xi32>, tensor<2xi64>
    %slots, %faults = shard.locate %positions rows [800] ignore -1 : tensor<2x3xi32> -> tensor<2x3xi32>, tensor<4xi64>
    shard.check %faults extent 800 : tensor<4xi64>
    %0 = shard.all_gather %arg0 on @m[x] dim 0 sizes [400, 400] : tensor<400x2xf32> -> tensor<800x2xf32>
    %1 = shard.take %0[%slots] dim 0 zero_filler : tensor<800x2xf32>, tensor<2x3xi32> -> tensor<2x3x2xf32>
    %2 = shard.pool max %1[%positions] rows [800] gathered ignore -1 : tensor<2x3x2xf32>, tensor<2x3xi32> -> tensor<2x2xf32>
    shard.check_bags %arg3 offsets %arg4 extent 800 ignore 5 : tensor<7xi32>, tensor<5xi32>
    %3 = shard.pool sum %arg0[%arg3] offsets %arg4 on @m[x] rows [400, 400] widen subtotals ignore 5 : tensor<400x2xf32>, tensor<7xi32>, tensor<5xi32> -> tensor<4x2xf64>
    %4 = shard.all_reduce sum %3 on @m[x] : tensor<4x2xf64> -> tensor<4x2xf64>
    %positions_0, %counts_1 = shard.bag_entries %arg3 offsets %arg4 extent 800 ignore 5 : tensor<7xi32>, tensor<5xi32> -> tensor<7xi32>, tensor<4xi64>
    %5 = tensor.empty() : tensor<4x2xf32>
    %6 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel"]} ins(%4, %counts_1 : tensor<4x2xf64>, tensor<4xi64>) outs(%5 : tensor<4x2xf32>) {
    ^bb0(%in: f64, %in_9: i64, %out: f32):
      %c1_i64 = arith.constant 1 : i64
      %18 = arith.maxsi %in_9, %c1_i64 : i64
      %19 = arith.sitofp %18 : i64 to f64
      %20 = arith.divf %in, %19 : f64
      %21 = arith.truncf %20 : f64 to f32
      linalg.yield %21 : f32
    } -> tensor<4x2xf32>
    shard.check_bags %arg1 extent 800 : tensor<2x3xi64>
    %positions_2, %counts_3 = shard.bag_entries %arg1 extent 800 : tensor<2x3xi64> -> tensor<2x3xi32>, tensor<2xi64>
    %slots_4, %faults_5 = shard.locate %positions_2 rows [800] ignore -1 : tensor<2x3xi32> -> tensor<2x3xi32>, tensor<4xi64>
    shard.check %faults_5 extent 800 : tensor<4xi64>
    %7 = shard.take %0[%slots_4] dim 0 zero_filler : tensor<800x2xf32>, tensor<2x3xi32> -> tensor<2x3x2xf32>
    %8 = shard.pool sum %7[%positions_2] rows [800] widen gathered ignore -1 : tensor<2x3x2xf32>, tensor<2x3xi32> -> tensor<2x2xf32>
    shard.check_bags %arg3 offsets %arg4 extent 800 : tensor<7xi32>, tensor<5xi32>
    %9 = shard.pool sum %arg0[%arg3] offsets %arg4 weights %arg5 on @m[x] rows [400, 400] widen subtotals : tensor<400x2xf32>, tensor<7xi32>, tensor<5xi32>, tensor<7xf32> -> tensor<4x2xf64>
    %10 = shard.all_reduce sum %9 on @m[x] : tensor<4x2xf64> -> tensor<4x2xf64>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<4x2xf64>) outs(%5 : tensor<4x2xf32>) {
    ^bb0(%in: f64, %out: f32):
      %18 = arith.truncf %in : f64 to f32
      linalg.yield %18 : f32
    } -> tensor<4x2xf32>
    shard.check_bags %arg1 lengths %arg2 extent 800 : tensor<2x3xi64>, tensor<2xi64>
    %positions_6, %counts_7 = shard.bag_entries %arg1 lengths %arg2 extent 800 : tensor<2x3xi64>, tensor<2xi64> -> tensor<2x3xi32>, tensor<2xi64>
    %12 = tensor.empty() : tensor<2x3x2xf32>
    %13 = linalg.generic {indexing_maps = [#map2, #map3, #map4], iterator_types = ["parallel", "parallel", "parallel"]} ins(%8, %counts_7 : tensor<2x2xf32>, tensor<2xi64>) outs(%12 : tensor<2x3x2xf32>) {
    ^bb0(%in: f32, %in_9: i64, %out: f32):
      %c1_i64 = arith.constant 1 : i64
      %18 = arith.maxsi %in_9, %c1_i64 : i64
      %19 = arith.extf %in : f32 to f64
      %20 = arith.sitofp %18 : i64 to f64
      %21 = arith.divf %19, %20 : f64
      %22 = arith.truncf %21 : f64 to f32
      linalg.yield %22 : f32
    } -> tensor<2x3x2xf32>
    %places, %buckets, %faults_8 = shard.bucket %positions_6 on @m[x] rows [400, 400] requests [6, 6] capacities [6, 6] ignore -1 : tensor<2x3xi32> -> tensor<2x3xi32>, tensor<?xi8>, tensor<4xi64>
    shard.check %faults_8 extent 800 : tensor<4xi64>
    shard.check_capacity %buckets : tensor<?xi8>
    %14 = shard.ask %buckets : tensor<?xi8> -> tensor<?xi8>
    %15 = shard.arrange %places, %buckets, %14 widens : tensor<2x3xi32>, tensor<?xi8>, tensor<?xi8> -> tensor<?xi8>
    %16 = shard.push %arg0[%buckets, %15], %13 dim 0 widen : tensor<400x2xf32>, tensor<?xi8>, tensor<?xi8>, tensor<2x3x2xf32> -> tensor<400x2xf32>
    shard.check_bags %arg3 offsets %arg4 extent 800 ignore 5 : tensor<7xi32>, tensor<5xi32>
    %17 = shard.unpool sum %16[%arg3], %11 offsets %arg4 weights %arg5 on @m[x] rows [400, 400] widen ignore 5 : tensor<400x2xf32>, tensor<7xi32>, tensor<4x2xf32>, tensor<5xi32>, tensor<7xf32> -> tensor<400x2xf32>
    return %2, %6, %8, %11, %17 : tensor<2x2xf32>, tensor<4x2xf32>, tensor<2x2xf32>, tensor<4x2xf32>, tensor<400x2xf32>
  }
}

// shard-opt lookups.mlir '--shard-spmd-pipeline=ranks=2 shapes=9x4,9x4,5x2,3x7,4 strategy=padded'
module {
  shard.mesh @m [x = 2]
  func.func @main(%arg0: tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg1: tensor<?x4xf32> {shard.donate, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg2: tensor<?x2xi64> {shard.invariant, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2>}, %arg3: tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}, %arg4: tensor<4xi32> {shard.invariant, shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4>}) -> (tensor<?x2x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2, 4>}, tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, tensor<3x4xf64> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 3, 4>}, tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}) attributes {shard.per_rank = @m} {
    %requests, %owners, %faults = shard.route %arg2 rows [5, 4] ignore -100 : tensor<?x2xi64> -> tensor<2x?xi32>, tensor<?x2xi32>, tensor<4xi64>
    shard.check %faults extent 9 wrap : tensor<4xi64>
    %0 = shard.all_to_all %requests on @m[x] from 1 sizes [6, 4] to 0 sizes [1, 1] : tensor<2x?xi32> -> tensor<1x10xi32>
    %1 = shard.take %arg0[%0] dim 0 wrap : tensor<?x4xf32>, tensor<1x10xi32> -> tensor<1x10x4xf32>
    %2 = shard.all_to_all %1 on @m[x] from 0 sizes [1, 1] to 1 sizes [6, 4] : tensor<1x10x4xf32> -> tensor<2x?x4xf32>
    %3 = shard.pick %2[%owners] dim 0 wrap : tensor<2x?x4xf32>, tensor<?x2xi32> -> tensor<?x2x4xf32>
    shard.check %faults extent 9 wrap : tensor<4xi64>
    %4 = shard.spread %3[%owners] dim 0 blocks 2 : tensor<?x2x4xf32>, tensor<?x2xi32> -> tensor<2x?x4xf32>
    %5 = shard.all_to_all %4 on @m[x] from 1 sizes [6, 4] to 0 sizes [1, 1] : tensor<2x?x4xf32> -> tensor<1x10x4xf32>
    %6 = shard.sort %0 on @m[x] rows [5, 4] wrap : tensor<1x10xi32> -> tensor<2x10xi32>
    %7 = shard.accumulate %arg1[%6], %5 dim 0 widen : tensor<?x4xf32>, tensor<2x10xi32>, tensor<1x10x4xf32> -> tensor<?x4xf32>
    %requests_0, %owners_1, %faults_2 = shard.route %arg4 rows [4, 3] ignore 2 : tensor<4xi32> -> tensor<2x4xi32>, tensor<4xi32>, tensor<4xi64>
    shard.check %faults_2 extent 7 : tensor<4xi64>
    %8 = shard.slice %requests_0 on @m[x] dim 0 sizes [1, 1] : tensor<2x4xi32> -> tensor<1x4xi32>
    %9 = shard.take %arg3[%8] dim 1 : tensor<3x?xf64>, tensor<1x4xi32> -> tensor<3x1x4xf64>
    %10 = shard.all_gather %9 on @m[x] dim 1 sizes [1, 1] : tensor<3x1x4xf64> -> tensor<3x2x4xf64>
    %11 = shard.pick %10[%owners_1] dim 1 : tensor<3x2x4xf64>, tensor<4xi32> -> tensor<3x4xf64>
    %requests_3, %owners_4, %faults_5 = shard.route %arg4 rows [4, 3] : tensor<4xi32> -> tensor<2x4xi32>, tensor<4xi32>, tensor<4xi64>
    shard.check %faults_5 extent 7 wrap : tensor<4xi64>
    %12 = shard.slice %requests_3 on @m[x] dim 0 sizes [1, 1] : tensor<2x4xi32> -> tensor<1x4xi32>
    %13 = shard.take %arg3[%12] dim 1 wrap : tensor<3x?xf64>, tensor<1x4xi32> -> tensor<3x1x4xf64>
    %14 = shard.all_gather %13 on @m[x] dim 1 sizes [1, 1] : tensor<3x1x4xf64> -> tensor<3x2x4xf64>
    %15 = shard.pick %14[%owners_4] dim 1 wrap : tensor<3x2x4xf64>, tensor<4xi32> -> tensor<3x4xf64>
    %slots, %faults_6 = shard.locate %arg4 on @m[x] rows [4, 3] : tensor<4xi32> -> tensor<4xi32>, tensor<4xi64>
    shard.check %faults_6 extent 7 : tensor<4xi64>
    %16 = shard.sort %slots on @m[x] rows [4, 3] : tensor<4xi32> -> tensor<2x4xi32>
    %17 = shard.accumulate %arg3[%16], %15 dim 1 : tensor<3x?xf64>, tensor<2x4xi32>, tensor<3x4xf64> -> tensor<3x?xf64>
    return %3, %7, %11, %17 : tensor<?x2x4xf32>, tensor<?x4xf32>, tensor<3x4xf64>, tensor<3x?xf64>
  }
}

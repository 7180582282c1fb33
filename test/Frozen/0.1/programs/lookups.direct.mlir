// shard-opt lookups.mlir '--shard-spmd-pipeline=ranks=2 shapes=9x4,9x4,5x2,3x7,4 strategy=direct backend=mpi-node'
module {
  shard.mesh @m [x = 2]
  func.func @main(%arg0: tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg1: tensor<?x4xf32> {shard.donate, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg2: tensor<?x2xi64> {shard.invariant, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2>}, %arg3: tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}, %arg4: tensor<4xi32> {shard.invariant, shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4>}) -> (tensor<?x2x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2, 4>}, tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, tensor<3x4xf64> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 3, 4>}, tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}) attributes {shard.per_rank = @m} {
    %slots, %faults = shard.locate %arg2 rows [9] ignore -100 : tensor<?x2xi64> -> tensor<?x2xi32>, tensor<4xi64>
    shard.check %faults extent 9 wrap : tensor<4xi64>
    %0 = shard.peer_take %arg0[%slots] on @m[x] dim 0 rows [5, 4] wrap staged : tensor<?x4xf32>, tensor<?x2xi32> -> tensor<?x2x4xf32>
    shard.check %faults extent 9 wrap : tensor<4xi64>
    %1 = shard.sort %slots rows [9] wrap : tensor<?x2xi32> -> tensor<2x?xi32>
    %2 = shard.peer_add %arg1[%1], %0 on @m[x] dim 0 rows [5, 4] requests [6, 4] widen staged : tensor<?x4xf32>, tensor<2x?xi32>, tensor<?x2x4xf32> -> tensor<?x4xf32>
    %slots_0, %faults_1 = shard.locate %arg4 rows [7] ignore 2 : tensor<4xi32> -> tensor<4xi32>, tensor<4xi64>
    shard.check %faults_1 extent 7 : tensor<4xi64>
    %3 = shard.peer_take %arg3[%slots_0] on @m[x] dim 1 rows [4, 3] staged : tensor<3x?xf64>, tensor<4xi32> -> tensor<3x4xf64>
    %slots_2, %faults_3 = shard.locate %arg4 rows [7] : tensor<4xi32> -> tensor<4xi32>, tensor<4xi64>
    shard.check %faults_3 extent 7 wrap : tensor<4xi64>
    %4 = shard.peer_take %arg3[%slots_2] on @m[x] dim 1 rows [4, 3] wrap staged : tensor<3x?xf64>, tensor<4xi32> -> tensor<3x4xf64>
    %slots_4, %faults_5 = shard.locate %arg4 on @m[x] rows [4, 3] : tensor<4xi32> -> tensor<4xi32>, tensor<4xi64>
    shard.check %faults_5 extent 7 : tensor<4xi64>
    %5 = shard.sort %slots_4 on @m[x] rows [4, 3] : tensor<4xi32> -> tensor<2x4xi32>
    %6 = shard.accumulate %arg3[%5], %4 dim 1 : tensor<3x?xf64>, tensor<2x4xi32>, tensor<3x4xf64> -> tensor<3x?xf64>
    return %0, %2, %3, %6 : tensor<?x2x4xf32>, tensor<?x4xf32>, tensor<3x4xf64>, tensor<3x?xf64>
  }
}

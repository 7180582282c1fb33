// shard-opt lookups.mlir '--shard-spmd-pipeline=ranks=2 shapes=9x4,9x4,5x2,3x7,4 strategy=planned'
module {
  shard.mesh @m [x = 2]
  func.func @main(%arg0: tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg1: tensor<?x4xf32> {shard.donate, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg2: tensor<?x2xi64> {shard.invariant, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2>}, %arg3: tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}, %arg4: tensor<4xi32> {shard.invariant, shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4>}) -> (tensor<?x2x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2, 4>}, tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, tensor<3x4xf64> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 3, 4>}, tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}) attributes {shard.per_rank = @m} {
    %places, %faults = shard.plan %arg4 on @m[x] rows [4, 3] requests [4, 4] : tensor<4xi32> -> tensor<4xi32>, tensor<4xi64>
    %places_0, %faults_1 = shard.plan %arg4 on @m[x] rows [4, 3] requests [4, 4] ignore 2 : tensor<4xi32> -> tensor<4xi32>, tensor<4xi64>
    %places_2, %faults_3 = shard.plan %arg2 on @m[x] rows [5, 4] requests [6, 4] ignore -100 : tensor<?x2xi64> -> tensor<?x2xi32>, tensor<4xi64>
    shard.check %faults_3 extent 9 wrap : tensor<4xi64>
    %0 = shard.planned_fetch %arg0[%places_2] dim 0 wrap : tensor<?x4xf32>, tensor<?x2xi32> -> tensor<?x2x4xf32>
    shard.check %faults_3 extent 9 wrap : tensor<4xi64>
    %1 = shard.planned_push %arg1[%places_2], %0 dim 0 wrap widen : tensor<?x4xf32>, tensor<?x2xi32>, tensor<?x2x4xf32> -> tensor<?x4xf32>
    shard.check %faults_1 extent 7 : tensor<4xi64>
    %2 = shard.planned_fetch %arg3[%places_0] dim 1 : tensor<3x?xf64>, tensor<4xi32> -> tensor<3x4xf64>
    shard.check %faults extent 7 wrap : tensor<4xi64>
    %3 = shard.planned_fetch %arg3[%places] dim 1 wrap : tensor<3x?xf64>, tensor<4xi32> -> tensor<3x4xf64>
    %slots, %faults_4 = shard.locate %arg4 on @m[x] rows [4, 3] : tensor<4xi32> -> tensor<4xi32>, tensor<4xi64>
    shard.check %faults_4 extent 7 : tensor<4xi64>
    %4 = shard.sort %slots on @m[x] rows [4, 3] : tensor<4xi32> -> tensor<2x4xi32>
    %5 = shard.accumulate %arg3[%4], %3 dim 1 : tensor<3x?xf64>, tensor<2x4xi32>, tensor<3x4xf64> -> tensor<3x?xf64>
    return %0, %1, %2, %5 : tensor<?x2x4xf32>, tensor<?x4xf32>, tensor<3x4xf64>, tensor<3x?xf64>
  }
}

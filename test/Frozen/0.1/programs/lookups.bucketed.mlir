// shard-opt lookups.mlir '--shard-spmd-pipeline=ranks=2 shapes=9x4,9x4,5x2,3x7,4 strategy=bucketed'
module {
  shard.mesh @m [x = 2]
  func.func @main(%arg0: tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg1: tensor<?x4xf32> {shard.donate, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, %arg2: tensor<?x2xi64> {shard.invariant, shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2>}, %arg3: tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}, %arg4: tensor<4xi32> {shard.invariant, shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 4>}) -> (tensor<?x2x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 5, 2, 4>}, tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>, shard.whole_shape = array<i64: 9, 4>}, tensor<3x4xf64> {shard.sharding = #shard.sharding<@m, [replicate]>, shard.whole_shape = array<i64: 3, 4>}, tensor<3x?xf64> {shard.sharding = #shard.sharding<@m, [shard(1)]>, shard.whole_shape = array<i64: 3, 7>}) attributes {shard.per_rank = @m} {
    %places, %buckets, %faults = shard.bucket %arg2 on @m[x] rows [5, 4] requests [6, 4] capacities [5, 4] ignore -100 : tensor<?x2xi64> -> tensor<?x2xi32>, tensor<?xi8>, tensor<4xi64>
    shard.check %faults extent 9 wrap : tensor<4xi64>
    shard.check_capacity %buckets : tensor<?xi8>
    %0 = shard.ask %buckets : tensor<?xi8> -> tensor<?xi8>
    %1 = shard.fetch %arg0[%places], %buckets, %0 dim 0 wrap : tensor<?x4xf32>, tensor<?x2xi32>, tensor<?xi8>, tensor<?xi8> -> tensor<?x2x4xf32>
    shard.check %faults extent 9 wrap : tensor<4xi64>
    shard.check_capacity %buckets : tensor<?xi8>
    %2 = shard.arrange %places, %buckets, %0 wrap widens : tensor<?x2xi32>, tensor<?xi8>, tensor<?xi8> -> tensor<?xi8>
    %3 = shard.push %arg1[%buckets, %2], %1 dim 0 widen : tensor<?x4xf32>, tensor<?xi8>, tensor<?xi8>, tensor<?x2x4xf32> -> tensor<?x4xf32>
    %places_0, %buckets_1, %faults_2 = shard.bucket %arg4 on @m[x] rows [4, 3] requests [4, 4] capacities [4, 4] ignore 2 : tensor<4xi32> -> tensor<4xi32>, tensor<?xi8>, tensor<4xi64>
    shard.check %faults_2 extent 7 : tensor<4xi64>
    shard.check_capacity %buckets_1 : tensor<?xi8>
    %4 = shard.ask %buckets_1 : tensor<?xi8> -> tensor<?xi8>
    %5 = shard.fetch %arg3[%places_0], %buckets_1, %4 dim 1 : tensor<3x?xf64>, tensor<4xi32>, tensor<?xi8>, tensor<?xi8> -> tensor<3x4xf64>
    %places_3, %buckets_4, %faults_5 = shard.bucket %arg4 on @m[x] rows [4, 3] requests [4, 4] capacities [4, 4] : tensor<4xi32> -> tensor<4xi32>, tensor<?xi8>, tensor<4xi64>
    shard.check %faults_5 extent 7 wrap : tensor<4xi64>
    shard.check_capacity %buckets_4 : tensor<?xi8>
    %6 = shard.ask %buckets_4 : tensor<?xi8> -> tensor<?xi8>
    %7 = shard.fetch %arg3[%places_3], %buckets_4, %6 dim 1 wrap : tensor<3x?xf64>, tensor<4xi32>, tensor<?xi8>, tensor<?xi8> -> tensor<3x4xf64>
    %slots, %faults_6 = shard.locate %arg4 on @m[x] rows [4, 3] : tensor<4xi32> -> tensor<4xi32>, tensor<4xi64>
    shard.check %faults_6 extent 7 : tensor<4xi64>
    %8 = shard.sort %slots on @m[x] rows [4, 3] : tensor<4xi32> -> tensor<2x4xi32>
    %9 = shard.accumulate %arg3[%8], %7 dim 1 : tensor<3x?xf64>, tensor<2x4xi32>, tensor<3x4xf64> -> tensor<3x?xf64>
    return %1, %3, %5, %9 : tensor<?x2x4xf32>, tensor<?x4xf32>, tensor<3x4xf64>, tensor<3x?xf64>
  }
}

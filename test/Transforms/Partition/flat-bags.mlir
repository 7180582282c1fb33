// RUN: shard-opt %s --shard-partition | FileCheck %s

shard.mesh @m [x = 64]
#rows = #shard.sharding<@m, [shard(0)]>

// No rank gets the whole index.
// CHECK-LABEL: @stays_cut
// CHECK: shard.check_offsets {{.*}} entries 64000
// CHECK-NOT: tensor<64000xi64>
// CHECK: return
func.func @stays_cut(%t: tensor<640x4xf32> {shard.sharding = #rows},
                     %i: tensor<64000xi64> {shard.sharding = #rows}, %o: tensor<9xi64>) -> tensor<8x4xf32> {
  %r = shard.embedding_bag sum %t[%i] offsets %o : tensor<640x4xf32>, tensor<64000xi64>, tensor<9xi64> -> tensor<8x4xf32>
  return %r : tensor<8x4xf32>
}

// Each rank has its own ids and offsets.
// CHECK-LABEL: @offsets_for_each_row
// CHECK-NOT: shard.all_gather
// CHECK: shard.routed_bag sum {{.*}} tensor<1x1000xi64>, tensor<1x9xi64> -> tensor<8x4xf32>
func.func @offsets_for_each_row(%t: tensor<640x4xf32> {shard.sharding = #rows},
                                %i: tensor<64x1000xi64> {shard.sharding = #rows},
                                %o: tensor<64x9xi64> {shard.sharding = #rows}) -> tensor<512x4xf32> {
  %r = shard.embedding_bag sum %t[%i] offsets %o
      : tensor<640x4xf32>, tensor<64x1000xi64>, tensor<64x9xi64> -> tensor<512x4xf32>
  return %r : tensor<512x4xf32>
}

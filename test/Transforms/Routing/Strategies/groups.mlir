// Costs are those of the busiest group, whose rows have 22 of the 64 columns.
// RUN: shard-opt %s --shard-spmd-pipeline="explain strategy=padded" 2>&1 | FileCheck %s

shard.mesh @m [x = 2, y = 3]

// CHECK: padded: {{.*}} 2 collectives, 4600 bytes reach a rank
// CHECK-NEXT: all_gather: {{.*}} 1 collective, 44000 bytes reach a rank
// CHECK: func @f(
// CHECK-COUNT-2: shard.all_to_all {{.*}} on @m[x] from
// CHECK-NOT: on @m
func.func @f(%t: tensor<1000x64xf32> {shard.sharding = #shard.sharding<@m, [shard(0), shard(1)]>},
             %i: tensor<100xi64> {shard.sharding = #shard.sharding<@m, [shard(0), replicate]>})
    -> (tensor<100x64xf32> {shard.sharding = #shard.sharding<@m, [shard(0), shard(1)]>}) {
  %r = shard.getitem %t[%i] : tensor<1000x64xf32>, tensor<100xi64> -> tensor<100x64xf32>
  return %r : tensor<100x64xf32>
}

// RUN: shard-opt %s --shard-spmd-pipeline="ranks=1024 backend=cuda" | FileCheck %s --check-prefix=NODES
// RUN: shard-opt %s --shard-spmd-pipeline="ranks=1 backend=cuda" | FileCheck %s --check-prefix=ALONE

shard.mesh @m [x = ?]
!t = tensor<1000000000x64xf32>
!i = tensor<67108864xi64>
!r = tensor<67108864x64xf32>

// A bucket for each of 128 nodes expects 512 of a rank's 65,536 positions.
// NODES: shard.node_take {{.*}} capacities {{.*}}780{{.*}} per_node 8
// ALONE: shard.lookup
func.func @main(%t: !t {shard.sharding = #shard.sharding<@m, [hashed(0)]>},
                %i: !i {shard.sharding = #shard.sharding<@m, [shard(0)]>}) -> !r {
  %r = shard.getitem %t[%i] : !t, !i -> !r
  return %r : !r
}

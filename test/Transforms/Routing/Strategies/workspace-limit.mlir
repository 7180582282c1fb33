// A limit turns `auto` from the fastest strategy to one that fits.
// RUN: shard-opt %s --shard-lower-index-ops=backend=mpi-node | FileCheck %s --check-prefix=FREE
// RUN: shard-opt %s --shard-lower-index-ops="backend=mpi-node workspace-limit=7000" | FileCheck %s --check-prefix=TIGHT

// FREE: shard.peer_take {{.*}} staged
// TIGHT: shard.fetch
shard.mesh @m [x = 2]
func.func @f(%t: tensor<32x64xf32>, %i: tensor<8xi64>) -> tensor<8x64xf32> attributes {shard.per_rank = @m} {
  %r = shard.routed_gather %t[%i] on @m[x] dim 0 rows [32, 32] requests [8, 8] : tensor<32x64xf32>, tensor<8xi64> -> tensor<8x64xf32>
  return %r : tensor<8x64xf32>
}

// On GPUs, and on the CPUs of several nodes, each op routes for itself.
// RUN: shard-opt %s --shard-lower-index-ops="strategy=direct backend=cuda" -o %t
// RUN: FileCheck %s < %t --implicit-check-not='= shard.' -DPER_NODE=4
// RUN: shard-opt %t --shard-specialize --shard-lower-to-calls=device=cuda | FileCheck %s --check-prefix=CALLS
// RUN: shard-opt %s --shard-lower-index-ops="strategy=direct backend=cuda ranks-per-node=2" | FileCheck %s -DPER_NODE=2
// RUN: not shard-opt %s --shard-lower-index-ops="strategy=direct backend=cuda ranks-per-node=1" 2>&1 | FileCheck %s --check-prefix=ALONE
// RUN: not shard-opt %s --shard-lower-index-ops="strategy=direct backend=cuda-nccl" 2>&1 | FileCheck %s --check-prefix=UNMAPPED
// RUN: shard-opt %s --shard-lower-index-ops="strategy=direct backend=mpi-shared ranks-per-node=2" -o %t.cpu
// RUN: FileCheck %s < %t.cpu --implicit-check-not=staged -DPER_NODE=2
// RUN: shard-opt %t.cpu --shard-specialize --shard-lower-to-calls | FileCheck %s --check-prefix=CALLS
// RUN: shard-opt %s --shard-lower-index-ops="strategy=direct backend=mpi-node ranks-per-node=2" | FileCheck %s --check-prefix=STAGED
// RUN: not shard-opt %t --shard-specialize --shard-lower-to-calls 2>&1 | FileCheck %s --check-prefix=ONE_NODE

shard.mesh @m [x = 4]
!t = tensor<5x7xf32>
!i = tensor<3xi64>
!a = tensor<3x7xf32>

// CHECK: %0 = shard.node_take %arg0[%arg1] on @m[x] dim 0 rows [5, 5, 5, 5] {{.*}} per_node [[PER_NODE]]
// CHECK: %1 = shard.node_add %arg0[%arg1], %0 on @m[x] {{.*}} per_node [[PER_NODE]]
// CALLS: shard.call node_take(
// CALLS: shard.call node_add(
// ALONE: some rank of the group shares its node with neither neighbour
// STAGED-COUNT-2: per_node 2 staged
// ONE_NODE: 'shard.node_take' op is for GPUs
// UNMAPPED: these GPUs cannot map each other's memory
func.func @gather_and_adjoint(%t: !t, %i: !i) -> !t attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5, 5, 5] requests [3, 3, 3, 3] : !t, !i -> !a
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5, 5, 5] requests [3, 3, 3, 3] : !t, !i, !a -> !t
  return %r : !t
}

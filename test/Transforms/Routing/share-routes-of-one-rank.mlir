// RUN: shard-opt %s --shard-share-routes | FileCheck %s

shard.mesh @m [x = 2]
!t = tensor<2x3xf32>
!i = tensor<2xi64>

// What is invariant in one rank's function may not be in another's, so its exchanges stay.
// CHECK-LABEL: func @exchanges(
// CHECK: shard.node_take {{.*}} per_node 2 :
// CHECK-NEXT: scf.for
// CHECK-NEXT: shard.node_take {{.*}} {sequence = 0 : i64}
func.func @exchanges(%t: !t, %i: !i) -> !t attributes {shard.per_rank = @m} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r = scf.for %k = %c0 to %c3 step %c1 iter_args(%sum = %t) -> !t {
    %a = shard.node_take %t[%i] on @m[x] dim 0 rows [2, 2] requests [2, 2] capacities [2, 2] per_node 2 : !t, !i -> !t
    %b = shard.node_take %t[%i] on @m[x] dim 0 rows [2, 2] requests [2, 2] capacities [2, 2] per_node 2 {sequence = 0 : i64} : !t, !i -> !t
    %both = arith.addf %a, %b : !t
    %next = arith.addf %sum, %both : !t
    scf.yield %next : !t
  }
  return %r : !t
}

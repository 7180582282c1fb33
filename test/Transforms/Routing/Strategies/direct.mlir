// Rows are read in place, so no request travels.
// RUN: shard-opt %s --shard-lower-index-ops=strategy=direct --shard-share-routes --shard-hoist-invariants -o %t
// RUN: FileCheck %s < %t --implicit-check-not='= shard.' --implicit-check-not=shard.check
// RUN: shard-opt %t --shard-specialize --shard-lower-to-calls | FileCheck %s --check-prefix=CALLS
// RUN: shard-opt %s --shard-lower-index-ops="strategy=direct backend=mpi-shared" | not grep staged
// RUN: shard-opt %s --shard-lower-index-ops="strategy=direct backend=mpi-node" | FileCheck %s --check-prefix=NODE

shard.mesh @m [x = 2]
!t = tensor<5x7xf32>
!i = tensor<3xi64>
!a = tensor<3x7xf32>

// CHECK-LABEL: func @gather_and_adjoint(
// CHECK-NEXT: %slots, %faults = shard.locate %arg1 rows [10] :
// CHECK-NEXT: shard.check %faults extent 10 wrap :
// CHECK-NEXT: %0 = shard.peer_take %arg0[%slots] on @m[x] dim 0 rows [5, 5] wrap :
// CHECK-NEXT: shard.check %faults extent 10 :
// CHECK-NEXT: %1 = shard.sort %slots rows [10] :
// CHECK-NEXT: %2 = shard.peer_add %arg0[%1], %0 on @m[x] dim 0 rows [5, 5] requests [3, 3] widen :
// CALLS-LABEL: func @gather_and_adjoint(
// CALLS: shard.call locate(
// CALLS: shard.call check(
// CALLS: shard.call peer_take(
// CALLS: shard.call check(
// CALLS: shard.call sort(
// CALLS: shard.call peer_add(
// CALLS-NOT: shard.call
// NODE-LABEL: func @gather_and_adjoint(
// NODE: shard.peer_take {{.*}} wrap staged :
// NODE: shard.peer_add {{.*}} widen staged :
func.func @gather_and_adjoint(%t: !t, %i: !i) -> !t attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] wrap : !t, !i -> !a
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r : !t
}

// CHECK-LABEL: func @loop(
// CHECK-COUNT-3: arith.constant
// CHECK-NEXT: = shard.locate
// CHECK-NEXT: = shard.sort
// CHECK-NEXT: scf.for
// CHECK-NEXT: shard.check
// CHECK-NEXT: = shard.peer_take
// CHECK-NEXT: shard.check
// CHECK-NEXT: = shard.peer_add
// CALLS-LABEL: func @loop(
func.func @loop(%t: !t, %i: !i) -> !t attributes {shard.per_rank = @m} {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c9 = arith.constant 9 : index
  %r = scf.for %k = %c0 to %c9 step %c2 iter_args(%state = %t) -> !t {
    %rows = shard.routed_gather %state[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i -> !a
    %next = shard.routed_add %state[%i], %rows on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
    scf.yield %next : !t
  }
  return %r : !t
}

// CHECK-LABEL: func @fixed_index_prepare(
// CHECK-NEXT: = shard.locate
// CHECK-COUNT-2: shard.check
// CHECK-NEXT: = shard.sort
// CHECK-LABEL: func @fixed_index(
// CHECK-NEXT: = shard.peer_take %arg0[%arg2]
// CHECK-NEXT: = shard.peer_add %arg0[%arg3]
func.func @fixed_index(%t: !t, %i: !i {shard.invariant}) -> !t attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] wrap : !t, !i -> !a
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r : !t
}

// The plan's copy of an invariant table lies where peers can read it.
// CHECK-LABEL: func @fixed_table(
// CHECK-NEXT: = shard.locate
// CHECK-NEXT: shard.check
// CHECK-NEXT: = shard.peer_take %arg2[%slots]
// NODE-LABEL: func @fixed_table(
// NODE: shard.peer_take {{.*}} rows [5, 5] :
func.func @fixed_table(%t: !t {shard.invariant}, %i: !i) -> !a attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i -> !a
  return %a : !a
}

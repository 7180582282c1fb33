// The route is made while preparing, and each op is then one exchange.
// RUN: shard-opt %s --shard-lower-index-ops=strategy=planned --shard-share-routes --shard-hoist-invariants -o %t
// RUN: FileCheck %s < %t --implicit-check-not='= shard.' --implicit-check-not=shard.check
// RUN: shard-opt %t --shard-specialize --shard-lower-to-calls | FileCheck %s --check-prefix=CALLS

shard.mesh @m [x = 2]
!t = tensor<5x7xf32>
!i = tensor<3xi64>
!a = tensor<3x7xf32>

// CHECK-LABEL: func @gather_and_adjoint_prepare(%arg0: tensor<3xi64>) -> tensor<3xi32>
// CHECK-NEXT: %places, %faults = shard.plan %arg0 on @m[x] rows [5, 5] requests [3, 3] :
// CHECK-NEXT: shard.check %faults extent 10 wrap :
// CHECK-NEXT: shard.check %faults extent 10 :
// CHECK-LABEL: func @gather_and_adjoint(
// CHECK-NEXT: %0 = shard.planned_fetch %arg0[%arg2] dim 0 wrap :
// CHECK-NEXT: %1 = shard.planned_push %arg0[%arg2], %0 dim 0 widen :
// CALLS-LABEL: func @gather_and_adjoint_prepare(
// CALLS: shard.call plan(
// CALLS: shard.call check(
// CALLS: shard.call check(
// CALLS: shard.call reserve_fetch(
// CALLS: shard.call reserve_push(
// CALLS-NOT: shard.call
// CALLS-LABEL: func @gather_and_adjoint(
// CALLS: shard.call planned_fetch(
// CALLS: shard.call planned_push(
// CALLS-NOT: shard.call
func.func @gather_and_adjoint(%t: !t, %i: !i {shard.invariant}) -> !t attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] wrap : !t, !i -> !a
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r : !t
}

// The plan and its memory leave the loop, and the checks do not.
// CHECK-LABEL: func @loop_prepare(
// CHECK-NEXT: = shard.plan
// CHECK-LABEL: func @loop(
// CHECK-COUNT-3: arith.constant
// CHECK-NEXT: scf.for
// CHECK-NEXT: shard.check
// CHECK-NEXT: = shard.planned_fetch
// CHECK-NEXT: shard.check
// CHECK-NEXT: = shard.planned_push
// CALLS-LABEL: func @loop_prepare(
// CALLS: shard.call plan(
// CALLS: shard.call reserve_fetch(
// CALLS: shard.call reserve_push(
// CALLS-NOT: shard.call
// CALLS-LABEL: func @loop(
func.func @loop(%t: !t, %i: !i {shard.invariant}) -> !t attributes {shard.per_rank = @m} {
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

// An exchange that is hoisted too has its memory set aside before it runs.
// CHECK-LABEL: func @fixed_table_prepare(
// CHECK-NEXT: = shard.plan
// CHECK-NEXT: shard.check
// CHECK-NEXT: = shard.planned_fetch
// CHECK-LABEL: func @fixed_table(
// CHECK-NEXT: return
// CALLS-LABEL: func @fixed_table_prepare(
// CALLS: shard.call plan(
// CALLS: shard.call check(
// CALLS: shard.call reserve_fetch(
// CALLS: shard.call planned_fetch(
// CALLS-NOT: shard.call
func.func @fixed_table(%t: !t {shard.invariant}, %i: !i {shard.invariant}) -> !a attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i -> !a
  return %a : !a
}

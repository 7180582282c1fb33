// A gather assembles the table. Its adjoint uses buckets, which no capacity factor shrinks.
// RUN: shard-opt %s --shard-lower-index-ops="strategy=all_gather capacity-factor=0.1" --shard-share-routes --shard-hoist-invariants -o %t
// RUN: FileCheck %s < %t --implicit-check-not='= shard.' --implicit-check-not=shard.check
// RUN: shard-opt %t --shard-specialize --shard-lower-to-calls | FileCheck %s --check-prefix=CALLS

shard.mesh @m [x = 2]
!t = tensor<5x7xf32>
!i = tensor<3xi64>
!a = tensor<3x7xf32>

// CHECK-LABEL: func @gather_and_adjoint(
// CHECK-NEXT: %slots, %faults = shard.locate %arg1 rows [10] :
// CHECK-NEXT: shard.check %faults extent 10 wrap :
// CHECK-NEXT: %0 = shard.all_gather %arg0 on @m[x] dim 0 sizes [5, 5] : tensor<5x7xf32> -> tensor<10x7xf32>
// CHECK-NEXT: %1 = shard.take %0[%slots] dim 0 wrap zero_filler :
// CHECK-NEXT: = shard.bucket %arg1 {{.*}} capacities [3, 3] :
// CHECK-COUNT-2: shard.check
// CHECK-NEXT: %2 = shard.ask
// CHECK-NEXT: %3 = shard.arrange
// CHECK-NEXT: %4 = shard.push %arg0[%buckets, %3], %1 dim 0 widen :
// CALLS-LABEL: func @gather_and_adjoint(
// CALLS: shard.call locate(
// CALLS: shard.call check(
// CALLS: shard.call move(
// CALLS: shard.call take(
// CALLS: shard.call bucket(
// CALLS: shard.call check(
// CALLS: shard.call check_capacity(
// CALLS: shard.call ask(
// CALLS: shard.call arrange(
// CALLS: shard.call push(
// CALLS-NOT: shard.call
func.func @gather_and_adjoint(%t: !t, %i: !i) -> !t attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] wrap : !t, !i -> !a
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r : !t
}

// CHECK-LABEL: func @loop(
// CHECK-COUNT-3: arith.constant
// CHECK-NEXT: = shard.locate
// CHECK-NEXT: = shard.bucket
// CHECK-NEXT: = shard.ask
// CHECK-NEXT: = shard.arrange
// CHECK-NEXT: scf.for
// CHECK-NEXT: shard.check
// CHECK-NEXT: = shard.all_gather
// CHECK-NEXT: = shard.take
// CHECK-COUNT-2: shard.check
// CHECK-NEXT: = shard.push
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

// An invariant table is assembled once, for all its gathers.
// CHECK-LABEL: func @fixed_table_prepare(%arg0: tensor<5x7xf32>) -> tensor<10x7xf32>
// CHECK-NEXT: = shard.all_gather
// CHECK-LABEL: func @fixed_table(
// CHECK-NEXT: = shard.locate %arg1
// CHECK-NEXT: shard.check
// CHECK-NEXT: = shard.take %arg3
// CHECK-NEXT: = shard.locate %arg2
// CHECK-NEXT: shard.check
// CHECK-NEXT: = shard.take %arg3
func.func @fixed_table(%t: !t {shard.invariant}, %i: !i, %j: !i) -> (!a, !a) attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i -> !a
  %b = shard.routed_gather %t[%j] on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i -> !a
  return %a, %b : !a, !a
}

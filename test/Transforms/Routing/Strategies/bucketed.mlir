// One exchange of requests serves a gather and its adjoint.
// RUN: shard-opt %s --shard-lower-index-ops=strategy=bucketed --shard-share-routes --shard-hoist-invariants -o %t
// RUN: FileCheck %s < %t --implicit-check-not='= shard.' --implicit-check-not=shard.check
// RUN: shard-opt %t --shard-specialize --shard-lower-to-calls | FileCheck %s --check-prefix=CALLS
// RUN: shard-opt %s --shard-lower-index-ops="strategy=bucketed capacity-factor=1.1" | FileCheck %s --check-prefix=FACTOR
// RUN: shard-opt %s --shard-lower-index-ops="strategy=bucketed accumulator=f32" | not grep widen

shard.mesh @m [x = 2]
!t = tensor<5x7xf32>
!i = tensor<3xi64>
!a = tensor<3x7xf32>

// CHECK-LABEL: func @gather_and_adjoint(
// CHECK-NEXT: %places, %buckets, %faults = shard.bucket %arg1 on @m[x] rows [5, 5] requests [3, 3] capacities [3, 3] :
// CHECK-NEXT: shard.check %faults extent 10 wrap :
// CHECK-NEXT: shard.check_capacity %buckets
// CHECK-NEXT: %0 = shard.ask %buckets
// CHECK-NEXT: %1 = shard.fetch %arg0[%places], %buckets, %0 dim 0 wrap :
// CHECK-NEXT: shard.check %faults extent 10 :
// CHECK-NEXT: shard.check_capacity %buckets
// CHECK-NEXT: %2 = shard.arrange %places, %buckets, %0 widens :
// CHECK-NEXT: %3 = shard.push %arg0[%buckets, %2], %1 dim 0 widen :
// CALLS-LABEL: func @gather_and_adjoint(
// CALLS: shard.call bucket(
// CALLS: shard.call check(
// CALLS: shard.call check_capacity(
// CALLS: shard.call ask(
// CALLS: shard.call fetch(
// CALLS: shard.call check(
// CALLS: shard.call check_capacity(
// CALLS: shard.call arrange(
// CALLS: shard.call push(
// CALLS-NOT: shard.call
func.func @gather_and_adjoint(%t: !t, %i: !i) -> !t attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] wrap : !t, !i -> !a
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r : !t
}

// The route leaves the loop, and its checks do not.
// CHECK-LABEL: func @loop(
// CHECK-COUNT-3: arith.constant
// CHECK-NEXT: = shard.bucket
// CHECK-NEXT: = shard.ask
// CHECK-NEXT: = shard.arrange
// CHECK-NEXT: scf.for
// CHECK-COUNT-2: shard.check
// CHECK-NEXT: = shard.fetch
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

// CHECK-LABEL: func @fixed_index_prepare(
// CHECK-NEXT: = shard.bucket
// CHECK-COUNT-2: shard.check
// CHECK-NEXT: = shard.ask
// CHECK-COUNT-2: shard.check
// CHECK-NEXT: = shard.arrange
// CHECK-LABEL: func @fixed_index(
// CHECK-NEXT: = shard.fetch
// CHECK-NEXT: = shard.push
func.func @fixed_index(%t: !t, %i: !i {shard.invariant}) -> !t attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [5, 5] requests [3, 3] wrap : !t, !i -> !a
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r : !t
}

// A bucket is never larger than the largest shard. 1.1 x 20 / 2 is 11, and not 12.
// CHECK-LABEL: func @capacities(
// CHECK-NEXT: = shard.bucket {{.*}} requests [20, 20] capacities [15, 15] ignore -1 :
// CHECK-COUNT-2: shard.check
// CHECK-NEXT: = shard.ask
// CHECK-NEXT: = shard.fetch
// FACTOR-LABEL: func @capacities(
// FACTOR-NEXT: capacities [11, 11]
func.func @capacities(%t: tensor<15xi8>, %i: tensor<20xi32>) -> tensor<20xi8> attributes {shard.per_rank = @m} {
  %r = shard.routed_gather %t[%i] on @m[x] dim 0 rows [15, 15] requests [20, 20] ignore -1 : tensor<15xi8>, tensor<20xi32> -> tensor<20xi8>
  return %r : tensor<20xi8>
}

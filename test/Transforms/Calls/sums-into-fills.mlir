// A sum into a constant fill writes the constant itself, so the table is written once.
// DEFINE: %{name} =
// DEFINE: %{check} = shard-opt %s --shard-lower-index-ops=strategy=%{name} --shard-hoist-invariants --shard-specialize --shard-lower-to-calls \
// DEFINE:   | FileCheck %s --implicit-check-not=linalg.fill --implicit-check-not='dense<'
// REDEFINE: %{name} = direct
// RUN: %{check} -DSUM=peer_add
// REDEFINE: %{name} = planned
// RUN: %{check} -DSUM=planned_push
// REDEFINE: %{name} = bucketed
// RUN: %{check} -DSUM=push
// REDEFINE: %{name} = padded
// RUN: %{check} -DSUM=accumulate

shard.mesh @m [x = 2]
!t = tensor<5xf32>
!i = tensor<3xi64>
!a = tensor<3xf32>

// 1, 1069547520: the table is fresh, and holds the bits of 1.5.
// CHECK-LABEL: func @splat(
// CHECK: shard.call [[SUM]]({{.*}}fresh = 1, {{[a-z.]*}}freshBits = 1069547520
func.func @splat(%i: !i {shard.invariant}, %a: !a) -> !t attributes {shard.per_rank = @m} {
  %t = arith.constant dense<1.5> : !t
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r : !t
}

// Only the first sum of a chain starts afresh.
// CHECK-LABEL: func @fill(
// CHECK: shard.call [[SUM]]({{.*}}fresh = 1{{[^B]*(stagingBytes.*)?}}>
// CHECK: shard.call [[SUM]]({{.*}}widenF32 = 1{{[^f]*}}>
func.func @fill(%i: !i {shard.invariant}, %a: !a) -> !t attributes {shard.per_rank = @m} {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !t
  %t = linalg.fill ins(%zero : f32) outs(%empty : !t) -> !t
  %s = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  %r = shard.routed_add %s[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r : !t
}

// A fill stays for its other users.
// CHECK-LABEL: func @also_returned(
// CHECK: %[[FILL:.*]] = arith.constant dense<1.5
// CHECK: shard.call [[SUM]]({{.*}}fresh = 1, {{[a-z.]*}}freshBits = 1069547520
// CHECK: return {{.*}}, %[[FILL]] :
func.func @also_returned(%i: !i {shard.invariant}, %a: !a) -> (!t, !t) attributes {shard.per_rank = @m} {
  %t = arith.constant dense<1.5> : !t
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r, %t : !t, !t
}

// CHECK-LABEL: func @not_a_fill(
// CHECK: %[[TABLE:.*]] = arith.constant dense<[
// CHECK: shard.call [[SUM]](%[[TABLE]],{{.*}}widenF32 = 1{{[^f]*}}>
func.func @not_a_fill(%i: !i {shard.invariant}, %a: !a) -> !t attributes {shard.per_rank = @m} {
  %t = arith.constant dense<[1.0, 1.0, 1.0, 1.0, 2.0]> : !t
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [5, 5] requests [3, 3] : !t, !i, !a -> !t
  return %r : !t
}
